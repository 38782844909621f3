"""The linear model of a design: the effects plus the block, with a variance for each label."""

import numpy as np

from dem.statistics.design import Design, means_by
from dem.statistics.model_matrix import ModelMatrix


class Layout:
    """The matrices of the F test that depend on the design alone, and not on the values.

    Blocks with the same number of units in each row of the `ModelMatrix` have the same *pattern*. The units of one
    row in all blocks of one pattern form a *set*, and have the same fitted value. So all matrices are over sets, and
    none grows with the square of the number of units.

    Attributes:
        variance_of_unit: Which of the variances each unit has.
        contrast_shares: (variances, freedom, freedom): what each variance adds to the covariance of the `contrasts`.
        residual_squares: (variances, variances): the sums of the squared entries of the projection on the residuals.
        pair_variance: The mean variance of the difference between two labels, if a unit's variance is 1.
    """

    def __init__(self, design: Design) -> None:
        model = ModelMatrix.of(design)
        n_rows, n_tested = model.tested.shape
        counts = np.zeros((len(design.counts), n_rows), int)
        np.add.at(counts, (design.block, model.row), 1)
        patterns, block_pattern, block_counts = np.unique(counts, axis=0, return_inverse=True, return_counts=True)
        sets, self._unit_set, self._set_sizes = np.unique(
            block_pattern.ravel()[design.block] * n_rows + model.row, return_inverse=True, return_counts=True
        )
        set_pattern, set_row = np.divmod(sets, n_rows)
        self.variance_of_unit = model.variance[model.row]
        has_variance = np.eye(model.variance.max() + 1)[model.variance[set_row]].T

        # Least squares, on the columns less their mean in each block.
        block_sizes = patterns.sum(axis=1)[set_pattern]
        columns = np.hstack([model.tested, model.given])
        self._columns = columns[set_row] - patterns[set_pattern] @ columns / block_sizes[:, None]
        covariance = self._inverse_gram(self._columns)
        self._to_effects, self._n_tested = covariance @ self._columns.T, n_tested
        self.pair_variance = 2 * covariance.diagonal()[:n_tested].sum() / (n_tested - 1)

        # The tested columns, less what the given ones explain, span the contrasts.
        adjusted, given = self._columns[:, :n_tested], self._columns[:, n_tested:]
        adjusted = adjusted - given @ self._inverse_gram(given) @ (given.T * self._set_sizes) @ adjusted
        axes, lengths, _ = np.linalg.svd(adjusted * np.sqrt(self._set_sizes)[:, None], full_matrices=False)
        axes = axes[:, lengths > 1e-6]
        self._to_contrasts = axes.T / np.sqrt(self._set_sizes)
        self.contrast_shares = np.array([axes.T * members @ axes for members in has_variance])

        # The projection on the residuals is 1 less the hat matrix, less the block's mean for two units of one block.
        hat = self._columns @ self._to_effects
        pairs = np.outer(self._set_sizes, self._set_sizes)
        pairs_in_a_block = pairs * (set_pattern[:, None] == set_pattern) / block_counts[set_pattern]
        in_a_block = hat + 1 / block_sizes
        residual = (pairs - pairs_in_a_block) * hat**2 + pairs_in_a_block * in_a_block**2
        residual += np.diag(self._set_sizes * (1 - 2 * in_a_block.diagonal()))
        self.residual_squares = has_variance @ residual @ has_variance.T

    def _inverse_gram(self, columns: np.ndarray) -> np.ndarray:
        gram = columns.T * self._set_sizes @ columns
        gram[np.abs(gram) < 1e-12] = 0  # rounding errors of a column that is constant in each block
        return np.linalg.pinv(gram, rcond=1e-9, hermitian=True)

    @property
    def freedom(self) -> int:
        return len(self._to_contrasts)

    @property
    def variance_freedoms(self) -> np.ndarray:
        """The part of the residuals' degrees of freedom that each variance has."""
        return self.residual_squares.sum(axis=1)

    @property
    def error_freedom(self) -> int:
        return round(self.variance_freedoms.sum())

    @property
    def imbalance(self) -> float:
        """How much pooling can bias the test. It is 0 if each variance has equal shares of residuals and effect."""
        of_effect = np.trace(self.contrast_shares, axis1=1, axis2=2) / self.freedom
        return float(np.abs(of_effect - self.variance_freedoms / self.error_freedom).sum() / 2)

    def contrasts(self, points: np.ndarray) -> np.ndarray:
        """(freedom, columns): orthonormal contrasts of `Design.centred` points, which span the tested effect."""
        return self._to_contrasts @ self._sums(points)

    def effects(self, points: np.ndarray) -> np.ndarray:
        """(tested columns, columns): the least-squares coefficients. Only their differences mean anything."""
        return self._to_effects[: self._n_tested] @ self._sums(points)

    def residuals(self, points: np.ndarray) -> np.ndarray:
        return points - (self._columns @ (self._to_effects @ self._sums(points)))[self._unit_set]

    def _sums(self, points: np.ndarray) -> np.ndarray:
        return self._set_sizes[:, None] * means_by(self._unit_set, points)
