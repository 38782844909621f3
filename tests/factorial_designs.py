"""Experiments with two factors, in which one term has nothing to find. scripts/calibrate.py runs them all."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from dem.statistics.design import ALPHA
from dem.statistics.difference import difference
from dem.statistics.factorial import Factorial
from dem.statistics.measurements import compare_measurements
from tests.designs import quick_resampling

DOSES = "0", "2.5", "5", "10", "20", "40"


@dataclass(frozen=True)
class TwoFactors:
    """Rows of (mixture, dose, group, day). Each day, group, and mixture or dose on a day has an effect of its own."""

    rows: list
    spread: float = 1  # of the droplets at the lowest dose
    growth: float = 0  # of their spread with each unit of the dose

    @cached_property
    def table(self):
        table = pd.DataFrame(self.rows, columns=["mixture", "dose", "group", "day"]).astype(str)
        return table.assign(label="m" + table.mixture + " | " + table.dose)

    @cached_property
    def factorial(self):
        return Factorial.of(self.table, ["mixture", "dose"])

    @cached_property
    def one_mixture(self):
        """Its rows, and their single factor."""
        rows = np.flatnonzero(self.table.mixture == "0")
        return rows, Factorial.of(self.table.assign(label=self.table.dose).iloc[rows].reset_index(), ["dose"])

    def draw(self, population, rng, effects=()):
        """A row an image, with strong `effects` of these columns of the table."""
        table = self.table
        values = population(len(table), rng) * np.where(table.dose == "0", self.spread, 1)[:, None]
        values *= 1 + self.growth * table.dose.to_numpy(float)[:, None]
        shared = [(table[name], 3) for name in effects]
        if table.group.any():
            shared.append((table.group, 0.7))
        if table.day.any():
            shared += [(table.day + "/" + part, 0.7) for part in ("", table.mixture, table.dose)]
        for names, size in shared:
            codes, distinct = pd.factorize(names)
            values += size * population(len(distinct), rng)[codes]
        return values


def grid(mixtures, doses, droplets, repeats=1, group="", day=""):
    """`droplets` is a number, or a function of the mixture, dose and repeat. `group` and `day` are formats of those."""
    count = droplets if callable(droplets) else lambda *_: droplets
    return [
        (m, DOSES[d], group.format(m=m, d=d, r=r), day.format(m=m, d=d, r=r))
        for m, d, r in product(range(mixtures), range(doses), range(repeats))
        for _ in range(count(m, d, r))
    ]


def lopsided(m, d, r):
    return 2 + 3 * abs(2 * m - d)


EXPERIMENTS = {
    "4 × 3 of 5 droplets": TwoFactors(grid(4, 3, 5)),
    "2 × 3 of 2": TwoFactors(grid(2, 3, 2)),
    "4 × 5 of 1": TwoFactors(grid(4, 5, 1)),
    "2 × 30 of 1, spread grows with the dose": TwoFactors(
        [(mixture, dose, "", "") for mixture in range(2) for dose in range(30)], growth=1
    ),
    "2 × 4 of 60": TwoFactors(grid(2, 4, 60)),
    "2 × 3 of 2 to 8": TwoFactors(grid(2, 3, lopsided)),
    "the same, spread ×2": TwoFactors(grid(2, 3, lopsided), spread=2),
    "3 × 4 of 5, spread ×3": TwoFactors(grid(3, 4, 5), spread=3),
    "2 × 3, 3 flasks each": TwoFactors(grid(2, 3, lopsided, 3, group="{m}-{d}-{r}")),
    "3 × 4, 4 stocks a mixture": TwoFactors(grid(3, 4, 2, 4, group="{m}-{r}")),
    "the same, a fifth lost": TwoFactors(grid(3, 4, lambda m, d, r: 2 * bool((m + 2 * d + r) % 5), 4, group="{m}-{r}")),
    "3 × 3 on 3 days": TwoFactors(grid(3, 3, 3, 3, day="{r}")),
    "2 × 3 of 2 to 8 on 8 days": TwoFactors(grid(2, 3, lopsided, 8, day="{r}")),
    "3 × 4 on 8 days, half on each": TwoFactors(grid(3, 4, lambda m, d, r: 2 * ((m + d + r) % 2), 8, day="{r}")),
    "2 × 4, 5 own days a mixture": TwoFactors(grid(2, 4, 2, 5, day="{m}-{r}")),
}


def alarms(experiment, population, rng, together=True):
    """Whether each term is found where it has no effect, and the others have. Unless `together`, in any column."""

    def found(design, *effects, rows=slice(None)):
        values = experiment.draw(population, rng, effects)[rows]
        if together:
            result = difference(values, design)
            return result.p < ALPHA if result.smallest_p < ALPHA else np.nan
        tests = compare_measurements(pd.DataFrame(values), design, quick_resampling(rng))
        return (tests.p_adjusted < ALPHA).any() if (tests.smallest_p < ALPHA).any() else np.nan

    terms, (rows, single) = experiment.factorial.terms, experiment.one_mixture
    return {
        "mixture": found(terms["mixture"], "dose"),
        "dose": found(terms["dose"], "mixture"),
        "interaction": found(terms["mixture:dose"], "mixture", "dose"),
        "trend": found(experiment.factorial.trends["dose"], "mixture"),
        "trend alone": found(single.trends["dose"], rows=rows),
    }
