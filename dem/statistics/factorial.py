"""The designs that test each factor of an experiment, their interaction and their trends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dem.labels.factors import Factor, factors_of
from dem.statistics.design import Design, Term


@dataclass(frozen=True)
class Factorial:
    """The tests of one or two factors. A factor is tested on the units that it would have as the only label.

    So a flask that gave droplets at three doses counts once for its mixture, and is a block for the dose.

    Attributes:
        design: The design of the labels, which are the combinations of the factors.
        terms: The design of each factor by its name, and of the interaction of two as `first:second`.
        trends: The design of the trend of each factor that has one.
    """

    factors: list[Factor]
    design: Design
    terms: dict[str, Design]
    trends: dict[str, Design]

    @classmethod
    def of(cls, table: pd.DataFrame, names: Sequence[str]) -> "Factorial":
        """Build the designs from a table with `label`, `group` and `day`. Rows without a label are left out."""
        factors, labelled = factors_of(table.label, names), np.flatnonzero(table.label != "")
        design, combination = Design.of(table).among(labelled), pd.factorize(table.label)[0]
        empty = np.empty((len(table), 0))
        if len(factors) == 1:
            (factor,) = factors
            trends = {factor.name: _trend(design, factor, empty, empty, combination)} if factor.has_trend else {}
            return cls(factors, design, {factor.name: design}, trends)

        first, second = (_contrasts(factor) for factor in factors)
        interaction = (first[:, :, None] * second[:, None]).reshape(len(table), -1)
        terms, trends = {}, {}
        for factor, other in zip(factors, (second, first), strict=True):
            of_factor = Design.of(table.assign(label=factor.cells)).among(labelled)
            levels = np.eye(len(factor.levels))[factor.codes]
            terms[factor.name] = replace(of_factor, term=Term(levels, other, interaction, combination))
            if factor.has_trend:
                trends[factor.name] = _trend(of_factor, factor, other, interaction, combination)
        terms[":".join(names)] = replace(design, term=Term(interaction, np.c_[first, second], empty, combination))
        return cls(factors, design, terms, trends)

    @property
    def interaction(self) -> str | None:
        return list(self.terms)[-1] if len(self.factors) == 2 else None


def _contrasts(factor: Factor) -> np.ndarray:
    """Sum-to-zero columns for a factor, so that the other factor's effect is its mean over these levels."""
    count = len(factor.levels)
    return (np.eye(count) - 1 / count)[factor.codes]


def _trend(design: Design, factor: Factor, given: np.ndarray, optional: np.ndarray, combination: np.ndarray) -> Design:
    """The design that tests a slope on the ranks of the levels, which any steady rise or fall has on any scale."""
    rank = np.linspace(0, 1, len(factor.levels))
    line = np.column_stack([1 - rank, rank])
    curvature = np.eye(len(rank)) - line @ np.linalg.pinv(line)
    optional = np.hstack([optional, curvature[factor.codes]])
    return replace(design, term=Term(line[factor.codes], given, optional, combination, is_trend=True))
