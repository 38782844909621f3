"""Columns on one scale, fitted on training rows alone."""

from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

_VALUES_AT_ONCE = 2**22  # scikit-learn makes several copies in double precision


class Standardiser(StandardScaler):
    """To mean 0 and deviation 1. Missing values become 0, and so do columns that vary only by rounding."""

    def fit(self, X: Any, y: Any = None) -> "Standardiser":
        with np.errstate(invalid="ignore", divide="ignore"):  # of a column that is all missing
            rows = max(_VALUES_AT_ONCE // np.shape(X)[1], 1)
            super().fit(X[:rows])
            for first in range(rows, len(X), rows):
                self.partial_fit(X[first : first + rows])
        varies = np.sqrt(self.var_) > 1e-6 * np.abs(self.mean_) + 1e-12
        self.mean_: np.ndarray = np.nan_to_num(self.mean_)
        self.scale_: np.ndarray = np.where(varies, self.scale_, np.inf)
        return self

    def transform(self, X: Any, copy: bool | None = None) -> np.ndarray:
        scaled = super().transform(X, copy)
        scaled[np.isnan(scaled)] = 0
        return scaled

    def clipped(self, X: Any, weights: np.ndarray, overwrite: bool = False) -> np.ndarray:
        """`transform`, within five deviations, and then times the `weights` of the columns."""
        points = self.transform(X, copy=not overwrite)
        np.clip(points, -5, 5, out=points)
        points *= weights
        return points


def filling(to_range: bool = False) -> TransformerMixin:
    """Missing values become the mean. With `to_range`, columns then run from 0 to 1."""
    imputer = SimpleImputer(keep_empty_features=True)
    return make_pipeline(imputer, MinMaxScaler()) if to_range else imputer
