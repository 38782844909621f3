"""The linear model of a design, label plus block, in which each label has a variance of its own."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, fdtrc

from dem.evaluation.design import Design


@dataclass(frozen=True)
class Fit:
    """Sums of squares and their degrees of freedom. Each is (deals, tests).

    Attributes:
        between: What the labels explain.
        expected: What they would explain by chance, given each label's own variance.
        variances: Those, along a last axis.
        freedom, error_freedom: Of the two sums, after Box's correction for unequal variances.
    """

    between: np.ndarray
    expected: np.ndarray
    variances: np.ndarray
    freedom: np.ndarray
    error_freedom: np.ndarray

    def p(self, dimensions: np.ndarray | float = 1) -> np.ndarray:
        """For normal values, in as many independent `dimensions`."""
        return fdtrc(self.freedom * dimensions, self.error_freedom * dimensions, self.between / self.expected)


class Layout:
    """What permuting leaves unchanged.

    A *cell* is a label in all blocks of one make-up. Its units have the same fitted value, so sums over cells are
    enough, and no matrix has a row for each pair of units.
    """

    def __init__(self, design: Design) -> None:
        counts = design.counts[:, design.counts.any(axis=0)]
        label = np.unique(design.label, return_inverse=True)[1]
        kinds, kind, blocks = np.unique(counts, axis=0, return_inverse=True, return_counts=True)
        cells, self.cell, self.sizes = np.unique(
            kind.ravel()[design.block] * counts.shape[1] + label, return_inverse=True, return_counts=True
        )
        cell_kind, cell_label = np.divmod(cells, counts.shape[1])
        self._of_label = np.eye(counts.shape[1])[cell_label].T
        block_sizes = kinds.sum(axis=1)[cell_kind]

        contrasts = self._of_label.T - kinds[cell_kind] / block_sizes[:, None]
        covariance = np.linalg.pinv(contrasts.T * self.sizes @ contrasts, rcond=1e-9, hermitian=True)
        self._to_effects, self._contrasts = covariance @ contrasts.T, contrasts
        # Of the gap between two labels, on average, if a unit's variance is 1.
        self.pair_variance = 2 * covariance.trace() / (len(covariance) - 1)
        hat = contrasts @ self._to_effects

        # With the projections H on the labels and R on the residuals: the sums of H² and R² over pairs of units.
        pairs = np.outer(self.sizes, self.sizes)
        pairs_in_a_block = pairs * (cell_kind[:, None] == cell_kind) / blocks[cell_kind]
        in_a_block = hat + 1 / block_sizes
        residual = (pairs - pairs_in_a_block) * hat**2 + pairs_in_a_block * in_a_block**2
        residual += np.diag(self.sizes * (1 - 2 * in_a_block.diagonal()))
        self._hat_squares = self._of_label @ (pairs * hat**2) @ self._of_label.T
        self._residual_squares = self._of_label @ residual @ self._of_label.T

        self.unit_leverage = hat.diagonal()[self.cell]
        self._leverage = self._hat_squares.sum(axis=1)
        self._label_freedom = self._residual_squares.sum(axis=1)
        self._weights = self._leverage / np.where(self._label_freedom > 1e-9, self._label_freedom, np.inf)
        self._to_variances = np.linalg.pinv(self._residual_squares, rcond=1e-9, hermitian=True)

    @property
    def freedom(self) -> int:
        return round(self._leverage.sum())

    @property
    def error_freedom(self) -> int:
        return round(self._label_freedom.sum())

    def effects(self, points: np.ndarray) -> np.ndarray:
        """(labels that are present, columns), from `Design.centred` points. Only their differences mean anything."""
        return self._to_effects[:, self.cell] @ points

    def residuals(self, points: np.ndarray) -> np.ndarray:
        return points - (self._contrasts @ self.effects(points))[self.cell]

    def fit(self, points: np.ndarray, deals: np.ndarray | None = None) -> Fit:
        """Of centred `points` (units, tests, dimensions), for each of the `deals` or else for the true labels.

        Without blocks, between / expected is the F of Brown and Forsythe (1974); in complete blocks, the plain F.
        """
        cell = self.cell[None] if deals is None else self.cell[deals]
        units, tests, dimensions = points.shape
        members = (cell[:, None] == np.arange(len(self.sizes))[:, None]).astype(np.float64).reshape(-1, units)
        sums = (members @ points.reshape(units, -1)).reshape(len(cell), len(self.sizes), -1)
        squares = (members @ np.square(points).sum(axis=2)).reshape(len(cell), -1, tests)

        shape = len(cell), len(self.sizes), tests, dimensions
        fitted = (self._contrasts @ (self._to_effects @ sums)).reshape(shape)
        explained = np.einsum("pctd,pctd->pct", fitted, sums.reshape(shape))
        left = squares - 2 * explained + self.sizes[:, None] * np.einsum("pctd,pctd->pct", fitted, fitted)
        # A perfect fit must give a large F, and constant values a small one, whatever the rounding.
        floor = 1e-12 * squares.sum(axis=1, keepdims=True) + 1e-100
        residuals = np.maximum(self._of_label @ left, floor).swapaxes(1, 2)

        variances = np.maximum(residuals @ self._to_variances, 0)
        return Fit(explained.sum(axis=1).clip(0), residuals @ self._weights, variances, *self._freedoms(variances))

    def cautious(self, fit: Fit, dimensions: float) -> Fit:
        """With the freedom that is left if each variance is at its upper 99% limit.

        Few units often show much too little spread, and must not then borrow the freedom of the larger labels.
        """
        own_freedom = self._label_freedom * dimensions
        pooled = np.average(fit.variances, axis=-1, weights=self._label_freedom + 1e-9, keepdims=True)
        # Two units can agree to any digit by chance, and their own limit is thousands of times their variance.
        variances = np.where(own_freedom < 1.01, np.maximum(fit.variances, pooled), fit.variances)
        own_freedom = np.maximum(own_freedom, 2)
        freedom, error_freedom = self._freedoms(variances * own_freedom / chdtri(own_freedom, 0.99))
        return replace(
            fit, freedom=np.minimum(fit.freedom, freedom), error_freedom=np.minimum(fit.error_freedom, error_freedom)
        )

    def _freedoms(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            _squared_ratio(variances, self._leverage, self._hat_squares),
            _squared_ratio(variances * self._weights, self._label_freedom, self._residual_squares),
        )


def _squared_ratio(variances: np.ndarray, traces: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Satterthwaite's degrees of freedom of a quadratic form: its squared mean over half its variance."""
    spread = (variances @ squares * variances).sum(axis=-1)
    return np.maximum(np.square(variances @ traces) / np.maximum(spread, 1e-300), 1)
