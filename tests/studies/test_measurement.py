import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.power import TTestIndPower

import dem
from dem.data.patches import Patches
from dem.statistics.design import Design
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_measurements, contrasts
from tests.helpers import command, load, noise, save
from tests.oracles.texture import glcm_by_skimage, lcfd_by_flood_fill
from tests.statistics.test_statistics import design_of


def measure(tmp_path, cache, root, **data):
    outcome = dem.MeasurementStudy(data={"root": root, **data}, report=False).run(cache=cache, parent=tmp_path / "out")
    return pd.read_csv(outcome.folder / "features.csv").drop(columns=["path", "label"])


def test_the_command_writes_the_table_the_pictures_and_the_tests(droplets, tmp_path, cache):
    arguments = f"data.root={droplets}", "data.control=A", "save=[subtracted,mask,lcfd]"
    command("measure", *arguments, f"output_dir={tmp_path}", f"cache_dir={cache.folder}")
    row = pd.read_csv(tmp_path / "features.csv").iloc[0]
    flat, mask = (dem.read_image(tmp_path / f"images/{kind}/0001_A_0.png") for kind in ("subtracted", "mask"))
    assert np.array_equal(flat, dem.subtract_background(dem.read_image(droplets / row.path)))
    assert (row.grey_mean, row.grey_sd, row.foreground_fraction) == pytest.approx(
        (flat.mean(), flat.std(), (mask > 0).mean())
    )
    assert row.glcm_entropy_d1 == pytest.approx(glcm_by_skimage(flat, 1, ["entropy"]).mean())
    assert row.lcfd_mean == pytest.approx(np.nanmean(lcfd_by_flood_fill(mask[None] > 0)))
    assert pd.read_csv(tmp_path / "tests.csv", index_col=0).p_holm["lcfd_mean"] < 0.01
    assert pd.read_csv(tmp_path / "contrasts.csv", index_col=[0, 1]).low["lcfd_mean", "C"] > 0


def test_the_variant_is_tested_against_variant_by_day():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"label": list("ABC") * 24, "day": np.repeat(list("12345678"), 9)})
    table["y"] = rng.normal(size=72) + 2 * rng.normal(size=(8, 1, 3)).repeat(3, axis=1).ravel()
    design = design_of("".join(table.label), day="".join(table.day))
    squares = anova_lm(ols("y ~ label * day", table).fit()).sum_sq
    test = compare_measurements(table[["y"]], design, Resampling()).iloc[0]
    assert test.eta_squared == pytest.approx(squares["label"] / (squares["label"] + squares["label:day"]))
    assert test.p == pytest.approx(stats.f.sf(7 * squares["label"] / squares["label:day"], 2, 14), abs=0.05)
    assert test.p_block == pytest.approx(stats.f.sf(2 * squares["day"] / squares["label:day"], 7, 14), abs=0.1)
    means = table.groupby(["label", "day"]).y.mean()
    contrast, paired = (
        contrasts(table[["y"]], design, "B", Resampling()).iloc[0],
        stats.ttest_rel(means["A"], means["B"]),
    )
    assert (contrast.low, contrast.high) == pytest.approx(paired.confidence_interval())
    assert contrast.difference == pytest.approx(means["A"].mean() - means["B"].mean())


def test_an_image_without_a_label_is_no_variant():
    design = Design.of(pd.DataFrame({"label": ["A"] * 4 + ["B"] * 4 + [""], "group": "", "day": ""})).among(range(8))
    table = contrasts(pd.DataFrame({"y": [1, 2, 3, 4, 11, 12, 13, 14, 0]}), design, "A", Resampling())
    students = stats.ttest_ind([1, 2, 3, 4], [11, 12, 13, 14]).pvalue
    assert (table.label.tolist(), table.p_adjusted[0]) == (["B"], pytest.approx(students))


def test_independent_droplets_get_the_detectable_effect():
    values = np.random.default_rng(0).normal(size=(2, 10)) * [[1], [3]]
    table = pd.DataFrame({"y": values.ravel(), "constant": 1.0, "missing": np.nan})
    tests = compare_measurements(table, design_of("A" * 10 + "B" * 10), Resampling())
    assert tests.p[0] == pytest.approx(stats.ttest_ind(*values, equal_var=False).pvalue, abs=0.02)
    d = TTestIndPower().solve_power(nobs1=10, alpha=0.05 / 3, power=0.8)
    assert tests.detectable[0] == pytest.approx(d * np.sqrt(values.var(axis=1, ddof=1).mean()), rel=1e-3)
    assert tests.p[1:].isna().all()


def test_effect_sizes_on_hundreds_of_droplets():
    values = np.random.default_rng(0).normal(size=(2, 239)) + np.array([[0], [0.65]])
    table, design, resampling = pd.DataFrame({"y": values.ravel()}), design_of("A" * 239 + "B" * 239), Resampling()
    t = stats.ttest_ind(values[1], values[0]).statistic
    assert compare_measurements(table, design, resampling).eta_squared[0] == pytest.approx(t**2 / (t**2 + 476))
    assert contrasts(table, design, "A", resampling).d[0] == pytest.approx(t * np.sqrt(2 / 239))


