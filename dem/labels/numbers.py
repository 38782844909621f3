"""Labels that are numbers, such as `2.5`, `2,5` and `2.5 mM`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dem.runs.errors import DemError

_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?"
_QUANTITY = re.compile(rf"({_NUMBER})[ _]?((?:[^\W\d_]|[%‰°]).*)?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Numbers:
    """The value of each label, and the `unit` that they share, which may be empty."""

    values: np.ndarray
    unit: str

    @classmethod
    def read(cls, labels: Sequence[str]) -> "Numbers":
        """Parse the labels, or raise a `DemError` that says why they are not numbers of one unit. Zero needs none.

        >>> numbers = Numbers.read(["0", "2,5 mM", "10mM"])
        >>> numbers.values.tolist(), numbers.unit
        ([0.0, 2.5, 10.0], 'mM')
        """
        quantities = {label: pair for label in labels if (pair := _digits_and_unit(label))}
        for text in (label for label in labels if label not in quantities):
            raise DemError(f"{text!r} is no number. Write a control as 0, and leave out an image that has no value.")
        _refuse_ambiguous({label: digits for label, (digits, _) in quantities.items()})
        values = {label: float(digits.replace(",", ".")) for label, (digits, _) in quantities.items()}
        units = {label: unit for label, (_, unit) in quantities.items() if values[label]}
        return cls(np.array([values[label] for label in labels]), _shared_unit(units))

    @classmethod
    def among(cls, labels: Sequence[str]) -> "Numbers | None":
        """Like `read`, but return None if the labels are not numbers."""
        try:
            return cls.read(labels)
        except DemError:
            return None

    @property
    def are_geometric(self) -> bool:
        """Whether they are spaced more evenly on a log axis, as a dilution series is. Zeros are ignored."""
        positive = np.unique(self.values[self.values > 0])
        if self.values.min() < 0 or len(positive) < 3 or positive[-1] < 4 * positive[0]:
            return False
        rank = np.arange(len(positive))
        return bool(np.corrcoef(rank, np.log(positive))[0, 1] > np.corrcoef(rank, positive)[0, 1])


def why_not_numbers(labels: Sequence[str]) -> str | None:
    """Explain why labels are treated as names although most look like numbers; None if that is not the case."""
    if sum(map(bool, map(_digits_and_unit, labels))) > max(len(labels) / 2, 1):
        try:
            Numbers.read(labels)
        except DemError as error:
            return str(error)
    return None


def quantile_bins(values: np.ndarray, most: int) -> np.ndarray:
    """Rank each value among the distinct ones or, if there are over `most`, among equally full ranges.

    >>> quantile_bins(np.array([5, 1, 5, 9]), 3).tolist(), quantile_bins(np.arange(6), 2).tolist()
    ([1, 0, 1, 2], [0, 0, 0, 1, 1, 1])
    """
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= most:
        return place
    middles = (counts.cumsum() - counts / 2) / len(values)
    return np.unique((most * middles).astype(int), return_inverse=True)[1][place]


def _digits_and_unit(label: str) -> tuple[str, str] | None:
    match = _QUANTITY.fullmatch(label.replace("−", "-"))
    return (match[1], match[2] or "") if match else None


def _refuse_ambiguous(digits: dict[str, str]) -> None:
    """Refuse 1,000 unless another label has a decimal comma, and 1.000 if one has: either may mean a thousand."""
    doubtful = {label: text for label, text in digits.items() if _MAY_BE_THOUSANDS.fullmatch(text)}
    has_decimal_comma = any("," in text for label, text in digits.items() if label not in doubtful)
    for label, text in doubtful.items():
        if ("," in text) != has_decimal_comma:
            raise DemError(f"{label!r} may mean thousands or decimals. Write thousands without a separator.")


def _shared_unit(units: dict[str, str]) -> str:
    plain = {label: unit.casefold().replace("μ", "u").replace(" ", "") for label, unit in units.items()}
    if not plain:
        return ""
    ((usual, _),) = Counter(plain.values()).most_common(1)
    typical = next(label for label in plain if plain[label] == usual)
    for odd in (label for label in plain if plain[label] != usual):
        raise DemError(f"{odd!r} and {typical!r} have different units. Write all in one.")
    return units[typical]
