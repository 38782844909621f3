import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from skimage import draw, measure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import dem
from dem.data.simulators.arrays import ArraySimulator
from dem.data.simulators.stains import StainSimulator
from dem.features.colour import histogram_statistics
from dem.features.crystal import CrystalLines, CrystalRegions, region_features
from dem.features.family import NetworkFamily, as_family
from dem.features.fractal import box_measures
from dem.features.presets import FAMILIES
from dem.imaging.deposit import cut_array
from dem.imaging.picture import Picture
from dem.nn.gabor_bank import gabor_kernels
from tests.helpers import TINY_NETWORK, noise
from tests.oracles.texture import box_measures_by_reshaping, glcm_by_skimage, lbp_by_skimage


def named(kind, pixels, **picture):
    family = as_family(kind)
    return dict(zip(family.columns(), family.measure(Picture(pixels, **picture)), strict=True))


def decoded(simulator, index):
    return cv2.imdecode(np.frombuffer(simulator.photograph(index), np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize("shape", [(64, 80), (9, 13), (40, 600)], ids=["plain", "smaller than a kernel", "tiled"])
def test_gabor_matches_a_direct_convolution(shape, device):
    image = noise(0, shape) / 255
    expected = [
        np.abs(signal.convolve2d(np.pad(image, len(kernel) // 2, "reflect"), kernel, "valid"))
        for kernels in gabor_kernels(4, 6)
        for kernel in kernels[1:3]
    ]
    for dtype in (torch.float32, torch.float64):
        magnitudes = dem.GaborBank().to(device, dtype)(torch.tensor(image, dtype=dtype, device=device)[None, None])
        assert (magnitudes.shape, magnitudes.dtype) == ((1, 24, *shape), dtype)
        np.testing.assert_allclose(magnitudes.view(4, 6, *shape)[:, 1:3].flatten(0, 1).cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(33, 48), (515, 20)])
def test_a_stride_gives_every_second_magnitude(shape):
    images, threads = torch.from_numpy(noise(0, (2, 1, *shape)) / 255), torch.get_num_threads()
    torch.testing.assert_close(dem.GaborBank(stride=2)(images), dem.GaborBank()(images)[..., ::2, ::2])
    assert torch.get_num_threads() == threads


def test_gabor_gives_the_same_magnitudes_with_a_gradient():
    images, bank = torch.from_numpy(noise(0, (2, 1, 30, 41)) / 255), dem.GaborBank()
    plain, tracked = bank(images), bank(images.clone().requires_grad_())
    assert tracked.requires_grad
    torch.testing.assert_close(tracked, plain)


def test_gabor_filters_sit_where_the_design_puts_them():
    y, x = np.mgrid[:160, :160]
    for scale, orientation in [(0, 0), (1, 2), (3, 5)]:
        angle = np.pi * orientation / 6
        grating = np.cos(2 * np.pi * 0.4 / 2**scale * (x * np.cos(angle) + y * np.sin(angle)))
        response = dem.GaborBank()(torch.tensor(grating + 5).float()[None, None])[0, :, 80, 80]
        assert response.argmax() == 6 * scale + orientation
    spectrum = np.abs(np.fft.fft2(gabor_kernels(4, 6)[1][0], (1000, 1000)))
    assert spectrum[0, 200 + 57] / spectrum[0, 200] == pytest.approx(
        np.exp(-0.5 * (0.057 / (0.113243 / 2)) ** 2), abs=0.01
    )
    assert spectrum[43, 200] / spectrum[0, 200] == pytest.approx(np.exp(-0.5 * (0.043 / (0.085824 / 2)) ** 2), abs=0.01)


def test_gabor_quadrants_are_filtered_apart():
    image = np.full((256, 256), 90, np.uint8)
    image[:128, 128:] = noise(0, (128, 128))
    features = dem.ImageFeatures("gabor").fit_transform([image]).reshape(4, 48)
    assert features[1].min() > 1e-3 > features[[0, 2, 3]].max()


def test_a_centred_gabor_feature_is_one_inner_product():
    image = noise(0, (150, 150))
    y, x = (np.mgrid[:150, :150] - 74.5) / 8
    function = np.exp(-(y**2 + x**2 / 4) / (2 * 1.12**2) + 1j * np.pi * y) / 64
    assert named("gabor_centred", image)["centred_m3_o4"] == pytest.approx(abs((function * image / 255).sum()))


@given(seed=st.integers(0, 99), shape=st.tuples(st.integers(20, 60), st.integers(20, 60)))
@pytest.mark.parametrize(("points", "radius"), [(4, 1), (8, 1), (16, 2), (24, 3), (32, 2.5)])
@pytest.mark.parametrize("method", ["uniform", "nri_uniform"])
def test_lbp_matches_scikit_image_away_from_ties(method, points, radius, seed, shape):
    y, x = np.mgrid[: shape[0], : shape[1]]
    image = (120 + 90 * np.sin(y / 4 + seed) * np.cos(x / 5) + noise(seed, shape) / 8).astype(np.uint8)
    ours, expected = (
        dem.lbp_histogram(image[None], points, radius, method)[0],
        lbp_by_skimage(image, points, radius, method),
    )
    assert ours.sum() == pytest.approx(1)
    assert np.abs(ours - expected).sum() < 0.02


def test_colour_statistics_match_scipy():
    levels = (noise(0) / 16) ** 2 // 1
    shares = np.unique(levels, return_counts=True)[1] / levels.size
    expected = (
        levels.mean(),
        levels.std(),
        stats.skew(levels, axis=None),
        shares @ shares,
        stats.entropy(shares, base=2),
    )
    np.testing.assert_allclose(histogram_statistics(levels.astype(np.uint8)), expected)
    red = named("colour", np.full((9, 9, 3), (255, 0, 0), np.uint8))
    assert (red["y_mean"], red["cb_mean"], red["cr_mean"], red["y_skewness"]) == (76, 85, 255, 0)


def test_box_measures_of_known_sets():
    y, x = np.mgrid[:256, :256]
    assert box_measures((y & x) == 0)[:2] == pytest.approx((np.log2(3), np.log2(3)))
    assert box_measures(y == 7)[:2] == pytest.approx((1, 1))
    mask = noise(0, (150, 203)) > 200
    assert box_measures(mask) == pytest.approx(box_measures_by_reshaping(mask))


def test_glcm_inside_a_mask_is_that_of_the_cut_out():
    image, mask = noise(0), np.zeros((64, 64), bool)
    mask[10:40, 5:50] = True
    np.testing.assert_allclose(dem.glcm_features(image[None], mask=mask)[0], glcm_by_skimage(image[10:40, 5:50]))
    assert np.isnan(dem.glcm_features(image[None], mask=mask & False)).all()


def test_region_features_match_scikit_image_on_drawn_shapes():
    mask = np.zeros((220, 300), bool)
    mask[draw.ellipse(60, 80, 25, 55, rotation=0.4)] = mask[130:190, 20:70] = mask[120:150, 200:230] = mask[5, 290] = (
        True
    )
    mask[145:175, 35:55] = mask[120:140, 200:220] = False
    blobs = sorted(measure.regionprops(measure.label(mask)), key=lambda blob: -blob.area)[:3]
    expected = [
        (b.area, measure.perimeter(b.image_filled), b.area_filled, b.area_convex, b.eccentricity) for b in blobs
    ]
    np.testing.assert_allclose(region_features(mask), [*np.ravel(expected), 4, mask.sum()], rtol=0.02)
    assert not region_features(mask & False).any()


def test_line_features_of_a_square_and_a_triangle():
    image = np.zeros((240, 320), np.uint8)
    cv2.fillPoly(image, [cv2.boxPoints(((90, 120), (70, 70), 20)).astype(int)], 200)
    square = named("crystal_lines", image)
    assert [square[name] for name in ("graphs", "graphs_with_cycle", "right_angles", "corners")] == [1, 1, 4, 4]
    assert square["line_total"] == pytest.approx(280, rel=0.05)
    assert square["hough_mean_length"] > 30
    cv2.fillPoly(image, [np.array([(190, 60), (190, 180), (280, 180)])], 200)
    both = named("crystal_lines", image)
    assert [both[name] for name in ("graphs", "graphs_with_cycle", "right_angles", "corners")] == [2, 2, 5, 7]
    assert both["line_longest"] == pytest.approx(150, rel=0.05)
    assert len(CrystalLines().columns() + CrystalRegions().columns()) == 45


def test_stains_are_found_despite_gaps_dust_and_a_scale_bar():
    simulator = StainSimulator(per_class=4)
    for index in range(24):
        image, inside = decoded(simulator, index), simulator.distance(index) < 1
        found = dem.locate_deposit(image)
        assert found[inside].mean() > 0.99
        assert found.sum() < 1.25 * inside.sum()


def test_the_arcs_of_a_broken_ring_are_one_deposit():
    image = np.full((400, 400), 20, np.uint8)
    for start, end in [(0, 110), (140, 220), (260, 330)]:
        cv2.ellipse(image, (180, 190), (120, 120), 0, start, end, 200, 4)
    image[375:382, 300:390] = 255
    np.testing.assert_allclose(cv2.boundingRect(dem.locate_deposit(image).view(np.uint8)), (58, 68, 244, 244), atol=12)


def test_an_array_is_cut_without_its_smeared_deposit():
    boxes = cut_array(decoded(ArraySimulator(), 5), 0.05)
    cells = [((y + height // 2) // 120, (x + width // 2) // 120) for x, y, width, height in boxes]
    assert len(set(cells)) == 8
    assert cells == sorted(cells)


@pytest.mark.parametrize(
    "pixels", [noise(0, (90, 120, 3)), np.zeros((64, 64), np.uint8), noise(0, (1, 5))], ids=["colour", "blank", "tiny"]
)
def test_every_shipped_family_fills_its_columns(pixels):
    for name, family in FAMILIES.items():
        if not isinstance(family, NetworkFamily):
            values = family.measure(Picture(pixels))
            assert len(values) == len(set(family.columns())), name
            if name == "radial":  # the others need an outline, or a crystal
                values = values[np.isin(family.columns(), ["crystal_count", "skeleton_length", "branch_points"])]
            assert name in ("fractal", "glcm") or np.isfinite(values).all(), name


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_texture_pooling_over_all_views_ignores_turns_and_flips(name):
    family = {"kind": "deep", "backbone": TINY_NETWORK | {"name": name}, "size": 64, "pooling": "texture", "views": 8}
    image, features = noise(0, (64, 64, 3)), dem.ImageFeatures(family)
    values = features.fit_transform([image, np.rot90(image), image[::-1], image // 2])
    assert values.shape == (4, len(features.get_feature_names_out()))
    np.testing.assert_allclose(values[1:3], values[[0, 0]], atol=1e-5)
    assert not np.allclose(values[3], values[0], atol=1e-3)


def test_a_family_works_in_a_scikit_learn_pipeline(droplets):
    paths = sorted(droplets.glob("[AC]/*.jpg"))
    pipeline = make_pipeline(dem.ImageFeatures("fractal"), LogisticRegression(alpha=0.01))
    assert cross_val_score(pipeline, paths, [path.parent.name for path in paths], cv=4).mean() > 0.85
