"""The rings and the shape of a deposit, on drawings whose truth is known."""

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.morphology import thin

import dem
from dem.features.radial import RING_COLUMNS, Radial
from dem.features.traits import alignment, feature_width
from dem.imaging.skeleton import framed_skeleton, skeleton_measures
from tests.helpers import command, noise, save

DISTANCE = np.hypot(*np.mgrid[-200:200, -200:200])


def measured(drawing, **options):
    picture = dem.Picture((20 + 180 * drawing).astype(np.uint8), **options)
    return pd.Series(Radial().measure(picture), Radial().columns())


def ring(width=12, radius=150):
    return ((radius > DISTANCE) & (radius - width <= DISTANCE)).astype(np.uint8)


@given(st.integers(0, 1000), st.floats(0.5, 4))
def test_the_skeleton_is_that_of_scikit_image(seed, blur):
    mask = ndimage.gaussian_filter(noise(seed, (40, 50)).astype(float), blur) > 127
    np.testing.assert_array_equal(framed_skeleton(mask)[0], np.pad(thin(mask), 1))


@pytest.mark.parametrize("turn", [0, 10, 25, 45])
def test_a_drawn_tree_has_its_length_and_its_branch_points(turn):
    mask = np.zeros((300, 300), np.uint8)
    cv2.line(mask, (50, 150), (250, 150), 1, 3)
    for x, y in ((100, 100), (150, 200), (200, 100)):
        cv2.line(mask, (x, 150), (x, y), 1, 3)
    length, branch_points = skeleton_measures(ndimage.rotate(mask * 1.0, turn, order=1) > 0.5)
    assert branch_points == 3
    assert length == pytest.approx(350, rel=0.09)  # steps of a grid add up to 8% at an angle


def test_an_empty_mask_has_no_skeleton():
    assert skeleton_measures(np.zeros((5, 5), bool)) == (0, 0)


@pytest.mark.parametrize("width", [8, 16, 30])
def test_a_coffee_ring_has_its_area_its_width_and_all_of_the_deposit(width):
    values = measured(ring(width))
    assert values.deposit_area == pytest.approx(np.pi * 150**2, rel=0.02)
    assert values.roundness == pytest.approx(1, abs=0.03)
    assert values.rim_width == pytest.approx(width, abs=2)
    assert values.rim_share == pytest.approx(1, abs=0.01)
    assert values.crystal_count == 0
    measured_part = DISTANCE < 147.3  # the rings keep 0.7% of the image inside the outline
    assert values.ring5_foreground == pytest.approx(ring(width)[measured_part & (DISTANCE > 118)].mean(), abs=0.03)
    assert values[[f"ring{k}_foreground" for k in (1, 2, 3)]].max() == 0


def test_crystals_are_counted_and_sized_and_take_their_share():
    drawing = ring()
    for x, y in np.mgrid[120:281:40, 140:261:40].reshape(2, -1).T.tolist():
        cv2.circle(drawing, (x, y), 7, 1, cv2.FILLED)
    values = measured(drawing)
    assert values.crystal_count == 20
    assert values.crystal_size == pytest.approx(14, abs=0.7)
    assert values.rim_share == pytest.approx(ring().sum() / drawing.sum(), abs=0.03)


def test_an_ellipse_is_as_round_as_its_axes_say():
    values = measured(cv2.ellipse(np.zeros((400, 400), np.uint8), (200, 200), (165, 97), 30, 0, 360, 1, 10))
    assert values.roundness == pytest.approx(102 / 170, abs=0.02)
    assert values.deposit_area == pytest.approx(np.pi * 170 * 102, rel=0.03)


def test_an_even_deposit_has_no_rim():
    values = measured((DISTANCE < 150) * (noise(0, (100, 100)) > 128).repeat(4, 0).repeat(4, 1))
    assert (values.rim_width, values.rim_share) == (0, 0)


def test_lengths_are_in_micrometres_where_the_pixel_size_is_known():
    drawing = cv2.drawMarker(ring(), (200, 200), 1, cv2.MARKER_CROSS, 120, 3)
    in_pixels, in_um = measured(drawing), measured(drawing, pixel_size_um=2.5)
    assert (in_pixels.skeleton_length, in_pixels.branch_points) == (pytest.approx(240, abs=4), 1)
    powers = {"deposit_area": 2, "rim_width": 1, "crystal_size": 1, "skeleton_length": 1, "branch_density": -1}
    np.testing.assert_allclose(in_um, in_pixels * 2.5 ** pd.Series(powers).reindex(in_pixels.index, fill_value=0))


def test_a_brighter_and_rougher_rim_leaves_the_inner_rings_as_they_were():
    grains = (noise(1, (200, 200)) > 180).repeat(2, 0).repeat(2, 1)
    faint = 0.3 * grains * (DISTANCE < 150)
    outline = {"deposit": DISTANCE < 150}
    plain, rimmed = measured(faint, **outline), measured(np.where(DISTANCE > 124, 4 * faint, faint), **outline)
    inner = [column for column in RING_COLUMNS if not column.startswith("ring5")]
    np.testing.assert_allclose(rimmed[inner], plain[inner], rtol=0.02)
    assert rimmed.ring5_grey > 2 * plain.ring5_grey


@pytest.mark.parametrize("drawing", [noise(2, (300, 400)) > 200, np.zeros((300, 400)), ring(12, 245)])
def test_a_frame_without_a_whole_outline_has_no_rings(drawing):
    assert measured(drawing)[[*RING_COLUMNS, "deposit_area"]].isna().all()


