"""Experiments with nothing to find, and what dem's statistics make of them. scripts/calibrate.py runs them all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from dem.estimators.classifiers import fit_new
from dem.estimators.settings import Ridge
from dem.estimators.targets import Number
from dem.evaluation.cross_validation import CrossValidation, Splits, chance, gather
from dem.evaluation.leaderboard import Trial
from dem.evaluation.number_leaderboard import NumberLeaderboard
from dem.labels.numbers import Numbers
from dem.statistics.anova import FTest
from dem.statistics.design import ALPHA, Design
from dem.statistics.difference import difference
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_measurements, contrasts
from dem.studies.texture.composition import accuracy, composition
from dem.studies.texture.fractality import compare


@dataclass(frozen=True)
class Experiment:
    """Rows of (label, group, day). The droplets of label 0 are `spread` times as spread as the others."""

    rows: list
    spread: float = 1
    nuisance: float = 0.7  # the deviation between days, and between flasks, in that of droplets

    @cached_property
    def table(self):
        return pd.DataFrame(self.rows, columns=["label", "group", "day"]).astype(str)

    @cached_property
    def design(self):
        return Design.of(self.table)

    def draw(self, population, rng):
        """A row an image. `population(count, rng)` gives independent rows with mean 0."""
        table = self.table
        values = population(len(table), rng) * np.where(table.label == "0", self.spread, 1)[:, None]
        flask = table.label + "/" + (table.group if table.group.any() else table.day)
        for shared in (table.day, flask) if table.day.any() else (flask,) if table.group.any() else ():
            codes, names = pd.factorize(shared)
            values += self.nuisance * population(len(names), rng)[codes]
        return values


def droplets(*counts):
    return [(label, "", "") for label, count in enumerate(counts) for _ in range(count)]


def groups(*shapes):
    """Rows for labels in separate groups. Each shape is a label's (groups, droplets in each)."""
    return [
        (label, f"{label}-{group}", "")
        for label, (count, size) in enumerate(shapes)
        for group in range(count)
        for _ in range(size)
    ]


def days(count, *sizes, lacks=lambda label, day: False):
    """Each label in one flask a day, with its number of droplets."""
    return [
        (label, f"{label}-{day}", day)
        for label, size in enumerate(sizes)
        for day in range(count)
        for _ in range(0 if lacks(label, day) else size)
    ]


def own_days(count, flasks, size):
    """Two labels that share no day."""
    return [
        (label, f"{label}-{day}-{flask}", label * count + day)
        for label in range(2)
        for day in range(count)
        for flask in range(flasks)
        for _ in range(size)
    ]


def revisited(flasks, *visits):
    """Rows for flasks that are sampled daily. `visits` has, for each label, a flask's droplets on each day."""
    return [
        (label, f"{label}-{flask}", day)
        for label, sizes in enumerate(visits)
        for flask in range(flasks)
        for day, size in enumerate(sizes)
        for _ in range(size)
    ]


def slides(count, day_count, *sizes):
    """Groups that carry every label, and come back on each day."""
    return [
        (label, slide, day if day_count > 1 else "")
        for label, size in enumerate(sizes)
        for slide in range(count)
        for day in range(day_count)
        for _ in range(size)
    ]


