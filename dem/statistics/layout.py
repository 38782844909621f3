"""The linear model of a design: its effects plus the block, in which each label may have a variance of its own."""

import numpy as np

from dem.statistics.design import Design, means_by
from dem.statistics.model_matrix import Regressors


class Layout:
    """All that the test needs of a design, whatever the values.

    A *cell* is a row of the model in all blocks of one make-up. Its units have the same fitted value, so sums over
    cells are enough, and no matrix has a row for each pair of units.

    Attributes:
        spread: For each unit, which of the variances it has.
        contrast_shares: (variances, freedom, freedom): what each variance adds to the covariance of the `contrasts`.
        residual_squares: (variances, variances): the sums of the squared entries of the projection on the residuals.
        pair_variance: Of the gap between two labels, on average, if a unit's variance is 1.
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
        has_variance = np.eye(model.spread.max() + 1)[model.spread[cell_row]].T
        block_sizes = kinds.sum(axis=1)[cell_kind]
        columns = np.hstack([model.tested, model.given])
        self._columns = columns[cell_row] - kinds[cell_kind] @ columns / block_sizes[:, None]
        covariance = self._inverse_squares(self._columns)
        self._to_effects, self._tested = covariance @ self._columns.T, tested
        self.pair_variance = 2 * covariance.diagonal()[:tested].sum() / (tested - 1)

        # The tested columns, less what the given ones explain, span the contrasts.
        own, given = self._columns[:, :tested], self._columns[:, tested:]
        own = own - given @ self._inverse_squares(given) @ (given.T * self.sizes) @ own
        axes, lengths, _ = np.linalg.svd(own * np.sqrt(self.sizes)[:, None], full_matrices=False)
        axes = axes[:, lengths > 1e-6]
        self._to_contrasts = axes.T / np.sqrt(self.sizes)
        self.contrast_shares = np.array([axes.T * members @ axes for members in has_variance])

        hat = self._columns @ self._to_effects
        pairs = np.outer(self.sizes, self.sizes)
        pairs_in_a_block = pairs * (cell_kind[:, None] == cell_kind) / blocks[cell_kind]
        in_a_block = hat + 1 / block_sizes
        residual = (pairs - pairs_in_a_block) * hat**2 + pairs_in_a_block * in_a_block**2
        residual += np.diag(self.sizes * (1 - 2 * in_a_block.diagonal()))
        self.residual_squares = has_variance @ residual @ has_variance.T

    def _inverse_squares(self, columns: np.ndarray) -> np.ndarray:
        squares = columns.T * self.sizes @ columns
        squares[np.abs(squares) < 1e-12] = 0  # of a column that the blocks take away
        return np.linalg.pinv(squares, rcond=1e-9, hermitian=True)

    @property
    def freedom(self) -> int:
        return len(self._to_contrasts)

    @property
    def own_freedoms(self) -> np.ndarray:
        """The part of the residuals' degrees of freedom that each variance has."""
        return self.residual_squares.sum(axis=1)

    @property
    def error_freedom(self) -> int:
        return round(self.own_freedoms.sum())

    @property
    def imbalance(self) -> float:
        """0 if each variance has as much of the residuals as of the effect, so that pooling them biases nothing."""
        of_effect = np.trace(self.contrast_shares, axis1=1, axis2=2) / self.freedom
        return float(np.abs(of_effect - self.own_freedoms / self.error_freedom).sum() / 2)

    def contrasts(self, points: np.ndarray) -> np.ndarray:
        """(freedom, columns), from `Design.centred` points. Their squares add up to what the tested effect explains."""
        return self._to_contrasts @ self._sums(points)

    def effects(self, points: np.ndarray) -> np.ndarray:
        """(tested columns, columns). Only their differences mean anything."""
        return self._to_effects[: self._tested] @ self._sums(points)

    def residuals(self, points: np.ndarray) -> np.ndarray:
        return points - (self._columns @ (self._to_effects @ self._sums(points)))[self.cell]

    def _sums(self, points: np.ndarray) -> np.ndarray:
        return self.sizes[:, None] * means_by(self.cell, points)
