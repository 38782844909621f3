"""Tests of single measurements, on the units of a design."""

import warnings

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.regression.linear_model import OLS, RegressionResults
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.weightstats import CompareMeans

from dem.evaluation.design import ALPHA, Design
from dem.evaluation.statistics import holm

POWER = 0.8


def analyse_variance(measurements: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A row a measurement: the test of the variant, its effect size, and the least difference that could be found.

    With blocks it is the two-way ANOVA of the units' means, so the variant is tested against variant x day.
    Without, it is Welch's ANOVA.
    """
    level = ALPHA / measurements.shape[1]  # what the smallest p must be under, after adjustment
    rows = [
        {"measurement": name} | _test(column.to_numpy(float), design, level) for name, column in measurements.items()
    ]
    table = pd.DataFrame(rows, columns=["measurement", "units", "eta_squared", "p", "p_block", "detectable"])
    return table.assign(p_holm=holm(table.p.to_numpy()))


def contrasts(measurements: pd.DataFrame, design: Design, control: str) -> pd.DataFrame:
    """A row for each measurement and variant: its difference from `control`. p is adjusted over all rows."""
    reference, rows = design.labels.index(control), []
    for name, column in measurements.items():
        for code, label in enumerate(design.labels):
            if code != reference:
                contrast = _contrast(column.to_numpy(float), design.between(code, reference), code)
                rows.append({"measurement": name, "label": label} | contrast)
    table = pd.DataFrame(rows, columns=["measurement", "label", "difference", "low", "high", "d", "p"])
    return table.assign(p_holm=holm(table.p.to_numpy()))


def _fit(values: np.ndarray, *factors: np.ndarray) -> RegressionResults:
    columns = [pd.get_dummies(factor, dtype=float).to_numpy() for factor in factors]
    with warnings.catch_warnings(action="ignore"):  # each factor spans the constant, which leaves contrasts determined
        return OLS(values, np.hstack(columns), hasconst=True).fit()


def _usable(values: np.ndarray, design: Design) -> tuple[np.ndarray, Design, RegressionResults | None]:
    """The units' means, the design of the images that have a value, and the full model if there is one to test."""
    design = design.among(np.flatnonzero(np.isfinite(values)))
    if len(set(design.label)) < 2:
        return values[:0], design, None
    means = design.means(values)
    full, blocks = _fit(means, design.label, design.block), _fit(means, design.block)
    testable = 0 < full.df_resid < blocks.df_resid and np.ptp(means) > 1e-12 * np.abs(means).max()
    return means, design, full if testable else None


def _test(values: np.ndarray, design: Design, level: float) -> dict[str, float]:
    means, design, full = _usable(values, design)
    if full is None:
        return {"units": len(design)}
    blocks = _fit(means, design.block)
    samples = [means[design.label == code] for code in np.unique(design.label)]
    with warnings.catch_warnings(action="ignore"):  # of a perfect fit
        p = full.compare_f_test(blocks)[1]
        if not design.paired and all(np.ptp(sample) for sample in samples):
            p = anova_oneway(samples, use_var="unequal").pvalue
        p_block = full.compare_f_test(_fit(means, design.label))[1] if design.paired else np.nan
    error = np.sqrt(full.scale * 2 / stats.hmean([len(sample) for sample in samples]))
    return {
        "units": len(design),
        "eta_squared": 1 - full.ssr / blocks.ssr if blocks.ssr else 0,
        "p": p,
        "p_block": p_block,
        "detectable": _noncentrality(full.df_resid, level) * error,
    }


def _noncentrality(freedom: float, level: float) -> float:
    """How many standard errors a difference must be for a t-test to find it with `POWER`."""
    critical = stats.t.isf(level / 2, freedom)
    return optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - POWER, 0, 3 * critical)


def _contrast(values: np.ndarray, design: Design, code: int) -> dict[str, float]:
    means, design, full = _usable(values, design)
    if full is None:
        return {}
    ours, theirs = means[design.label == code], means[design.label != code]
    with warnings.catch_warnings(action="ignore"):  # of a perfect fit
        if design.paired or min(len(ours), len(theirs)) < 2:
            weights = np.zeros(len(full.params))
            weights[:2] = np.where(np.unique(design.label) == code, 1, -1)
            test = full.t_test(weights)
            difference, (low, high), p = test.effect.item(), test.conf_int(ALPHA)[0], float(test.pvalue)
        else:
            welch = CompareMeans.from_data(ours, theirs)
            difference, (low, high) = ours.mean() - theirs.mean(), welch.tconfint_diff(ALPHA, usevar="unequal")
            p = welch.ttest_ind(usevar="unequal")[1]
        return {"difference": difference, "low": low, "high": high, "d": difference / np.sqrt(full.scale), "p": p}
