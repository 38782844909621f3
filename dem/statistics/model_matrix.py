"""The columns of the linear model that a design is tested in."""

from dataclasses import dataclass

import numpy as np

from dem.labels.numbers import quantile_bins
from dem.statistics.design import Design, centred_within, renumbered

_MOST_RANGES, _UNITS_PER_RANGE = 5, 4  # for the ranges of doses that share a variance


@dataclass(frozen=True)
class ModelMatrix:
    """The distinct rows of the model matrix.

    Attributes:
        row: The row of each unit.
        tested, given: The columns whose effect is tested, and those that the test adjusts for.
        variance: Which of the variances each row has.
    """

    row: np.ndarray
    tested: np.ndarray
    given: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, design: Design) -> "ModelMatrix":
        present, label = np.unique(design.label, return_inverse=True)
        if design.term is None:
            return cls(label, np.eye(len(present)), np.empty((len(present), 0)), np.arange(len(present)))
        tested, given = _columns(design)
        unit_rows = np.column_stack([label, tested, given]).round(9)
        _, first, row = np.unique(unit_rows, axis=0, return_index=True, return_inverse=True)
        variance = _shared_variances(row.ravel(), label, design.term.is_trend)
        return cls(row.ravel(), tested[first], given[first], variance[first])


def _shared_variances(row: np.ndarray, label: np.ndarray, is_trend: bool) -> np.ndarray:
    """Which variance each unit has. A variance needs two units, so it is that of the row, or else of the label.

    If some label has a single unit, neighbouring doses share a variance along a trend, and otherwise all units do.
    """
    for codes in (row, label):
        if np.bincount(codes).min() > 1:
            return codes
    ranges = min(len(label) // _UNITS_PER_RANGE, _MOST_RANGES) if is_trend else 1
    return renumbered(quantile_bins(label, max(ranges, 1)))


def testable(design: Design) -> Design:
    """The units that a test can use. There are none if the term cannot be told from the rest, or leaves no error."""
    design = design.tested
    if design.term and len(design) and not all(_freedoms(design, *_columns(design))):
        return design.among(np.arange(0))
    return design


def _columns(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's tested and given columns. Optional ones may cost half the error's freedom, none of the term's."""
    assert design.term
    tested, given, optional = map(design.means, (design.term.tested, design.term.given, design.term.optional))
    tested, with_optional = tested[:, tested.any(axis=0)], np.hstack([given, optional])
    freedom, error = _freedoms(design, tested, given)
    freedom_left, error_left = _freedoms(design, tested, with_optional)
    return tested, with_optional if freedom_left == freedom and 2 * error_left >= error else given


def _freedoms(design: Design, tested: np.ndarray, given: np.ndarray) -> tuple[int, int]:
    """The degrees of freedom of the term and of the error."""

    def rank(columns: np.ndarray) -> int:
        return int(np.linalg.matrix_rank(centred_within(design.block, columns), tol=1e-6)) if columns.size else 0

    full_rank = rank(np.hstack([tested, given]))
    return full_rank - rank(given), len(design) - len(design.counts) - full_rank
