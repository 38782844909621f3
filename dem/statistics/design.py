"""The one place that decides what the unit of a test is, and which units are compared."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dem.labels.droplets import count_droplets, droplet_codes
from dem.labels.factors import in_order

ALPHA = 0.05
_REVISITED = 0.25  # the share of droplets off their group's main day from which groups count as crossing the days
_MIXED = 0.2  # the most of any label's variance that days may explain, if they are to count as crossing the labels
_ONE_DAY = 0.75  # the share of each label that one day must hold, for droplets alone on other days to be strays

Stratum = Literal["day", "group", "droplet"]


@dataclass(frozen=True)
class Term:
    """One effect in a linear model of the labels. The arrays have a row for each image of the table.

    Attributes:
        tested: The columns whose effect is tested.
        given: Those of the other effects.
        optional: Further ones, which are given too if the units can spare them.
        combination: Of the factors, as a code. Those of a unit weigh equally, however many droplets each has.
    """

    tested: np.ndarray
    given: np.ndarray
    optional: np.ndarray
    combination: np.ndarray
    is_trend: bool = False


@dataclass(frozen=True)
class Design:
    """Droplets share a *stratum*: a day, a group, or nothing but themselves. A *unit* is a label in a stratum.

    Labels are compared within each stratum that holds several, and among all the other units.

    Attributes:
        images: The images that count, by their row in the image table.
        unit: The unit of each of `images`.
        label, stratum: Of each unit, as codes.
        groups: For each image of the table, its stratum. No split may cut through one.
        drops: For each image of the table, its droplet.
        across: Where groups come back on several days: for each image of the table, the factor that is not the stratum.
        strays: The images that do not count, since they lie off the day of their group, or of the whole experiment.
        confounded: Labels that were made on one day, with no other label on it.
        term: What is tested, if not whether any labels differ.
    """

    by: Stratum
    labels: list[str]
    images: np.ndarray
    unit: np.ndarray
    label: np.ndarray
    stratum: np.ndarray
    groups: np.ndarray
    drops: np.ndarray
    across: np.ndarray | None = None
    strays: tuple[int, ...] = ()
    confounded: tuple[str, ...] = ()
    term: Term | None = None

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Design":
        """The design of a table with `label`, `group`, `day` and perhaps `droplet`.

        Groups are nested in days or cross them. Most of the rows decide which, and either reading is made true:
        by leaving out the droplets that break the nesting, or by taking the days' effects out of the groups.
        """
        labels = in_order(table.label)
        label = pd.Index(labels).get_indexer(table.label)
        day = pd.factorize(table.day)[0]
        named, drops = (table.group != "").to_numpy(), droplet_codes(table)
        group = pd.factorize(np.where(named, pd.factorize(table.group)[0], -1 - drops))[0]
        main_day = _most_common(day, within=group * len(labels) + label)
        stray = day != main_day

        if stray.mean() > _REVISITED and _explained(label, by=day) < _MIXED:
            spans_labels = pd.Series(label).groupby(group).transform("nunique") > 1
            if spans_labels.mean() > 0.5:
                return replace(cls._of_strata("day", labels, label, day, drops), across=group)
            return replace(cls._of_strata("group", labels, label, group, drops), across=day)

        if (only_day := _only_day(label, main_day)) is None:
            design = cls._of_strata("day", labels, label, main_day, drops)
        else:
            stray |= main_day != only_day
            design = cls._of_strata("group" if named.any() else "droplet", labels, label, group, drops)
        design = design.among(np.flatnonzero(~stray))
        return replace(design, strays=tuple(np.flatnonzero(stray).tolist()), confounded=design._on_one_own_day())

    @classmethod
    def _of_strata(
        cls, by: Stratum, labels: list[str], label: np.ndarray, stratum: np.ndarray, drops: np.ndarray
    ) -> "Design":
        units, unit = np.unique(stratum * len(labels) + label, return_inverse=True)
        unit_stratum, unit_label = np.divmod(units, len(labels))
        return cls(by, labels, np.arange(len(label)), unit, unit_label, unit_stratum, groups=stratum, drops=drops)

    def _on_one_own_day(self) -> tuple[str, ...]:
        alone = (np.bincount(self.label)[self.label] == 1) & ~self._shares_stratum
        return tuple(self.labels[code] for code in self.label[alone]) if self.by == "day" else ()

    def among(self, images: np.ndarray) -> "Design":
        """The same design on some of the images. Labels keep their codes."""
        keep = np.isin(self.images, images)
        if keep.all():
            return self
        units, unit = np.unique(self.unit[keep], return_inverse=True)
        return replace(self, images=self.images[keep], unit=unit, label=self.label[units], stratum=self.stratum[units])

    def between(self, *labels: int) -> "Design":
        return self._of_units(np.isin(self.label, labels))

    def _of_units(self, keep: np.ndarray) -> "Design":
        return self.among(self.images[keep[self.unit]])

    def transposed(self) -> "Design":
        """With the strata as the labels and the labels as the strata: it asks whether the days or groups differ."""
        strata, label = np.unique(self.stratum, return_inverse=True)
        return replace(self, labels=list(map(str, strata)), label=label, stratum=self.label, across=None)

    def as_one_label(self) -> "Design":
        """For folds that keep the strata whole, but need not hold every label."""
        return replace(self, labels=[""], label=np.zeros_like(self.label))

    def pairs(self, control: str | None = None) -> list[tuple[int, int]]:
        """The labels to compare: each with the `control`, or else with every other."""
        every = combinations(range(len(self.labels)), 2)
        return [pair for pair in every if control is None or self.labels.index(control) in pair]

    def __len__(self) -> int:
        return len(self.label)

    @property
    def strata(self) -> int:
        """How many independent days, groups or droplets there are."""
        return len(np.unique(self.stratum))

    @property
    def revisited(self) -> bool:
        """The units are preparations that come back on several days."""
        return self.by == "group" and self.across is not None

    @cached_property
    def _shares_stratum(self) -> np.ndarray:
        return np.bincount(self.stratum)[self.stratum] > 1

    @cached_property
    def block(self) -> np.ndarray:
        """For each unit, the set within which it is compared, from 0."""
        free = np.full(len(self), -1)
        if self.revisited and len(self):  # the days' effects are known only among groups that some days link
            visits = sparse.csr_array(self.sums(self._days()))
            free -= connected_components(visits @ visits.T)[1]
        return np.unique(np.where(self._shares_stratum, self.stratum, free), return_inverse=True)[1]

    @property
    def paired(self) -> bool:
        return bool(self._shares_stratum.any())

    @cached_property
    def counts(self) -> np.ndarray:
        """(blocks, labels): the number of units."""
        counts = np.zeros((self.block.max(initial=-1) + 1, len(self.labels)), int)
        np.add.at(counts, (self.block, self.label), 1)
        return counts

    @cached_property
    def tested(self) -> "Design":
        """Without what no test can use: a label with one unit shows no spread, and a block of one label no contrast."""
        replicated = self.counts.sum(axis=0) > 1
        if self.term and self.term.is_trend and 2 * replicated[self.label].sum() < len(self):
            replicated[:] = True  # they spread about the line
        mixed = np.count_nonzero(self.counts, axis=1) > 1
        usable = replicated[self.label] & mixed[self.block]
        return self if usable.all() else self._of_units(usable).tested

    @cached_property
    def well_replicated(self) -> "Design | None":
        """Without the labels that have far fewer units than two others; None if there are no such."""
        units = self.counts.sum(axis=0)
        few = (units <= 3) & (2 * units <= np.sort(units)[-2:].min())
        if self.term or not few[self.label].any():
            return None
        return self._of_units(~few[self.label]).tested or None

    @property
    def untested(self) -> list[str]:
        return [name for code, name in enumerate(self.labels) if code in self.label and code not in self.tested.label]

    @cached_property
    def over_groups(self) -> "Design | None":
        """Where groups that span labels come back on several days, the design in which they are the strata."""
        if self.by != "day" or self.across is None or not self.across.any():
            return None
        label = np.zeros(len(self.across), int)
        label[self.images] = self.label[self.unit]
        return replace(self._of_strata("group", self.labels, label, self.across, self.drops), term=self.term).among(
            self.images
        )

    def crossed(self) -> "Design":
        """With each unit cut up by the factor `across`, so that the bootstrap can draw that factor too."""
        if self.across is None:
            return self
        _, first, unit = np.unique([self.unit, self.across[self.images]], True, True, axis=1)
        return replace(self, unit=unit, label=self.label[self.unit[first]], stratum=self.stratum[self.unit[first]])

    @cached_property
    def unit_across(self) -> np.ndarray | None:
        """The level of `across` of each unit, if each has only one."""
        if self.across is None:
            return None
        levels = np.empty(len(self), int)
        levels[self.unit] = self.across[self.images]
        return levels if np.array_equal(levels[self.unit], self.across[self.images]) else None

    def independent(self, mass: np.ndarray) -> float:
        """How many independent strata of equal size stand behind a mean with this `mass` on each unit."""
        factors = [self.stratum] if self.unit_across is None else [self.stratum, self.unit_across]
        return min(effective_count(np.bincount(factor, mass)) for factor in factors)

    @property
    def noun(self) -> str:
        """What a unit is, in the plural."""
        return f"variant-{self.by} pairs" if self.paired else f"{self.by}s"

    @property
    def droplets(self) -> int:
        """How many there are. One that has several labels counts under each."""
        return np.unique([self.label[self.unit], self.drops[self.images]], axis=1).shape[1]

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of each unit's droplets, from `values` with a row for each image of the table. NaNs are skipped."""
        of_cells = means_by(self.cell, self.of_droplets(values))
        return of_cells if self.term is None else means_by(self._unit_of_cell, of_cells)

    def of_droplets(self, values: np.ndarray) -> np.ndarray:
        """The mean of each droplet's images, in the order of `first_images`."""
        is_tied = len(self.first_images) < len(self.images)
        return means_by(self._droplet, values[self.images]) if is_tied else values[self.images]

    @cached_property
    def _droplet(self) -> np.ndarray:
        """Of each of `images`, from 0. It is taken anew in each unit, combination and level of `across`."""
        keys = self.drops, self.across, self.term.combination if self.term else None
        columns = [self.unit, *(key[self.images] for key in keys if key is not None)]
        return pd.factorize(np.unique(columns, return_inverse=True, axis=1)[1].ravel())[0]

    @cached_property
    def _first(self) -> np.ndarray:
        return np.unique(self._droplet, return_index=True)[1]

    @property
    def first_images(self) -> np.ndarray:
        """Of each droplet, by its row in the image table."""
        return self.images[self._first]

    @property
    def droplet_unit(self) -> np.ndarray:
        return self.unit[self._first]

    @cached_property
    def cell(self) -> np.ndarray:
        """Of each droplet, from 0: a combination of the factors in a unit."""
        if self.term is None:
            return self.droplet_unit
        return np.unique([self.droplet_unit, self.term.combination[self.first_images]], False, True, axis=1)[1].ravel()

    @cached_property
    def _unit_of_cell(self) -> np.ndarray:
        return self.droplet_unit[np.unique(self.cell, return_index=True)[1]]

    @property
    def droplets_in_cells(self) -> np.ndarray:
        return np.bincount(self.cell)

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Of each droplet from the mean of its cell."""
        of_droplets = self.of_droplets(values)
        return of_droplets - means_by(self.cell, of_droplets)[self.cell]

    def noise_kept(self, parts: np.ndarray | None = None) -> np.ndarray:
        """The share of a droplet's variance that each unit's mean keeps, or of that of the `parts` in each cell."""
        parts = self.droplets_in_cells if parts is None else parts
        return means_by(self._unit_of_cell, 1 / parts) / np.bincount(self._unit_of_cell)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Like `means`, but of all images added up."""
        return sums_by(self.unit, np.nan_to_num(values[self.images]))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(units, columns): what tests compare. These are the `means`, less the effects of blocks and days."""
        means = self.means(values)
        if self.revisited:  # only differences within a group show a day's effect apart from the group's own
            shares, to_effects = self.day_correction
            means = means - shares @ (to_effects @ np.nan_to_num(self.deviations(values)))
        return np.nan_to_num(means - means_by(self.block, means)[self.block])

    @cached_property
    def day_correction(self) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's share of each day, and the matrix from the droplets' deviations to the days' effects."""
        return self.means(self._days()), np.linalg.pinv(self.deviations(self._days()), rcond=1e-8)

    def _days(self) -> np.ndarray:
        assert self.across is not None
        return np.eye(self.across.max() + 1)[self.across]

    def members(self) -> np.ndarray:
        """A 0/1 matrix (labels, units)."""
        return (self.label == np.arange(len(self.labels))[:, None]).astype(np.float64)

    @property
    def can_tell(self) -> bool:
        return len(self.tested) > 0


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the rows of `values` for each code from 0. NaNs are skipped."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return sums_by(codes, np.where(known, values, 0)) / sums_by(codes, known)


