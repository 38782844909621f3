"""Splits that never cut through a group."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd


def stratified_positions(labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each group a position from 0 to 1, such that any interval is a stratified sample. Return it per row.

    Groups that hold the same set of labels are shuffled and spaced evenly.
    """
    label_sets = pd.Series(labels).groupby(groups).agg(lambda held: repr(sorted(set(held))))
    positions = pd.Series(0.0, label_sets.index)
    for members in label_sets.groupby(label_sets).groups.values():
        offset = 0.5 if len(members) > 1 else rng.random()
        positions[members] = (rng.permutation(len(members)) + offset) / len(members)
    return positions[groups].to_numpy()


def hold_out(
    labels: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator, first_has_all: bool = True
) -> list[np.ndarray] | None:
    """Return test masks that hold out each row once, about `share` at a time, or None if 50 shuffles find none.

    Every label remains in every training set. With `first_has_all`, every label is also in the first test set.
    """
    all_labels = set(labels)
    for _ in range(50):
        fold = (stratified_positions(labels, groups, rng) / share).astype(int)
        masks = [fold == number for number in np.unique(fold)]
        if all(set(labels[~mask]) == all_labels for mask in masks) and (
            set(labels[masks[0]]) == all_labels or not first_has_all
        ):
            return masks
    return None


def validation_groups(labels: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Choose whole groups for validation: about `share` of those of each label, and at least one if it has several."""
    main_label = pd.crosstab(groups, labels).idxmax(axis=1)
    chosen: list[int] = []
    for members in main_label.groupby(main_label).groups.values():
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        chosen += rng.choice(members, count, replace=False).tolist()
    return np.isin(groups, chosen)


def balance(rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Equally many of `rows`, chosen at random, for each label among them."""
    members = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    fewest = min(map(len, members))
    return np.sort(np.concatenate([rng.choice(label_rows, fewest, replace=False) for label_rows in members]))


def evenly_spaced[T](items: Sequence[T], most: int) -> list[T]:
    """Pick at most `most` items, evenly spaced from the first to the last.

    >>> evenly_spaced("abcde", 3)
    ['a', 'c', 'e']
    """
    positions = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[position] for position in positions]


def interleave_labels(labels: pd.Series) -> pd.Index:
    """Reorder the index so that the labels take turns: the first row of each, then the second, and so on.

    >>> interleave_labels(pd.Series(list("aabab"))).tolist()
    [0, 2, 1, 4, 3]
    """
    return labels.groupby(labels).cumcount().sort_values(kind="stable").index


def split_evenly(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Split `rows` into the fewest parts of nearly equal length that have at most `most` rows each.

    >>> [len(part) for part in split_evenly(np.arange(7), most=3)]
    [3, 2, 2]
    """
    return np.array_split(rows, math.ceil(len(rows) / most))
