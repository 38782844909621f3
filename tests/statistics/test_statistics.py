import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.oneway import anova_oneway

import dem
from dem.data.splits import balance, hold_out
from dem.features.lcfd import lcfd
from dem.imaging.picture import FlatImage
from dem.statistics.design import Design
from dem.statistics.difference import difference, differences
from dem.statistics.intervals import Resampling, holm, interval, share_interval
from dem.statistics.measurements import contrasts
from dem.studies.texture.composition import accuracy
from dem.studies.texture.fractality import compare, describe_patches, image_means
from tests.designs import EXPERIMENTS, Experiment
from tests.helpers import noise


def design_of(label, group="", day=""):
    """Each argument has a character an image."""
    columns = {"label": label, "group": group, "day": day}
    return Design.of(pd.DataFrame({name: list(text) or "" for name, text in columns.items()}))


@pytest.mark.parametrize(
    ("design", "noun", "units", "can_tell"),
    [
        (design_of("AAAABBBB"), "droplets", 8, True),
        (design_of("AAAABBBB", day="11111111"), "droplets", 8, True),
        (design_of("AAAAABBB"), "droplets", 8, True),
        (design_of("AAAABBBB", group="ppqqrrss"), "groups", 4, True),
        (design_of("AAAABBBB", group="pqrspqrs"), "variant-group pairs", 8, True),
        (design_of("AAAABBBB", day="11221122"), "variant-day pairs", 4, True),
        (design_of("AAAABBBB", group="pqrstuvw", day="11221122"), "variant-day pairs", 4, True),
        (design_of("AAAABBBB", group="ppqqrrss", day="12121212"), "groups", 4, True),
        (design_of("AAAABBBB", day="11112222"), "days", 2, False),
    ],
)
def test_the_unit_and_whether_it_is_replicated(design, noun, units, can_tell):
    assert (design.noun, len(design), design.can_tell) == (noun, units, can_tell)


def test_a_variant_with_a_day_of_its_own_is_named():
    assert design_of("AABBCC", day="112323").confounded == ("A",)


@pytest.mark.parametrize("name", ["3 variants on 6 days", "5 own days each", "6 flasks, each on 3 days"])
def test_no_added_row_changes_the_unit(name):
    table = EXPERIMENTS[name].table
    before = Design.of(table)
    for label, group in table[["label", "group"]].drop_duplicates().to_numpy()[::3]:
        for day in [*table.day.unique(), "another"]:
            after = Design.of(pd.concat([table, pd.DataFrame({"label": [label], "group": group, "day": day})]))
            assert (after.noun, len(after)) == (before.noun, len(before))


def test_a_stray_droplet_does_not_unconfound_days_or_split_one_day():
    design = EXPERIMENTS["1 own day each, and a stray droplet"].design
    assert (design.can_tell, design.confounded, design.strays) == (False, ("0", "1"), (40,))
    assert design_of("AAAABBBBA", group="ppqqrrssp", day="111111112").noun == "groups"


def test_a_lone_droplet_on_another_day_leaves_an_experiment_of_one_day():
    for groups in ("ppqqrrssx", ""):
        design = design_of("AAAABBBBA", group=groups, day="111111112")
        assert (design.strays, len(design)) == ((8,), 4 if groups else 8)


def test_one_of_many_variants_on_its_own_days_is_not_linked_by_a_stray_droplet():
    rows = [(v, f"{v}-{f}", day + 2 * (v == 0)) for v in range(7) for f in range(4) for day in (0, 0, 1, 1)]
    assert not Experiment([*rows, (0, "0-0", 1)]).design.can_tell


def test_a_variant_of_two_droplets_leaves_the_others_their_power():
    values, labels = np.random.default_rng(0).normal(size=(42, 3)), "A" * 20 + "B" * 20 + "CC"
    values[:20, 0] += 2
    assert difference(values[:, :1], design_of(labels)).p < 0.01
    assert differences(values, design_of(labels), Resampling()).p_adjusted[0] < 0.01


def test_a_variant_without_a_replicate_is_named_and_not_tested():
    design = design_of("AAAABBBBC")
    assert design.untested == ["C"]
    assert difference(np.c_[[1, 2, 3, 4, 4, 3, 2, 1, 99]], design).p == pytest.approx(1)


