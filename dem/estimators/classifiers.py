"""The classifiers, as scikit-learn estimators. Stored models hold their fitted attributes by name."""

import math
from abc import abstractmethod
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from dem.estimators.ridge import by_family, choose_weights, equal_families, solve_ridge
from dem.estimators.trees import Trees
from dem.runs.cache import Arrays
from dem.runs.errors import DemError
from dem.statistics.scaling import Scaling

_FEW_ROWS = 300  # up to this many, logistic regression is solved in the span of the rows
_MOST_LEFT_OUT = 500  # the rows that are left out in turn to judge the weights of the feature families
_MOST_FAMILIES = 6  # the grid of weights grows too large for more feature families


def fit_new(estimator: Any, X: Any, y: np.ndarray, seed: int, **context: object) -> Any:
    """Fit a copy, seeded where it has no seed. Its `fit` gets those keys of `context` that it takes."""
    copy = clone(estimator)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    copy.fit(X, y, **{name: value for name, value in context.items() if has_fit_parameter(copy, name)})
    return copy


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray

    @abstractmethod
    def scores(self, X: Any) -> np.ndarray:
        """(rows, classes), higher for likelier classes. A softmax at a fitted temperature makes them probabilities."""

    def diagnostics(self, X: Any) -> Arrays:
        """Further arrays for the report, from a fold with the test rows `X`."""
        return {"family_weights": self.family_weights_} if hasattr(self, "family_weights_") else {}

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.scores(X).argmax(axis=1)]

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels


class LogisticClassifier(ScoringClassifier):
    def __init__(self, c: float) -> None:
        self.c = c

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler_ = Scaling.standardising(X)
        points, labels = self.scaler_(X), self._encoded(y)
        stretch = self.c**0.5  # acts as scikit-learn's C, whose name differs between releases
        points *= stretch
        model = LogisticRegression(max_iter=2000)
        if len(points) <= _FEW_ROWS:  # the solution lies in their span, which is much smaller than a wide table
            basis = np.linalg.qr(points.T.astype(np.float64))[0]
            weights = basis @ model.fit(points @ basis, labels).coef_.T
        else:
            weights = model.fit(points, labels).coef_.T
        self.weights_ = _by_class(stretch * weights)
        self.bias_ = _by_class(model.intercept_)
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.scaler_(X) @ self.weights_ + self.bias_


class RidgeClassifier(ScoringClassifier):
    def __init__(self, penalty: float) -> None:
        self.penalty = penalty

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        family: np.ndarray | None = None,
        choices: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Fit to one-hot targets. With `overwrite`, `X` is scaled in place.

        `family` is the feature family of each column, from 0. `choices` has a row for each weighting of the families,
        and the one that does best when each of the `groups` is left out in turn is kept.
        """
        self.scaler_, labels = Scaling.standardising(X), self._encoded(y)
        self.column_weights_ = np.ones(1, np.float32) if family is None else equal_families(family)
        points = self.scaler_.clipped(X, self.column_weights_, overwrite)
        if family is not None and choices is not None and len(choices) > 1:
            groups = np.arange(len(y)) if groups is None else groups
            self.family_weights_ = choose_weights(points, family, labels, groups, choices, self.penalty)
            factors = np.sqrt(self.family_weights_, dtype=np.float32)[family]
            self.column_weights_ *= factors
            points *= factors
        self.weights_, self.bias_ = solve_ridge(points, labels, self.penalty)
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return normalize(self.scaler_.clipped(X, self.column_weights_)) @ self.weights_ + self.bias_


class NearestClassifier(ScoringClassifier):
    def __init__(self, scaled: bool, weighted: bool) -> None:
        self.scaled, self.weighted = scaled, weighted

    def fit(
        self, X: np.ndarray, y: np.ndarray, family: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> Self:
        self.scaler_ = Scaling.filling(X, to_range=self.scaled)
        self.labels_ = self._encoded(y)
        points = self.scaler_(X).astype(np.float64)
        self.column_weights_ = np.ones(1)
        if self.weighted and family is not None:
            groups = np.arange(len(y)) if groups is None else groups
            self.family_weights_ = _best_weights(points, family, self.labels_, groups)
            self.column_weights_ = self.family_weights_[family]
        self.points_ = points * self.column_weights_
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        distances = euclidean_distances(self.scaler_(X) * self.column_weights_, self.points_)
        nearest = np.column_stack([distances[:, self.labels_ == k].min(axis=1) for k in range(len(self.classes_))])
        return -nearest / np.maximum(nearest.mean(axis=1, keepdims=True), 1e-12)


def _best_weights(points: np.ndarray, family: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The families' weights, in tenths, that most often give a row's label to its nearest row in another group."""
    if (families := family.max() + 1) > _MOST_FAMILIES:
        raise DemError(
            f"Weights can be searched for up to {_MOST_FAMILIES} families, not {families}. Name fewer in the pipeline."
        )
    judged = slice(None, None, math.ceil(len(points) / _MOST_LEFT_OUT))
    blocks = by_family(points, family)
    distances = np.dstack([euclidean_distances(block[judged], block, squared=True) for block in blocks])
    same_group = np.where(groups[judged, None] == groups, np.inf, 0)
    tenths = combinations_with_replacement(range(families), 10)
    grid = [np.bincount(assignment, minlength=families) / 10 for assignment in tenths]

    def accuracy_then_evenness(weights: np.ndarray) -> tuple[float, float]:
        neighbours = (distances @ weights**2 + same_group).argmin(axis=1)
        return (labels[neighbours] == labels[judged]).mean(), -weights @ weights

    return max(grid, key=accuracy_then_evenness)


