"""Cross-validation on shared folds, and the leaderboard that it gives."""

import time
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from dem.data.splits import hold_out
from dem.evaluation.design import Design
from dem.evaluation.statistics import Resampling, holm, share_interval
from dem.models.classifiers import Classifier, Examples, Forest, Inputs
from dem.runs.cache import Arrays
from dem.runs.errors import DemError


@dataclass(frozen=True)
class Fold:
    repeat: int
    training: Examples
    test: np.ndarray


class CrossValidation(Resampling):
    """Repeated, stratified folds.

    Attributes:
        train_per_class: At most this many of a class train in a fold.
        critical: Classes whose images must not be put in a class that is not among them.
    """

    folds: int = Field(default=5, ge=2)
    repeats: PositiveInt = 10
    train_per_class: PositiveInt | None = None
    critical: tuple[str, ...] = ()

    def split(self, labels: np.ndarray, groups: np.ndarray) -> list[Fold]:
        """Stratified folds that keep groups whole, and test every specimen once a repeat."""
        rng, folds = np.random.default_rng(self.seed), []
        for repeat in range(self.repeats):
            masks = hold_out(labels, groups, 1 / self.folds, rng, first_has_all=False)
            if masks is None:
                raise DemError("No split keeps the groups whole and every class in training. Add more groups.")
            for test in masks:
                rows = np.flatnonzero(~test)
                if self.train_per_class:
                    rows = rng.permutation(rows)
                    rows = np.sort(rows[pd.Series(rows).groupby(labels[rows]).cumcount() < self.train_per_class])
                folds.append(Fold(repeat, Examples(rows, labels[rows], groups[rows], self.seed), np.flatnonzero(test)))
        return folds

    def split_by_day(self, labels: np.ndarray, groups: np.ndarray, days: np.ndarray) -> list[Fold]:
        """A fold a day, trained without the groups of that day; none unless every class is left each time."""
        folds = []
        for day in np.unique(days):
            rows = np.flatnonzero(~np.isin(groups, groups[days == day]))
            if set(labels[rows]) != set(labels):
                return []
            folds.append(Fold(0, Examples(rows, labels[rows], groups[rows], self.seed), np.flatnonzero(days == day)))
        return folds

    def accuracy(self, correct: np.ndarray, design: Design) -> tuple[float, float, float]:
        """The mean of each specimen's share of right answers, with its interval over units."""
        weights = self.weights(design)
        estimates = weights @ design.sums(correct) / (weights @ design.sums(np.ones_like(correct)))
        return estimates[0], *share_interval(estimates, len(design), len(design.images))

    def paired_tests(self, correct: dict[str, np.ndarray], groups: np.ndarray) -> pd.DataFrame:
        """For each pair of pipelines, a sign-flip test of their difference on each group, adjusted over all pairs."""
        sums = {name: np.bincount(groups, shares) for name, shares in correct.items()}
        signs = np.random.default_rng(self.seed).choice(
            np.array([-1, 1], np.float32), (self.permutations, groups.max() + 1)
        )
        rows = []
        for a, b in combinations(correct, 2):
            gain = (sums[a] - sums[b]).astype(np.float32)
            p = (1 + np.count_nonzero(np.abs(signs @ gain) >= abs(gain.sum()) - 1e-3)) / (1 + self.permutations)
            rows.append((a, b, (correct[a] - correct[b]).mean(), p))
        table = pd.DataFrame(rows, columns=["a", "b", "difference", "p"])
        return table.assign(p_holm=holm(table.p.to_numpy()))


def run_fold(classifier: Classifier, inputs: Inputs, fold: Fold) -> Arrays:
    """The `scores` of the test specimens, the `seconds` taken, and what the classifier has to show."""
    start = time.perf_counter()
    state = classifier.fit(inputs, fold.training)
    result = {"scores": classifier.scores(state, inputs, fold.test), "seconds": np.array(time.perf_counter() - start)}
    if isinstance(classifier, Forest):  # its first trees are a smaller forest
        result["by_trees"] = classifier.votes(state, inputs, fold.test).cumsum(axis=1).argmax(axis=2).astype(np.int16)
    return result | {name: state[name] for name in ["family_weights"] if name in state}


def detectable_accuracy(chance: float, units: int) -> float:
    """About the accuracy that this many independent units tell from `chance` four times in five."""
    angle = np.arcsin(np.sqrt(chance)) + (1.96 + 0.84) / (2 * np.sqrt(units))
    return float(np.sin(min(angle, np.pi / 2)) ** 2)


def gather(folds: list[Fold], results: list[Arrays], field: str) -> np.ndarray:
    """(repeats, specimens, ...): a field of the folds' results, back in the order of the specimens."""
    count, first = 1 + max(fold.test.max() for fold in folds), results[0][field]
    joined = np.empty((folds[-1].repeat + 1, count, *first.shape[1:]), first.dtype)
    for fold, result in zip(folds, results, strict=True):
        joined[fold.repeat, fold.test] = result[field]
    return joined