def test_width_and_alignment_of_drawn_stripes():
    stripes = np.tile(np.arange(400) % 20 < 6, (400, 1)) * 200.0
    turned = [ndimage.rotate(stripes, angle, reshape=False, order=1)[100:300, 100:300] for angle in range(0, 90, 10)]
    assert np.mean([feature_width(some > 100) for some in turned]) == pytest.approx(6, rel=0.05)
    assert min(alignment(some.astype(np.uint8)) for some in turned) > 0.95
    assert alignment(noise(3, (200, 200))) < 0.05


def test_drops_that_differ_at_the_rim_alone_differ_in_the_outer_ring_alone(cache, tmp_path):
    simulator = {"variants": 2, "droplets": 20, "days": 0, "width": 260, "height": 260, "radius": 0.9}
    study = dem.MeasurementStudy(data={"simulator": simulator | {"alike_within": 0.82}}, features={"radial": "radial"})
    outcome = study.run(tmp_path, cache)
    tests = pd.read_csv(tmp_path / "ring_tests.csv")
    assert set(tests.ring[tests.p_adjusted < 0.05]) == {5}
    assert any("differ in ring 5 alone" in paragraph for paragraph in outcome.finding)
    features, means = pd.read_csv(tmp_path / "features.csv"), pd.read_csv(tmp_path / "profiles.csv")
    outer = means[(means.ring == 5) & (means.measure == "lcfd")]
    np.testing.assert_allclose(outer["mean"], features.groupby("label").ring5_lcfd.mean())


def test_a_set_without_outlines_gets_no_profile(cache, tmp_path_factory, tmp_path):
    root = tmp_path_factory.mktemp("frames")
    for number in range(8):
        save(root / "AB"[number % 2] / f"{number}.png", noise(number, (50, 60)).repeat(3, 0).repeat(3, 1))
    command("measure", f"data.root={root}", "features=[radial]", f"output_dir={tmp_path}", f"cache_dir={cache.folder}")
    features = pd.read_csv(tmp_path / "features.csv")
    assert features[RING_COLUMNS].isna().all(axis=None)
    assert (features.skeleton_length > 0).all()
    assert not (tmp_path / "profiles.csv").exists()


@pytest.mark.parametrize("outlined", [0, 1])
def test_a_variant_with_hardly_an_outline_leaves_the_profile_of_the_others(outlined, cache, tmp_path):
    for number in range(5):
        grain = noise(number, (400, 400)) // 32
        frame = noise(number, (100, 100)).repeat(4, 0).repeat(4, 1)
        save(tmp_path / "in" / "drops" / f"{number}.png", ring(10, 100 + 10 * number) * 180 + grain)
        save(tmp_path / "in" / "frames" / f"{number}.png", ring(30) * 120 + grain if number < outlined else frame)
    run = dem.MeasurementStudy(data={"root": tmp_path / "in"}).run(tmp_path / "run", cache).folder
    means = pd.read_csv(run / "profiles.csv").query("measure == 'grey'")
    assert means.groupby("label").droplets.max().to_dict() == {"drops": 5, "frames": outlined}
    assert (run / "figures" / "radial.png").exists()


def test_a_model_keeps_its_unit_of_length_for_images_that_state_another_or_none(cache, tmp_path):
    for number in range(8):
        drawing = ring(8 if number < 4 else 20, 140 + number) * 180 + noise(number, (400, 400)) // 32
        save(tmp_path / "rims" / ("thin" if number < 4 else "wide") / f"{number}.png", drawing)
    settings = {"features": {"radial": "radial"}, "classifier": {"logistic": "logistic"}, "pipelines": ["all/logistic"]}
    study = dem.ClassificationStudy(
        data={"root": tmp_path / "rims", "pixel_size_um": 4}, explain=0, logger={}, **settings
    )
    run = study.run(tmp_path / "run", cache).folder
    stated, unstated = (dem.predict_images(run, tmp_path / "rims", cache, pixel_size_um=size) for size in (4, None))
    pd.testing.assert_frame_equal(stated, unstated)
    assert (unstated.prediction == unstated.label).all()


def test_an_own_mask_is_the_outline_and_gives_a_profile(cache, tmp_path):
    save(tmp_path / "disc.png", (DISTANCE < 120) * np.uint8(255))
    for number in range(4):
        save(tmp_path / "frames" / f"{number}.png", noise(number, (100, 100)).repeat(4, 0).repeat(4, 1))
    rows = [f"frames/{number}.png,A,disc.png" for number in range(4)]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,mask", *rows]))
    study = dem.MeasurementStudy(data={"manifest": tmp_path / "m.csv"}, features={"radial": "radial"})
    run = study.run(tmp_path / "run", cache).folder
    np.testing.assert_allclose(pd.read_csv(run / "features.csv").deposit_area, np.pi * 120**2, rtol=0.01)
    assert pd.read_csv(run / "profiles.csv")["mean"].notna().sum() == 20


def test_the_centre_alone_says_nothing_of_the_rim():
    values = measured(ring(), deposit=DISTANCE < 148, region=DISTANCE < 100)
    assert values[["rim_width", "deposit_area", "ring5_grey"]].isna().all()
    assert values.skeleton_length == 0


def test_real_rims_are_found_where_they_show(real_data):
    folder = real_data / "coffee-ring-salts/CaSO4_MgSO4_NaHCO3"
    names = "2.5mM_11", "2.5mM_12", "5mM_07"  # two broad, bright rings, and an even deposit
    rows = [Radial().measure(dem.Picture(dem.read_image(folder / f"NaHCO3_{name}.jpg"))) for name in names]
    widths = pd.DataFrame(rows, columns=Radial().columns()).rim_width
    assert widths[0] > 40 and widths[1] > 40 and widths[2] == 0
