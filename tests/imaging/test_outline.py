import cv2
import numpy as np
import pandas as pd
import pytest

import dem
from dem.data.patches import Patches
from dem.imaging.regions import outside_boxes
from dem.imaging.scale_bar import find_scale_bars
from tests.helpers import load, noise, save

SHAPE = 360, 480


def oval(x, y, across, down, angle=0):
    return cv2.ellipse(np.zeros(SHAPE, np.uint8), (x, y), (across, down), angle, 0, 360, 1, cv2.FILLED).astype(bool)


def grain(seed, size):
    values = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SHAPE), (0, 0), size)
    return values / values.std()


def photographed(deposit, scratched=False, seed=0):
    rng = np.random.default_rng(seed)
    scratches = 40 * cv2.blur(rng.normal(size=SHAPE), (41, 1)) * scratched
    glare = np.linspace(0, 25, SHAPE[1])
    return (
        (50 + glare + scratches + cv2.GaussianBlur(deposit, (0, 0), 0.8) + rng.normal(0, 2, SHAPE))
        .clip(0, 255)
        .astype("u1")
    )


def rim(inside):
    return inside & ~cv2.erode(
        inside.astype(np.uint8), np.ones((7, 7), np.uint8), borderType=cv2.BORDER_REPLICATE
    ).astype(bool)


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


DROPS = {
    "round": oval(240, 180, 150, 150),
    "oval": oval(240, 180, 190, 110, 20),
    "off-centre": oval(130, 220, 100, 95),
    "small": oval(330, 110, 45, 45),
    "cut by the frame": oval(390, 150, 170, 170),
}


@pytest.mark.parametrize("name", DROPS)
@pytest.mark.parametrize("filling", ["textured", "empty"])
@pytest.mark.parametrize("field", ["dark", "bright"])
def test_drops_of_any_shape_and_place(name, filling, field):
    inside = DROPS[name]
    texture = inside * (grain(1, 1.5) > 0.5) * (filling == "textured")
    image = photographed(110.0 * (rim(inside) | texture))
    image[340:346, 20:110] = 255
    found = dem.locate_deposit(image if field == "dark" else 255 - image)
    assert found[inside].mean() > 0.98
    assert overlap(found, inside) > (0.75 if name == "small" else 0.88)


@pytest.mark.parametrize("name", ["round", "off-centre"])
def test_a_faint_rim_on_a_scratched_substrate(name):
    crystals = DROPS[name] * (grain(2, 3) > 2.3)
    assert overlap(dem.locate_deposit(photographed(14.0 * rim(DROPS[name]) + 120 * crystals, True)), DROPS[name]) > 0.92


@pytest.mark.parametrize("count", [2, 10])
def test_single_scratches_stay_outside_a_clear_rim(count):
    inside, scratches = DROPS["off-centre"], np.zeros(SHAPE)
    for start, end in np.random.default_rng(count).integers(0, SHAPE[::-1], (count, 2, 2)).tolist():
        cv2.line(scratches, start, end, 60)
    assert overlap(dem.locate_deposit(photographed(110.0 * rim(inside) + scratches * ~inside)), inside) > 0.85


def test_scattered_nans_hide_no_outline():
    image = photographed(110.0 * rim(DROPS["round"])) / np.float32(255)
    image[np.random.default_rng(0).random(SHAPE) < 0.01] = np.nan
    assert overlap(dem.locate_deposit(image), DROPS["round"]) > 0.88


@pytest.mark.parametrize(
    ("ink", "length", "thickness"),
    [((255, 0, 0), 100, 5), ((255, 255, 0), 100, 5), ((235,) * 3, 100, 6), ((255,) * 3, 100, 1), ((255,) * 3, 45, 3)],
    ids=["red", "yellow", "off-white", "a line", "short"],
)
def test_slight_and_coloured_bars_in_a_jpeg(ink, length, thickness):
    image = np.dstack([photographed(110.0 * rim(DROPS["small"]))] * 3)
    image[331 : 331 + thickness, 20 : 20 + length] = ink
    cv2.putText(image, "1 mm", (20, 324), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink, 2)
    image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)
    assert (bars := find_scale_bars(image))
    assert not outside_boxes(bars, SHAPE)[331 : 331 + thickness, 20 : 20 + length].any()


