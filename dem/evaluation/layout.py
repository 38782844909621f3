"""The linear model of a design, its effects plus the block, in which each label has a variance of its own."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, fdtrc

from dem.evaluation.design import Design, means_by
from dem.evaluation.regressors import Regressors


@dataclass(frozen=True)
class Fit:
    """Sums of squares and their degrees of freedom. Each is (deals, tests).

    Attributes:
        between: What the tested effect explains.
        expected: What it would explain by chance, given each label's own variance.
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

    A *cell* is a row of the model in all blocks of one make-up. Its units have the same fitted value, so sums over
    cells are enough, and no matrix has a row for each pair of units.

    Attributes:
        spread: For each unit, which variance it has.
    """

    def __init__(self, design: Design) -> None:
        model = Regressors.of(design)
        rows, tested = len(model.tested), model.tested.shape[1]
        counts = np.zeros((len(design.counts), rows), int)
        np.add.at(counts, (design.block, model.row), 1)
        kinds, kind, blocks = np.unique(counts, axis=0, return_inverse=True, return_counts=True)
        cells, self.cell, self.sizes = np.unique(
            kind.ravel()[design.block] * rows + model.row, return_inverse=True, return_counts=True
        )
        cell_kind, cell_row = np.divmod(cells, rows)
        self.spread = model.spread[model.row]
        self._of_label = np.eye(model.spread.max() + 1)[model.spread[cell_row]].T
        block_sizes = kinds.sum(axis=1)[cell_kind]
        columns = np.hstack([model.tested, model.given])
        contrasts = columns[cell_row] - kinds[cell_kind] @ columns / block_sizes[:, None]
        covariance = self._inverse_squares(contrasts)
        self._to_effects, self._contrasts, self._tested = covariance @ contrasts.T, contrasts, tested
        # Of the gap between two labels, on average, if a unit's variance is 1.
        self.pair_variance = 2 * covariance.diagonal()[:tested].sum() / (tested - 1)

        given = contrasts[:, tested:]
        self._given_hat = given @ self._inverse_squares(given) @ given.T
        whole_hat = contrasts @ self._to_effects
        hat = whole_hat - self._given_hat
        # With the projections H on the tested effect and R on the residuals: the sums of H² and R² over pairs of units.
        pairs = np.outer(self.sizes, self.sizes)
        pairs_in_a_block = pairs * (cell_kind[:, None] == cell_kind) / blocks[cell_kind]
        in_a_block = whole_hat + 1 / block_sizes
        residual = (pairs - pairs_in_a_block) * whole_hat**2 + pairs_in_a_block * in_a_block**2
        residual += np.diag(self.sizes * (1 - 2 * in_a_block.diagonal()))
        self._hat_squares = self._of_label @ (pairs * hat**2) @ self._of_label.T
        self._residual_squares = self._of_label @ residual @ self._of_label.T

        self.unit_leverage = hat.diagonal()[self.cell]
        self._leverage = self._hat_squares.sum(axis=1)
        self._label_freedom = self._residual_squares.sum(axis=1)
        self._weights = self._leverage / np.where(self._label_freedom > 1e-9, self._label_freedom, np.inf)
        self._to_variances = np.linalg.pinv(self._residual_squares, rcond=1e-9, hermitian=True)

    def _inverse_squares(self, contrasts: np.ndarray) -> np.ndarray:
        squares = contrasts.T * self.sizes @ contrasts
        squares[np.abs(squares) < 1e-12] = 0  # of a column that the blocks take away
        return np.linalg.pinv(squares, rcond=1e-9, hermitian=True)

    @property
    def freedom(self) -> int:
        return round(self._leverage.sum())

    @property
    def error_freedom(self) -> int:
        return round(self._label_freedom.sum())

    def effects(self, points: np.ndarray) -> np.ndarray:
        """(tested columns, columns), from `Design.centred` points. Only their differences mean anything."""
        return self._to_effects[: self._tested, self.cell] @ points

    def residuals(self, points: np.ndarray) -> np.ndarray:
        return points - (self._contrasts @ (self._to_effects @ self._sums(points)))[self.cell]

    def without_given(self, points: np.ndarray) -> np.ndarray:
        """Less the effects that are not tested. These are what may be permuted (Freedman and Lane 1983)."""
        return points - (self._given_hat @ self._sums(points))[self.cell]

    def _sums(self, points: np.ndarray) -> np.ndarray:
        return self.sizes[:, None] * means_by(self.cell, points)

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
        between = explained.sum(axis=1)
        if self._given_hat.any():
            between -= ((self._given_hat @ sums) * sums).reshape(shape).sum(axis=(1, 3))
        return Fit(between.clip(0), residuals @ self._weights, variances, *self._freedoms(variances))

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
