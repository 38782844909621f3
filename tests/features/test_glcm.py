import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dem
from dem.features.glcm import PROPERTIES
from tests.oracles.texture import glcm_by_skimage


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(6, 50), st.integers(6, 50)),
    levels=st.sampled_from([2, 16, 256]),
    distance=st.integers(1, 5),
)
def test_matches_scikit_image(seed, shape, levels, distance):
    patches = np.random.default_rng(seed).integers(256 - levels, 256, (3, *shape), np.uint8)
    expected = [glcm_by_skimage(patch, distance, PROPERTIES) for patch in patches]
    np.testing.assert_allclose(dem.glcm_features(patches, distance, PROPERTIES), expected, atol=1e-8)


def test_45_degrees_runs_down_and_to_the_right():
    y, x = np.mgrid[:16, :16]
    contrast = dem.glcm_features(((x - y) % 4 * 50).astype(np.uint8)[None])[0, :4]
    assert contrast[1] == 0
    assert contrast[3] == 100**2


def test_a_flat_patch_larger_than_16_bit_counts(device):
    features = dem.glcm_features(torch.full((1, 400, 400), 200, dtype=torch.uint8, device=device))
    assert features.device.type == device
    assert features.tolist() == [[0] * 4 + [1] * 12]


def test_other_depths_are_refused():
    with pytest.raises(dem.DemError, match="uint8"):
        dem.glcm_features(np.zeros((1, 8, 8), np.uint16))