STRAY = [(0, "0-0-0", 1)]
EXPERIMENTS = {
    "5 and 5 droplets": Experiment(droplets(5, 5)),
    "5 and 5, spread ×2": Experiment(droplets(5, 5), spread=2),
    "3 variants of 16": Experiment(droplets(16, 16, 16)),
    "10 and 40, spread ×2": Experiment(droplets(10, 40), spread=2),
    "10 and 40, spread ×0.5": Experiment(droplets(10, 40), spread=0.5),
    "5, 10 and 20, spread ×2": Experiment(droplets(5, 10, 20), spread=2),
    "4 and 12, spread ×2": Experiment(droplets(4, 12), spread=2),
    "2 and 8, spread ×2": Experiment(droplets(2, 8), spread=2),
    "3, 10 and 10, spread ×3": Experiment(droplets(3, 10, 10), spread=3),
    "20, 20 and 2": Experiment(droplets(20, 20, 2)),
    "10 variants of 3": Experiment(droplets(*[3] * 10)),
    "12 variants of 2": Experiment(droplets(*[2] * 12)),
    "12 variants of 5": Experiment(droplets(*[5] * 12)),
    "12 of 5, spread ×2": Experiment(droplets(*[5] * 12), spread=2),
    "239 and 239": Experiment(droplets(239, 239)),
    "4 groups of 1, 10 of 5": Experiment(groups((4, 1), (10, 5)), nuisance=0),
    "the same, flask effects": Experiment(groups((4, 1), (10, 5))),
    "3 variants of 4 groups of 6": Experiment(groups((4, 6), (4, 6), (4, 6))),
    "3 flasks against 3": Experiment(groups((3, 5), (3, 5))),
    "the same, spread ×2": Experiment(groups((3, 5), (3, 5)), spread=2, nuisance=0),
    "2 variants on 3 days": Experiment(days(3, 5, 5)),
    "2 variants on 4 days": Experiment(days(4, 5, 5)),
    "2 variants on 5 days": Experiment(days(5, 5, 5)),
    "4 variants on 2 days": Experiment(days(2, 4, 4, 4, 4)),
    "3 variants on 2 days": Experiment(days(2, 8, 8, 8)),
    "3 variants on 3 days": Experiment(days(3, 6, 6, 6)),
    "3 variants on 6 days": Experiment(days(6, 4, 4, 4)),
    "8 days of 1 and 6": Experiment(days(8, 1, 6), nuisance=0.3),
    "5 days of 1, 6 and 6": Experiment(days(5, 1, 6, 6), nuisance=0.3),
    "5 days of 4 variants, spread ×2": Experiment(days(5, 3, 3, 3, 3), spread=2),
    "8 days, each lacks 1 of 4 variants": Experiment(days(8, 1, 4, 4, 4, lacks=lambda label, day: label == day % 4)),
    "9 days, a variant on 3": Experiment(days(9, 2, 5, 5, lacks=lambda label, day: label == 0 and day > 2)),
    "5 own days each": Experiment(own_days(5, 2, 3)),
    "1 own day each, and a stray droplet": Experiment(own_days(1, 5, 4) + STRAY),
    "6 flasks, each on 3 days": Experiment(revisited(6, [2, 2, 2], [2, 2, 2])),
    "the same, unevenly": Experiment(revisited(6, [3, 2, 1], [1, 2, 2])),
    "10 flasks, mostly on 1 of 2 days": Experiment(revisited(10, [5, 2], [2, 5]), nuisance=0),
    "8 slides with 2 and 5 droplets": Experiment(slides(8, 1, 2, 5)),
    "4 slides, each on 6 days": Experiment(slides(4, 6, 1, 1, 1)),
}


def normal(columns):
    """A population whose columns fall off in variance, as an embedding's principal components do."""
    return lambda count, rng: rng.normal(size=(count, columns)) / np.sqrt(np.arange(1, columns + 1))


def resampled(values):
    """A population of these rows."""
    centred = values - values.mean(axis=0)
    return lambda count, rng: centred[rng.integers(len(centred), size=count)]


def quick_resampling(rng):
    return Resampling(permutations=499, resamples=200, seed=int(rng.integers(2**31)))


def alarm(experiment, population, rng):
    """Whether the test behind `dem.compare_variants` and `variants_differ_p` gives a false alarm."""
    return difference(experiment.draw(population, rng), experiment.design).p < ALPHA


