import json
import shutil
import tracemalloc

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import linear_model
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dem
from dem.estimators.classifiers import fit_new
from dem.estimators.novelty import Novelty
from dem.estimators.ridge import left_out_error
from dem.estimators.settings import Forest, Logistic, Nearest, Ridge
from dem.estimators.targets import fit_temperature, probabilities
from dem.evaluation.cross_validation import CrossValidation, gather
from dem.features.colour import Colour
from dem.features.deep import Deep, scale_choices
from dem.statistics.design import Design
from tests.designs import EXPERIMENTS
from tests.helpers import TINY_NETWORK, TINY_TEXTURE, command, noise, overrides, save

CLASSIFIERS = [Logistic(), Ridge(), Nearest(), Nearest(weighted=True), Forest(trees=10)]


def blobs(classes=3, count=60, columns=8):
    labels, rng = np.arange(count) % classes, np.random.default_rng(0)
    values = (rng.normal(size=(count, columns)) + labels[:, None] * (np.arange(columns) < 4)) * np.arange(
        1, columns + 1
    )
    return values, labels


def fitted(classifier, values, labels):
    """On the first 40 rows. The first four columns are a family."""
    return fit_new(classifier.build(), values[:40], labels[:40], 0, family=np.arange(8) // 4, groups=np.arange(40))


def design_with(label, group="", day=""):
    return Design.of(pd.DataFrame({"label": label, "group": group, "day": day}).astype(str))


def train(experiment, folder, cache, *arguments):
    command(
        "train",
        f"experiment={experiment}",
        f"output_dir={folder}",
        f"cache_dir={cache.folder}",
        "evaluator.repeats=1",
        *arguments,
    )
    leaderboard = pd.read_csv(folder / "leaderboard.csv").set_index(["features", "classifier"])
    return json.loads((folder / "metrics.json").read_text()), leaderboard, (folder / "report.html").read_text()


def tiny_networks(*families):
    return [argument for name in families for argument in overrides({"backbone": TINY_NETWORK, "size": 96}, f"{name}.")]


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_match_scikit_learn(classes):
    values, labels = blobs(classes)
    known, new = (values[:40], labels[:40]), values[40:]

    def scores(classifier):
        return fitted(classifier, values, labels).scores(new)

    logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(*known)
    np.testing.assert_allclose(probabilities(scores(Logistic()), 1), logistic.predict_proba(new), atol=2e-3)
    # A tenth of the loss, as `c` = 0.1 means.
    logistic.fit(*known, logisticregression__sample_weight=np.full(len(known[1]), 0.1))
    np.testing.assert_allclose(probabilities(scores(Logistic(c=0.1)), 1), logistic.predict_proba(new), atol=2e-3)
    nearest = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1)).fit(*known)
    assert np.array_equal(scores(Nearest()).argmax(axis=1), nearest.predict(new))
    forest = RandomForestClassifier(20, random_state=0).fit(*known)
    np.testing.assert_allclose(np.exp(scores(Forest(trees=20))) - 0.01, forest.predict_proba(new), atol=1e-9)


def test_logistic_regression_of_many_rows_matches_scikit_learn():
    values, labels = blobs(count=400)
    expected = make_pipeline(StandardScaler(), LogisticRegression()).fit(values, labels).predict_proba(values)
    scores = Logistic().build().fit(values, labels).scores(values)
    np.testing.assert_allclose(probabilities(scores, 1), expected, atol=2e-3)


def test_the_weights_go_to_the_family_that_knows():
    weights = fitted(Nearest(weighted=True), *blobs()).family_weights_
    assert weights.sum() == pytest.approx(1)
    assert weights[0] > weights[1]


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda classifier: classifier.kind)
def test_a_classifier_survives_nan_and_works_in_scikit_learn(classifier):
    values, labels = blobs()
    values[3, 2] = values[45, 1] = values[:, 7] = np.nan
    assert np.isfinite(fitted(classifier, values, labels).scores(values)).all()
    assert cross_val_score(classifier.build(), values, np.array(list("abc"))[labels]).mean() > 0.5


