"""Tests of single measurements, on the units of a design."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import nctdtrinc, stdtrit

from dem.statistics.design import ALPHA, Design
from dem.statistics.difference import differences
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling, holm, interval, ratio

POWER = 0.8
_MOST_BLOCKS = 40  # with more days or groups than this, they are not tested for a difference between them


def compare_measurements(measurements: pd.DataFrame, design: Design, resampling: Resampling) -> pd.DataFrame:
    """Test each measurement, and give its effect size and the least difference that would have been `detectable`."""
    values = measurements.to_numpy(float)
    tests = differences(values, design, resampling)
    level = ALPHA / values.shape[1]  # what the smallest p must be under, after adjustment
    shifts = [_noncentrality(freedom, level) for freedom in tests.error_freedom.fillna(1)]
    tests_blocks = design.paired and not design.term and design.strata <= _MOST_BLOCKS
    return pd.DataFrame(
        {
            "measurement": measurements.columns,
            "units": tests.units,
            "eta_squared": tests.r2,
            "p": tests.p,
            "p_adjusted": tests.p_adjusted,
            "p_holm": holm(tests.p),
            "smallest_p": tests.smallest_p,
            "p_block": differences(values, design.transposed(), resampling).p if tests_blocks else np.nan,
            "detectable": shifts * tests.standard_error,
        }
    )


def compare_terms(measurements: pd.DataFrame, factorial: Factorial, resampling: Resampling) -> pd.DataFrame:
    """Run `compare_measurements` for each `term`. A numeric factor also gets its `trend`: the rise over its range."""
    tables = []
    for name, design in factorial.terms.items():
        tests = compare_measurements(measurements, design, resampling)
        tests.insert(1, "term", name)
        if name == factorial.interaction:
            tests["detectable"] = np.nan
        if name in factorial.trends:
            trend = differences(measurements.to_numpy(float), factorial.trends[name], resampling)
            tests = tests.assign(trend=trend.gap, p_trend=trend.p, p_trend_adjusted=trend.p_adjusted)
        tables.append(tests)
    return pd.concat(tables, ignore_index=True)


def label_means(measurements: pd.DataFrame, design: Design, resampling: Resampling) -> pd.DataFrame:
    """A row for each measurement and label: the `mean` of its units with its interval, and the droplets' `sd`."""
    values, crossed = measurements.to_numpy(float), design.crossed()
    weights, units = resampling.weights(crossed), crossed.means(values)
    known, parts = np.isfinite(units), []
    for code in np.unique(crossed.label):
        members = crossed.label == code
        estimates = ratio(weights[:, members] @ np.nan_to_num(units[members]), weights[:, members] @ known[members])
        strata = [crossed.independent(1.0 * (members & column)) for column in known.T]
        low, high = np.transpose(list(map(interval, estimates.T, strata)))
        droplets = pd.DataFrame(crossed.of_droplets(values)[members[crossed.droplet_unit]])
        part = {"measurement": measurements.columns, "label": design.labels[code], "mean": estimates[0]}
        part |= {"low": low, "high": high, "sd": droplets.std().to_numpy(), "droplets": droplets.count().to_numpy()}
        parts.append(pd.DataFrame(part))
    return pd.concat(parts).sort_index(kind="stable", ignore_index=True)


def contrasts(measurements: pd.DataFrame, design: Design, control: str, resampling: Resampling) -> pd.DataFrame:
    """Compare each variant, in the column `label`, with the `control`, as `compare_pairs` does."""
    pairs = [(label, control) for label in design.labels if label and label != control]
    return compare_pairs(measurements, design, pairs, resampling).rename(columns={"a": "label"}).drop(columns="b")


def compare_pairs(
    measurements: pd.DataFrame, design: Design, pairs: Sequence[tuple[str, str]], resampling: Resampling
) -> pd.DataFrame:
    """A row for each measurement and pair of labels: `a` minus `b`. p is adjusted over all rows."""
    values, parts = measurements.to_numpy(float), []
    for a, b in pairs:
        first, second = design.labels.index(a), design.labels.index(b)
        tests = differences(values, design.between(first, second), resampling)
        gap = tests.gap if first > second else -tests.gap
        half_width = tests.standard_error * tests.critical_t
        part = {
            "measurement": measurements.columns,
            "a": a,
            "b": b,
            "difference": gap,
            "low": gap - half_width,
            "high": gap + half_width,
            "d": gap / tests.sd,
            "p": tests.p,
            "p_adjusted": (tests.p_adjusted * len(pairs)).clip(upper=1),
            "smallest_p": tests.smallest_p,
        }
        parts.append(pd.DataFrame(part))
    table = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
    return table.assign(p_holm=holm(table.p))


@cache
def _noncentrality(freedom: float, level: float) -> float:
    """How many standard errors a difference must be for a t-test to find it with `POWER`."""
    return nctdtrinc(freedom, 1 - POWER, stdtrit(freedom, 1 - level / 2))
