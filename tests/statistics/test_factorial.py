"""The tests of two factors and of a trend."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from dem.statistics.anova import FTest
from dem.statistics.design import Design
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_terms, label_means
from tests.designs import normal
from tests.factorial_designs import EXPERIMENTS, TwoFactors, alarms, grid

SUMS = "y ~ C(mixture, Sum) * C(dose, Sum)"


def terms_of(experiment, values):
    tests = compare_terms(pd.DataFrame({"y": values}), experiment.factorial, Resampling())
    return tests.set_index("term")


def with_effects(experiment, seed, size=0.25):
    table, rng = experiment.table, np.random.default_rng(seed)
    rank = table.dose.astype(float).rank(method="dense")
    return table.assign(y=rng.normal(size=len(table)) + size * (table.mixture.astype(int) + rank))


@pytest.mark.parametrize("seed", range(5))
def test_balanced_normal_data_agree_with_statsmodels(seed):
    experiment = EXPERIMENTS["4 × 3 of 5 droplets"]
    table = with_effects(experiment, seed)
    ours, theirs = terms_of(experiment, table.y), anova_lm(ols(SUMS, table).fit(), typ=2)
    squares = theirs.sum_sq.to_numpy()
    np.testing.assert_allclose(ours.eta_squared, squares[:3] / (squares[:3] + squares[3]))
    np.testing.assert_allclose(ours.p, theirs["PR(>F)"][:3], atol=0.02)


def test_unbalanced_data_have_the_sums_of_squares_of_type_three():
    experiment = EXPERIMENTS["2 × 3 of 2 to 8"]
    table = with_effects(experiment, 0)
    squares = anova_lm(ols(SUMS, table).fit(), typ=3).sum_sq.to_numpy()[1:]
    np.testing.assert_allclose(terms_of(experiment, table.y).eta_squared, squares[:3] / (squares[:3] + squares[3]))


def test_one_droplet_a_combination_tests_the_factors_but_not_their_interaction():
    experiment = EXPERIMENTS["4 × 5 of 1"]
    table = with_effects(experiment, 0, size=1)
    ours, squares = terms_of(experiment, table.y), anova_lm(ols("y ~ mixture + dose", table).fit()).sum_sq.to_numpy()
    np.testing.assert_allclose(ours.eta_squared[:2], squares[:2] / (squares[:2] + squares[2]))
    assert np.isnan(ours.p["mixture:dose"])


def test_on_days_a_factor_is_tested_against_its_change_from_day_to_day():
    experiment = EXPERIMENTS["2 × 3 of 2 to 8 on 8 days"]
    table = with_effects(experiment, 0)
    means = table.groupby(["mixture", "day", "dose"]).y.mean().groupby(["mixture", "day"]).mean().reset_index()
    squares = anova_lm(ols("y ~ mixture + day", means).fit()).sum_sq
    ours = terms_of(experiment, table.y).loc["mixture"]
    assert ours.units == 16
    assert ours.eta_squared == pytest.approx(squares.mixture / (squares.mixture + squares.Residual))


def test_one_stock_a_mixture_cannot_tell_the_mixtures_apart():
    experiment = TwoFactors(grid(3, 4, 5, group="{m}"))
    p = terms_of(experiment, with_effects(experiment, 0, size=3).y).p
    assert np.isnan(p.mixture)
    assert p.dose < 0.05


def test_an_interaction_is_found_where_neither_factor_acts():
    experiment = TwoFactors(grid(2, 2, 8))
    crossing = (experiment.table.mixture == "0") == (experiment.table.dose == "0")
    p = terms_of(experiment, with_effects(experiment, 1, size=0).y + 3 * crossing).p
    assert min(p.mixture, p.dose) > 0.05 > 0.001 > p["mixture:dose"]


def trend_of(doses, values):
    table = pd.DataFrame({"label": [f"{dose} mM" for dose in doses], "group": "", "day": ""})
    return compare_terms(pd.DataFrame({"y": values}), Factorial.of(table, ["dose"]), Resampling()).iloc[0]


def test_a_trend_follows_the_order_of_the_values_and_not_a_peak():
    doses, noise = np.repeat([10, 2.5, 5], 8), np.tile(np.linspace(-0.3, 0.3, 8), 3)
    falling, peaked = trend_of(doses, noise - np.log2(doses)), trend_of(doses, noise + (doses == 5))
    assert falling.trend == pytest.approx(-2)
    assert max(falling.p_trend, peaked.p) < 0.001 < 0.05 < peaked.p_trend


def test_doses_that_occur_once_have_the_trend_of_a_regression_on_their_ranks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=30) + np.arange(30) / 30
    expected = stats.linregress(np.linspace(0, 1, 30), values)
    found = trend_of(np.arange(30) ** 2, values)
    assert found.trend == pytest.approx(expected.slope)

    many = rng.normal(size=(30, 2000)) + 1.8 * np.arange(30)[:, None] / 30
    classical = stats.pearsonr(np.arange(30)[:, None] + 0 * many, many).pvalue
    design = EXPERIMENTS["2 × 30 of 1, spread grows with the dose"].one_mixture[1].trends["dose"]
    assert np.mean(FTest(many[..., None], design).p < 0.05) > np.mean(classical < 0.05) - 0.05 > 0.7


def test_a_mean_has_the_t_interval_of_its_units():
    values = np.random.default_rng(0).normal(size=24)
    design = Design.of(pd.DataFrame({"label": list("ab") * 12, "group": np.arange(24) % 12, "day": ""}).astype(str))
    row = label_means(pd.DataFrame({"y": values}), design, Resampling(resamples=20_000)).iloc[0]
    units = values.reshape(2, 12).mean(axis=0)[::2]
    expected = stats.t.interval(0.95, 5, units.mean(), stats.sem(units))
    assert (row.low, row.high, row.sd) == pytest.approx((*expected, values[::2].std(ddof=1)), abs=0.02)


@pytest.mark.parametrize("name", ["the same, spread ×2", "the same, a fifth lost", "3 × 4 on 8 days, half on each"])
def test_no_term_is_found_beside_the_real_effects_of_the_others(name):
    """Of 100 draws, a rate of 5% passes 13 once in 2,000."""
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(alarms(EXPERIMENTS[name], normal(1), rng) for _ in range(100)).astype(float)
    assert counts.iloc[:, :4].notna().all(axis=None)
    assert counts.sum().max() <= 13


def test_a_spread_that_grows_with_single_doses_is_no_trend():
    _, single = EXPERIMENTS["2 × 30 of 1, spread grows with the dose"].one_mixture
    values = np.random.default_rng(0).normal(size=(30, 2000, 1)) * np.geomspace(1, 30, 30)[:, None, None]
    assert np.mean(FTest(values, single.trends["dose"]).p < 0.05) < 0.075
