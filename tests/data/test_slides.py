"""Slides of many drops: `crop.to=array`."""

import cv2
import numpy as np
import pandas as pd
import pytest

import dem
from dem.imaging.drops import find_drops
from dem.labels.droplets import count_droplets
from dem.studies.prediction.study import Prediction
from tests.helpers import TINY_NETWORK, load, save
from tests.ordinary_sets import covering, distance, photograph

# The second and third touch, and the frame cuts the last.
MIDDLES = [(60, 70), (180, 70), (268, 72), (60, 200), (170, 205), (280, 200), (385, 200)]


def slide(rng, share):
    """The first and fifth drop are faint."""
    texture = covering(rng, share, size=1.2)
    drops = [(abs(distance(*middle) - 42) < 2) | ((distance(*middle) < 42) & texture) for middle in MIDDLES]
    return photograph(rng, sum(drop * (0.15 if number in (0, 4) else 1) for number, drop in enumerate(drops)))


@pytest.fixture
def slides(tmp_path):
    for number in range(6):
        pixels = slide(np.random.default_rng(number), share=(0.15, 0.4)[number % 2])
        save(tmp_path / f"data/{'AB'[number % 2]}/{number}.png", pixels)
    return {"data": {"root": tmp_path / "data"}, "crop": {"to": "array"}}


def test_each_drop_is_measured_at_its_place_and_the_slide_is_the_unit(slides, tmp_path, cache):
    out = dem.MeasurementStudy(**slides).run(tmp_path / "out", cache)
    table, drops, tests = (pd.read_csv(out.folder / f"{name}.csv") for name in ("features", "drops", "tests"))
    np.testing.assert_allclose(table[["x", "y"]], MIDDLES[:6] * 6, atol=5)
    assert drops.left_out.fillna("").tolist() == ([""] * 6 + ["cut by the frame"]) * 6
    assert (out.metrics["n_images"], tests.units.max()) == (6, 6)
    assert any("36 of 42 drops" in line for line in out.finding)
    assert (out.folder / "figures/slides.png").exists()


def test_a_drop_is_measured_without_its_neighbour(slides, cache):
    source = dem.ImageSource(**slides["data"])
    picture = source.load(source.files(cache), cache, array_margin=0.3).picture(1, dem.Preparation())
    assert picture.region.sum() == pytest.approx(np.pi * 46**2, rel=0.15)


def test_the_texture_study_and_its_prediction_go_by_drops(slides, tmp_path, cache):
    sampling = {"size": 32, "per_image": 2, "max_skewness_sd": 9, "max_skewness_slope": 9}
    model = {"backbone": TINY_NETWORK, "epochs": 1, "views": 1}
    out = dem.TextureStudy(**slides, sampling=sampling, model=model, features={}).run(tmp_path / "out", cache)
    assert (out.metrics["n_units"], len(pd.read_csv(out.folder / "droplets.csv"))) == (6, 36)
    predicted = Prediction(run=out.folder, data=slides["data"]).run(tmp_path / "new", cache).folder
    assert len(pd.read_csv(predicted / "predictions.csv")) == 36
    assert pd.read_csv(predicted / "groups.csv").group.tolist() == [
        f"{'AB'[n % 2]}/{n}.png" for n in (0, 2, 4, 1, 3, 5)
    ]


@pytest.mark.parametrize("name", ["coffee-ring-salts", "urine-droplets"])
def test_real_drops_laid_out_as_a_slide_are_all_found(name, real_data, cache):
    table, pixels = load(cache, root=real_data / name).table, np.zeros((300, 440, 3), np.float32)
    for number, (middle, row) in enumerate(zip(MIDDLES[:6], table[::9].itertuples(), strict=False)):
        image = dem.read_image(row.file).astype(np.float32)
        inside = cv2.fillConvexPoly(np.zeros(image.shape[:2], np.uint8), row.outline, 1)
        centre, radius = cv2.minEnclosingCircle(row.outline)
        drop = cv2.GaussianBlur((image - np.median(image[inside > 0], axis=0)) * inside[..., None], (0, 0), radius / 90)
        placing = np.c_[np.eye(2) * 44 / radius, np.subtract(middle, np.multiply(centre, 44 / radius))]
        pixels += cv2.warpAffine(drop, placing, (440, 300)) * (0.4 if number in (0, 4) else 1)
    noisy = (pixels + np.random.default_rng(0).normal(60, 1, pixels.shape)).clip(0, 255).astype(np.uint8)
    np.testing.assert_allclose([drop.middle for drop in find_drops(noisy)], MIDDLES[:6], atol=16)


def test_a_slide_that_is_photographed_twice_has_its_drops_once(tmp_path, cache):
    rows = []
    for number in range(4):
        pixels = slide(np.random.default_rng(number), share=0.3)
        for shift in (0, 6):
            path = save(tmp_path / f"{number}_{shift}.png", np.roll(pixels, shift, axis=0))
            rows.append({"path": path.name, "label": "AB"[number % 2], "droplet": number})
    pd.DataFrame(rows).to_csv(tmp_path / "slides.csv", index=False)
    study = dem.MeasurementStudy(data={"manifest": tmp_path / "slides.csv"}, crop={"to": "array"})
    table = study.load(cache, tmp_path.parent / "out").table
    assert (len(table), count_droplets(table).sum(), table.group.nunique()) == (48, 24, 4)
