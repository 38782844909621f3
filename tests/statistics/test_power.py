"""The power of other plans, from a pilot."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import FTestAnovaPower

from dem.statistics.design import Design
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_measurements
from dem.statistics.power import Plan, Power


def pilot(days, groups, droplets, effect, deviations, seed=0):
    """Two variants. `deviations` are those of a preparation, a group and a droplet."""
    rng, shape = np.random.default_rng(seed), (2, days, groups, droplets)
    variant, day, group, _ = np.indices(shape)
    values = effect * variant + 5 * rng.normal(size=days)[day]
    for depth, deviation in enumerate(deviations, 2):
        values = values + deviation * rng.normal(size=shape[:depth] + (1,) * (4 - depth))
    groups = (variant * days + day) * groups + group
    table = pd.DataFrame({"label": variant.ravel(), "day": day.ravel(), "group": groups.ravel()}).astype(str)
    return Power.of(values.reshape(-1, 1, 1), ["y"], Factorial.of(table, ["label"]), table)


def test_independent_droplets_have_the_power_of_an_analysis_of_variance():
    values = np.random.default_rng(0).normal(size=(3, 100))
    means = np.array([0, 0.2, 0.4])
    values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, ddof=1, keepdims=True) + means[:, None]
    table = pd.DataFrame({"label": np.repeat(list("abc"), 100), "group": "", "day": ""})
    power = Power.of(values.reshape(-1, 1, 1), ["y"], Factorial.of(table, ["label"]), table)
    size = np.sqrt(means.var() - 1 / 300)  # the median of F lies one of its two degrees of freedom above the effect
    for row in power.table.itertuples():
        assert row.power == pytest.approx(FTestAnovaPower().power(size, 3 * row.replicates, 0.05, 3), abs=0.02)
        assert row.low < row.power < row.high


def test_the_noise_is_split_as_it_was_made():
    power = pilot(2000, 2, 4, 0, deviations=(1, 2**0.5, 4))
    assert power.plan == Plan(2000, 2, 4)
    np.testing.assert_allclose(power.noise.loc["label"], [0.25, 0.25, 0.5], atol=0.05)


def test_droplets_help_only_against_their_own_noise():
    def gains(deviations):
        power = pilot(40, 1, 4, 0.6, deviations, seed=1)
        own, droplets, days = (power.at("label", Plan(*plan)).power for plan in [(40, 1, 4), (40, 1, 8), (80, 1, 4)])
        return (droplets - own) / (days - own)

    assert gains((1, 0, 0.1)) < 0.05
    assert gains((0, 0, 2)) > 0.8


def test_a_large_effect_is_found_on_three_days():
    assert pilot(6, 1, 3, 100, (1, 0, 1)).at("label", Plan(3, 1, 3)).power > 0.99


def test_a_smaller_pilot_is_less_sure():
    small, large = (pilot(days, 1, 3, 1, (1, 0, 1), seed=2).at("label", Plan(20, 1, 3)) for days in (10, 40))
    assert small.high - small.low > large.high - large.low


def test_nothing_replicated_gives_no_power():
    assert pilot(1, 1, 5, 1, (1, 1, 1)) is None


@pytest.mark.parametrize("flasks", [3, 5])
def test_a_few_flasks_find_the_detectable_difference_four_times_in_five(flasks):
    design = Design.of(pd.DataFrame({"label": ["A"] * flasks + ["B"] * flasks, "group": "", "day": ""}))
    rng, resampling = np.random.default_rng(0), Resampling(permutations=499)

    def tests(shift):
        values = rng.normal(size=(2 * flasks, 14))
        values[flasks:, 0] += shift
        return compare_measurements(pd.DataFrame(values), design, resampling)

    detectable = np.sqrt(np.mean([tests(0).detectable ** 2 for _ in range(20)]))
    assert np.mean([tests(detectable).p_adjusted[0] < 0.05 for _ in range(200)]) == pytest.approx(0.8, abs=0.1)