def sums_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    count = len(codes)
    members = sparse.csc_array((np.ones(count), codes, np.arange(count + 1)), (codes.max(initial=-1) + 1, count))
    sums = members @ values.reshape(count, math.prod(values.shape[1:]))
    return sums.reshape(len(sums), *values.shape[1:])


def effective_count(sizes: np.ndarray) -> float:
    """Kish's number of equal parts that are as good as parts of these `sizes`."""
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1e-300))


def _most_common(codes: np.ndarray, within: np.ndarray) -> np.ndarray:
    """For each row, the most common of the `codes` that share its `within`. Of equally common ones, the lowest."""
    size = codes.max() + 1
    pairs, counts = np.unique(within * size + codes, return_counts=True)
    ranked = pairs[np.argsort(-counts, kind="stable")]
    sets, first = np.unique(ranked // size, return_index=True)
    return (ranked[first] % size)[np.searchsorted(sets, within)]


def _explained(label: np.ndarray, by: np.ndarray) -> float:
    """How well `by` gives any one label away: 0 if all its levels have the same mix, 1 if a label has its own."""
    members = np.eye(label.max() + 1)[label]
    return float((means_by(by, members)[by].var(axis=0) / np.maximum(members.var(axis=0), 1e-12)).max())


def _only_day(label: np.ndarray, day: np.ndarray) -> int | None:
    """The day of an experiment that has one, apart from a few droplets that no other label lies beside."""
    counts = pd.crosstab(day, label)
    busiest = counts.sum(axis=1).idxmax()
    holds_all = (counts.loc[busiest] >= _ONE_DAY * counts.sum()).all()
    compares = (counts.drop(index=busiest) > 0).sum(axis=1) > 1
    return int(busiest) if holds_all and not compares.any() else None


def counts_table(table: pd.DataFrame) -> pd.DataFrame:
    """The number of droplets of each label, and of the groups and days that they come from."""
    by_label = table.groupby("label", sort=False)
    counts = pd.DataFrame({"droplets": count_droplets(table)})
    if counts.droplets.sum() < len(table):
        counts["images"] = by_label.size()
    for factor in ("group", "day"):
        if table[factor].any():
            counts[f"{factor}s"] = by_label[factor].nunique()
    if 1 < table.day.nunique() <= 12:
        once_a_day = table.assign(code=droplet_codes(table)).drop_duplicates(["label", "day", "code"])
        by_day = pd.crosstab(once_a_day.label, once_a_day.day)[table.day.unique()]
        counts = counts.join(by_day.rename(columns="on {}".format))
    return counts.loc[in_order(counts.index)].reset_index(names="label")
