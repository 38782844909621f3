"""The columns of the linear model that a design is tested in."""

from dataclasses import dataclass

import numpy as np

from dem.labels.numbers import in_ranges
from dem.statistics.design import Design, means_by

_MOST_RANGES = 5


@dataclass(frozen=True)
class Regressors:
    """The distinct rows of the model.

    Attributes:
        row: Of each unit.
        tested, given: As in `Term`.
        spread: For each row, which variance it has: its own, or else that of its label, or one for all.
    """

    row: np.ndarray
    tested: np.ndarray
    given: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, design: Design) -> "Regressors":
        present, label = np.unique(design.label, return_inverse=True)
        if design.term is None:
            return cls(label, np.eye(len(present)), np.empty((len(present), 0)), np.arange(len(present)))
        tested, given = _columns(design)
        _, first, row = np.unique(np.column_stack([label, tested, given]).round(9), True, True, axis=0)
        spreads = (codes for codes in (row.ravel(), label) if np.bincount(codes).min() > 1)
        return cls(row.ravel(), tested[first], given[first], next(spreads, _neighbours(label, design))[first])


def _neighbours(label: np.ndarray, design: Design) -> np.ndarray:
    """For labels of a single unit. Along a trend, neighbouring doses share a variance; otherwise all do."""
    assert design.term
    ranges = min(len(label) // 4, _MOST_RANGES) if design.term.is_trend else 1
    return np.unique(in_ranges(label, max(ranges, 1)), return_inverse=True)[1]


def testable(design: Design) -> Design:
    """The units that a test can use. There are none if the term cannot be told from the rest, or leaves no error."""
    design = design.tested
    if design.term and len(design) and not all(_freedoms(design, *_columns(design))):
        return design.among(np.arange(0))
    return design


def _columns(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """For each unit. The optional ones may take half of the error's freedom, and none of the term's."""
    assert design.term
    tested, given, optional = map(design.means, (design.term.tested, design.term.given, design.term.optional))
    tested, more = tested[:, tested.any(axis=0)], np.hstack([given, optional])
    (freedom, error), (freedom_left, error_left) = _freedoms(design, tested, given), _freedoms(design, tested, more)
    return tested, more if freedom_left == freedom and 2 * error_left >= error else given


def _freedoms(design: Design, tested: np.ndarray, given: np.ndarray) -> tuple[int, int]:
    """Of the term and of the error."""

    def rank(columns: np.ndarray) -> int:
        within_blocks = columns - means_by(design.block, columns)[design.block]
        return int(np.linalg.matrix_rank(within_blocks, tol=1e-6)) if columns.size else 0

    whole = rank(np.hstack([tested, given]))
    return whole - rank(given), len(design) - len(design.counts) - whole
