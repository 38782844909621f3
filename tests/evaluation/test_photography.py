import cv2
import numpy as np
import pytest

import dem
from dem.data.simulators.crystals import CrystalSimulator
from dem.evaluation.checks import Checks
from dem.io.reader import read_photograph
from tests.helpers import load, noise, save


def checks_of(cache, **source):
    images = load(cache, **source)
    return images, Checks.of(images, dem.Preparation(), cache)


@pytest.fixture(scope="module")
def drops():
    """Coloured droplets of one variant."""
    simulator = dem.DropletSimulator(variants=1, droplets=20, days=0, width=192, height=192)
    grey = [cv2.imdecode(np.frombuffer(simulator.photograph(index), np.uint8), 0) for index in range(20)]
    return [pixels[..., None] * [0.7, 0.8, 0.9] + [35, 40, 45] for pixels in grey]


def behind_a_field_stop(pixels):
    outside = np.hypot(*np.mgrid[-96:96, -96:96]) > 85
    return np.where(outside[..., None], 3 + noise(0, pixels.shape) % 4, pixels)


@pytest.mark.parametrize("stop", [np.array, behind_a_field_stop], ids=["open", "field stop"])
@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        (None, np.array),
        ("focus", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 0.8)),
        ("colour balance", lambda pixels: pixels * [1.07, 1, 1]),
        ("exposure", lambda pixels: pixels * 0.75),
        ("JPEG quality", np.array),
        ("image size", np.array),
    ],
)
def test_the_cause_is_named(drops, cause, spoil, stop, tmp_path, cache):
    for index, pixels in enumerate(drops):
        spoilt = index % 2
        pixels = stop(spoil(pixels) if spoilt else pixels).clip(0, 255).astype(np.uint8)
        pixels = pixels[10:-10, 10:-10] if spoilt and cause == "image size" else pixels
        quality = 85 if spoilt and cause == "JPEG quality" else 95
        save(tmp_path / "AB"[spoilt] / f"{index}.jpg", pixels, quality=quality)
    named = set(checks_of(cache, root=tmp_path)[1].causes.aspect)
    assert named - {"background"} == {cause} - {None}


def test_the_finding_itself_names_the_cause(drops, tmp_path, cache):
    for index, pixels in enumerate(drops):
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.8) if index % 2 else pixels
        save(tmp_path / "data" / "AB"[index % 2] / f"{index}.png", pixels.clip(0, 255).astype(np.uint8))
    finding = dem.MeasurementStudy(data={"root": tmp_path / "data"}).run(tmp_path / "run", cache).finding
    assert "But the photographs also differ in focus" in finding[0]


def test_different_textures_are_not_blamed_on_the_photography(cache):
    assert checks_of(cache, simulator={"droplets": 16, "days": 0})[1].causes.empty


@pytest.mark.parametrize("quality", [30, 75, 95])
def test_the_jpeg_quality_is_the_one_it_was_saved_with(quality, tmp_path):
    assert read_photograph(save(tmp_path / "a.jpg", noise(0), quality=quality)).quality == pytest.approx(quality, abs=1)


def test_no_simulated_crystal_drop_is_flagged_as_blurred(cache):
    assert not checks_of(cache, simulator=CrystalSimulator(per_class=10))[1].images.blurred.any()


def test_the_smeared_and_the_blurred_salt_drop_are_flagged(real_data, cache):
    images, checks = checks_of(cache, root=real_data / "coffee-ring-salts")
    flagged = images.table.path[checks.images.blurred].str.rpartition("/")[2]
    assert flagged.tolist() == ["Na2SO4_2.5mM_11.jpg", "NaHCO3_5mM_06.jpg"]
