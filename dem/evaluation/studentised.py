"""The statistic of every test, what it is by chance, and the p-values that a test may not fall under."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from dem.evaluation.design import Design, means_by
from dem.evaluation.layout import Fit, Layout
from dem.evaluation.regressors import testable
from dem.evaluation.statistics import Resampling


class Studentised:
    """`values` (images, tests, dimensions) on a design in which every unit can be tested.

    What is permuted is not F but its p-value under Box's correction, which depends less on unequal spread.
    """

    def __init__(self, values: np.ndarray, design: Design) -> None:
        self.values, self.design, self.layout = values, design, Layout(design)
        points = self.layout.without_given(design.centred(values.reshape(len(values), -1)))
        points = points.reshape(len(design), *values.shape[1:])
        self.dimensions = 1.0
        if points.shape[2] > 1:
            points, self.dimensions = _principal_axes(points[:, 0], self.layout.freedom + self.layout.error_freedom)
        self.points = points
        self.total = np.square(points).sum(axis=(0, 2)) + 1e-100
        self.fit = self.layout.fit(points)
        self.statistic = self.fit.p(self.dimensions)[0]

    def by_chance(self, resampling: Resampling, family: int) -> Iterator[Fit]:
        values_a_deal = len(self.layout.sizes) * (len(self.design) + self.points[0].size)
        for deals in resampling.deals(self.design, values_a_deal, family):
            yield self.layout.fit(self.points, deals)

    def least_p(self) -> np.ndarray:
        """What the p-value may not fall under. Permuting is exact only for units that are alike in all but the mean."""
        return np.max(
            [np.maximum(part.cautious.p(part.dimensions)[0], part._against_droplets()) for part in self.readings],
            axis=0,
        )

    @cached_property
    def readings(self) -> list["Studentised"]:
        """This test and, where groups cross the days, the one over the groups."""
        over_groups = self.design.over_groups and testable(self.design.over_groups)
        return [self, Studentised(self.values, over_groups)] if over_groups else [self]

    @cached_property
    def noise_dimensions(self) -> float:
        """Like `dimensions`, but without the effect, which lies in few."""
        if self.points.shape[2] == 1:
            return 1
        return _principal_axes(self.layout.residuals(self.points[:, 0]), self.layout.error_freedom)[1]

    @property
    def gap_variance(self) -> np.ndarray:
        """Of the difference between two labels."""
        return self.cautious.expected[0] / self.layout.freedom * self.layout.pair_variance

    @cached_property
    def cautious(self) -> Fit:
        """With less freedom where the residuals are skewed: a sample that misses the long tail looks too precise."""
        residuals = self.layout.residuals(self.points.reshape(len(self.design), -1)).reshape(self.points.shape)
        squares = np.square(residuals).sum(axis=2)
        variances = means_by(self.layout.spread, squares)[self.layout.spread] + 1e-100
        skewness = (residuals * (squares / variances**1.5)[..., None]).mean(axis=0)
        fit = self.layout.cautious(self.fit, self.dimensions)
        freedom = np.maximum(fit.error_freedom / (1 + np.square(skewness).sum(axis=1)), 1)
        return replace(fit, expected=fit.expected + self._from_days, error_freedom=freedom)

    @cached_property
    def _from_days(self) -> np.ndarray | float:
        """What the labels explain by chance because the days' effects, which were removed, are only estimates."""
        if not self.design.revisited:
            return 0
        shares, to_effects = self.design.day_correction
        uneven = shares - means_by(self.design.block, shares)[self.design.block]
        explained = self.layout.without_given(uneven) - self.layout.residuals(uneven)
        return self._droplet_variance * np.sum(explained.T @ explained * (to_effects @ to_effects.T))

    @cached_property
    def _droplet_variance(self) -> np.ndarray:
        return np.nansum(np.square(self.design.deviations(self.values)), axis=(0, 2)) / max(self._droplet_freedom, 1)

    @property
    def _droplet_freedom(self) -> int:
        return int((np.bincount(self.design.cell) - 1).sum())

    def _against_droplets(self) -> np.ndarray:
        """A unit of few droplets is noisy, even if the few units of its label happen to agree."""
        if not (freedom := self._droplet_freedom):
            return np.zeros(len(self.total))
        expected = self._droplet_variance * (self.layout.unit_leverage @ self.design.noise_kept()) + 1e-12 * self.total
        return fdtrc(self.layout.freedom * self.dimensions, freedom * self.dimensions, self.fit.between[0] / expected)


def _principal_axes(points: np.ndarray, freedom: int) -> tuple[np.ndarray, float]:
    """The points in no more columns than there are units, and how many independent columns they are worth.

    That number is Huynh and Feldt's (1976) estimate, which few units do not bias.
    """
    columns = points.shape[1]
    variances, axes = np.linalg.eigh(points @ points.T if columns > len(points) else points.T @ points)
    variances = variances.clip(0)
    plain = variances.sum() ** 2 / max(variances @ variances, 1e-200)
    worth = np.clip(((freedom + 1) * plain - 2) / max(freedom - plain, 1e-9), 1, columns)
    return (axes * np.sqrt(variances) if columns > len(points) else points)[:, None], float(worth)