def classical_p(values, design):
    """For each column: the blocked analysis of variance of the units' means, or else Welch's."""
    means = design.means(values)
    if not design.paired:
        return stats.f_oneway(*(means[design.label == code] for code in set(design.label)), equal_var=False).pvalue
    blocks = np.eye(len(design.counts))[design.block]
    models = blocks, np.hstack([blocks, design.members().T])
    without, left = (np.square(means - model @ np.linalg.pinv(model) @ means).sum(axis=0) for model in models)
    freedom = len(set(design.label)) - 1
    error_freedom = len(design) - len(design.counts) - freedom
    return stats.f.sf((without - left) / freedom / (left / error_freedom), freedom, error_freedom)


def powers(experiment, label, draws, rng):
    """Shift this label until the classical test has a power of about 78%, and compare the two tests there.

    Returns:
        The classical test's false alarms, its power, and the power of dem's test.
    """
    design, noise = experiment.design.tested, experiment.draw(lambda count, rng: rng.normal(size=(count, draws)), rng)
    shifted = (experiment.table.label == str(label)).to_numpy()[:, None]

    def classical(shift):
        return np.mean(classical_p(noise + shift * shifted, design) < ALPHA)

    shift = brentq(lambda shift: classical(shift) - 0.78, 0, 200, xtol=0.01)
    return classical(0), classical(shift), np.mean(FTest((noise + shift * shifted)[..., None], design).p < ALPHA)


def measure_alarm(experiment, population, rng):
    """Whether `dem.measure` gives a false alarm in any column."""
    values = pd.DataFrame(experiment.draw(population, rng))
    return (compare_measurements(values, experiment.design, quick_resampling(rng)).p_adjusted < ALPHA).any()


def _covers(low, high, truth):
    """1 if the interval covers the truth, 0 if not, and NaN if there is no interval."""
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def contrast_covers(experiment, population, rng):
    pair = experiment.design.between(0, 1)
    row = contrasts(pd.DataFrame(experiment.draw(population, rng)), pair, "1", quick_resampling(rng)).iloc[0]
    return _covers(row.low, row.high, 0)


def lcfd_covers(experiment, population, rng):
    """The intervals of label 0's mean LCFD, and of its K-S distance from label 1, with one patch an image."""
    shift = experiment.draw(population, rng)[:, 0]
    edges = np.linspace(-1, 1, 41)
    # Distribution functions that are linear in the shift, so that all labels have the same mean one.
    cumulative = ndtr(3 * edges) + 0.02 * shift[:, None] * (1 - edges**2)
    patches = {"foreground": np.ones(len(shift)), "moments": shift[:, None] + [0, 99, 0, 0]}
    patches["histogram"] = np.diff(cumulative)
    design = experiment.design.between(0, 1)
    label = experiment.table.label.astype(int).to_numpy()
    result = compare(patches, np.arange(len(shift)), label, ["0", "1"], design, quick_resampling(rng))
    mean, distance = result.summary.iloc[0], result.pairs.iloc[0]
    return _covers(mean.low, mean.high, 0), _covers(distance.low, distance.high, 0)


def share_covers(experiment, rng):
    """The interval of a cluster's share in label 0, with 8 patches a droplet."""
    odds = 1.5 * experiment.draw(normal(2000), rng) * np.sqrt(np.arange(1, 2001)) - 1
    truth = expit(odds[experiment.table.label == "0"]).mean()
    share = rng.binomial(8, expit(odds[:, 0])) / 8
    row = composition(np.c_[share, 1 - share], ["1", "2"], experiment.design, quick_resampling(rng)).iloc[0]
    return _covers(row.low, row.high, truth)


def patch_accuracy(experiment, rng, skill):
    """Whether `vaq`'s accuracy interval covers the truth, and its test alarms, if the experiment is what is scored."""
    design = experiment.design
    count, label = len(design.labels), experiment.table.label.astype(int).to_numpy()
    worlds = experiment.draw(normal(200 * count), rng) * np.sqrt(np.arange(1, 200 * count + 1))
    logits = worlds.reshape(len(label), 200, count) + skill * np.eye(count)[label][:, None]
    named = (logits[:, :, None] + rng.gumbel(size=(len(label), 200, 4, count))).argmax(axis=3)[design.images]
    truth = (named == label[design.images, None, None]).mean()
    result = accuracy(named[:, 0].ravel(), design.images.repeat(4), design, quick_resampling(rng))
    return _covers(result.low, result.high, truth), result.p < ALPHA