def test_bright_field_gives_the_measurements_of_dark_field(droplets, tmp_path, cache):
    for path in droplets.glob("A/*"):
        save(tmp_path / "bright" / f"{path.stem}.png", 255 - dem.read_image(path))
    dark, bright = (
        measure(tmp_path, cache, root).loc[:, "grey_mean":"lacunarity"]
        for root in (droplets / "A", tmp_path / "bright")
    )
    pd.testing.assert_frame_equal(dark, bright)


def test_what_is_left_out_changes_no_measurement_and_is_in_no_patch(droplets, tmp_path, cache):
    pixels = dem.read_image(droplets / "B/0.jpg")
    save(tmp_path / "clean/a.png", pixels)
    pixels[-20:-10, -60:-10], keep = 255, np.full(pixels.shape, 255, np.uint8)
    keep[-25:, -70:] = 0
    save(tmp_path / "bar/a.png", pixels)
    corner = {"exclude": [(-70, -25, 70, 25)]}
    clean = measure(tmp_path, cache, tmp_path / "clean", **corner)
    pd.testing.assert_frame_equal(clean, measure(tmp_path, cache, tmp_path / "bar", **corner))
    pd.testing.assert_frame_equal(
        clean, measure(tmp_path, cache, tmp_path / "bar", mask=save(tmp_path / "mask.png", keep))
    )
    assert not clean.equals(measure(tmp_path, cache, tmp_path / "bar"))
    sampler = dem.PatchSampler(size=32, per_image=40, max_skewness_slope=9)
    data = Patches(load(cache, root=tmp_path / "bar", **corner), dem.Preparation(), sampler, cache)
    assert len(data.table) > 5
    assert all(keep[y : y + 32, x : x + 32].all() for y, x in zip(data.table.y, data.table.x, strict=True))


def test_centre_and_rim(tmp_path, cache):
    radius = np.hypot(*np.mgrid[-150:150, -150:150])
    save(
        tmp_path / "data/ring.png",
        np.where((radius > 85) & (radius < 110) & (noise(0, (300, 300)) > 128), 220, 10).astype(np.uint8),
    )
    shares = {
        r: measure(tmp_path, cache, tmp_path / "data", region=r).foreground_fraction[0]
        for r in ("image", "deposit", "centre", "rim")
    }
    assert 0 == shares["centre"] < shares["image"] < shares["deposit"] < shares["rim"]


def test_blur_saturation_and_exposure_are_flagged(droplets, tmp_path, cache):
    root = shutil.copytree(droplets / "B", tmp_path / "data")
    pixels = dem.read_image(root / "0.jpg")
    for name, spoilt in {
        "x": cv2.GaussianBlur(pixels, (0, 0), 3),
        "y": cv2.multiply(pixels, 2.2),
        "z": pixels // 4,
    }.items():
        save(root / f"{name}.png", spoilt)
    flags = measure(tmp_path, cache, root)[["blurred", "clipped", "odd_exposure"]].to_numpy()
    assert not flags[:8].any()
    assert flags[8:].diagonal().all()


def test_mixed_magnifications_are_refused_or_resampled(droplets, tmp_path, cache):
    pixels = dem.read_image(droplets / "B/0.jpg")
    (tmp_path / "data").mkdir()
    for zoom in (1, 2):
        options = {"imagej": True, "resolution": (zoom, zoom), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"data/{zoom}.tif", pixels.repeat(zoom, 0).repeat(zoom, 1), **options)
    with pytest.raises(dem.DemError, match=r"(?s)different magnifications.*2.tif: 0.5 µm.*data.resample_um=1"):
        measure(tmp_path, cache, tmp_path / "data")
    table = measure(tmp_path, cache, tmp_path / "data", resample_um=1)
    pd.testing.assert_series_equal(table.iloc[0], table.iloc[1], check_names=False)


def test_unreadable_images_are_listed_together_and_can_be_skipped(droplets, tmp_path, cache):
    root = shutil.copytree(droplets, tmp_path / "data")
    (root / "A/1.jpg").write_bytes((root / "A/1.jpg").read_bytes()[:900])
    (root / "C/2.jpg").write_bytes(b"")
    arguments = f"data.root={root}", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}"
    with pytest.raises(SystemExit, match=r"(?s)2 of 24.*A/1.jpg.*C/2.jpg.*data.skip_unreadable=true"):
        command("measure", *arguments)
    command("measure", *arguments, "data.skip_unreadable=true")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["n_images"] == 22
    assert "C/2.jpg: unreadable" in (tmp_path / "run/report.html").read_text()


def test_labels_and_names_stay_text(droplets, tmp_path, cache):
    labels = {"A": "<script>alert(1)</script>", "B": "=SUM(A1) $\\bad$", "C": "_../01"}
    rows = [(path, labels[path.parent.name]) for path in sorted(droplets.glob("*/[0-2].jpg"))]
    pd.DataFrame(rows, columns=["path", "label"]).to_csv(tmp_path / "m.csv", index=False)
    run = dem.MeasurementStudy(data={"manifest": tmp_path / "m.csv"}, save=["mask"]).run(tmp_path / "run", cache).folder
    assert "<script" not in (run / "report.html").read_text()
    assert "$\\bad$" in (run / "figures/measurements.svg").read_text()
    assert set(pd.read_csv(run / "features.csv").label) == {labels["A"], f"'{labels['B']}", labels["C"]}
    assert len(list(run.glob("images/mask/*.png"))) == 9
