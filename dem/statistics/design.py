"""The design of an experiment: which images form one unit of a test, and which units are compared.

Droplets from one day or one group (a flask, a slide) are not independent, so tests work on the means of units:

- A *stratum* is an independent part of the experiment: a day, else a group, else a single droplet.
- A *unit* is all droplets of one label in one stratum.
- A *block* is a set of units that are compared with each other. A stratum with several labels is a block by itself,
  and the units of all other strata form one more.
- A *cell* is the part of a unit that has one combination of two factors. With one factor, it is the whole unit.

A control and a treatment, with two droplets of each on each of two days, are four units in two blocks:

>>> design = Design.of(pd.DataFrame({"label": list("ccttcctt"), "day": list("11112222"), "group": ""}))
>>> design.by, design.unit.tolist(), design.block.tolist()
('day', [0, 0, 1, 1, 2, 2, 3, 3], [0, 0, 1, 1])
"""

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
from dem.labels.factors import sorted_labels

ALPHA = 0.05
# Groups cross the days if over this share of the images lie off their group's main day,
_CROSSING_SHARE = 0.25
# and the days explain under this share of each label's variance.
_MOST_EXPLAINED = 0.2
_ONE_DAY_SHARE = 0.75  # of every label's images, which the main day of a one-day experiment must hold
_FEW_UNITS = 3
_MOST_DAY_COLUMNS = 12  # in `counts_table`

Stratum = Literal["day", "group", "droplet"]


@dataclass(frozen=True)
class Term:
    """One effect in a linear model of the labels. The arrays have a row for each image of the table.

    Attributes:
        tested: The columns of the model whose effect is tested.
        given: The columns of the other effects, which the test adjusts for.
        optional: Further columns, which it adjusts for only if enough degrees of freedom remain.
        combination: The code of the factors' combination. All combinations in a unit weigh equally in its mean.
    """

    tested: np.ndarray
    given: np.ndarray
    optional: np.ndarray
    combination: np.ndarray
    is_trend: bool = False