def test_labels_of_unequal_size_and_spread_get_welchs_test():
    rng = np.random.default_rng(1)
    samples = [rng.normal(1.5, 3, 20), rng.normal(0.3, 1, 45), rng.normal(0, 2, 70)]
    for count in (2, 3):
        labels = np.repeat(list("ABC"), [20, 45, 70])[: sum(map(len, samples[:count]))]
        p = dem.compare_variants(np.concatenate(samples[:count]), {"label": labels}).p
        assert p == pytest.approx(anova_oneway(samples[:count]).pvalue, abs=0.002)


@given(st.lists(st.tuples(st.sampled_from("ABCD"), st.sampled_from("12345")), min_size=12, max_size=20, unique=True))
def test_any_incomplete_design_explains_what_least_squares_does(cells):
    table = pd.DataFrame(cells, columns=["label", "day"]).assign(group="")
    table["y"] = np.random.default_rng(len(cells)).normal(size=len(table))
    design = Design.of(table).tested
    tested = table.iloc[design.images].assign(block=design.block[design.unit])
    squares = anova_lm(ols("y ~ C(block) + label", tested).fit()).sum_sq
    r2 = difference(table[["y"]].to_numpy(), design).r2
    assert r2 == pytest.approx(squares["label"] / (squares["label"] + squares["Residual"]))


def test_one_column_of_equal_spread_is_close_to_anova():
    values = np.random.default_rng(1).normal(size=30) + np.repeat([0, 0.3, 0.9], 10)
    result = dem.compare_variants(values, {"label": np.repeat(list("ABC"), 10)})
    f, p = stats.f_oneway(*values.reshape(3, 10))
    assert result.r2 == pytest.approx(2 * f / (2 * f + 27))
    assert result.p == pytest.approx(p, abs=0.01)
    assert result.r2_by_chance == pytest.approx(2 / 29)


@given(st.integers(2, 8), st.integers(0, 999))
def test_two_variants_within_days_get_the_paired_t_test(days, seed):
    values = np.random.default_rng(seed).normal(size=(2, days)) + 10 * np.arange(days) + [[0], [0.8]]
    result = dem.compare_variants(values.ravel(), {"label": np.repeat(["A", "B"], days), "day": [*range(days)] * 2})
    assert result.p == pytest.approx(stats.ttest_rel(*values).pvalue)


@pytest.mark.parametrize(("variants", "days"), [(3, 3), (4, 2), (3, 6)])
def test_several_variants_within_days_get_the_blocked_analysis_of_variance(variants, days):
    table = pd.DataFrame(np.indices((variants, days)).reshape(2, -1).T, columns=["label", "day"])
    table["y"] = np.random.default_rng(0).normal(size=len(table)) + table.label + 3 * table.day
    expected = anova_lm(ols("y ~ C(day) + C(label)", table).fit())["PR(>F)"]["C(label)"]
    assert dem.compare_variants(table.y, table).p == pytest.approx(expected)


def test_values_that_never_vary_do_not_differ():
    assert dem.compare_variants([0.1] * 7, {"label": list("AAABBBB")}).p == 1


def test_a_users_table_may_have_any_index_numbers_and_empty_cells():
    values, label = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 2
    untidy = pd.DataFrame({"label": label, "group": np.nan, "day": None}, index=np.arange(12)[::-1] * 7)
    assert dem.compare_variants(pd.DataFrame(values), untidy) == dem.compare_variants(values, {"label": label})
    values[0] = np.nan
    assert dem.compare_variants(values, untidy).p == pytest.approx(dem.compare_variants(values[1:], untidy.iloc[1:]).p)


def test_a_users_table_is_read_as_a_manifest_is():
    values, label, group = np.random.default_rng(0).normal(size=12), list("AAAAAABBBBBB"), list("ppqqrrssttuu")
    typed = {" Label": ["A ", *label[1:]], "Group": group, "DAY": None, "notes": 1}
    assert dem.compare_variants(values, typed) == dem.compare_variants(values, {"label": label, "group": group})
    assert dem.compare_variants(values, typed).units == 6


