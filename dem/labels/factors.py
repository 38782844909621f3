"""The one or two factors that an experiment varies. With two, a label joins a level of each: `A | 2 mM`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from dem.labels.numbers import Numbers
from dem.runs.errors import DemError, bullets

JOINT = " | "  # between the levels of a combination


@dataclass(frozen=True)
class Factor:
    """One thing that an experiment varies, such as the dose.

    Attributes:
        codes: For each row of a table, the index of its level in `levels`; -1 if it has no label.
        numbers: The values of the levels, if all are numbers.
    """

    name: str
    levels: list[str]
    codes: np.ndarray
    numbers: Numbers | None

    @classmethod
    def of(cls, name: str, cells: Iterable[str]) -> "Factor":
        cells = list(cells)
        levels = sorted_labels(cell for cell in cells if cell)
        return cls(name, levels, pd.Index(levels).get_indexer(cells), Numbers.among(levels) if levels else None)

    @property
    def cells(self) -> np.ndarray:
        return np.array([*self.levels, ""], object)[self.codes]

    @property
    def has_trend(self) -> bool:
        """Whether a trend can be tested. That takes three numeric levels; with two, it is just their difference."""
        return self.numbers is not None and len(self.levels) > 2


def factors_of(labels: Iterable[str], names: Sequence[str]) -> list[Factor]:
    if len(names) == 1:
        return [Factor.of(names[0], labels)]
    first, _, second = zip(*(label.partition(JOINT) for label in labels), strict=True)
    return [Factor.of(name, cells) for name, cells in zip(names, (first, second), strict=True)]


def axis_factor(factors: Sequence[Factor]) -> Factor:
    """Choose the factor that plots run along: a numeric one, or else the last."""
    return max(reversed(factors), key=lambda factor: (factor.has_trend, factor.numbers is not None))


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """The distinct labels: numbers by value, combinations by their levels, and names as they come.

    >>> sorted_labels(["b | 10", "a | 2.5", "b | 2.5"])
    ['b | 2.5', 'b | 10', 'a | 2.5']
    """
    distinct = list(dict.fromkeys(labels))
    named = [label for label in distinct if label]
    if named and all(JOINT in label for label in named):
        first, second = factors_of(named, ["", ""])
        order = np.lexsort([second.codes, first.codes])
    elif numbers := Numbers.among([label.partition(" to ")[0] for label in named]):  # a range, by its start
        order = np.argsort(numbers.values, kind="stable")
    else:
        return distinct
    return [named[place] for place in order] + [label for label in distinct if not label]


def require_variation(factors: Sequence[Factor]) -> None:
    """Refuse two factors of which one has a single level."""
    for factor, other in zip(factors, factors[::-1], strict=True):
        if len(factor.levels) < 2:
            raise DemError(
                f"The factor {factor.name} does not vary: it is {''.join(factor.levels)!r} in every image. "
                f"Compare the other alone, with data.label={other.name}."
            )


def require_all_combinations(first: Factor, second: Factor) -> None:
    present = {pair for pair in zip(first.codes, second.codes, strict=True) if min(pair) >= 0}
    if len(present) == max(len(first.levels), len(second.levels)):
        coarse, fine = sorted([first, second], key=lambda factor: len(factor.levels))
        raise DemError(
            f"The factors {first.name} and {second.name} coincide: each {fine.name} comes with only one {coarse.name}, "
            f"so their effects cannot be told apart. Compare one of them, as with data.label={fine.name}."
        )
    pairs = product(enumerate(first.levels), enumerate(second.levels))
    if missing := [f"{first.name} {a} with {second.name} {b}" for (i, a), (j, b) in pairs if (i, j) not in present]:
        raise DemError(
            f"Two factors need every combination, and these are missing:{bullets(missing[:20])}"
            "Add images, skip the level that lacks them, or name the combinations in one column, as the label."
        )
