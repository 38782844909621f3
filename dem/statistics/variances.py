"""The variance of each label's units, and how far it may be pooled with the others'."""

from functools import cached_property

import numpy as np
from scipy.special import chdtri

from dem.statistics.design import sums_by
from dem.statistics.layout import Layout

# Bartlett's p under which the labels' variances are no longer pooled, and under which they also weigh the labels.
_SEPARATION_LEVEL, _WEIGHTING_LEVEL = 0.1, 0.01
_LOPSIDED = 0.15  # the `Layout.imbalance` from which nothing is pooled
_FEW_FREEDOMS = 3.5  # a variance with no more degrees of freedom is too uncertain to weigh its label without evidence
_PRIOR_FREEDOM = 0.5  # shrinks each variance towards the pooled one, so that a variance of 0 gets no infinite weight


class Variances:
    """The labels' variances, from `residuals` (units, tests, columns) with `dimensions` independent columns.

    Args:
        pools: Whether labels of equal size share a variance until there is evidence against it.

    Attributes:
        squares: (tests, variances): the sums of the squared residuals, at least `floor`.
        relative: (tests, variances): the unbiased variances, as multiples of the pooled one.
        lopsidedness: From 0 for a balanced design, to 1 for one so unbalanced that nothing is pooled.
    """

    def __init__(
        self, residuals: np.ndarray, layout: Layout, dimensions: float, floor: np.ndarray, pools: bool
    ) -> None:
        self._pools = pools
        self._residuals, self._layout, self._dimensions = residuals, layout, dimensions
        self.lopsidedness = min(layout.imbalance / _LOPSIDED, 1)
        self.freedoms = np.maximum(layout.variance_freedoms, 1e-9)
        self.squares = np.maximum(sums_by(layout.variance_of_unit, np.square(residuals).sum(axis=2)), floor).T
        self._pooled = self.squares.sum(axis=1, keepdims=True) / layout.error_freedom
        unmixed = self.squares @ np.linalg.pinv(layout.residual_squares, rcond=1e-9, hermitian=True)
        self.relative = np.maximum(unmixed / self._pooled, 1e-9)

    def _evidence(self, level: float) -> np.ndarray:
        """(tests, 1): the evidence of unequal variances. 0 up to Bartlett's critical value, and 1 from twice that."""
        freedoms, test_freedom = self.freedoms * self._dimensions, max(len(self.freedoms) - 1, 1)
        ratios = np.where(self.freedoms > 1e-6, self.squares / self.freedoms / self._pooled, 1)
        correction = 1 + (np.sum(1 / np.maximum(freedoms, 1)) - 1 / freedoms.sum()) / (3 * test_freedom)
        statistic = -np.log(ratios) @ freedoms / correction
        return np.clip(statistic / chdtri(test_freedom, level) - 1, 0, 1)[:, None]

    @cached_property
    def separation(self) -> np.ndarray:
        """(tests, 1): 0 pools the variances, and 1 keeps them separate. A lopsided design needs no evidence for it."""
        return np.maximum(self._evidence(_SEPARATION_LEVEL), self.lopsidedness if self._pools else 1)

    @cached_property
    def weighting(self) -> np.ndarray:
        """(tests, 1): 0 weighs all units equally, and 1 weighs each label by its precision, as Welch's test does."""
        if self._residuals.shape[2] > 1:  # in many columns, single units differ too much in their spread
            return np.zeros((len(self.relative), 1))
        return np.maximum(self._evidence(_WEIGHTING_LEVEL), self.lopsidedness * (self.freedoms.min() > _FEW_FREEDOMS))

    @property
    def for_weights(self) -> np.ndarray:
        """The `relative` variances by which the labels are weighted. All are 1 where `weighting` is 0."""
        freedoms = self.freedoms * self._dimensions
        steadied = (freedoms * self.relative + _PRIOR_FREEDOM) / (freedoms + _PRIOR_FREEDOM)
        return 1 + self.weighting * (steadied - 1)

    @property
    def cautious_squares(self) -> np.ndarray:
        """The `squares`, with a floor from the pooled variance for labels of two units, which may agree by chance."""
        floor = np.where(self.freedoms < 1.5, self.lopsidedness * self._pooled * self.freedoms, 0)
        return np.maximum(self.squares, floor)

    def error_weights(self, shares: np.ndarray) -> np.ndarray:
        """The weights on the `squares` that estimate the sum of the variances times their `shares`."""
        pooled = shares.sum(axis=1, keepdims=True) / self.freedoms.sum()
        return self.separation * shares / self.freedoms + (1 - self.separation) * pooled

    def freedom_of(self, weights: np.ndarray) -> np.ndarray:
        """Satterthwaite's degrees of freedom for a weighted sum of the `squares`, if all have one variance.

        They are lowered for skewed residuals, since a small sample that misses the long tail looks too precise.
        """
        freedom = np.square(weights @ self.freedoms) / (weights @ self._layout.residual_squares * weights).sum(axis=1)
        return np.maximum(freedom / (1 + 3 * self.separation[:, 0] * self._squared_skewness), 1)

    @cached_property
    def _squared_skewness(self) -> np.ndarray:
        """The squared skewness of the residuals, less what normal ones mostly have by chance."""
        variance_of_unit = self._layout.variance_of_unit
        standard = self._residuals / np.sqrt(self.squares / np.bincount(variance_of_unit)).T[variance_of_unit, :, None]
        skewness = (standard * np.square(standard).sum(axis=2, keepdims=True)).mean(axis=0)
        return np.maximum(np.square(skewness).sum(axis=1) - 9 / len(variance_of_unit), 0)
