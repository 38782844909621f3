"""One answer for a sample of several droplets."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dem
from dem.estimators.targets import Classes, Number
from dem.evaluation.class_leaderboard import ClassLeaderboard
from dem.labels.numbers import Numbers
from dem.statistics.samples import by_sample_size, error_correlation
from tests.designs import Experiment, droplets, groups

TRAINING = Experiment(groups((20, 5), (20, 5), (20, 5))).design


def errors(rng, samples, size, shared, columns):
    """(samples, size, columns) of variance 1, of which the droplets of a sample have this part in common."""
    own, common = rng.normal(size=(samples, size, columns)), rng.normal(size=(samples, 1, columns))
    return (1 - shared) ** 0.5 * own + shared**0.5 * common


def mean_of(size):
    return lambda values: values.reshape(-1, size, values.shape[1]).mean(axis=1)


@pytest.mark.parametrize("shared", [0, 0.3, 0.8])
@pytest.mark.parametrize("size", [3, 10])
def test_a_samples_confidence_is_how_often_it_is_right(shared, size):
    rng, truth, gaps = np.random.default_rng(0), TRAINING.label[TRAINING.unit], []
    for _ in range(10):
        scores = 0.8 * np.eye(3)[truth] + errors(rng, 60, 5, shared, 3).reshape(-1, 3)
        target = Classes.fit(list("abc"), scores, truth)
        target = target.model_copy(
            update={"likeness": error_correlation(scores, TRAINING, by_label=True), "samples": 60}
        )
        new = target.outputs(0.8 * np.eye(3)[0] + errors(rng, 500, size, shared, 3).reshape(-1, 3))
        answers = target.of_samples(mean_of(size), new, np.full(500, size))
        gaps.append(answers["confidence"].mean() - np.mean(answers["prediction"] == "a"))
    assert -0.08 < np.mean(gaps) < 0.03


@pytest.mark.parametrize("shared", [0, 0.3, 0.8])
def test_a_samples_interval_covers_and_narrows(shared):
    rng, truth, covered, widths = np.random.default_rng(0), TRAINING.label[TRAINING.unit] - 1.0, [], []
    for _ in range(10):
        wrong = errors(rng, 60, 5, shared, 1).reshape(-1, 1)
        target = Number.fit(Numbers(truth, ""), (truth + wrong[:, 0])[None], TRAINING.groups)
        target = target.model_copy(update={"likeness": error_correlation(wrong, TRAINING, by_label=False)})
        answers = target.of_samples(mean_of(8), errors(rng, 500, 8, shared, 1).reshape(-1, 1), np.full(500, 8))
        covered.append(np.mean((answers["low"] < 0) & (answers["high"] > 0)))
        widths.append(np.mean(answers["high"] - answers["low"]))
    assert np.mean(covered) > 0.93
    assert np.mean(widths) < 1.35 * 2 * 1.96 * (shared + (1 - shared) / 8) ** 0.5


def test_without_samples_in_the_training_more_droplets_add_no_certainty():
    design, scores = Experiment(droplets(9, 9)).design, np.random.default_rng(0).normal(size=(1, 18, 2))
    assert error_correlation(scores[0], design, by_label=True) == 1
    assert by_sample_size(scores, design.label, design, ClassLeaderboard.performance_of).empty


def test_the_accuracy_grows_with_the_droplets_as_their_mean_has_it():
    design = Experiment(groups((400, 5), (400, 5))).design
    truth = design.label[design.unit]
    scores = np.eye(2)[truth] + errors(np.random.default_rng(0), 800, 5, 0, 2).reshape(-1, 2)
    table = by_sample_size(scores[None], truth, design, ClassLeaderboard.performance_of)
    expected = pd.Series({1: 0.760, 2: 0.841, 3: 0.890, 5: 0.943})  # the normal distribution at the root of n / 2
    np.testing.assert_allclose(table.set_index("droplets").performance[expected.index], expected, atol=0.02)


def test_a_sample_counts_the_droplets_that_are_unlike_the_training_and_not_their_images():
    model = dem.load_model(Path(__file__).parents[1] / "format2/ridge")
    unlike = [True, False, False, False] * 2 + [True, True, True, False]
    table = pd.DataFrame({"droplet": np.repeat(list("abc"), 4), "unlike_training": unlike})
    outputs = model.target.outputs(np.zeros((12, len(model.labels))))
    (sample,) = model._of_groups(table.assign(group="S1", label="", day=""), outputs).itertuples()
    assert (sample.n_droplets, sample.n_unlike_training) == (3, 1)