def test_the_left_out_error_is_that_of_fitting_without_each_group():
    rng, groups = np.random.default_rng(0), np.arange(30) // 3
    points, targets = normalize(rng.normal(size=(30, 50))), np.eye(3)[np.arange(30) % 3]
    with_bias, expected = np.c_[points, np.full(30, np.sqrt(10))], 0
    for own in groups == np.arange(10)[:, None]:
        model = linear_model.Ridge(0.02, fit_intercept=False).fit(with_bias[~own], targets[~own])
        expected += np.square(model.predict(with_bias[own]) - targets[own]).sum()
    assert left_out_error(points @ points.T, targets, groups, 0.02) == pytest.approx(expected)


@pytest.mark.parametrize("knowing", [0, 1])
def test_ridge_chooses_the_scale_that_knows_the_class(knowing):
    rng, labels, family = np.random.default_rng(0), np.arange(30) % 3, np.arange(200) // 100
    values = rng.normal(size=(30, 200)) + rng.normal(size=(3, 200))[labels] * (family == knowing)
    choices = scale_choices([Deep(), Deep(zoom=2)])
    assert Ridge().build().fit(values, labels, family, choices).family_weights_[knowing] == 1


@pytest.mark.parametrize("estimator", [Ridge().build(), Ridge().build_regressor()])
def test_ridge_may_work_in_a_wide_table_and_otherwise_leaves_it(estimator):
    X, y = np.random.default_rng(0).standard_normal((1000, 30_000), np.float32), np.arange(1000) % 3
    family, spare = np.repeat([0, 1], 15_000), X.copy()
    expected = fit_new(estimator, X, y, 0, family=family).scores(X[:20])
    np.testing.assert_array_equal(X, spare)
    tracemalloc.start()
    fitted = fit_new(estimator, spare, y, 0, family=family, overwrite=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(fitted.scores(X[:20]), expected)
    assert peak < X.nbytes


def test_shuffled_labels_score_at_chance():
    rng, accuracies = np.random.default_rng(0), []
    for _ in range(10):
        labels, values = rng.permutation(60) % 4, rng.normal(size=(60, 500))
        folds = CrossValidation(repeats=1).split(design_with(labels))
        models = [Ridge().build().fit(values[fold.training], fold.labels) for fold in folds]
        results = [{"named": model.predict(values[fold.test])} for model, fold in zip(models, folds, strict=True)]
        accuracies.append((gather(folds, results, "named") == pd.factorize(labels)[0]).mean())
    assert np.mean(accuracies) == pytest.approx(0.25, abs=0.05)


@given(st.lists(st.integers(2, 9), min_size=2, max_size=4), st.integers(2, 10), st.integers(0, 99))
def test_folds_keep_groups_whole_and_test_everything_once(groups_of_class, count, seed):
    sizes = np.random.default_rng(seed).integers(1, 4, sum(groups_of_class))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(len(groups_of_class)), groups_of_class)[groups]
    folds = CrossValidation(folds=count, repeats=1, seed=seed).split(design_with(labels, group=groups))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(labels)))
    for fold in folds:
        assert not set(groups[fold.test]) & set(fold.groups)
        assert set(fold.labels) == set(labels)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_training_and_test_share_no_day_and_no_group(name):
    table, design = EXPERIMENTS[name].table, EXPERIMENTS[name].design
    folds = CrossValidation(repeats=1).split(design)
    assert bool(folds) == ("1 own day" not in name)
    assert not folds or sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(table)))
    for fold in folds:
        for factor in (table.day, table.group):
            assert set(factor[fold.test]) & set(factor[fold.training]) <= {""}


@pytest.mark.parametrize(("count", "enough", "repeats"), [(600, 6000, 10), (2500, 6000, 3), (2500, None, 10)])
def test_a_large_set_needs_fewer_repeats(count, enough, repeats):
    folds = CrossValidation(enough_tested=enough).split(design_with(np.arange(count) % 2))
    assert len(folds) == 5 * repeats


