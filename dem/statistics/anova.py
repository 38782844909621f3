"""The F test of the analysis of variance, which turns into Welch's test where the labels may differ in spread."""

from functools import cached_property

import numpy as np
from scipy.special import fdtrc, stdtrit

from dem.statistics.design import Design, centred_within, means_by
from dem.statistics.layout import Layout
from dem.statistics.model_matrix import testable
from dem.statistics.variances import Variances

# p is at least this share of the worst case's. By simulation, less gives false alarms on skewed numbers,
# and more costs power.
_CAUTION, _TAIL_CAUTION = 0.6, 0.8
_SECOND_TEST_FACTOR = 4  # on the p of the well replicated labels, since it is a second chance of a false alarm


class FTest:
    """Several F tests at once, of `values` (images, tests, columns), on a design that is `testable`.

    The columns of one test, such as those of an embedding, are tested together by adding up their sums of squares.

    Args:
        for_tail: Keep p valid far under 0.05, as adjusting for many tests needs. There, even a difference in spread
            that is too small to detect gives false alarms.

    Attributes:
        points: (units, tests * columns): the centred means of the units.
        contrasts, residuals: The part of the points that the effect explains, as (freedom, tests, columns), and the
            part that the model leaves, as (units, tests, columns).
        between, within: The sums of the squared contrasts and of the squared residuals, for each test.
        dimensions: The effective number of independent columns in a test.
        f, freedom, error_freedom: The statistic of each test, and its two degrees of freedom for one column.
        unit_variance: The variance of a unit in each test, averaged over the labels as the effect weighs them.
    """

    def __init__(self, values: np.ndarray, design: Design, for_tail: bool = False) -> None:
        self.values, self.design, self._for_tail = values, design, for_tail
        self.layout = layout = Layout(design)
        self.points = design.centred(values.reshape(len(values), -1))
        self.contrasts = layout.contrasts(self.points).reshape(-1, *values.shape[1:])
        self.residuals = layout.residuals(self.points).reshape(-1, *values.shape[1:])
        self.between, self.within = (np.square(part).sum(axis=(0, 2)) for part in (self.contrasts, self.residuals))
        self.dimensions = _dimensions(
            np.vstack([self.contrasts[:, 0], self.residuals[:, 0]]), layout.freedom + layout.error_freedom
        )
        pools = design.paired or not for_tail
        self._variances = variances = Variances(self.residuals, layout, self.dimensions, 1e-12 * self.total, pools)

        # A precise label weighs more in the contrasts, as in Welch's test.
        self._precision = np.linalg.inv(np.tensordot(variances.for_weights, layout.contrast_shares, 1))
        self._weighted_squares = self._precision @ np.einsum("itc,jtc->tij", self.contrasts, self.contrasts)
        weights = variances.error_weights(self._variance_shares(self._precision))
        from_units = (weights * variances.squares).sum(axis=1)
        self._caution = from_units / (weights * variances.cautious_squares).sum(axis=1)
        by_chance = from_units + self._from_days()  # the denominator of F
        self.unit_variance = by_chance / _trace(self._precision)

        # Box's degrees of freedom, and Welch's allowance for weights that are only estimates.
        assumed = 1 + variances.separation * (variances.relative - 1)
        covariance = self._precision @ np.tensordot(assumed, layout.contrast_shares, 1)
        self.freedom = _trace(covariance) ** 2 / _trace(covariance @ covariance)
        error_freedom = variances.freedom_of(weights * assumed)
        allowance = variances.weighting[:, 0] * 2 * (layout.freedom - 1) / (layout.freedom + 2)
        by_chance *= 1 + allowance * layout.freedom / (error_freedom * self.dimensions)
        self.error_freedom = np.maximum(error_freedom / (1 + allowance), 1)
        self.f, self._by_chance = _trace(self._weighted_squares) / by_chance, by_chance

    @property
    def total(self) -> np.ndarray:
        return self.between + self.within + 1e-100

    @cached_property
    def required_tests(self) -> list["FTest"]:
        """The tests that must all be significant: this one and, where groups cross the days, that over the groups."""
        over_groups = self.design.over_groups and testable(self.design.over_groups)
        return [self, FTest(self.values, over_groups, self._for_tail)] if over_groups else [self]

    @cached_property
    def p(self) -> np.ndarray:
        """The p of each test. A label of very few units costs much power, so the others are also tested without it."""
        p = np.max([test._cautious_p() for test in self.required_tests], axis=0)
        if well_replicated := self.design.well_replicated:
            return np.minimum(p, _SECOND_TEST_FACTOR * FTest(self.values, well_replicated, self._for_tail).p)
        return p

    @cached_property
    def noise_dimensions(self) -> float:
        """Like `dimensions`, but of the residuals alone. A strong effect lies in few dimensions, and lowers those."""
        return _dimensions(self.residuals[:, 0], self.layout.error_freedom)

    def critical_t(self, level: float) -> np.ndarray:
        """How many standard errors one difference must be, for its p to reach `level`. Intervals are that wide."""
        limits = [stdtrit(freedom, 1 - level / _CAUTION / 2) / np.sqrt(factor) for factor, freedom in self._worst_cases]
        return np.max([stdtrit(self.error_freedom, 1 - level / 2), *limits], axis=0)

    def _cautious_p(self) -> np.ndarray:
        """Welch's p is too small where the few units of a label happen to agree. So it keeps a share of a worse one."""
        worst = np.max([self._p_of(self.f * factor, freedom) for factor, freedom in self._worst_cases], axis=0)
        share = _TAIL_CAUTION * max(self._variances.lopsidedness, 0.25) if self._for_tail else _CAUTION
        return np.maximum(self._p_of(self.f, self.error_freedom), share * worst)

    def _p_of(self, f: np.ndarray, error_freedom: np.ndarray | int) -> np.ndarray:
        return fdtrc(self.freedom * self.dimensions, error_freedom * self.dimensions, np.maximum(f, 0))

    @cached_property
    def _worst_cases(self) -> list[tuple[np.ndarray, np.ndarray | int]]:
        """A factor on F, and its error's degrees of freedom, for each case that the data cannot rule out.

        In the first, the smallest label that differs has most of the spread. The second is where some label's units
        have far fewer droplets: they are then as noisy as their droplets, even if their means happen to agree.
        """
        variances = self._variances
        shares = self._variance_shares(self._weighted_squares @ self._precision) / (variances.freedoms + 1)
        one_label = self._caution, variances.freedom_of(variances.error_weights(shares + 1e-100))
        kept = means_by(self.layout.variance_of_unit, self.design.noise_kept())
        if kept.max() <= 2 * kept.min():
            return [one_label]
        variance, freedom = self._droplet_noise
        from_droplets = variance * (self._variance_shares(self._precision) @ kept) + 1e-12 * self.total
        return [one_label, (self._by_chance / from_droplets, freedom)]

    @cached_property
    def _droplet_noise(self) -> tuple[np.ndarray, int]:
        """The variance of the droplets within a unit, and its degrees of freedom."""
        freedom = max(int((np.bincount(self.design.cell) - 1).sum()), 1)
        return np.nansum(np.square(self.design.deviations(self.values)), axis=(0, 2)) / freedom, freedom

    def _variance_shares(self, form: np.ndarray) -> np.ndarray:
        """(tests, variances): what each variance adds to the expected value of a quadratic form of the contrasts."""
        return np.tensordot(form, self.layout.contrast_shares, ((1, 2), (2, 1))).clip(0)

    def _from_days(self) -> np.ndarray | float:
        """What the labels explain by chance because the days' effects, which were removed, are only estimates."""
        design = self.design
        if not design.revisited:
            return 0
        shares, to_effects = design.day_correction
        errors = self.layout.contrasts(centred_within(design.block, shares)) @ to_effects
        return self._droplet_noise[0] * _trace(self._precision @ (errors @ errors.T))


def _trace(matrices: np.ndarray) -> np.ndarray:
    return np.trace(matrices, axis1=1, axis2=2)


def _dimensions(points: np.ndarray, freedom: int) -> float:
    """The effective number of independent columns, by Huynh and Feldt's (1976) correction for small samples."""
    columns = points.shape[1]
    products = points @ points.T if columns > len(points) else points.T @ points
    box_estimate = np.trace(products) ** 2 / max(np.square(products).sum(), 1e-200)
    return float(np.clip(((freedom + 1) * box_estimate - 2) / max(freedom - box_estimate, 1e-9), 1, columns))
