"""Do the labels differ? One studentised permutation test answers that for every study."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dem.evaluation.design import ALPHA, Design
from dem.evaluation.regressors import testable
from dem.evaluation.statistics import Resampling, holm
from dem.evaluation.studentised import Studentised
from dem.runs.errors import DemError

_TIE = 1 + 1e-9


@dataclass(frozen=True)
class Difference:
    """The test of whether the labels' means differ.

    Attributes:
        p: 1 where the design leaves nothing to test.
        smallest_p: The least that this design can give. Unless it is under 0.05, the design cannot tell.
        r2: The share of the units' variation, within days or spanning groups, that the labels explain.
        r2_by_chance, r2_needed: Its mean and its 95% quantile over the permutations.
        units: How many the test rests on.
    """

    p: float
    smallest_p: float
    r2: float
    r2_by_chance: float
    r2_needed: float
    units: int


def compare_variants(values: Any, table: Any, seed: int = 0) -> Difference:
    """Test whether the variants differ in your own numbers, as `vaq` and `dem.measure` do in theirs.

    Args:
        values: (images, columns), or a value an image. The columns are tested together and are not rescaled, so
            standardise those that have different units. NaN is a missing value.
        table: A row an image, with `label`, and perhaps `group` and `day`, which are empty where not given.
        seed: Of the permutations.

    Four droplets can be dealt against four in 70 ways, and two of those are as extreme as this:

    >>> result = compare_variants([1, 2, 3, 4, 11, 12, 13, 14], {"label": list("AAAABBBB")})
    >>> round(result.p * 70)
    2
    """
    table = pd.DataFrame(table)
    if "label" not in table:
        raise DemError(f"`table` needs a column `label`, and has {list(table)}.")
    factors = table.reindex(columns=["label", "group", "day"]).reset_index(drop=True)
    factors = factors.astype(str).where(factors.notna(), "")
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DemError(f"`values` must be numbers ({error}). Leave out the columns that hold text.") from error
    if numbers.ndim not in (1, 2) or len(numbers) != len(table):
        raise DemError(f"`values` needs a row for each of the {len(table)} rows of `table`, not {numbers.shape}.")
    if (factors.label == "").any() or factors.label.nunique() < 2:
        raise DemError("`table` needs a label in every row, and at least two different ones.")
    return difference(numbers.reshape(len(numbers), -1), Design.of(factors), Resampling(seed=seed))


def difference(values: np.ndarray, design: Design, resampling: Resampling, family: int = 1) -> Difference:
    """Test all columns of `values`, which has a row an image, together.

    Args:
        family: Over how many such tests the p-value will be adjusted.
    """
    design = testable(design.among(np.flatnonzero(np.isfinite(values).any(axis=1))))
    if not len(design):
        return Difference(1, 1, np.nan, np.nan, np.nan, 0)
    result = _difference(values, design, resampling, family)
    if rest := design.well_replicated:
        return replace(result, p=float(_either(result.p, _difference(values, rest, resampling, family).p)))
    return result


def _either(overall: Any, of_the_rest: Any) -> Any:
    """A variant with few units takes the power of the whole test, so the others also get one of their own."""
    return np.minimum(2 * np.minimum(overall, of_the_rest), 1)


def _difference(values: np.ndarray, design: Design, resampling: Resampling, family: int) -> Difference:
    test = Studentised(values[:, None], design)
    extreme, r2 = [], []
    for fit in test.by_chance(resampling, family):
        extreme.append(fit.p(test.dimensions) <= test.statistic * _TIE)
        r2.append(fit.between / test.total)
    p = max(np.concatenate(extreme).mean(), test.least_p().item(), design.smallest_p())
    by_chance = np.concatenate(r2)
    observed = (test.fit.between / test.total).item()
    needed = np.quantile(by_chance, 1 - ALPHA)
    return Difference(float(p), design.smallest_p(), observed, by_chance.mean(), needed, len(design))


def differences(values: np.ndarray, design: Design, resampling: Resampling, family: int = 1) -> pd.DataFrame:
    """Test each column of `values` by itself.

    Returns:
        A row a column, which is empty where the column is constant or has too few units. `p_adjusted` is Westfall and
        Young's step-down over all columns. Unlike Holm's, it can be as small as the design's `smallest_p`.
        `gap` is the last label less the first, or a trend's rise between them,
        with its `standard_error` and `freedom`; `sd` is that of a unit.
    """
    names = ["p", "p_adjusted", "smallest_p", "r2", "gap", "standard_error", "freedom", "sd", "error_freedom"]
    results = {name: np.full(values.shape[1], np.nan) for name in names}
    units, tested_with = np.zeros((2, values.shape[1]), int)
    known = np.isfinite(values)
    pattern = pd.factorize(np.array([column.tobytes() for column in known.T], object))[0]
    for code in range(pattern.max() + 1):  # columns that lack the same images share their permutations
        columns = np.flatnonzero(pattern == code)
        part = testable(design.among(np.flatnonzero(known[:, columns[0]])))
        units[columns] = len(part)
        if len(part) and len(columns := columns[_varies(part.means(values[:, columns]))]):
            tested_with[columns] = len(columns)
            found = _each_column(Studentised(values[:, columns, None], part), resampling, family)
            if rest := part.well_replicated:
                of_the_rest = _each_column(Studentised(values[:, columns, None], rest), resampling, family)
                found |= {name: _either(found[name], of_the_rest[name]) for name in ("p", "p_adjusted")}
            for name, result in found.items():
                results[name][columns] = result
    results["p_adjusted"] *= np.count_nonzero(tested_with) / np.maximum(tested_with, 1)
    return pd.DataFrame(results | {"p_adjusted": results["p_adjusted"].clip(max=1), "units": units})


def _varies(means: np.ndarray) -> np.ndarray:
    return np.ptp(means, axis=0) > 1e-12 * np.abs(means).max(axis=0)


def _each_column(test: Studentised, resampling: Resampling, family: int) -> dict[str, Any]:
    order = np.argsort(test.statistic)
    extreme, any_extreme, deals = np.zeros(len(order)), np.zeros(len(order)), 0
    for fit in test.by_chance(resampling, family):
        by_chance = fit.p()
        best_of_the_rest = np.minimum.accumulate(by_chance[:, order[::-1]], axis=1)[:, ::-1]
        extreme += (by_chance <= test.statistic * _TIE).sum(axis=0)
        any_extreme += (best_of_the_rest <= test.statistic[order] * _TIE).sum(axis=0)
        deals += len(by_chance)
    adjusted = np.maximum.accumulate(any_extreme / deals)[np.argsort(order)]
    least, smallest = test.least_p(), test.design.smallest_p()
    layout, fit = test.layout, test.fit
    effects = layout.effects(test.points[..., 0])
    return {
        "p": np.maximum(extreme / deals, least).clip(smallest),
        "p_adjusted": np.maximum(adjusted, holm(least)).clip(smallest),
        "smallest_p": smallest,
        "r2": fit.between[0] / test.total,
        "gap": effects[-1] - effects[0],
        "standard_error": np.sqrt(sum(part.gap_variance for part in test.readings)),
        "freedom": np.min([part.cautious.error_freedom[0] for part in test.readings], axis=0),
        "sd": np.sqrt(np.maximum(test.total - fit.between[0], 0) / layout.error_freedom),
        "error_freedom": layout.error_freedom,
    }