@dataclass(frozen=True)
class Design:
    """The units of an experiment. Its length is their number.

    Attributes:
        by: What a stratum is.
        images: The rows of the image table that the design uses.
        unit: The unit of each of `images`.
        label, stratum: The label and the stratum of each unit, as codes.
        groups: The stratum of each image of the table. No split into training and test may cut through one.
        drops: The droplet of each image of the table.
        across: Where groups cross the days, the other factor of each image of the table: its group if the strata are
            days, and its day if they are groups.
        strays: The images that are left out, since they lie off the day of their group or of the whole experiment.
        confounded: The labels that cannot be told from their day: each was made on one day, with no other label.
        term: The effect that is tested. None asks whether any labels differ.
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
        """Find the design of an image table with the columns `label`, `group`, `day` and perhaps `droplet`.

        Groups either cross the days, like a flask that is sampled daily, or are nested in them, like a flask that is
        made anew each day. The test is valid even if a borderline table is read the other way: crossed groups have
        the days' effects subtracted, and nested ones lose the droplets that are from another day than the rest.
        """
        labels = sorted_labels(table.label)
        label = pd.Index(labels).get_indexer(table.label)
        day = pd.factorize(table.day)[0]
        drops = droplet_codes(table)
        has_group = (table.group != "").to_numpy()
        # A droplet without a group is a group by itself.
        group = pd.factorize(np.where(has_group, pd.factorize(table.group)[0], -1 - drops))[0]
        main_day = _most_common(day, within=group * len(labels) + label)
        is_stray = day != main_day

        if is_stray.mean() > _CROSSING_SHARE and _explained_variance(label, by=day) < _MOST_EXPLAINED:
            group_spans_labels = pd.Series(label).groupby(group).transform("nunique") > 1
            if group_spans_labels.mean() > 0.5:
                return replace(cls._of_strata("day", labels, label, day, drops), across=group)
            return replace(cls._of_strata("group", labels, label, group, drops), across=day)

        if (only_day := _only_day(label, main_day)) is None:
            design = cls._of_strata("day", labels, label, main_day, drops)
        else:
            is_stray |= main_day != only_day
            design = cls._of_strata("group" if has_group.any() else "droplet", labels, label, group, drops)
        design = design.among(np.flatnonzero(~is_stray))
        return replace(design, strays=tuple(np.flatnonzero(is_stray).tolist()), confounded=design._confounded_labels())

    @classmethod
    def _of_strata(
        cls, by: Stratum, labels: list[str], label: np.ndarray, stratum: np.ndarray, drops: np.ndarray
    ) -> "Design":
        units, unit = np.unique(stratum * len(labels) + label, return_inverse=True)
        unit_stratum, unit_label = np.divmod(units, len(labels))
        return cls(by, labels, np.arange(len(label)), unit, unit_label, unit_stratum, groups=stratum, drops=drops)

    def _confounded_labels(self) -> tuple[str, ...]:
        alone = (np.bincount(self.label)[self.label] == 1) & ~self._shares_stratum
        return tuple(self.labels[code] for code in self.label[alone]) if self.by == "day" else ()

    # Units, strata and blocks

    def __len__(self) -> int:
        return len(self.label)

    @property
    def noun(self) -> str:
        """What the units are called in a report."""
        return f"variant-{self.by} pairs" if self.paired else f"{self.by}s"

    @property
    def strata(self) -> int:
        """The number of independent days, groups or droplets."""
        return len(np.unique(self.stratum))

    @property
    def droplets(self) -> int:
        """The number of droplets. A droplet that has several labels counts once for each."""
        return np.unique([self.label[self.unit], self.drops[self.images]], axis=1).shape[1]

    @property
    def paired(self) -> bool:
        """Whether any stratum holds several labels."""
        return bool(self._shares_stratum.any())

    @cached_property
    def _shares_stratum(self) -> np.ndarray:
        return np.bincount(self.stratum)[self.stratum] > 1

    @property
    def revisited(self) -> bool:
        """Whether the units are groups that were sampled on several days."""
        return self.by == "group" and self.across is not None

    @cached_property
    def block(self) -> np.ndarray:
        """The block of each unit, from 0."""
        unpaired_block = np.full(len(self), -1)
        if self.revisited and len(self):  # groups can be compared only if a chain of shared days links them
            visits = sparse.csr_array(self.sums(self._day_indicators()))
            unpaired_block -= connected_components(visits @ visits.T)[1]
        return renumbered(np.where(self._shares_stratum, self.stratum, unpaired_block))

    @cached_property
    def counts(self) -> np.ndarray:
        """(blocks, labels): the number of units."""
        counts = np.zeros((self.block.max(initial=-1) + 1, len(self.labels)), int)
        np.add.at(counts, (self.block, self.label), 1)
        return counts

    def members(self) -> np.ndarray:
        """(labels, units): 1 where the unit has the label, and 0 elsewhere."""
        return (self.label == np.arange(len(self.labels))[:, None]).astype(np.float64)

    def pairs(self, control: str | None = None) -> list[tuple[int, int]]:
        """The codes of the labels to compare: each with the `control`, or else with every other."""
        all_pairs = combinations(range(len(self.labels)), 2)
        return [pair for pair in all_pairs if control is None or self.labels.index(control) in pair]

    @cached_property
    def unit_across(self) -> np.ndarray | None:
        """The level of `across` of each unit. None if any unit has several; see `crossed`."""
        if self.across is None:
            return None
        levels = np.empty(len(self), int)
        levels[self.unit] = self.across[self.images]
        return levels if np.array_equal(levels[self.unit], self.across[self.images]) else None

    def independent(self, weights: np.ndarray) -> float:
        """The effective number of independent strata behind a mean that gives the units these `weights`."""
        factors = [self.stratum] if self.unit_across is None else [self.stratum, self.unit_across]
        return min(effective_count(np.bincount(factor, weights)) for factor in factors)

    # Designs that are derived from this one

    def among(self, images: np.ndarray) -> "Design":
        """The same design on these rows of the image table. Labels keep their codes."""
        keep = np.isin(self.images, images)
        if keep.all():
            return self
        units, unit = np.unique(self.unit[keep], return_inverse=True)
        return replace(self, images=self.images[keep], unit=unit, label=self.label[units], stratum=self.stratum[units])

    def between(self, *labels: int) -> "Design":
        """The same design on the labels that have these codes."""
        return self._of_units(np.isin(self.label, labels))

    def _of_units(self, keep: np.ndarray) -> "Design":
        return self.among(self.images[keep[self.unit]])

    def transposed(self) -> "Design":
        """Swap the labels and the strata, to test whether the days or groups differ."""
        strata, label = np.unique(self.stratum, return_inverse=True)
        return replace(self, labels=list(map(str, strata)), label=label, stratum=self.label, across=None)

    def as_one_label(self) -> "Design":
        """Give all units one label, for folds that keep the strata whole but need not hold every label."""
        return replace(self, labels=[""], label=np.zeros_like(self.label))

    def crossed(self) -> "Design":
        """Split each unit by the factor `across`, so that the bootstrap can resample that factor too."""
        if self.across is None:
            return self
        (parent, _), unit = np.unique([self.unit, self.across[self.images]], axis=1, return_inverse=True)
        return replace(self, unit=unit, label=self.label[parent], stratum=self.stratum[parent])

    @cached_property
    def over_groups(self) -> "Design | None":
        """Where several groups span both labels and days, the design with the groups as strata instead of the days."""
        if self.by != "day" or self.across is None or not self.across.any():
            return None
        label = np.zeros(len(self.across), int)
        label[self.images] = self.label[self.unit]
        design = self._of_strata("group", self.labels, label, self.across, self.drops)
        return replace(design, term=self.term).among(self.images)

    @cached_property
    def tested(self) -> "Design":
        """The units that a test can use. A label with one unit shows no spread, and a block of one label no effect."""
        is_replicated = self.counts.sum(axis=0) > 1
        if self.term and self.term.is_trend and 2 * is_replicated[self.label].sum() < len(self):
            is_replicated[:] = True  # most doses occur once, and their spread is that about the trend line
        has_several_labels = np.count_nonzero(self.counts, axis=1) > 1
        usable = is_replicated[self.label] & has_several_labels[self.block]
        return self if usable.all() else self._of_units(usable).tested

    @property
    def can_tell(self) -> bool:
        """Whether anything is left to test."""
        return len(self.tested) > 0

    @property
    def untested(self) -> list[str]:
        """The labels that have units, but none in `tested`."""
        return [name for code, name in enumerate(self.labels) if code in self.label and code not in self.tested.label]

    @cached_property
    def well_replicated(self) -> "Design | None":
        """Leave out the labels with few units, at most half as many as two others have. None if there are no such."""
        units = self.counts.sum(axis=0)
        has_few = (units <= _FEW_UNITS) & (2 * units <= np.sort(units)[-2:].min())
        if self.term or not has_few[self.label].any():
            return None
        return self._of_units(~has_few[self.label]).tested or None

    # Droplets and cells. Arrays with a row for each droplet are in the order of `first_images`.

    @cached_property
    def _droplet(self) -> np.ndarray:
        """The droplet of each of `images`, from 0. It counts anew in each unit, cell and level of `across`."""
        keys = self.drops, self.across, self.term.combination if self.term else None
        return pd.factorize(_joint_codes(self.unit, *(key[self.images] for key in keys if key is not None)))[0]

    @cached_property
    def _droplet_start(self) -> np.ndarray:
        return np.unique(self._droplet, return_index=True)[1]

    @property
    def first_images(self) -> np.ndarray:
        """The first image of each droplet, as a row of the image table."""
        return self.images[self._droplet_start]

    @property
    def droplet_unit(self) -> np.ndarray:
        """The unit of each droplet."""
        return self.unit[self._droplet_start]

    @cached_property
    def cell(self) -> np.ndarray:
        """The cell of each droplet, from 0."""
        if self.term is None:
            return self.droplet_unit
        return _joint_codes(self.droplet_unit, self.term.combination[self.first_images])

    @cached_property
    def _cell_unit(self) -> np.ndarray:
        return self.droplet_unit[np.unique(self.cell, return_index=True)[1]]

    def noise_kept(self, counts: np.ndarray | None = None) -> np.ndarray:
        """The variance of each unit's mean, if a droplet's is 1. For n droplets in one cell, it is 1 / n.

        Args:
            counts: The number of independent values in each cell, if these are not its droplets.
        """
        counts = np.bincount(self.cell) if counts is None else counts
        return means_by(self._cell_unit, 1 / counts) / np.bincount(self._cell_unit)

    # Averaging. `values` has a row for each image of the table, and NaNs in it are skipped.

    def of_droplets(self, values: np.ndarray) -> np.ndarray:
        """The mean of each droplet's images."""
        has_repeats = len(self.first_images) < len(self.images)
        return means_by(self._droplet, values[self.images]) if has_repeats else values[self.images]

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of each unit. Images are averaged into droplets, droplets into cells, and cells into units."""
        cell_means = means_by(self.cell, self.of_droplets(values))
        return cell_means if self.term is None else means_by(self._cell_unit, cell_means)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum over each unit's images."""
        return sums_by(self.unit, np.nan_to_num(values[self.images]))

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """The deviation of each droplet from the mean of its cell."""
        return centred_within(self.cell, self.of_droplets(values))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(units, columns): the `means`, less the effects of the blocks and days. These are what a test compares."""
        means = self.means(values)
        if self.revisited:  # only differences within a group tell a day's effect from the group's
            day_shares, to_day_effects = self.day_correction
            means = means - day_shares @ (to_day_effects @ np.nan_to_num(self.deviations(values)))
        return np.nan_to_num(centred_within(self.block, means))

    @cached_property
    def day_correction(self) -> tuple[np.ndarray, np.ndarray]:
        """Each day's share of each unit, and the least-squares matrix that turns `deviations` into days' effects."""
        days = self._day_indicators()
        return self.means(days), np.linalg.pinv(self.deviations(days), rcond=1e-8)

    def _day_indicators(self) -> np.ndarray:
        assert self.across is not None
        return np.eye(self.across.max() + 1)[self.across]


def sums_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the rows of `values` for each code from 0."""
    count = len(codes)
    members = sparse.csc_array((np.ones(count), codes, np.arange(count + 1)), (codes.max(initial=-1) + 1, count))
    sums = members @ values.reshape(count, math.prod(values.shape[1:]))
    return sums.reshape(len(sums), *values.shape[1:])