def classification(experiment, population, rng, effect=0, pipelines=6):
    """Cross-validate ridge classifiers on equal shares of the columns, and choose among them as `compare` does.

    Returns:
        The headline less the truth; whether its interval covers that, and lies above chance; whether a single
        pipeline's interval covers its truth; and whether any pair differs. All NaN if the design cannot tell.
    """
    design, validation = experiment.design, CrossValidation(repeats=2, resamples=200, seed=int(rng.integers(2**31)))
    if not (folds := validation.split(design)):
        return (np.nan,) * 5
    label = experiment.table.label.astype(int).to_numpy()
    worlds = [experiment.draw(population, rng) for _ in range(max(2 + 200 // len(label), 4))]
    all_labels = np.tile(label, len(worlds))
    values = np.vstack(worlds) + effect * population(label.max() + 1, rng)[all_labels]
    new, correct, truths = np.arange(len(label), len(values)), [], []
    for first in range(pipelines):
        columns = values[:, first::pipelines]
        fitted = [Ridge().build().fit(columns[fold.training], fold.labels) for fold in folds]
        of_all = [model.scores(columns) for model in fitted]
        scored = [{"scores": scores[fold.test]} for scores, fold in zip(of_all, folds, strict=True)]
        correct.append((gather(folds, scored, "scores").argmax(axis=2) == label[design.images]).mean(axis=0))
        named = [model.classes_[scores[new].argmax(axis=1)] for model, scores in zip(fitted, of_all, strict=True)]
        truths.append(np.mean(np.array(named) == all_labels[new]))
    correct = np.array(correct).T
    best, single = validation.accuracy(correct, design), validation.accuracy(correct[:, :1], design)
    truth = truths[correct.mean(axis=0).argmax()]
    apart = (validation.paired_tests(pd.DataFrame(correct), design).p_holm < ALPHA).any()
    covers = _covers(best.low, best.high, truth)
    return best.value - truth, covers, best.low > chance(design), _covers(single.low, single.high, truths[0]), apart


def regression(experiment, population, rng, effect=1):
    """Cross-validate the ridge regressor of the label's number, which moves the values by `effect` over its range.

    Returns:
        Whether the error's interval covers the truth, the share of new images that their intervals cover, and whether
        it is said to beat guessing. All NaN if the design cannot tell.
    """
    design, validation = experiment.design, CrossValidation(repeats=1, resamples=200, seed=int(rng.integers(2**31)))
    if not (folds := validation.split(design)):
        return (np.nan,) * 3
    truth = experiment.table.label.astype(float).to_numpy()
    shift = effect * np.outer(truth / truth.max(), population(1, rng))
    values, *others = (experiment.draw(population, rng) + shift for _ in range(max(2 + 200 // len(truth), 6)))
    new, new_truth = np.vstack(others), np.tile(truth, len(others))
    ridge = Ridge().build_regressor()
    fitted = [fit_new(ridge, values[f.training], truth[f.training], 0, groups=f.groups) for f in folds]
    results = [{"scores": m.scores(values[f.test]), "seconds": 0} for m, f in zip(fitted, folds, strict=True)]
    board = NumberLeaderboard.of([Trial("x", "ridge", results, 0)], Splits(design, folds, True, truth), validation)
    error, expected = board.best_of(["x/ridge"]), np.mean([np.abs(m.predict(new) - new_truth) for m in fitted])
    target = Number.fit(Numbers(board.truth, ""), board.scores["x/ridge"][..., 0], design.groups[design.images])
    interval = target.verdicts(fit_new(ridge, values, truth, 0, groups=design.groups).scores(new))
    covered = ((interval["low"] <= new_truth) & (new_truth <= interval["high"])).mean()
    return _covers(error.low, error.high, expected), covered, board.beats_guessing("x/ridge") < ALPHA
