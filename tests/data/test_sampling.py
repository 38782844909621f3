from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dem
from dem.data.augmentation import augment, flips_and_gamma
from dem.data.patches import Patches
from dem.data.sampling import STEPS, skewness_profile
from dem.imaging.picture import FlatImage
from tests.helpers import load, noise


def dropped_by(pixels, threshold=100):
    sample = dem.PatchSampler(candidates=1).sample(FlatImage(pixels, threshold), 0)
    return [step for step, count in zip(STEPS, sample["dropped"], strict=True) if count]


@given(
    shape=st.tuples(st.integers(32, 120), st.integers(32, 120)),
    overlap=st.floats(0, 0.9),
    wanted=st.integers(1, 12),
    seed=st.integers(0, 99),
)
def test_patches_stay_inside_and_apart(shape, overlap, wanted, seed):
    sampler = dem.PatchSampler(size=32, per_image=wanted, max_overlap=overlap, max_skewness_slope=90)
    corners = sampler.sample(FlatImage(noise(seed, shape), 100), seed)["corners"]
    assert 1 <= len(corners) <= wanted
    covered = np.zeros((len(corners), *shape), bool)
    for cover, (y, x) in zip(covered, corners, strict=True):
        cover[y : y + 32, x : x + 32] = True
    assert (covered.sum(axis=(1, 2)) == 32 * 32).all()
    assert all((a & b).sum() <= overlap * 32 * 32 for a, b in combinations(covered, 2))


def test_skewness_matches_scipy_and_is_zero_for_a_constant_line():
    patch = (noise(0) / 16) ** 2
    patch[:, 0] = 77
    profile = skewness_profile(patch.astype(np.uint8))
    assert profile[0] == 0
    np.testing.assert_allclose(profile[1:], stats.skew(patch.astype(np.uint8)[:, 1:].astype(float)), atol=1e-9)


def test_each_step_drops_its_own_kind():
    even = noise(0, (128, 128))
    half_empty = even.copy()
    half_empty[:, 64:] = 255 * (even[:, 64:] > 250)
    fading = (255 * (even / 255) ** np.linspace(0.6, 4, 128)).astype(np.uint8)
    assert dropped_by(even) == []
    assert dropped_by(half_empty) == ["skewness spread"]
    assert dropped_by(fading) == ["skewness slope"]
    assert dropped_by(even // 32, threshold=15) == ["blank"]


def test_a_glaring_patch_is_an_outlier():
    thumbnails = noise(0, (200, 256)) // 4
    thumbnails[7, :100] = 255
    assert np.flatnonzero(dem.PatchSampler().fit_outliers(thumbnails)(thumbnails)).tolist() == [7]


def test_the_data_module_serves_the_pixels_at_its_coordinates(droplets, cache):
    images = load(cache, root=droplets)
    data = Patches(images, dem.Preparation(), dem.PatchSampler(size=64, max_skewness_slope=2), cache)
    served = data.pixels[:]
    assert len(served) == len(data.table) > 24
    for pixels, row in zip(served, data.table.itertuples(), strict=True):
        flat = dem.subtract_background(dem.read_image(droplets / row.path))
        assert np.array_equal(pixels, flat[row.y : row.y + 64, row.x : row.x + 64])


def test_a_variant_without_patches_names_the_step_and_its_key(droplets, cache):
    sampler = dem.PatchSampler(size=64, min_foreground=0.9, max_skewness_slope=90, max_skewness_sd=9)
    data = Patches(load(cache, root=droplets), dem.Preparation(), sampler, cache)
    with pytest.raises(dem.DemError, match=r"Variant 'A' gave 0 patches.*blank.*sampling.min_foreground"):
        data.require(droplets=3, patches=6)


def test_no_kept_patch_of_sparse_real_droplets_is_blank(real_data, cache, tmp_path):
    for path in sorted(real_data.glob("urine-droplets/*/*.jpg"))[::12]:
        (tmp_path / path.name).symlink_to(path)
    data = Patches(load(cache, root=tmp_path), dem.Preparation(), dem.PatchSampler(), cache)
    assert data.counts.min() > 0
    assert (data.pixels[:] > 15).mean(axis=(1, 2)).min() >= 0.05


def test_views_depend_on_seed_view_and_row_alone():
    pixels, rows = np.stack([noise(0)] * 8), np.arange(8)
    views = augment(flips_and_gamma(), pixels, rows, seed=0, view=1)
    assert np.array_equal(views[[5, 2]], augment(flips_and_gamma(), pixels, np.array([5, 2]), 0, 1))
    assert len(np.unique(views, axis=0)) > 4
    assert not np.array_equal(views, augment(flips_and_gamma(), pixels, rows, 0, 2))
    assert not np.array_equal(views, augment(flips_and_gamma(), pixels, rows, 1, 1))