@pytest.mark.parametrize(
    ("values", "table", "message"),
    [
        ([1, 2], {"label": ["A", "B"], "day": [1, 1], "Day": [1, 2]}, "two columns named 'day'"),
        ([1, 2, 3], {"label": ["ctrl", "Ctrl", "B"]}, "Ctrl"),
        ([1, 2], {"variant": ["A", "B"]}, "needs a column `label`"),
        ([1, 2, 3], {"label": ["A", "B"]}, "a row for each of the 2"),
        (["x", "y"], {"label": ["A", "B"]}, "must be numbers"),
        ([1, 2], {"label": ["A", "A"]}, "at least two"),
    ],
)
def test_unusable_input_is_named(values, table, message):
    with pytest.raises(dem.DemError, match=message):
        dem.compare_variants(values, table)


def test_adjusting_leaves_a_small_design_able_to_tell():
    values = np.random.default_rng(0).normal(size=(10, 14))
    values[:5, 3] += 30
    adjusted = differences(values, design_of("AAAAABBBBB"), Resampling()).p_adjusted
    welch = stats.ttest_ind(values[:5, 3], values[5:, 3], equal_var=False)
    assert adjusted[3] < 14 * 2 * stats.t.sf(welch.statistic, df=4)  # Bonferroni, with Welch's fewest degrees
    assert (adjusted.drop(3) > 0.05).all()


def test_adjusting_counts_independent_columns_and_not_their_repeats():
    rng, design = np.random.default_rng(0), design_of("A" * 40 + "B" * 40)
    values = rng.normal(size=(80, 5))
    values[:40, 0] += 0.6
    once, repeated = (differences(some, design, Resampling()) for some in (values, values.repeat(6, axis=1)))
    sidak = 1 - (1 - once.p.min()) ** 5
    assert 0.005 < sidak < 0.5
    assert [once.p_adjusted.min(), repeated.p_adjusted.min()] == pytest.approx([sidak] * 2, rel=0.2)


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).normal(size=6)
    weights = Resampling(resamples=20_000).weights(design_of("A" * 6))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval(weights @ values / 6, 6) == pytest.approx(expected, abs=0.01)


def test_a_perfect_score_keeps_an_interval():
    low, high = share_interval(1, 0, np.ones(12), design_of("A" * 12), 96)
    assert 0.6 < low < 0.8
    assert high == pytest.approx(1)


def test_accuracy_is_tested_on_droplets_not_patches():
    image = np.arange(4).repeat(50)
    result = accuracy(image // 2, image, design_of("AABB"), Resampling())
    assert result.share == 1
    assert result.p > 0.05  # guessing gets four droplets right once in 16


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
    np.testing.assert_allclose(result.histograms.groupby("name").share.sum(), 1, atol=1e-5)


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


@pytest.mark.parametrize("shape", [(50,), (50, 150), (0, 3)])
def test_the_means_by_image_are_those_of_pandas(shape):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))
    image = rng.choice([0, 2, 3, 7], len(values))
    expected = pd.DataFrame(values).groupby(image).mean().reindex(range(10)).to_numpy()
    np.testing.assert_allclose(image_means(values, image, 10), expected.reshape(10, *shape[1:]))


@pytest.mark.parametrize("labels", ["AA" + "B" * 8, "AAABBB", "A" * 4 + "B" * 12])
def test_a_contrasts_interval_leaves_out_zero_just_where_its_test_is_significant(labels):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(len(labels), 300))
    values[: labels.count("A")] *= 2
    values[: labels.count("A")] += rng.uniform(0, 20, 300)
    table = contrasts(pd.DataFrame(values), design_of(labels), "B", Resampling(permutations=99))
    assert 30 < (table.p < 0.05).sum() < 290
    np.testing.assert_array_equal(table.low > 0, (table.p < 0.05) & (table.difference > 0))


def test_a_table_from_python_may_leave_no_group_out_and_is_told_of_unused_columns(capsys):
    values, labels = np.arange(6.0), list("AAABBB")
    with pytest.raises(dem.DemError, match="gives no group in row 5"):
        dem.compare_variants(values, {"label": labels, "Group": [1, 2, 3, 4, 5, None]})
    dem.compare_variants(values, {"label": labels, "Flask": [1, 1, 2, 3, 3, 4]})
    assert "Flask" in capsys.readouterr().out