class ForestClassifier(ScoringClassifier):
    def __init__(self, trees: int, random_state: int | None = None) -> None:
        self.trees, self.random_state = trees, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        options = {"bootstrap": False, "max_features": None} if self.trees == 1 else {}
        forest = RandomForestClassifier(self.trees, random_state=self.random_state, **options)
        self.trees_ = Trees.of([tree.tree_ for tree in forest.fit(X, self._encoded(y)).estimators_])
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return _log_scores(self.trees_(X).mean(axis=1))

    def diagnostics(self, X: np.ndarray) -> Arrays:
        """(rows, trees): the class that the first 1, 2, 3 and more trees predict, which shows how many are needed."""
        return {"by_trees": self.trees_(X).cumsum(axis=1).argmax(axis=2).astype(np.int16)}


class EstimatorAdapter(BaseEstimator):
    """Wraps a user's scikit-learn `estimator`, and fills missing values with the training mean.

    Columns are also standardised, except for a `Pipeline` and for an estimator that takes no negative values.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        estimator, targets = clone(self.estimator), self._targets(y)
        is_pipeline = isinstance(estimator, Pipeline) or isinstance(getattr(estimator, "estimator", None), Pipeline)
        unscaled = is_pipeline or get_tags(estimator).input_tags.positive_only
        self.scaler_ = Scaling.filling(X) if unscaled else Scaling.standardising(X)
        splits_by_group = "Group" in type(getattr(estimator, "cv", None)).__name__
        context = {"groups": groups} if splits_by_group or has_fit_parameter(estimator, "groups") else {}
        estimator.fit(self.scaler_(X), targets, **context)
        self.estimator_ = estimator
        self.rows_, self.truth_, self.groups_ = X, y, groups  # a stored model may have to fit it again
        return self

    @abstractmethod
    def _targets(self, y: np.ndarray) -> np.ndarray:
        """The targets to fit the estimator to. Raises `DemError` if it predicts the wrong kind of target."""

    @abstractmethod
    def scores(self, X: np.ndarray) -> np.ndarray: ...


class ClassifierAdapter(EstimatorAdapter, ScoringClassifier):
    def _targets(self, y: np.ndarray) -> np.ndarray:
        if is_regressor(self.estimator) or not hasattr(self.estimator, "predict"):
            raise DemError(
                f"{type(self.estimator).__name__} is no classifier. Name one that predicts classes, "
                "or estimate a number with experiment=regress."
            )
        return self._encoded(y)

    def scores(self, X: np.ndarray) -> np.ndarray:
        estimator, values = self.estimator_, self.scaler_(X)
        is_predicted = np.eye(len(self.classes_), dtype=bool)[np.ravel(estimator.predict(values)).astype(int)]
        scores = is_predicted.astype(float)
        if hasattr(estimator, "decision_function") and getattr(estimator, "decision_function_shape", "") != "ovo":
            scores = _by_class(np.reshape(estimator.decision_function(values), (len(values), -1)))
        elif hasattr(estimator, "predict_proba"):
            scores = _log_scores(estimator.predict_proba(values))
        # Its `predict` may break ties or set a threshold in its own way, and has the last word.
        return np.where(is_predicted, np.nextafter(scores.max(axis=1, keepdims=True), np.inf), scores)


def _by_class(decision: np.ndarray) -> np.ndarray:
    """Give each class a column. For two classes, scikit-learn gives only one, in favour of the second."""
    return decision * [-0.5, 0.5] if decision.shape[-1] == 1 else decision


def _log_scores(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + 0.01)
