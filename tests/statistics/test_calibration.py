"""A short form of scripts/calibrate.py. Of 200 draws, a rate of 5% passes 22 once in 2,000; one of 20% stays
within it as rarely."""

import numpy as np
import pytest

import dem
from tests import designs
from tests.designs import EXPERIMENTS, Experiment, normal

DRAWS, MOST = 200, 22


def count(happens, *arguments, draws=DRAWS, **options):
    rng = np.random.default_rng(0)
    return np.sum([happens(*arguments, rng, **options) for _ in range(draws)], axis=0)


def skewed(count, rng):
    return rng.exponential(size=(count, 14)) - 1


@pytest.mark.parametrize(
    "name",
    [
        "10 and 40, spread ×2",
        "4 groups of 1, 10 of 5",
        "5 days of 1, 6 and 6",
        "8 days, each lacks 1 of 4 variants",
        "5 own days each",
        "1 own day each, and a stray droplet",
        "the same, unevenly",
        "10 flasks, mostly on 1 of 2 days",
        "4 slides, each on 6 days",
    ],
)
def test_equal_variants_rarely_differ(name):
    assert count(designs.alarm, EXPERIMENTS[name], normal(64)) <= MOST


def test_flask_effects_raise_false_alarms_if_days_are_ignored():
    experiment = EXPERIMENTS["3 variants on 6 days"]
    blind = Experiment(experiment.rows)
    vars(blind)["design"] = Experiment(designs.droplets(24, 24, 24)).design
    assert count(designs.alarm, experiment, normal(5)) <= MOST < count(designs.alarm, blind, normal(5))


@pytest.mark.parametrize("name", ["10 variants of 3", "12 variants of 5", "4 groups of 1, 10 of 5"])
def test_no_measurement_differs(name):
    assert count(designs.measure_alarm, EXPERIMENTS[name], skewed) <= MOST


def test_two_droplets_that_agree_by_chance_make_no_finding():
    table = EXPERIMENTS["2 and 8, spread ×2"].table
    values = np.r_[3, 3.001, np.linspace(-1.5, 1.5, 8)]
    assert dem.compare_variants(values, table).p > 0.05


@pytest.mark.parametrize("name", ["3 variants on 2 days", "3 variants on 3 days", "4 groups of 1, 10 of 5"])
def test_the_accuracy_of_patches(name):
    assert count(designs.patch_accuracy, EXPERIMENTS[name], skill=1)[0] >= DRAWS - MOST
    assert count(designs.patch_accuracy, EXPERIMENTS[name], skill=0)[1] <= MOST


@pytest.mark.parametrize("name", ["4 and 12, spread ×2", "4 slides, each on 6 days"])
def test_intervals_cover(name):
    assert count(designs.contrast_covers, EXPERIMENTS[name], normal(1)) >= DRAWS - MOST
    assert min(count(designs.lcfd_covers, EXPERIMENTS[name], normal(1))) >= DRAWS - MOST


@pytest.mark.parametrize("name", ["3 variants of 16", "3 variants on 6 days"])
def test_the_best_of_several_useless_pipelines_is_at_chance(name):
    bias, covers, above_chance, _, pairs = count(designs.classification, EXPERIMENTS[name], normal(120))
    assert abs(bias / DRAWS) < 0.03
    assert max(DRAWS - covers, above_chance, pairs) <= MOST


@pytest.mark.parametrize("name", ["10 and 40, spread ×2", "3 variants on 6 days", "6 flasks, each on 3 days"])
def test_a_real_difference_is_found(name):
    experiment = EXPERIMENTS[name]
    shifted = Experiment(experiment.rows, experiment.spread)
    vars(shifted)["draw"] = lambda *given: (
        experiment.draw(*given) + 3 * (experiment.table.label == "0").to_numpy()[:, None]
    )
    assert count(designs.alarm, shifted, normal(1), draws=30) >= 27


@pytest.mark.parametrize(
    "name",
    [
        "2 variants on 3 days",
        "2 variants on 5 days",
        "3 variants on 3 days",
        "4 variants on 2 days",
        "3 flasks against 3",
        "10 and 40, spread ×2",
        "4 groups of 1, 10 of 5",
    ],
)
def test_the_power_is_that_of_the_classical_test(name):
    _, classical, ours = designs.powers(EXPERIMENTS[name], 0, 2000, np.random.default_rng(0))
    assert ours > classical - 0.05 > 0.7


@pytest.mark.parametrize("name", ["2 variants on 3 days", "4 variants on 2 days", "3 flasks against 3"])
def test_small_designs_rarely_differ_by_chance(name):
    assert count(designs.alarm, EXPERIMENTS[name], normal(64)) <= MOST
    assert count(designs.measure_alarm, EXPERIMENTS[name], skewed) <= MOST


def test_one_spread_variant_among_many_is_no_finding_after_adjusting():
    assert count(designs.measure_alarm, EXPERIMENTS["12 of 5, spread ×2"], normal(14)) <= MOST
