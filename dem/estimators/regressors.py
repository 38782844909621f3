"""Estimators of a number. Stored models hold their fitted attributes by name."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import ridge_regression
from sklearn.metrics import pairwise_distances_argmin

from dem.estimators.classifiers import EstimatorAdapter
from dem.estimators.ridge import equal_families, family_kernels, left_out_residuals
from dem.estimators.trees import Trees
from dem.runs.cache import Arrays
from dem.runs.errors import DemError
from dem.statistics.scaling import Scaling

_PENALTY_FACTORS = np.array([0.5, 5, 50, 500])  # on the penalty that the user sets
_MOST_ROWS = 300  # that the candidate fits are judged on; the time grows with their cube
_MOST_FITS = 20
_SHARPNESS = 10  # a fit with 7% more error than the best weighs half as much


class ScoringRegressor(RegressorMixin, BaseEstimator):
    @abstractmethod
    def scores(self, X: Any) -> np.ndarray:
        """(rows, 1): the estimates."""

    def diagnostics(self, X: Any) -> Arrays:
        return {}

    def predict(self, X: Any) -> np.ndarray:
        return self.scores(X)[:, 0]


class RidgeRegressor(ScoringRegressor):
    """A weighted mean of the ridge regressions that do best when each training group is left out in turn.

    A candidate has a *mix* (one feature family, or all), one of four penalties, and a *scale* (the number, or its
    logarithm). Several are averaged since, on few droplets, the single best is mostly the luckiest.
    """

    def __init__(self, penalty: float) -> None:
        self.penalty = penalty

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        family: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        overwrite: bool = False,
    ) -> Self:
        """`family` is the feature family of each column, from 0. With `overwrite`, `X` is scaled in place."""
        y = np.asarray(y, float)
        family = np.zeros(X.shape[1], int) if family is None else family
        self.scaler_, self.column_weights_ = Scaling.standardising(X), equal_families(family)
        self.least_ = 0.0 if y.min() >= 0 else -np.inf
        self.offset_ = 0.0 if y.min() > 0 else float(y[y > 0].min(initial=np.inf))
        has_logarithm = y.min() >= 0 and y.max() > 0
        targets = np.column_stack([y, np.log(y + self.offset_)] if has_logarithm else [y])
        points = self.scaler_.clipped(X, self.column_weights_, overwrite)
        centres, span = targets.mean(axis=0), np.ptp(targets, axis=0)
        self.limits_ = np.array([targets.min(axis=0) - span, targets.max(axis=0) + span])

        count = family.max() + 1
        mixes = np.eye(count) if count == 1 else np.vstack([np.full(count, 1 / count), np.eye(count)])
        errors = self._left_out_errors(points, family, mixes, targets, groups)
        best = np.argsort(errors, axis=None, kind="stable")[:_MOST_FITS]
        mix, penalty, self.scale_ = np.unravel_index(best, errors.shape)
        fit_weights = (errors.min() / errors.flat[best]) ** _SHARPNESS
        self.shares_, self.bias_ = fit_weights / fit_weights.sum(), centres[self.scale_]
        self.family_weights_ = self.shares_ @ mixes[mix]

        self.weights_ = np.zeros((X.shape[1], len(best)), points.dtype)
        for number in np.unique(mix):  # the fits of one mix of families are solved together
            fits, columns = np.flatnonzero(mix == number), np.flatnonzero(mixes[number][family])
            block = points[:, columns[0] : columns[-1] + 1]
            penalties = self.penalty * _PENALTY_FACTORS[penalty[fits]] / mixes[number].max()
            wanted = (targets - centres)[:, self.scale_[fits]].astype(points.dtype)
            weights = ridge_regression(block, wanted, penalties, solver="cholesky", check_input=False)  # checks copy
            self.weights_[np.ix_(columns, fits)] = weights.reshape(len(fits), -1).T
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        points = self.scaler_.clipped(X, self.column_weights_)
        return self._as_numbers(points @ self.weights_ + self.bias_, self.scale_) @ self.shares_[:, None]

    def diagnostics(self, X: np.ndarray) -> Arrays:
        return {"family_weights": self.family_weights_} if len(self.family_weights_) > 1 else {}

    def _as_numbers(self, fitted: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Turn each column back into the number. Where its `scale` is 1 it is a logarithm, which is clipped first."""
        numbers, is_log = fitted.astype(np.float64), scale == 1
        numbers[:, is_log] = np.exp(numbers[:, is_log].clip(*self.limits_[:, -1])) - self.offset_
        return np.maximum(numbers, self.least_)

    def _left_out_errors(
        self, points: np.ndarray, family: np.ndarray, mixes: np.ndarray, targets: np.ndarray, groups: np.ndarray | None
    ) -> np.ndarray:
        """(mixes, penalties, scales): the mean absolute error, in the number's own unit."""
        rows = np.arange(0, len(points), math.ceil(len(points) / _MOST_ROWS))
        groups = rows if groups is None or len(np.unique(groups[rows])) < 3 else groups[rows]
        kernels, targets = family_kernels(points[rows], family), targets[rows]
        errors = np.empty((len(mixes), len(_PENALTY_FACTORS), targets.shape[1]))
        centred, penalties = targets - targets.mean(axis=0), self.penalty * _PENALTY_FACTORS
        for mix, penalty in np.ndindex(errors.shape[:2]):
            residuals = left_out_residuals(kernels @ mixes[mix], centred, groups, penalties[penalty])
            estimates = self._as_numbers(targets - residuals, np.arange(targets.shape[1]))
            errors[mix, penalty] = np.abs(estimates - targets[:, :1]).mean(axis=0)
        return errors + 1e-100


class NearestRegressor(ScoringRegressor):
    """Predicts the number of the nearest training row, on standardised columns."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler_ = Scaling.standardising(X)
        self.points_, self.values_ = self.scaler_(X), np.asarray(y, float)
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.values_[pairwise_distances_argmin(self.scaler_(X), self.points_), None]


class ForestRegressor(ScoringRegressor):
    def __init__(self, trees: int, random_state: int | None = None) -> None:
        self.trees, self.random_state = trees, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler_ = Scaling.standardising(X)
        options = {"bootstrap": False} if self.trees == 1 else {"max_features": 1 / 3}
        forest = RandomForestRegressor(self.trees, random_state=self.random_state, **options)
        self.trees_ = Trees.of([tree.tree_ for tree in forest.fit(self.scaler_(X), y).estimators_])
        return self

    def scores(self, X: np.ndarray) -> np.ndarray:
        return self.trees_(self.scaler_(X)).mean(axis=1)


class RegressorAdapter(EstimatorAdapter, ScoringRegressor):
    def _targets(self, y: np.ndarray) -> np.ndarray:
        if is_classifier(self.estimator) or not hasattr(self.estimator, "predict"):
            raise DemError(f"{type(self.estimator).__name__} is no regressor. Name one that estimates a number.")
        return y

    def scores(self, X: np.ndarray) -> np.ndarray:
        return np.reshape(self.estimator_.predict(self.scaler_(X)), (len(X), 1)).astype(np.float64)