def test_paired_tests_count_groups_and_allow_for_shared_training():
    rows = np.arange(40)
    correct = pd.DataFrame({"a": np.ones(40), "b": 1.0 - (rows < 12)})
    t = stats.ttest_rel(correct.a, correct.b).statistic
    p = CrossValidation().paired_tests(correct, design_with(rows // 20)).p[0]
    assert p == pytest.approx(2 * stats.t.sf(t / np.sqrt(2), 39))
    assert CrossValidation().paired_tests(correct, design_with(rows // 20, group=rows // 10)).p[0] >= 0.5


def test_classes_with_a_day_each_get_a_model_but_no_accuracy(droplets, tmp_path, cache):
    rows = [f"{path},{path.parent.name},day of {path.parent.name}" for path in sorted(droplets.glob("*/*"))]
    (tmp_path / "days.csv").write_text("\n".join(["path,label,day", *rows]))
    arguments = f"data.manifest={tmp_path / 'days.csv'}", "features=[glcm,lbp]", "pipelines=[each/ridge]"
    metrics, board, report = train("classify", tmp_path / "run", cache, *arguments)
    assert metrics["accuracy"] is metrics["accuracy_low"] is None
    assert board.accuracy_low.isna().all()
    assert "The design cannot tell" in report
    assert "names the class of" not in report
    assert len(dem.predict_images(tmp_path / "run", droplets, cache)) == 24


def test_one_texture_at_two_magnifications_is_one_texture(tmp_path, cache):
    def photograph(seed, zoom):
        texture = cv2.normalize(cv2.GaussianBlur(noise(seed, (128 * zoom,) * 2), (0, 0), 3), None, 0, 255, 32)
        return cv2.resize(texture, (128, 128), interpolation=cv2.INTER_AREA)

    def manifest(name, shots):
        rows = [f"{save(tmp_path / 'data' / f'{n}.png', pixels)},{label},{um}" for n, pixels, label, um in shots]
        (tmp_path / name).write_text("\n".join(["path,label,pixel_size_um", *rows]))
        return tmp_path / name

    settings = {"features": {"lbp": "lbp", "gabor": "gabor_centred"}, "evaluator": {"repeats": 2}}
    same = manifest("same.csv", [(n, photograph(n, 1 + n % 2), f"zoom {n % 2}", 1 + n % 2) for n in range(40)])
    outcome = dem.ClassificationStudy(data={"manifest": same, "resample_um": 2}, **settings).run(tmp_path / "a", cache)
    assert outcome.metrics["accuracy"] < 0.7

    # Stated as one pixel size, they are a fine and a coarse texture, which a smaller or larger view must not swap.
    two = manifest("two.csv", [(n, photograph(n, 1 + n % 2), ["coarse", "fine"][n % 2], 1) for n in range(20)])
    run = dem.ClassificationStudy(data={"manifest": two}, **settings).run(tmp_path / "b", cache).folder
    views = [(50, photograph(50, 2)[:64, :64], "fine", 1), (51, photograph(51, 2), "coarse", 2)]
    table = dem.predict_images(run, cache=cache, manifest=manifest("new.csv", views), resample_um=2)
    assert table.prediction.tolist() == ["fine", "coarse"]


def test_an_unknown_class_is_flagged_and_few_known_ones_are():
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(4, 300)), np.arange(660) % 3
    known = 0.5 * centres[labels] + rng.normal(size=(660, 300))
    novelty = Novelty.fit(known[:60], np.zeros(300, int), labels[:60], np.arange(60), seed=0)
    assert (novelty(known[60:]) > 1).mean() <= 0.1
    assert (novelty(0.5 * centres[3] + rng.normal(size=(200, 300))) > 1).mean() >= 0.7


def test_the_temperature_calibrates_and_is_never_certain():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 6, (3000, 3))
    labels = (scores / 3 + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_temperature(scores, labels) == pytest.approx(3, rel=0.1)
    perfect = np.eye(2)[[0, 1, 0, 1]]
    assert probabilities(perfect, fit_temperature(perfect, perfect.argmax(axis=1))).max() == pytest.approx(
        5 / 6, abs=0.02
    )


def test_stains(tmp_path, cache):
    metrics, board, report = train("stains", tmp_path, cache, "data.simulator.classes=3", "data.simulator.per_class=8")
    assert list(board.sort_index().index.get_level_values(0)) == [
        "colour",
        "colour+lbp+gabor+size",
        "gabor",
        "lbp",
        "size",
    ]
    assert metrics["accuracy"] > 0.6
    nmi = pd.read_csv(tmp_path / "grouping.csv", index_col="algorithm").nmi
    assert nmi["spectral"] > nmi["random"]
    assert "The mean weights" in report


def test_lysozyme(tmp_path, cache):
    metrics, board, _ = train("lysozyme", tmp_path, cache, "data.simulator.arrays=2")
    assert (metrics["n_images"], metrics["n_specimens"], len(board)) == (8, 64, 4)
    assert metrics["accuracy"] > 0.7
    assert (tmp_path / "figures/profiles.svg").exists()
    new = dem.predict_images(tmp_path, save(tmp_path.parent / "arrays/a.png", noise(0, (200, 200))).parent, cache)
    assert new.unlike_training.tolist() == [True]


def test_crystals(tmp_path, cache):
    metrics, board, _ = train("crystals", tmp_path, cache, "data.simulator.per_class=8", "classifier.forest.trees=20")
    held_out = pd.read_csv(tmp_path / "held_out.csv")
    missed = held_out.label.isin(["small", "large"]) & ~held_out.prediction.isin(["small", "large"])
    assert (len(board), metrics["critical_miss_rate"]) == (6, missed.mean())
    assert metrics["accuracy"] > 0.6


def test_a_misspelt_critical_class_is_refused(droplets, tmp_path, cache):
    with pytest.raises(SystemExit, match="critical names 'a', which is not among: A, B, C"):
        train("crystals", tmp_path, cache, f"data.root={droplets}", "evaluator.critical=[a]")


def test_compare_scores_new_days_and_the_border(droplets, tmp_path, cache):
    rows = ["path,label,day"]
    for path in sorted(droplets.glob("[AC]/*")):
        pixels, label = dem.read_image(path), path.parent.name
        pixels[:12], pixels[-12:] = 40 * (label == "C") + noise(0, (2, 12, 160)) // 16  # a lighter surround
        rows.append(f"{save(tmp_path / 'data' / label / f'{path.stem}.png', pixels)},{label},{int(path.stem) % 2}")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    networks = tiny_networks(
        *(f"features.{n}{s}" for n in ("densenet", "dinov2") for s in ("", "_texture")),
        "features.densenet_detail",
        "features.radam",
        "classifier.fine_tuned",
    )
    arguments = (
        f"data.manifest={tmp_path / 'm.csv'}",
        "classifier.fine_tuned.epochs=2",
        "evaluator.folds=2",
        "data.control=A",
    )
    metrics, board, report = train("compare", tmp_path / "run", cache, *networks, *arguments)
    assert len(board) == 21
    assert pd.read_csv(tmp_path / "run/learning_curve.csv").kind.unique().tolist() == ["CNN", "handcrafted"]
    assert board.loc[("border", "logistic")].accuracy_new_day == 1
    assert not metrics["pipeline"].startswith("border")
    assert "The background gives the label away" in report
    assert "cannot be told apart from" in report
    assert "DenseNet" not in report
    assert "ogistic regression on test_resnet embedding" in report
    assert len(EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("fine_tuned, fold 2/loss")) == 2


@pytest.fixture(scope="module")
def new_images(tmp_path_factory):
    root, simulator = (
        tmp_path_factory.mktemp("new"),
        dem.DropletSimulator(droplets=4, days=0, width=160, height=128, seed=7),
    )
    for index in range(12):
        (root / "ABC"[index // 4]).mkdir(exist_ok=True)
        (root / "ABC"[index // 4] / f"{index}.jpg").write_bytes(simulator.photograph(index))
    save(root / "stranger.png", np.kron(noise(0, (32, 40)) > 128, np.full((4, 4), 255)).astype(np.uint8))
    return root


@pytest.mark.parametrize(
    "arguments",
    [
        [
            "experiment=classify",
            *tiny_networks("features.densenet_texture", "features.densenet_detail", "features.dinov2_texture"),
        ],
        [
            "experiment=classify",
            "features=[glcm,fractal]",
            "crop.to=patches",
            *overrides(TINY_TEXTURE["sampling"], "crop.sampling."),
        ],
        [
            "experiment=compare",
            "pipelines=[pixels/fine_tuned]",
            *tiny_networks("classifier.fine_tuned"),
            "evaluator.folds=2",
            "evaluator.repeats=1",
            "classifier.fine_tuned.head_learning_rate=0.1",
        ],
        ["experiment=vaq", *overrides(TINY_TEXTURE)],
    ],
    ids=["classify", "patches", "fine-tuned", "vaq"],
)
def test_a_moved_run_predicts_new_images_and_flags_a_stranger(arguments, droplets, new_images, tmp_path, cache):
    command("train", *arguments, f"data.root={droplets}", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}")
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    command(
        "predict",
        f"run={run}",
        f"data.root={new_images}",
        f"output_dir={tmp_path / 'out'}",
        f"cache_dir={cache.folder}",
    )
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    assert table.confidence.between(0, 1).all()
    assert (table.label == table.prediction)[:12].mean() > 0.5
    assert table.unlike_training[12]
    assert table.unlike_training.sum() <= 3
    np.testing.assert_allclose(dem.predict_images(run, new_images, cache).confidence, table.confidence)


@pytest.mark.parametrize("pipeline", ["all/ridge", "pixels/fine_tuned"])
def test_predictions_do_not_depend_on_how_many_rows_are_judged_at_once(
    pipeline, droplets, tmp_path, cache, monkeypatch
):
    network = {"kind": "fine_tuned", "backbone": {"name": "test_resnet", "pretrained": False}, "size": 32, "epochs": 1}
    study = dem.ClassificationStudy(
        data={"root": droplets},
        features={"colour": "colour", "lbp": "lbp"},
        classifier={"ridge": "ridge", "fine_tuned": network},
        pipelines=[pipeline],
        evaluator={"folds": 2, "repeats": 1},
        explain=0,
        logger={},
    )
    run = study.run(tmp_path, cache).folder
    whole = dem.predict_images(run, droplets, cache)
    monkeypatch.setattr("dem.studies.classification.model._ROWS_AT_ONCE", 5)
    pd.testing.assert_frame_equal(dem.predict_images(run, droplets, cache), whole, atol=1e-4)


def test_another_seed_or_classifier_measures_nothing_again(droplets, tmp_path, monkeypatch):
    settings, cache = {"data": {"root": droplets}, "features": {"colour": "colour"}}, dem.Cache(tmp_path / "cache")
    settings["explain"] = 0  # another seed blurs other images
    first = dem.ClassificationStudy(**settings).run(tmp_path / "a", cache)
    monkeypatch.setattr(Colour, "measure", None)
    other = dem.ClassificationStudy(**settings, seed=1, classifier={"1nn": "nearest"}, pipelines=["all/1nn"])
    assert other.run(tmp_path / "b", cache).metrics["pipeline"] != first.metrics["pipeline"]


def test_clear_messages(droplets, tmp_path, cache):
    root = shutil.copytree(droplets, tmp_path / "data", ignore=shutil.ignore_patterns("[1-7].jpg"))
    for name, arguments, message in [
        ("train", ["experiment=classify", f"data.root={root}"], "at least 2 droplets.*\n.*A: 1"),
        ("train", ["experiment=classify", "pipelines=[gabor/ridge]"], "FEATURES/CLASSIFIER"),
        ("predict", [f"run={root}", f"data.root={droplets}"], "is not a run folder"),
        ("predict", [f"data.root={droplets}"], "output folder of a finished"),
    ]:
        with pytest.raises(SystemExit, match=message):
            command(name, *arguments, f"cache_dir={cache.folder}")
