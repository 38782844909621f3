"""Columns on one scale, fitted on training rows alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import StandardScaler

CLIP_DEVIATIONS = 5  # standardised values are clipped here, so that no outlier dominates
_VALUES_AT_ONCE = 2**22  # saves memory, since scikit-learn makes several copies in double precision


@dataclass(frozen=True)
class Scaling:
    """Maps each column to (value - `shift`) / `scale`. A missing value counts as the column's `mean`."""

    mean: np.ndarray
    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def standardising(cls, values: np.ndarray) -> Self:
        """Scale each column to mean 0 and deviation 1. A column that varies only by rounding becomes 0."""
        mean, deviation = _moments(values)
        varies = deviation > 1e-6 * np.abs(mean) + 1e-12
        return cls(mean, mean, np.where(varies, deviation, np.inf))

    @classmethod
    def filling(cls, values: np.ndarray, to_range: bool = False) -> Self:
        """Only fill in missing values or, with `to_range`, also scale each column to run from 0 to 1."""
        mean = _moments(values)[0]
        if not to_range:
            return cls(mean, np.zeros_like(mean), np.ones_like(mean))
        low = np.nan_to_num(np.fmin.reduce(values))
        span = np.fmax.reduce(values) - low
        return cls(mean, low, np.where(span > 1e-14, span, 1))

    def __call__(self, values: np.ndarray, overwrite: bool = False) -> np.ndarray:
        scaled = values.astype(np.result_type(values, np.float32), copy=not overwrite)
        np.copyto(scaled, self.mean.astype(scaled.dtype), where=np.isnan(scaled))
        scaled -= self.shift.astype(scaled.dtype)
        scaled /= self.scale.astype(scaled.dtype)
        return scaled

    def clipped(self, values: np.ndarray, weights: np.ndarray, overwrite: bool = False) -> np.ndarray:
        """Scale the values, clip outliers, and multiply by the `weights` of the columns."""
        points = self(values, overwrite)
        np.clip(points, -CLIP_DEVIATIONS, CLIP_DEVIATIONS, out=points)
        points *= weights
        return points


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation of each column. Both are 0 where all values are missing."""
    scaler, rows = StandardScaler(), max(_VALUES_AT_ONCE // values.shape[1], 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        for first in range(0, len(values), rows):
            scaler.partial_fit(values[first : first + rows])
    return np.nan_to_num(scaler.mean_), np.nan_to_num(np.sqrt(scaler.var_))
