"""How many days, groups and droplets it takes to find a difference as large as that of a pilot."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtr, fdtri, ncfdtr

from dem.statistics.anova import FTest
from dem.statistics.design import ALPHA, Design, centred_within, means_by
from dem.statistics.factorial import Factorial
from dem.statistics.model_matrix import testable
from dem.statistics.step_down import usual_error_freedom

_REPLICATE_FACTORS, _DROPLET_FACTORS = (0.5, 1, 1.5, 2, 4), (0.5, 1, 2, 4)
_NONCENTRALITIES = np.append(0, np.geomspace(1e-2, 1e4, 300))
_ESTIMATES = "power", "low", "high", "power_if_halved"
_LEAST_MEASURED = 0.9  # share of the images; a measurement that more of them lack would be judged on another design


@dataclass(frozen=True)
class Plan:
    """The size of a study: its `replicates` of each label, the `groups` in each, and the `droplets` in each group."""

    replicates: int
    groups: int
    droplets: int


@dataclass(frozen=True)
class Noise:
    """The variances between preparations, between the groups of one, and between the droplets of a group."""

    preparations: float
    groups: float
    droplets: float

    def parts(self, plan: Plan) -> np.ndarray:
        """What each of the three adds to the variance of a unit's mean."""
        return np.array([self.preparations, self.groups / plan.groups, self.droplets / (plan.groups * plan.droplets)])


@dataclass(frozen=True)
class Pilot:
    """The effect and the noise of one term, as the pilot study shows them.

    Attributes:
        column: The measurement with the smallest p.
        level: The significance level, after adjusting for the number of measurements.
        noncentralities: The noncentrality of that measurement's F, for each of `_ESTIMATES`.
        noise: The variances in the measurement's own units, scaled so that they add up for the pilot's `plan`.
    """

    test: FTest
    column: int
    level: float
    noncentralities: np.ndarray
    plan: Plan
    noise: Noise

    @classmethod
    def of(cls, values: np.ndarray, design: Design, groups: np.ndarray, plan: Plan) -> "Pilot":
        test = FTest(values, design)
        column = int(test.p.argmin())
        f = test.f[column]
        freedoms = _freedoms(test, column) * test.noise_dimensions
        # The chance that no column's F is above this one falls with the effect, and so gives its quantiles.
        chances = np.nan_to_num(ncfdtr(*freedoms, _NONCENTRALITIES, f))
        chances *= fdtr(*freedoms, f) ** (_independent_columns(test) - 1)
        median, low, high = np.interp([0.5, 0.05, 0.95], 1 - np.minimum.accumulate(chances), _NONCENTRALITIES)
        noncentralities = np.array([median, low, high, median / 4])
        noise = _noise(test, column, groups, plan)
        return cls(test, column, ALPHA / values.shape[1], noncentralities, plan, noise)

    def power(self, plan: Plan) -> np.ndarray:
        """The power of a study with another plan, for each of `_ESTIMATES`."""
        test, design, layout = self.test, self.test.design, self.test.layout
        growth = plan.replicates / self.plan.replicates
        free_units = len(design) - (len(design.counts) if design.paired else 0)
        freedom_factor = 1 + (growth - 1) * free_units / layout.error_freedom
        if freedom_factor * layout.error_freedom < 1:
            return np.zeros(len(_ESTIMATES))
        gain = growth * self.noise.parts(self.plan).sum() / self.noise.parts(plan).sum()
        noncentralities = np.minimum(gain * self.noncentralities, _NONCENTRALITIES[-1])
        freedoms = _freedoms(test, self.column) * [1, freedom_factor]
        freedoms[1] = min(freedoms[1], usual_error_freedom(test, freedom_factor * layout.error_freedom))
        limit = fdtri(*freedoms * test.dimensions, 1 - self.level)
        return 1 - np.nan_to_num(ncfdtr(*freedoms * test.noise_dimensions, noncentralities, limit))


