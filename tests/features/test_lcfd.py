import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dem
from tests.oracles.texture import lcfd_by_flood_fill, lcfd_by_labelling


def test_point_line_and_plane():
    masks = np.zeros((4, 41, 41), bool)
    masks[0, 20, 20] = masks[1, 20] = masks[3] = True
    masks[2] = np.eye(41)
    np.testing.assert_allclose(dem.lcfd(masks)[:, 20, 20], [0, 1, 1, 2], atol=1e-6)


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 36), st.integers(1, 70)),
    density=st.floats(0, 1),
    size=st.sampled_from([3, 9, 31, 33, 63]),
)
def test_matches_labelling_each_window(seed, shape, density, size):
    mask = np.random.default_rng(seed).random(shape) < density
    np.testing.assert_allclose(dem.lcfd(mask[None], size)[0], lcfd_by_labelling(mask, size), atol=1e-5)


def test_follows_a_path_that_winds_up_and_down():
    maze = np.zeros((31, 31), bool)
    maze[:, ::2] = maze[0, 1::4] = maze[-1, 3::4] = True
    for mask in (maze, maze.T):
        np.testing.assert_allclose(dem.lcfd(mask[None])[0], lcfd_by_labelling(mask), atol=1e-5)


def test_a_batch_near_percolation_matches_the_flood_fill():
    masks = np.random.default_rng(0).random((5, 96, 96)) < 0.41
    np.testing.assert_allclose(dem.lcfd(masks), lcfd_by_flood_fill(masks), atol=1e-5)


def test_a_margin_is_read_but_not_returned():
    masks = np.random.default_rng(0).random((2, 60, 70)) < 0.5
    np.testing.assert_array_equal(dem.lcfd(masks, margin=15), dem.lcfd(masks)[:, 15:-15, 15:-15])


def test_empty_input_and_tensors(device):
    assert dem.lcfd(np.zeros((0, 8, 8), bool)).shape == (0, 8, 8)
    result = dem.lcfd(masks=torch.zeros(1, 8, 8, dtype=torch.bool, device=device))
    assert result.device.type == device
    assert result.isnan().all()


def test_bad_arguments_are_named():
    with pytest.raises(dem.DemError, match=r"\(B, H, W\)"):
        dem.lcfd(np.zeros((8, 8), bool))
    with pytest.raises(dem.DemError, match="odd"):
        dem.lcfd(np.zeros((1, 8, 8), bool), 30)