def means_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of the rows of `values` for each code from 0. NaNs are skipped."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return sums_by(codes, np.where(known, values, 0)) / sums_by(codes, known)


def centred_within(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Subtract from each row of `values` the mean of the rows that have its code."""
    return values - means_by(codes, values)[codes]


def renumbered(codes: np.ndarray) -> np.ndarray:
    """Number the distinct codes from 0 without gaps, in their sorted order."""
    return np.unique(codes, return_inverse=True)[1]


def effective_count(sizes: np.ndarray) -> float:
    """Kish's effective sample size: how many equal parts give as precise a mean as parts of these `sizes`."""
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1e-300))


def _joint_codes(*codes: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of several codes from 0."""
    return np.unique(codes, axis=1, return_inverse=True)[1].ravel()


def _most_common(codes: np.ndarray, within: np.ndarray) -> np.ndarray:
    """For each row, the most common of the `codes` in the rows that share its `within`. A tie goes to the lowest."""
    size = codes.max() + 1
    pairs, counts = np.unique(within * size + codes, return_counts=True)
    ranked_within, ranked_codes = np.divmod(pairs[np.argsort(-counts, kind="stable")], size)
    distinct, first = np.unique(ranked_within, return_index=True)
    return ranked_codes[first][np.searchsorted(distinct, within)]


def _explained_variance(label: np.ndarray, by: np.ndarray) -> float:
    """The largest share of any label's variance that the factor `by` explains. It is 1 if a level gives it away."""
    members = np.eye(label.max() + 1)[label]
    return float((means_by(by, members)[by].var(axis=0) / np.maximum(members.var(axis=0), 1e-12)).max())


def _only_day(label: np.ndarray, day: np.ndarray) -> int | None:
    """The day of a one-day experiment, or None. Other days may hold a few droplets, but of one label each."""
    counts = pd.crosstab(day, label)
    busiest = counts.sum(axis=1).idxmax()
    holds_most = (counts.loc[busiest] >= _ONE_DAY_SHARE * counts.sum()).all()
    labels_on_other_days = (counts.drop(index=busiest) > 0).sum(axis=1)
    return int(busiest) if holds_most and (labels_on_other_days <= 1).all() else None


def counts_table(table: pd.DataFrame) -> pd.DataFrame:
    """The number of droplets of each label, and of the groups and days that they come from."""
    by_label = table.groupby("label", sort=False)
    counts = pd.DataFrame({"droplets": count_droplets(table)})
    if counts.droplets.sum() < len(table):
        counts["images"] = by_label.size()
    for factor in ("group", "day"):
        if table[factor].any():
            counts[f"{factor}s"] = by_label[factor].nunique()
    if 1 < table.day.nunique() <= _MOST_DAY_COLUMNS:
        once_a_day = table.assign(code=droplet_codes(table)).drop_duplicates(["label", "day", "code"])
        by_day = pd.crosstab(once_a_day.label, once_a_day.day)[table.day.unique()]
        counts = counts.join(by_day.rename(columns="on {}".format))
    return counts.loc[sorted_labels(counts.index)].reset_index(names="label")