@dataclass(frozen=True)
class Power:
    """The power of studies that are larger or smaller than the pilot.

    Attributes:
        by, plan: What a replicate is (a day, group or droplet), and the size of the pilot.
        table: A row for each `term` and `Plan`: the `measurement` that it is for, the `power` with its 90% interval
            from `low` to `high`, and `power_if_halved` for an effect half as large.
        noise: A row for each term: the share of a unit's variance that each part of `Noise` has in the pilot.
    """

    by: str
    plan: Plan
    table: pd.DataFrame
    noise: pd.DataFrame

    @classmethod
    def of(cls, values: np.ndarray, names: list[str], factorial: Factorial, table: pd.DataFrame) -> "Power | None":
        """Estimate the power from a pilot. None if nothing in it is replicated.

        Args:
            values: (images, tests, dimensions), with `names` for the tests.
            table: The image table, with the `group` of each image.
        """
        design = factorial.design
        in_days = design.by == "day" and design.across is None
        groups = pd.factorize(table.group)[0] if in_days else np.zeros(len(table), int)
        plan, known = _plan_of(design, groups), np.isfinite(values[design.images]).all(axis=2)
        usable = (known.sum(axis=0) >= _LEAST_MEASURED * known.sum(axis=0).max()) & _varies(values[design.images])
        values, names = values[:, usable], np.array(names)[usable].tolist()
        measured = np.flatnonzero(np.isfinite(values).all(axis=(1, 2)))
        rows, noise = [], {}
        for term, term_design in factorial.terms.items():
            if names and len(term_design := testable(term_design.among(measured))):
                pilot = Pilot.of(values, term_design, groups, plan)
                noise[term] = pilot.noise.parts(plan) / pilot.noise.parts(plan).sum()
                for other_plan in _plans_around(plan):
                    powers = dict(zip(_ESTIMATES, pilot.power(other_plan), strict=True))
                    rows.append({"term": term, "measurement": names[pilot.column], **vars(other_plan), **powers})
        shares = pd.DataFrame.from_dict(noise, "index", columns=list(Noise.__annotations__))
        return cls(design.by, plan, pd.DataFrame(rows), shares) if rows else None

    def at(self, term: str, plan: Plan) -> pd.Series:
        rows = self.table.set_index(["term", *vars(plan)])
        return rows.loc[term, *vars(plan).values()]


def _freedoms(test: FTest, column: int) -> np.ndarray:
    return np.array([test.freedom[column], test.error_freedom[column]])


def _varies(values: np.ndarray) -> np.ndarray:
    return (np.fmax.reduce(values) > np.fmin.reduce(values)).any(axis=1)


def _subgroups(design: Design, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the design's cells by group. Return the cell of each subgroup, and the subgroup of each droplet."""
    (cell, _), subgroup = np.unique([design.cell, groups[design.first_images]], return_inverse=True, axis=1)
    return cell, subgroup.ravel()


def _plan_of(design: Design, groups: np.ndarray) -> Plan:
    cell, subgroup = _subgroups(design, groups)
    usual = len(design) / len(np.unique(design.label)), len(cell) / len(design), len(subgroup) / len(cell)
    return Plan(*map(round, usual))


def _plans_around(pilot: Plan) -> list[Plan]:
    """The plans to tabulate. Groups and droplets vary only if the pilot has several, and so shows their noise."""
    within = [(pilot.groups, math.ceil(pilot.droplets * factor)) for factor in _DROPLET_FACTORS if pilot.droplets > 1]
    within += [(pilot.groups, pilot.droplets)]
    within += [(2 * pilot.groups, pilot.droplets)] if pilot.groups > 1 else []
    replicates = {math.ceil(pilot.replicates * factor) for factor in _REPLICATE_FACTORS}
    return [Plan(count, *sizes) for count in sorted(replicates) for sizes in sorted(set(within))]


def _noise(test: FTest, column: int, groups: np.ndarray, plan: Plan) -> Noise:
    """Estimate the variances by the method of moments, from the droplets up. A negative estimate counts as 0."""
    design, values = test.design, test.design.of_droplets(test.values[:, column])
    cell, subgroup = _subgroups(design, groups)
    subgroup_means, sizes = means_by(subgroup, values), np.bincount(subgroup)
    droplets = np.square(values - subgroup_means[subgroup]).sum() / max(len(subgroup) - len(cell), 1)
    spread = np.square(centred_within(cell, subgroup_means)).sum() / max(len(cell) - cell.max() - 1, 1)
    of_groups = max(spread - droplets * np.mean(1 / sizes), 0)
    from_groups = of_groups * design.noise_kept(np.bincount(cell)).mean()
    from_droplets = droplets * design.noise_kept().mean()
    unit_variance = test.within[column] / test.layout.error_freedom
    preparations = max(unit_variance - from_groups - from_droplets, 1e-100)
    return Noise(preparations, from_groups * plan.groups, from_droplets * plan.groups * plan.droplets)


def _independent_columns(test: FTest) -> float:
    """The effective number of measurements. Correlated ones give fewer chances of a lucky F than independent ones."""
    residuals = test.residuals[..., 0]
    lengths = np.linalg.svd(residuals / (np.linalg.norm(residuals, axis=0) + 1e-100), compute_uv=False)
    return max(np.minimum(lengths**2, 1).sum(), 1)
