"""Cross-validation on folds that all pipelines share, with intervals and tests for its scores."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy.special import stdtr

from dem.data.splits import hold_out, stratified_positions
from dem.runs.cache import Arrays
from dem.statistics.design import Design, effective_count
from dem.statistics.intervals import Resampling, holm, share_interval, standard_error, t_quantile

# Factors on the variance of a cross-validated score. Each droplet is scored by models that the others trained, and
# helps to train theirs, which makes the variance up to twice that of independent answers. Adjusted tests rest on the
# far tail, and allow for all of that. A 95% interval needs less.
DEPENDENCE = 2
_USUAL_DEPENDENCE = 1.5
_ERROR_DEPENDENCE = 2.5  # absolute errors are skewed too, so that a sample with small ones looks precise
_SPLIT_ATTEMPTS = 20
_Z_SIGNIFICANCE, _Z_POWER = 1.96, 0.84  # the normal quantiles for a two-sided 5% test, and for a power of 80%


@dataclass(frozen=True)
class Estimate:
    """An accuracy or an error, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Fold:
    """The rows of the `training` and `test` specimens. `labels` and `groups` are those of the training rows."""

    repeat: int
    training: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Splits:
    """The `folds` of a `design`.

    Attributes:
        is_evidence: False if the folds had to cut through days, so that their scores prove nothing.
        truth: The class code, or the number, of every specimen.
    """

    design: Design
    folds: list[Fold]
    is_evidence: bool
    truth: np.ndarray


