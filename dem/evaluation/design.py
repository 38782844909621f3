"""The one place that decides what the unit of a test is, and how labels may be permuted."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

ALPHA = 0.05
_FREE = -1  # the block of units that are alone in their stratum


@dataclass(frozen=True)
class Design:
    """Droplets share a *stratum*: a day, a group, or nothing but themselves. A *unit* is a label in a stratum.

    Labels are permuted within each stratum that holds several, and freely among the other units.

    Attributes:
        images: The images that count, by their row in the image table.
        unit: The unit of each of `images`.
        label, stratum: Of each unit, as codes.
        together: For each of `images`, a code that no split may cut through.
        confounded: Labels that were made on one day, with no other label on it.
    """

    by: Literal["day", "group", "droplet"]
    labels: list[str]
    images: np.ndarray
    unit: np.ndarray
    label: np.ndarray
    stratum: np.ndarray
    together: np.ndarray
    confounded: list[str]
    groups_cross_days: bool

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Design":
        """The design of a table with `label`, `group` and `day`."""
        has_groups, has_days = bool(table.group.any()), table.day.nunique() > 1
        spans = table.groupby("group")[["day", "label"]].nunique()
        crosses_days = has_groups and spans.day.max() > 1
        # One preparation that is photographed on several days is still one preparation.
        revisited = crosses_days and spans.label.max() == 1
        by: Literal["day", "group", "droplet"]
        by = "day" if has_days and not revisited else "group" if has_groups else "droplet"
        stratum = np.arange(len(table)) if by == "droplet" else pd.factorize(table[by])[0]
        label, labels = pd.factorize(table.label)
        units, unit = np.unique(np.stack([stratum, label]), axis=1, return_inverse=True)
        alone = table.groupby("day").label.transform("nunique").eq(1) & table.groupby("label").day.transform(
            "nunique"
        ).eq(1)
        confounded = list(table.label[alone].unique()) if has_days else []
        together = pd.factorize(table.group)[0] if crosses_days else stratum
        return cls(
            by,
            list(labels),
            table.index.to_numpy(),
            unit.ravel(),
            units[1],
            units[0],
            together,
            confounded,
            bool(crosses_days),
        )

    def among(self, images: np.ndarray) -> "Design":
        """The same design on some of the images. Labels keep their codes."""
        keep = np.isin(self.images, images)
        units, unit = np.unique(self.unit[keep], return_inverse=True)
        parts = self.images[keep], unit, self.label[units], self.stratum[units], self.together[keep]
        return Design(self.by, self.labels, *parts, self.confounded, self.groups_cross_days)

    def between(self, *labels: int) -> "Design":
        return self.among(self.images[np.isin(self.label[self.unit], labels)])

    def pairs(self, control: str | None = None) -> list[tuple[int, int]]:
        """The labels to compare: each with the `control`, or else with every other."""
        every = combinations(range(len(self.labels)), 2)
        return [pair for pair in every if control is None or self.labels.index(control) in pair]

    def __len__(self) -> int:
        return len(self.label)

    @cached_property
    def block(self) -> np.ndarray:
        """For each unit, the set within which its label may move."""
        return np.where(np.bincount(self.stratum)[self.stratum] > 1, self.stratum, _FREE)

    @property
    def paired(self) -> bool:
        return bool((self.block != _FREE).any())

    @property
    def splits_keep_units(self) -> bool:
        """False where groups cross days: a split can then keep only one of the two whole."""
        return len(np.unique(np.stack([self.unit, self.together]), axis=1).T) == len(self)

    @property
    def noun(self) -> str:
        """What a unit is, in the plural."""
        return f"variant-{self.by} pairs" if self.paired else f"{self.by}s"

    @property
    def scheme(self) -> str:
        return f"within each {self.by}" if self.paired else "without restriction"

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of each unit, from `values` with a row for each image of the table. NaNs are skipped."""
        rows = values[self.images].reshape(len(self.images), -1)
        return pd.DataFrame(rows).groupby(self.unit).mean().to_numpy().reshape(len(self), *values.shape[1:])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Like `means`, but added up."""
        sums = np.zeros((len(self), *values.shape[1:]))
        np.add.at(sums, self.unit, np.nan_to_num(values[self.images]))
        return sums

    def centred(self, values: np.ndarray) -> np.ndarray:
        """The units' `values` without the mean of their block."""
        return values - pd.DataFrame(values).groupby(self.block).transform("mean").to_numpy()

    def members(self, labels: np.ndarray | None = None) -> np.ndarray:
        """A 0/1 matrix (..., labels, units), for the true `labels` or for permuted ones."""
        labels = self.label if labels is None else labels
        return (labels[..., None, :] == np.arange(len(self.labels))[:, None]).astype(np.float64)

    def permutations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, units): the units' labels, dealt again as the design allows."""
        labels = np.tile(self.label, (count, 1))
        for block in np.unique(self.block):
            labels[:, self.block == block] = rng.permuted(labels[:, self.block == block], axis=1)
        return labels

    def smallest_p(self, symmetric: bool = True) -> float:
        """The least p that permuting can give. A `symmetric` statistic does not change when labels swap names."""
        counts = pd.crosstab(self.block, self.label)
        counts = counts[(counts > 0).sum(axis=1) > 1]
        ways = math.prod(math.factorial(row.sum()) // math.prod(map(math.factorial, row)) for row in counts.to_numpy())
        alike = Counter(tuple(column) for column in counts.to_numpy().T if column.any())
        return (math.prod(map(math.factorial, alike.values())) if symmetric else 1) / ways

    @property
    def can_tell(self) -> bool:
        return self.smallest_p() < ALPHA

    def resamples(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, units): how often a bootstrap draws each unit. Units that share a stratum are drawn together."""
        pool = np.where(self.block == _FREE, self.label, len(self.labels))
        weights = np.empty((count, len(self)))
        for some in (pool == code for code in np.unique(pool)):
            strata, place = np.unique(self.stratum[some], return_inverse=True)
            weights[:, some] = rng.multinomial(len(strata), np.full(len(strata), 1 / len(strata)), count)[:, place]
        return weights


def counts_table(table: pd.DataFrame) -> pd.DataFrame:
    """The number of droplets of each label, and of the groups and days that they come from."""
    by_label = table.groupby("label", sort=False)
    counts = pd.DataFrame({"droplets": by_label.size()})
    for factor in ("group", "day"):
        if table[factor].any():
            counts[f"{factor}s"] = by_label[factor].nunique()
    if 1 < table.day.nunique() <= 12:
        by_day = pd.crosstab(table.label, table.day)[table.day.unique()]
        counts = counts.join(by_day.rename(columns="on {}".format))
    return counts.reset_index()
