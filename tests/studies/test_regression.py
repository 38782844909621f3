"""A number as the target, and the studies of a dose."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import dem
from dem.estimators.settings import Ridge
from dem.estimators.targets import Number
from dem.evaluation.cross_validation import CrossValidation, thinned
from dem.labels.numbers import Numbers
from tests import designs
from tests.helpers import TINY_NETWORK, TINY_TEXTURE, command, noise, overrides, save

SMALL = {"width": 160, "height": 128}
HANDCRAFTED = {"intensity": "intensity", "glcm": "glcm"}


def series(folder, **settings):
    """A table with the columns path, dose and day, and perhaps mixture."""
    simulator = dem.DoseSimulator(**SMALL, **settings)
    rows = simulator.rows()
    table = pd.DataFrame(rows.cells.tolist()).assign(day=rows.day, path=[f"photos/{i}.jpg" for i in rows.index])
    (folder / "photos").mkdir()
    for index, path in enumerate(table.path):
        (folder / path).write_bytes(simulator.photograph(index))
    table[::-1].to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


@pytest.fixture(scope="module")
def doses(tmp_path_factory):
    return series(tmp_path_factory.mktemp("doses"), droplets=8, days=8)


@pytest.fixture(scope="module")
def two_factors(tmp_path_factory):
    return series(tmp_path_factory.mktemp("two"), variants=2, doses=(1, 4, 16), droplets=8, days=0)


def edited(manifest, name, change):
    change(pd.read_csv(manifest)).to_csv(manifest.with_name(name), index=False)
    return {"manifest": manifest.with_name(name), "label": "dose"}


def test_ridge_finds_the_family_that_knows_and_the_logarithm():
    rng = np.random.default_rng(0)
    level = rng.uniform(0, 4, 300)
    values = np.c_[rng.normal(size=(300, 200)), level[:, None] + rng.normal(0, 0.2, (300, 5))]
    model = Ridge().build_regressor().fit(values[:60], np.exp(level[:60]), family=np.repeat([0, 1], [200, 5]))
    assert model.family_weights_[1] > 0.75  # the fits to both together count half for each
    assert np.abs(np.log(model.predict(values[60:])) - level[60:]).mean() < 0.1


def test_ridge_on_one_family_is_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 30))
    values[0, 0], truth = np.nan, values[:, 1:] @ rng.normal(size=29) + rng.normal(size=400)
    ours = cross_val_predict(Ridge().build_regressor(), values, truth)
    theirs = cross_val_predict(make_pipeline(StandardScaler(), RidgeCV()), np.nan_to_num(values), truth)
    assert np.abs(ours - truth).mean() < 1.03 * np.abs(theirs - truth).mean()


def test_intervals_grow_with_the_dose_where_the_errors_do():
    rng = np.random.default_rng(0)
    truth = 2.0 ** rng.integers(0, 7, 3000)
    estimates = truth * rng.lognormal(0, 0.15, 3000)
    target = Number.fit(Numbers(truth[:500], "mM"), estimates[None, :500], np.arange(500))
    new = pd.DataFrame(target.verdicts(estimates[500:, None])).assign(truth=truth[500:])
    covered = new.truth.between(new.low, new.high).groupby(new.truth).mean()
    assert covered.min() >= 0.9
    assert covered[2:].max() <= 0.99  # an estimate under the lowest dose keeps the width of that


@pytest.mark.parametrize("name", ["3 variants of 4 groups of 6", "3 variants on 3 days"])
def test_intervals_cover_new_groups_and_noise_is_no_better_than_guessing(name):
    rng, experiment = np.random.default_rng(0), designs.EXPERIMENTS[name]
    draws = [designs.regression(experiment, designs.normal(40), rng, effect) for effect in (0, 3) for _ in range(25)]
    assert np.mean(draws, axis=0)[1] >= 0.9
    assert np.sum(draws[:25], axis=0)[2] <= 4


def test_a_dose_is_estimated_on_new_days(doses, tmp_path, cache):
    networks = overrides({"backbone": TINY_NETWORK, "size": 96}, "features.densenet.")
    arguments = f"data.manifest={doses}", "data.label=dose", "features=[intensity,glcm,densenet]", *networks
    places = f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}"
    command("train", "experiment=regress", *arguments, "learning_curve=true", *places)
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    metrics, held_out = json.loads((run / "metrics.json").read_text()), pd.read_csv(run / "held_out.csv")
    assert metrics["pipeline"] == "intensity+glcm+densenet/ridge"
    assert metrics["mae_of_mean"] == pytest.approx((held_out.value - held_out.value.mean()).abs().mean())
    assert metrics["mae_low"] < metrics["mae"] < metrics["mae_high"] < metrics["mae_of_mean"]
    assert metrics["r2"] == pytest.approx(1 - (held_out.residual**2).mean() / held_out.value.var(ddof=0), abs=0.1)
    assert "The best CNN pipeline gives" in (run / "report.html").read_text()
    curve = pd.read_csv(run / "learning_curve.csv").query("kind == 'handcrafted'")
    assert curve.trained_on.is_monotonic_increasing
    assert curve.mae.iloc[0] > curve.mae.iloc[-1]

    new = series(tmp_path, doses=(0, 3, 6, 12), droplets=6, seed=1)  # two doses that no training droplet had
    save(tmp_path / "photos/stranger.png", np.kron(noise(0, (32, 40)) > 128, np.full((4, 4), 255)).astype(np.uint8))
    new.write_text(new.read_text() + ",,photos/stranger.png\n")
    places = f"output_dir={tmp_path / 'out'}", f"cache_dir={cache.folder}"
    command("predict", f"run={run}", f"data.manifest={new}", "data.label=dose", *places)
    table, metrics = (
        pd.read_csv(tmp_path / "out/predictions.csv"),
        json.loads((tmp_path / "out/metrics.json").read_text()),
    )
    truth = table.dose.str.removesuffix(" mM").astype(float)
    assert table.prediction.groupby(truth).mean().is_monotonic_increasing
    assert metrics["coverage"] == truth[:-1].between(table.low[:-1], table.high[:-1]).mean() >= 0.85
    assert metrics["mae"] == pytest.approx((table.prediction - truth).abs().mean())
    assert table.unlike_training.iloc[-1]
    assert table.unlike_training.sum() <= 5


@pytest.mark.parametrize("kept", ["glcm/svr", "pixels/fine_tuned"])
def test_other_regressors_are_scored_stored_and_applied(kept, doses, tmp_path, cache):
    network = {"kind": "fine_tuned", "backbone": TINY_NETWORK, "size": 64, "epochs": 4, "head_learning_rate": 0.1}
    study = dem.RegressionStudy(
        data={"manifest": doses, "label": "dose"},
        features=HANDCRAFTED,
        classifier={"svr": SVR(C=30), "tree": "tree", "nearest": "nearest", "fine_tuned": network},
        pipelines=["glcm/tree", "glcm/nearest", kept],
        keep=kept,
        evaluator={"repeats": 1, "folds": 2},
    )
    outcome = study.run(tmp_path, cache)
    assert (pd.read_csv(tmp_path / "leaderboard.csv").mae < outcome.metrics["mae_of_mean"]).all()
    table = dem.predict_images(tmp_path, cache=cache, manifest=doses, label="dose")
    assert table.prediction[table.label == "16 mM"].mean() > table.prediction[table.label == "0 mM"].mean() + 1


def test_each_value_may_have_a_single_flask_or_image(doses, tmp_path, cache):
    flasks = edited(doses, "flasks.csv", lambda table: table.assign(group=table.dose).drop(columns="day"))
    own = edited(doses, "own.csv", lambda t: t.assign(dose=t.dose.str[:-3].astype(float) + t.index / 1000 + 0.0001))
    for name, data in {"flasks": flasks, "own": own}.items():
        metrics = dem.RegressionStudy(data=data, features=HANDCRAFTED).run(tmp_path / name, cache).metrics
        assert metrics["mae"] < 0.7 * metrics["mae_of_mean"]


def test_what_cannot_be_estimated_is_refused_before_any_work(doses, two_factors, tmp_path, cache):
    for data, message in [
        (edited(doses, "text.csv", lambda t: t.replace("0 mM", "water")), "text.csv, and 'water' is no number"),
        (edited(doses, "units.csv", lambda t: t.replace("1 mM", "900 µM")), "'900 µM' and .* different units"),
        (edited(doses, "one.csv", lambda t: t.assign(dose=1)), "one value"),
        ({"manifest": two_factors, "label": ["mixture", "dose"]}, "data.label=dose"),
    ]:
        with pytest.raises(dem.DemError, match=message):
            dem.RegressionStudy(data=data).run(tmp_path / "run", cache)
    assert not (tmp_path / "run").exists()
    with pytest.raises(dem.DemError, match="SVC is no regressor"):
        settings = {"features": HANDCRAFTED, "classifier": {"svm": SVC()}, "pipelines": ["all/svm"]}
        dem.RegressionStudy(data={"manifest": doses, "label": "dose"}, **settings).run(tmp_path / "run", cache)


def test_a_thinned_fold_keeps_whole_groups_and_every_class():
    fold = CrossValidation(repeats=1).split(designs.Experiment(designs.groups((20, 3), (5, 3))).design)[0]
    smaller = thinned(fold, 0.125, np.random.default_rng(0))
    assert np.bincount(smaller.labels).tolist() == [6, 3]
    assert set(np.unique(smaller.groups, return_counts=True)[1]) == {3}


def test_measure_finds_the_trend_of_a_dose_and_plans_the_next_study(doses, tmp_path, cache):
    outcome = dem.MeasurementStudy(data={"manifest": doses, "label": "dose"}).run(tmp_path, cache)
    row = pd.read_csv(tmp_path / "tests.csv", index_col="measurement").loc["foreground_fraction"]
    assert (row.term, row.units, row.trend > 0, row.p_trend_adjusted < 0.001) == ("dose", 48, True, True)
    assert pd.read_csv(tmp_path / "means.csv").label[:6].tolist() == [f"{dose} mM" for dose in (0, 1, 2, 4, 8, 16)]
    assert "Dose (mM, log scale)" in (tmp_path / "figures/response.svg").read_text()
    assert pd.read_csv(tmp_path / "power.csv").replicates.unique().tolist() == [4, 8, 12, 16, 32]
    assert outcome.finding[1].startswith("As dose rises")


def test_a_word_among_the_doses_is_named_before_any_work(doses, tmp_path, cache, capsys):
    data = edited(doses, "word.csv", lambda table: table.replace("0 mM", "water"))
    outcome = dem.MeasurementStudy(data=data, features={"size": "intensity"}).run(tmp_path, cache)
    assert "'water' is no number" in capsys.readouterr().out.partition("Measuring features")[0]
    assert any("'water' is no number" in sentence for sentence in outcome.finding)
    assert "p_trend" not in pd.read_csv(tmp_path / "tests.csv")


def test_vaq_tests_two_factors_and_clusters_their_combinations(two_factors, tmp_path, cache):
    data = f"data.manifest={two_factors}", "data.label=[mixture,dose]"
    command("train", *data, *overrides(TINY_TEXTURE), f"output_dir={tmp_path}", f"cache_dir={cache.folder}")
    tests = pd.read_csv(tmp_path / "tests.csv").query("measurement == 'texture'").set_index("term")
    assert tests.index.tolist() == ["mixture", "dose", "mixture:dose"]
    assert max(tests.p["mixture"], tests.p["dose"], tests.p_trend["dose"]) < 0.05
    assert len(json.loads((tmp_path / "metrics.json").read_text())["cluster_sizes"]) == 6
    assert pd.read_csv(tmp_path / "droplets.csv").groupby(["mixture", "dose"]).size().tolist() == [8] * 6


def test_on_the_salts_two_factors_find_the_concentration(real_data, tmp_path, cache):
    data = {"root": real_data / "coffee-ring-salts", "pattern": "{mixture}/*_{dose}_*"}
    dem.MeasurementStudy(data=data).run(tmp_path, cache)
    found = pd.read_csv(tmp_path / "tests.csv").query("p_adjusted < 0.05").term.value_counts()
    assert found["mixture"] == 14
    assert found["dose"] >= 8
