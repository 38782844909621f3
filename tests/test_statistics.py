from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dem.data.splits import balance, hold_out
from dem.evaluation.composition import accuracy
from dem.evaluation.design import Design
from dem.evaluation.fractality import compare, describe_patches
from dem.evaluation.statistics import Resampling, holm, interval, share_interval
from dem.features.lcfd import lcfd
from dem.imaging.picture import FlatImage
from tests.helpers import noise


def design_of(label, group="", day=""):
    """Each argument has a character an image."""
    columns = {"label": label, "group": group, "day": day}
    return Design.of(pd.DataFrame({name: list(text) or "" for name, text in columns.items()}))


@pytest.mark.parametrize(
    ("design", "noun", "units", "smallest"),
    [
        (design_of("AAAABBBB"), "droplets", 8, 2 / 70),
        (design_of("AAAABBBB", day="11111111"), "droplets", 8, 2 / 70),
        (design_of("AAAAABBB"), "droplets", 8, 1 / 56),
        (design_of("AAAABBBB", group="ppqqrrss"), "groups", 4, 2 / 6),
        (design_of("AAAABBBB", group="pqrspqrs"), "variant-group pairs", 8, 2 / 16),
        (design_of("AAAABBBB", day="11221122"), "variant-day pairs", 4, 2 / 4),
        (design_of("AAAABBBB", group="pqrstuvw", day="11221122"), "variant-day pairs", 4, 2 / 4),
        (design_of("AAAABBBB", group="ppqqrrss", day="12121212"), "groups", 4, 2 / 6),
        (design_of("AAAABBBB", day="11112222"), "days", 2, 1),
    ],
)
def test_the_unit_and_the_smallest_p(design, noun, units, smallest):
    assert (design.noun, len(design), design.smallest_p()) == (noun, units, pytest.approx(smallest))


def test_a_variant_with_a_day_of_its_own_is_named():
    assert design_of("AABBCC", day="112323").confounded == ["A"]


def test_labels_stay_within_their_day():
    design = design_of("ABCABCAB", day="11122233")
    dealt = design.permutations(200, np.random.default_rng(0))
    for day in range(3):
        within = design.stratum == day
        assert {tuple(row) for row in dealt[:, within]} == set(permutations(design.label[within]))


def test_permanova_of_one_column_is_anova():
    values = np.random.default_rng(1).normal(size=30) + np.repeat([0, 0.3, 0.9], 10)
    result = Resampling().permanova(design_of("A" * 10 + "B" * 10 + "C" * 10), values[:, None])
    f, p = stats.f_oneway(*values.reshape(3, 10))
    assert result.r2 == pytest.approx(2 * f / (2 * f + 27))
    assert result.p == pytest.approx(p, abs=0.01)
    assert result.r2_by_chance == pytest.approx(2 / 29, abs=0.005)


def test_permanova_within_days_is_the_exact_paired_test():
    values = np.random.default_rng(2).normal(size=(2, 7)) + 10 * np.arange(7) + [[0], [0.8]]
    exact = stats.permutation_test(values, lambda a, b: np.mean(a - b), permutation_type="samples").pvalue
    result = Resampling().permanova(design_of("A" * 7 + "B" * 7, day="1234567" * 2), values.reshape(-1, 1))
    assert result.p == pytest.approx(exact, abs=0.015)


def test_flask_effects_raise_no_false_alarms_unless_days_are_ignored():
    labels, days = "A" * 30 + "B" * 30 + "C" * 30, "".join(day * 6 for day in "12345") * 3
    designs, alarms = (design_of(labels, day=days), design_of(labels)), np.zeros(2)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(90, 5)) + 0.5 * rng.normal(size=(15, 5)).repeat(6, axis=0)
        alarms += [Resampling(permutations=199, seed=seed).permanova(d, values).p < 0.05 for d in designs]
    assert alarms[0] <= 10
    assert alarms[1] > 30


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).normal(size=6)
    weights = Resampling(resamples=20_000).weights(design_of("A" * 6))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval(weights @ values / 6, 6) == pytest.approx(expected, abs=0.01)


def test_a_perfect_score_keeps_an_interval():
    low, high = share_interval(np.ones(100), 12, 96)
    assert 0.6 < low < 0.8
    assert high == pytest.approx(1)


def test_accuracy_is_tested_on_droplets_not_patches():
    image = np.arange(4).repeat(50)
    result = accuracy(image // 2, image, design_of("AABB"), Resampling())
    assert (result.share, result.p) == (1, pytest.approx(1 / 6, abs=0.01))


def test_holm():
    np.testing.assert_allclose(holm([0.04, 0.01, np.nan, 0.03]), [0.06, 0.03, np.nan, 0.06])


def test_lcfd_statistics_match_scipy_on_the_pixels():
    images = [FlatImage(noise(seed, (90, 90)), threshold) for seed, threshold in enumerate((150, 165))]
    described = [describe_patches(image, np.array([[20, 10]]), 64, 31) for image in images]
    patches = {field: np.concatenate([some[field] for some in described]) for field in described[0]}
    result = compare(patches, np.arange(2), np.arange(2), ["A", "B"], design_of("AB"), Resampling(), True)

    values = [lcfd(image.foreground()[None])[0, 20:84, 10:74].astype(float) for image in images]
    values = [some[~np.isnan(some)] for some in values]
    for name, oracle in {"mean": np.mean, "skewness": stats.skew, "kurtosis": stats.kurtosis}.items():
        np.testing.assert_allclose(result.summary[name], [oracle(some) for some in values], atol=1e-6)
    assert result.pairs.D[0] == pytest.approx(stats.ks_2samp(*values).statistic, abs=0.005)
    np.testing.assert_allclose(result.histograms.sum(), 1, atol=1e-5)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 14)), min_size=1, max_size=80), st.integers(0, 99))
def test_no_group_is_on_both_sides(rows, seed):
    labels, groups = np.array(rows).T
    masks = hold_out(labels, groups, 0.4, np.random.default_rng(seed))
    for mask in masks or []:
        assert not set(groups[mask]) & set(groups[~mask])
        assert set(labels[~mask]) == set(labels)
    assert masks is None or (np.sum(masks, axis=0) == 1).all()


def test_hold_out_is_stratified_and_balance_is_even():
    labels, rng = np.repeat([0, 1], [10, 20]), np.random.default_rng(0)
    held_out = hold_out(labels, np.arange(30), 0.4, rng)[0]
    assert np.bincount(labels[held_out]).tolist() == [4, 8]
    assert np.bincount(labels[balance(np.flatnonzero(held_out), labels, rng)]).tolist() == [4, 4]