class CrossValidation(Resampling):
    """The settings of repeated, stratified cross-validation.

    Attributes:
        enough_tested: No further repeat starts once this many specimens have been tested. Repeats average out the
            luck of one split into folds, which is small in a large set.
        train_per_class: A fold trains on at most this many specimens of a class.
        critical: Classes whose images must not be put in a class that is not among them.
    """

    folds: int = Field(default=5, ge=2)
    repeats: PositiveInt = 10
    enough_tested: PositiveInt | None = 6000
    train_per_class: PositiveInt | None = None
    critical: tuple[str, ...] = ()

    def split(self, design: Design) -> list[Fold]:
        """Stratified folds that keep strata whole, and test each specimen of the design once a repeat.

        There are none if such folds cannot leave every class to train on.
        """
        rows, labels = design.images, design.label[design.unit]
        strata, rng, folds = design.groups[rows], np.random.default_rng(self.seed), []
        enough_repeats = math.ceil(self.enough_tested / len(rows)) if self.enough_tested else self.repeats
        for repeat in range(min(self.repeats, enough_repeats)):
            masks = self._masks(labels, strata, None if design.across is None else design.across[rows], rng)
            if not masks or len(set(labels)) < len(design.labels):
                return []
            for training, test in masks:
                kept = np.flatnonzero(training)
                if design.across is not None:  # the training days may favour a class, so restore the overall shares
                    shares = np.bincount(labels) / len(labels)
                    kept = _at_most(np.ceil(shares * (np.bincount(labels[kept]) / shares).min()), kept, labels, rng)
                if self.train_per_class:
                    kept = _at_most(np.full(len(design.labels), self.train_per_class), kept, labels, rng)
                folds.append(Fold(repeat, rows[kept], labels[kept], strata[kept], rows[test]))
        return folds

    def _masks(
        self, labels: np.ndarray, strata: np.ndarray, across: np.ndarray | None, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training and test masks of one repeat. Where groups cross days, the two share no group and no day."""
        for _ in range(_SPLIT_ATTEMPTS):
            tests = hold_out(labels, strata, 1 / self.folds, rng, first_has_all=False)
            if not tests or across is None:
                return [(~test, test) for test in tests or []]
            halves = hold_out(labels, across, 1 / 2, rng, first_has_all=False) or []
            masks = [(~test & ~half, test & half) for test in tests for half in halves if (test & half).any()]
            if all(set(labels[training]) == set(labels) for training, _ in masks):
                return masks
        return []

    def accuracy(self, correct: np.ndarray, design: Design) -> Estimate:
        """The accuracy to expect of the best of some pipelines, or of the only one.

        Args:
            correct: (specimens of the design, pipelines): the share of right answers over the repeats.
        """
        wrong, fewest, error = self._least_loss(1 - correct, design, guess=1 - chance(design))
        sizes = np.bincount(design.unit)
        low, _ = share_interval(1 - wrong, error, sizes, design, design.droplets, _USUAL_DEPENDENCE)
        _, high = share_interval(1 - fewest, error, sizes, design, design.droplets, _USUAL_DEPENDENCE)
        return Estimate(1 - wrong, low, high)

    def error(self, errors: np.ndarray, design: Design, guess: float) -> Estimate:
        """Like `accuracy`, for absolute `errors`. `guess` is the mean error of guessing. The interval is log-scaled."""
        expected, best, error = self._least_loss(errors, design, guess)
        half_width = t_quantile(design.independent(np.bincount(design.unit))) * error * _ERROR_DEPENDENCE**0.5
        factor = np.exp(half_width / max(best, 1e-300))
        return Estimate(expected, best / factor, expected * factor)

    def _least_loss(self, losses: np.ndarray, design: Design, guess: float) -> tuple[float, float, float]:
        """The best column's mean loss as expected on new data and as observed, and the latter's standard error.

        The winner owes part of its score to luck. So the choice is made again in each bootstrap resample, and the
        luck that the resample gave its winner is taken off (after Tsamardinos et al. 2018).
        """
        weights, sizes = self.weights(design, by_label=False), np.bincount(design.unit)
        sums = pd.DataFrame(losses).groupby(design.unit).sum().to_numpy()
        estimates = weights @ sums / (weights @ sizes)[:, None]
        observed, resampled = estimates[0], estimates[1:]
        luck = resampled - resampled.mean(axis=0)
        winners = (observed + luck).argmin(axis=1)
        # Resampling sees no dependence between the answers, which is largest where they are guesses.
        guessing = (observed[winners] / guess).clip(max=1)
        corrected = observed[winners] - (1 + DEPENDENCE * guessing) * luck[np.arange(len(luck)), winners]
        expected = float(np.clip(corrected.mean(), observed.min(), observed.mean()))
        return expected, observed.min(), standard_error(estimates[:, observed.argmin()])

    def paired_tests(self, correct: pd.DataFrame, design: Design) -> pd.DataFrame:
        """For each pair of columns, a t-test of their difference over strata, adjusted over all pairs."""
        strata = design.groups[design.images]
        sums = correct.groupby(strata).sum()
        sizes = np.bincount(strata)[sums.index]
        freedom = max(effective_count(sizes) - 1, 1)
        rows = []
        for a, b in combinations(correct, 2):
            gains = (sums[a] - sums[b]).to_numpy()
            lead = gains.sum() / sizes.sum()
            variance = DEPENDENCE * np.square(gains - lead * sizes).sum() * (freedom + 1) / freedom
            p = 2 * stdtr(freedom, -abs(gains.sum()) / np.sqrt(variance + 1e-12))
            sign_test_p = 2 * 0.5 ** np.count_nonzero(np.abs(gains) > 1e-9)  # the least that the strata's signs allow
            rows.append((a, b, lead, min(max(p, sign_test_p), 1)))
        table = pd.DataFrame(rows, columns=["a", "b", "difference", "p"])
        return table.assign(p_holm=holm(table.p.to_numpy()))


def _at_most(counts: np.ndarray, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random choice of `rows`, with no more of each label than its count."""
    rows = rng.permutation(rows)
    return np.sort(rows[pd.Series(rows).groupby(labels[rows]).cumcount() < counts[labels[rows]]])


def thinned(fold: Fold, share: float, rng: np.random.Generator) -> Fold:
    """The fold with about this `share` of its training groups, and at least one group of each class."""
    place = stratified_positions(fold.labels, fold.groups, rng)
    first_of_class = pd.Series(place).groupby(fold.labels).transform("min").to_numpy()
    kept = np.isin(fold.groups, fold.groups[(place < share) | (place == first_of_class)])
    return replace(fold, training=fold.training[kept], labels=fold.labels[kept], groups=fold.groups[kept])


def chance(design: Design) -> float:
    """The accuracy of always naming the largest class."""
    return np.bincount(design.label[design.unit]).max() / len(design.images)


def detectable_accuracy(chance: float, units: int) -> float:
    """The approximate accuracy that this many independent units can tell from `chance` with a power of 80%."""
    angle = np.arcsin(np.sqrt(chance)) + (_Z_SIGNIFICANCE + _Z_POWER) / (2 * np.sqrt(units / _USUAL_DEPENDENCE))
    return float(np.sin(min(angle, np.pi / 2)) ** 2)


def gather(folds: list[Fold], results: list[Arrays], field: str) -> np.ndarray:
    """(repeats, tested specimens, ...): a field of the folds' results, back in the order of the specimens."""
    tested, first = np.unique(np.concatenate([fold.test for fold in folds])), results[0][field]
    joined = np.empty((folds[-1].repeat + 1, len(tested), *first.shape[1:]), first.dtype)
    for fold, result in zip(folds, results, strict=True):
        joined[fold.repeat, np.searchsorted(tested, fold.test)] = result[field]
    return joined