def test_a_spray_of_needles():
    needles, rng = np.zeros(SHAPE), np.random.default_rng(0)
    for angle in np.linspace(0, 2 * np.pi, 40):
        tip = np.array([200, 180]) + rng.uniform(100, 140) * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(needles, (200, 180), tip.astype(int).tolist(), 150, 2)
    found = dem.locate_deposit(photographed(needles))
    assert found[needles > 0].all()
    assert found.sum() < np.pi * 145**2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "level"), [(1, 0), (2, 0.5), (5, 0), (12, 0), (1.5, 2), (3, 2), (1, 9)])
def test_a_frame_full_of_texture_has_no_outline(size, level, seed):
    assert dem.locate_deposit(photographed(120.0 * (grain(seed, size) > level), seed=seed)).mean() > 0.9


def test_any_depth_and_any_size_is_taken():
    image = photographed(110.0 * rim(DROPS["oval"]))
    for other in (image * np.uint16(16), image / np.float32(255), np.dstack([image] * 4)):
        assert overlap(dem.locate_deposit(other), dem.locate_deposit(image)) > 0.98
    assert all(dem.locate_deposit(noise(0, shape)).all() for shape in [(1, 5), (40, 33), (33, 3000)])


def test_scratches_around_the_drop_make_no_finding(tmp_path, cache):
    for number in range(12):
        inside, scratched = oval(230 + number, 180, 150, 145), number % 2
        deposit = 110.0 * (rim(inside) | inside * (grain(number, 1.5) > 0.5))
        image = np.where(inside, photographed(deposit, seed=number), photographed(deposit, scratched, number))
        save(tmp_path / "data" / "AB"[scratched] / f"{number}.png", image)
    findings = {
        region: dem.MeasurementStudy(data={"root": tmp_path / "data", "region": region}).run(tmp_path / region, cache)
        for region in ("auto", "image")
    }
    assert findings["auto"].finding[0].startswith("No measurement differs")
    assert findings["image"].finding[0].startswith("These droplets differ")
    assert "inside its automatically located outline" in (tmp_path / "auto/report.html").read_text()


def test_every_real_salt_drop_is_round_and_fills_its_frame(real_data):
    for file in (real_data / "coffee-ring-salts").glob("*/*.jpg"):
        inside = dem.locate_deposit(dem.read_image(file))
        assert (
            overlap(inside, np.hypot(*np.indices(inside.shape) - np.reshape(inside.shape, (2, 1, 1)) / 2) < 237) > 0.85
        )


@pytest.mark.parametrize("paint", [0, 255])
def test_painting_the_surround_does_not_move_the_rim(paint, real_data, tmp_path, cache):
    for file in sorted((real_data / "coffee-ring-salts").glob("CaCl2*/*.jpg"))[::3]:
        pixels = dem.read_image(file)
        save(tmp_path / "plain" / f"{file.stem}.png", pixels)
        pixels[~dem.locate_deposit(pixels)] = paint
        save(tmp_path / "painted" / f"{file.stem}.png", pixels)
    plain, painted = (
        dem.MeasurementStudy(data={"root": tmp_path / name, "region": "rim", "polarity": "bright"}, report=False)
        .run(cache=cache, parent=tmp_path / "out")
        .folder
        for name in ("plain", "painted")
    )
    before, after = (pd.read_csv(folder / "features.csv").lcfd_mean for folder in (plain, painted))
    np.testing.assert_allclose(after, before, rtol=0.03)


def test_no_patch_holds_the_urine_scale_bar(real_data, cache):
    images = load(cache, root=real_data / "urine-droplets/class1", region="field")
    data = Patches(images, dem.Preparation(), dem.PatchSampler(), cache)
    for patch in data.table.itertuples():
        pixels = dem.read_image(images.table.file[patch.image])[patch.y : patch.y + 128, patch.x : patch.x + 128]
        assert (pixels.min(axis=2) > 250).sum(axis=1).max() < 40


def test_saturated_crystals_and_drawings_are_no_scale_bars(real_data):
    for file in (real_data / "coffee-ring-salts").glob("CaSO4_MgSO4_Na2SO4/*.jpg"):
        assert not find_scale_bars(dem.read_image(file))
    assert not find_scale_bars(np.kron(noise(0, (32, 40)) > 128, np.full((4, 4), 255)).astype(np.uint8))
