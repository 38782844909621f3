"""A fitted estimator is stored, opened, and outlives an upgrade of scikit-learn."""

import shutil

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import dem
from dem.estimators.classifiers import ClassifierAdapter, fit_new
from dem.estimators.settings import CLASSIFIERS
from dem.estimators.trees import Trees
from dem.runs.lazy_config import LazyConfig
from dem.statistics.scaling import Scaling
from dem.storage import skops_file
from dem.storage.model_file import read_model, write_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LABELS = np.arange(60) % 3
VALUES = np.random.default_rng(0).random((60, 4)) + 3 * np.eye(4)[LABELS]
VALUES[[0, 50], 3] = np.nan
USERS = [
    SVC(class_weight={0: 2, 1: 1, 2: 1}),
    SVC(decision_function_shape="ovo"),
    KNeighborsClassifier(3),
    MultinomialNB(),
    MLPClassifier((8,), max_iter=50, learning_rate_init=0.1),
    RandomForestClassifier(5),
    GradientBoostingClassifier(n_estimators=5),
    HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=2),
    make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), SelectKBest(k=3), LogisticRegression()),
    GridSearchCV(SVC(), {"C": [1, 10]}, cv=GroupKFold(2)),
]


def stored(estimator, folder):
    fitted = fit_new(estimator, VALUES[:40], LABELS[:40], 0, groups=np.arange(40) // 5, family=np.array([0, 0, 1, 1]))
    write_model(folder, "classification", {"estimator": fitted})
    return fitted


def opened(folder):
    return read_model(folder)[1]["estimator"]


@pytest.fixture
def upgrade(monkeypatch):
    """Stands for a release of scikit-learn that cannot use any stored state."""

    def refuse(*arguments, **options):
        raise TypeError("__cinit__() takes more arguments")

    return lambda: monkeypatch.setattr("skops.io.loads", refuse)


@pytest.mark.parametrize(
    ("name", "build"),
    [(name, "build") for name in CLASSIFIERS if name != "fine_tuned"]
    + [(name, "build_regressor") for name in ("ridge", "nearest", "tree", "forest")],
)
def test_our_estimators_are_stored_without_any_object_of_a_library(name, build, tmp_path):
    fitted = stored(getattr(CLASSIFIERS[name], build)(), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["model.safetensors"]
    assert b"sklearn" not in (tmp_path / "model.safetensors").read_bytes()
    np.testing.assert_allclose(opened(tmp_path).scores(VALUES), fitted.scores(VALUES), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("estimator", USERS, ids=lambda estimator: type(estimator).__name__)
def test_a_users_estimator_opens_without_trust_before_and_after_an_upgrade(estimator, tmp_path, upgrade):
    fitted = stored(ClassifierAdapter(estimator), tmp_path)
    assert (fitted.predict(VALUES[40:]) == LABELS[40:]).mean() > 0.9
    np.testing.assert_array_equal(opened(tmp_path).scores(VALUES), fitted.scores(VALUES))
    upgrade()
    np.testing.assert_allclose(opened(tmp_path).scores(VALUES), fitted.scores(VALUES), atol=1e-9)
    assert b"sklearn.svm._" not in (tmp_path / "model.safetensors").read_bytes()


def test_an_estimator_that_skops_cannot_hold_is_stored_as_its_recipe(tmp_path):
    score = {"_target_": "sklearn.feature_selection.f_classif", "_partial_": True}
    steps = [{"_target_": "sklearn.feature_selection.SelectKBest", "score_func": score, "k": 3}]
    recipe = {"_target_": "sklearn.pipeline.make_pipeline", "_args_": [*steps, {"_target_": "sklearn.svm.SVC"}]}
    fitted = stored(ClassifierAdapter(LazyConfig(recipe).build()), tmp_path)
    np.testing.assert_allclose(opened(tmp_path).scores(VALUES), fitted.scores(VALUES))


def test_an_estimator_that_answers_otherwise_is_refused(tmp_path, monkeypatch):
    stored(ClassifierAdapter(KNeighborsClassifier(1)), tmp_path)
    monkeypatch.setattr(KNeighborsClassifier, "predict", lambda _, rows: np.zeros(len(rows)))
    with pytest.raises(dem.DemError, match="no longer gives the numbers that it gave with scikit-learn 1"):
        opened(tmp_path)


def test_fitting_again_reads_no_pickles_that_the_model_points_to(tmp_path, upgrade):
    stored(ClassifierAdapter(make_pipeline(StandardScaler(), SVC(), memory=str(tmp_path / "pickles"))), tmp_path)
    shutil.rmtree(tmp_path / "pickles")
    upgrade()
    assert opened(tmp_path).estimator_.memory is None
    assert not (tmp_path / "pickles").exists()


def test_a_function_from_elsewhere_needs_trust(tmp_path):
    estimator = SVC()
    fitted = fit_new(ClassifierAdapter(estimator), VALUES, LABELS, 0)
    fitted.estimator_.planted = shutil.rmtree
    write_model(tmp_path, "classification", {"estimator": fitted})
    with pytest.raises(dem.DemError, match=r"trust=\[shutil\]"):
        opened(tmp_path)


def test_a_tree_that_leads_nowhere_is_refused():
    forest = GradientBoostingClassifier(n_estimators=1).fit(np.eye(4), np.arange(4) % 2)
    forest.estimators_[0, 0].tree_.children_left[0] = 10**9
    with pytest.raises(ValueError, match="leads nowhere"):
        skops_file.loads(skops_file.dumps(forest))
    with pytest.raises(ValueError, match="leads nowhere"):
        Trees.of([forest.estimators_[0, 0].tree_])(np.eye(4))


@pytest.mark.parametrize("seed", range(5))
def test_our_trees_and_scalings_agree_with_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    training, new = np.where(rng.random((2, 80, 5)) < 0.1, np.nan, rng.normal(5, 2, (2, 80, 5)).round(1))
    forest = RandomForestClassifier(7, random_state=seed).fit(training, rng.integers(3, size=80))
    votes = Trees.of([tree.tree_ for tree in forest.estimators_])(new)
    np.testing.assert_allclose(votes.mean(axis=1), forest.predict_proba(new))
    to_range = make_pipeline(SimpleImputer(), MinMaxScaler()).fit(training)
    np.testing.assert_allclose(Scaling.filling(training, to_range=True)(new), to_range.transform(new), atol=1e-12)
    standardised = np.nan_to_num(StandardScaler().fit(training).transform(new))
    np.testing.assert_allclose(Scaling.standardising(training)(new), standardised, atol=1e-12)
