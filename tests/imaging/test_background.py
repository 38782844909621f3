import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import dem
from dem.imaging.picture import to_grey
from dem.imaging.threshold import foreground_threshold
from tests.helpers import noise
from tests.oracles import imagej

METHODS = ["paraboloid", "rolling_ball"]


@pytest.fixture(scope="module")
def peer():
    if not imagej.AVAILABLE:
        pytest.skip(imagej.MISSING)
    with imagej.ImageJ() as java:
        yield java


def scene(seed, shape, dtype):
    """Hills of glare, bright objects (some in the corners) and noise."""
    rng = np.random.default_rng(seed)
    hills, objects = (gaussian_filter(rng.normal(size=shape), sigma) for sigma in (12, 2))
    picture = 90 + 25 * hills / hills.std() + 90 * (objects > objects.std()) + rng.normal(0, 3, shape)
    return (picture.clip(0, 255) * (257 if dtype == np.uint16 else 1)).astype(dtype)


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(17, 150), st.integers(17, 150)) | st.just((64, 64)),
    radius=st.sampled_from([0.5, 3, 10, 11, 30, 50, 77.5, 120]),
    light=st.booleans(),
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("method", METHODS)
def test_matches_imagej(peer, method, dtype, seed, shape, radius, light):
    image = scene(seed, shape, dtype)
    ours = dem.subtract_background(image, radius, method, light)
    assert ours.dtype == dtype
    expected = peer.subtract_background(image, radius, method, light)
    np.testing.assert_allclose(ours.astype(float), expected, atol=0.1 if dtype == np.float32 else 1)


@pytest.mark.parametrize("light", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_matches_imagej_on_photographs(peer, real_data, method, light):
    for path in sorted(real_data.glob("[cu][or]*/*/*.jp*g"))[::25]:
        grey = to_grey(dem.read_image(path))
        ours = dem.subtract_background(grey, 50, method, light)
        assert np.abs(ours.astype(int) - peer.subtract_background(grey, 50, method, light)).max() <= 1, path


@pytest.mark.parametrize("method", METHODS)
def test_keeps_a_small_object_and_removes_a_ramp(method):
    image = np.add.outer(np.zeros(120), np.linspace(20, 60, 160)).astype(np.uint8)
    image[60:64, 80:84] += 100
    flat = dem.subtract_background(image, method=method)
    assert flat[61, 81] == pytest.approx(100, abs=3)
    assert flat[:40].max() <= 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (3, 40)])
@pytest.mark.parametrize("method", METHODS)
def test_a_flat_image_of_any_size_is_all_background(method, shape):
    assert not dem.subtract_background(np.full(shape, 70, np.uint8), method=method).any()


def test_tensors_and_views_give_the_same(device):
    image = noise(0, (40, 50)).T
    expected = dem.subtract_background(image.copy())
    result = dem.subtract_background(torch.from_numpy(image).to(device))
    assert result.device.type == device
    assert np.array_equal(result.cpu(), expected)
    assert np.array_equal(image, noise(0, (40, 50)).T)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((9, 9, 3), np.uint8), {}, "Average the channels"),
        (np.zeros((9, 9), np.uint8), {"method": "ball"}, "rolling_ball"),
        (np.zeros((9, 9), np.uint8), {"radius": 0}, "positive"),
        (np.full((9, 9), np.nan), {}, "NaN"),
    ],
)
def test_bad_arguments_are_named(image, options, message):
    with pytest.raises(dem.DemError, match=message):
        dem.subtract_background(image, **options)


def test_a_scale_bar_does_not_take_the_threshold():
    image = np.full((200, 200), 4, np.uint8)
    image[50:90, 50:90] = 40
    image[190:194, 120:190] = 255
    assert 4 <= foreground_threshold(image) < 40


def test_an_empty_image_has_no_foreground():
    faint_noise = noise(0) // 32
    assert foreground_threshold(faint_noise) > faint_noise.max()
