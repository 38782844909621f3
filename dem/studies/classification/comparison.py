"""Scoring the pipelines of a study on the same folds, and fitting the best one on all specimens."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dem.data.specimens import Specimens
from dem.estimators.classifiers import fit_new
from dem.estimators.novelty import Novelty
from dem.estimators.settings import FineTuned
from dem.estimators.targets import Classes, Number
from dem.evaluation.checks import Checks
from dem.evaluation.class_leaderboard import ClassLeaderboard
from dem.evaluation.cross_validation import Fold, Splits, gather, thinned
from dem.evaluation.leaderboard import Leaderboard, Trial
from dem.evaluation.saliency import Saliency, worth_explaining
from dem.features.deep import scale_choices
from dem.runs.cache import Arrays
from dem.runs.errors import blaming
from dem.runs.files import digest
from dem.runs.lazy_config import has_users_code
from dem.runs.progress import track
from dem.runs.sharing import shared_map
from dem.runs.threads import core_count, return_freed_memory
from dem.statistics.samples import error_correlation
from dem.studies.classification.ablation import pools_by_place, without_cells
from dem.studies.classification.clusterings import score_clusterings
from dem.studies.classification.findings import Classification
from dem.studies.classification.inputs import Inputs
from dem.studies.classification.model import ClassificationModel, UsersFamily
from dem.studies.classification.occlusion import Occluded
from dem.studies.classification.pipelines import Pipeline
from dem.training.extraction import extract
from dem.training.runner import Runner

if TYPE_CHECKING:
    from dem.studies.classification.study import ClassificationStudy

_CURVE_SHARES, _CURVE_REPEATS = (0.5, 0.25, 0.125), 3
_SIDE_BY_SIDE = 2e8  # bytes of features, over all cores, up to which each core takes a fold of its own


class ModelComparison:
    """The pipelines of a study, on its specimens."""

    def __init__(self, study: "ClassificationStudy", specimens: Specimens, splits: Splits, runner: Runner) -> None:
        self.study, self.specimens, self.splits, self.runner = study, specimens, splits, runner
        self.numbers = study.numbers(specimens.table.label)
        self.pipelines = {pipeline.name: pipeline for pipeline in study.all_pipelines()}
        used = {pipeline.classifier: study.classifier[pipeline.classifier] for pipeline in self.pipelines.values()}
        self.estimators = {name: own.build_regressor() if self.numbers else own.build() for name, own in used.items()}
        self.features = extract(specimens, study.used_families(), runner)
        self._last_inputs: dict[Pipeline, Inputs] = {}

    def trial(self, pipeline: Pipeline, folds: list[Fold], noun: str = "fold") -> Trial:
        inputs, truth = self._inputs(pipeline), self.splits.truth

        def run_fold(number: int) -> Arrays:
            fold, start = folds[number], time.perf_counter()
            title = f"{pipeline.classifier}, {noun} {number + 1}"
            with blaming(pipeline.name):
                fitted = self._fit(pipeline, inputs, fold.training, fold.groups, title)
                test = inputs.for_estimator(fold.test)
                scores = fitted.scores(test)
            seconds = np.array(time.perf_counter() - start)
            return {"scores": scores, "seconds": seconds} | fitted.diagnostics(test)

        numbers = range(len(folds))
        if pipeline.families:
            classifier = self.study.classifier[pipeline.classifier]
            key = digest(classifier, self.study.seed, self._choices(pipeline), inputs.tables, truth)

            def step(number: int) -> Arrays:
                if has_users_code(classifier):
                    return run_fold(number)
                return self.runner.cache.step("folds", (key, folds[number]), partial(run_fold, number))

            bar = pipeline.name if len(pipeline.name) <= 26 else f"…{pipeline.name[-25:]}"
            if sum(table.nbytes for table in inputs.tables) * core_count() < _SIDE_BY_SIDE:
                results = shared_map(step, numbers, bar)
            else:
                results = list(track(map(step, numbers), bar, len(folds)))
        else:  # each training is a step by itself, which has its own bar and logs its curves
            results = list(map(run_fold, numbers))
        return_freed_memory()
        return Trial(pipeline.features, pipeline.classifier, results, inputs.seconds)

    def result(self, leaderboard: Leaderboard) -> Classification[Any]:
        study, control = self.study, self.study.data.control
        candidates = self._candidates(leaderboard)
        shown = study.profile, *study.grouping.features
        values = {name: some.values[leaderboard.design.images] for name, some in self.features.items() if name in shown}
        grouping = None
        if study.grouping.features:
            grouping = score_clusterings(study.grouping, values, leaderboard.truth, study.seed)
        contrasts = None
        if control and leaderboard.is_evidence and isinstance(leaderboard, ClassLeaderboard):
            contrasts = leaderboard.against(control, candidates)
        images, champions = study.in_classes(self.specimens.images), self._champions(leaderboard)
        has_curve = study.learning_curve and champions and leaderboard.is_evidence
        estimate = leaderboard.best_of(candidates)
        has_learnt = isinstance(leaderboard, ClassLeaderboard) and estimate.value > leaderboard.chance
        return Classification(
            specimens=self.specimens,
            checks=Checks.of(images, study.preparation, self.runner.cache),
            leaderboard=leaderboard,
            candidates=candidates,
            estimate=estimate,
            families=study.features,
            profile=values[study.profile] if study.profile else None,
            grouping=grouping,
            contrasts=contrasts,
            images=images,
            champions=champions,
            learning_curve=self._learning_curve(leaderboard, champions) if has_curve else None,
            saliencies=self._saliencies(leaderboard, candidates[0]) if study.explain and has_learnt else [],
        )

    def target(self, result: Classification[Any]) -> Classes | Number:
        """How scores become predictions. It is fitted to the held-out scores of the kept pipeline."""
        leaderboard, design = result.leaderboard, self.splits.design
        scores = leaderboard.scores[result.kept]
        target: Classes | Number
        if self.numbers:
            truth = replace(self.numbers, values=leaderboard.truth)
            target = Number.fit(truth, scores[..., 0], design.groups[design.images], leaderboard.is_evidence)
            errors = scores[..., 0].T - truth.values[:, None]
        else:
            target = Classes.fit(design.labels, scores, leaderboard.truth, leaderboard.is_evidence)
            errors = np.hstack(scores - scores.mean(axis=2, keepdims=True))
        likeness = error_correlation(errors, design, by_label=not self.numbers) if leaderboard.is_evidence else 1
        return target.model_copy(update={"likeness": likeness, "samples": len(design)})

    def model(self, result: Classification[Any], target: Classes | Number) -> ClassificationModel:
        """The kept pipeline, fitted on all specimens."""
        study, images, truth = self.study, self.specimens.images, self.splits.truth
        pipeline, design = self.pipelines[result.kept], self.splits.design
        inputs, classifier = self._inputs(pipeline), study.classifier[pipeline.classifier]
        classes = np.zeros(len(truth), int) if self.numbers else truth  # a value between two known ones is no stranger
        with blaming(pipeline.name):
            estimator = self._fit(pipeline, inputs, inputs.rows, design.groups, f"{pipeline.classifier}, final")
        families = {name: study.features[name] for name in pipeline.families}
        return ClassificationModel(
            simulated=images.simulated,
            seed=study.seed,
            images=images.conventions(),
            preparation=study.preparation,
            target=target,
            novelty=Novelty.fit(inputs.values(inputs.rows), inputs.family, classes, design.groups, study.seed),
            crop=study.crop,
            features=families,
            users_families=UsersFamily.among(families, self.features),
            network=classifier.for_prediction() if isinstance(classifier, FineTuned) else None,
            estimator=estimator,
        )

    def _inputs(self, pipeline: Pipeline) -> Inputs:
        """Only the last pipeline's are kept, since a network's activations are large."""
        if pipeline not in self._last_inputs:
            self._last_inputs.clear()
            classifier = self.study.classifier[pipeline.classifier]
            if isinstance(classifier, FineTuned):
                self._last_inputs[pipeline] = Inputs.of_pixels(self.specimens, classifier, self.runner)
            else:
                self._last_inputs[pipeline] = Inputs.of_features([self.features[name] for name in pipeline.families])
        return self._last_inputs[pipeline]

    def _choices(self, pipeline: Pipeline) -> np.ndarray:
        return scale_choices([self.study.features[name] for name in pipeline.families])

    def _fit(self, pipeline: Pipeline, inputs: Inputs, rows: np.ndarray, groups: np.ndarray, title: str) -> Any:
        context = {"groups": groups, "family": inputs.family, "choices": self._choices(pipeline), "title": title}
        X, truth = inputs.for_estimator(rows), self.splits.truth[rows]
        return fit_new(self.estimators[pipeline.classifier], X, truth, self.study.seed, overwrite=True, **context)

    def _saliencies(self, leaderboard: Leaderboard, name: str) -> list[Saliency]:
        """What carried the decision for a few specimens of the first fold, in the model that did not see them."""
        pipeline, fold, runner = self.pipelines[name], self.splits.folds[0], self.runner
        truth, scores = (
            self.splits.truth,
            leaderboard.scores[name][0, np.searchsorted(leaderboard.design.images, fold.test)],
        )
        chosen = fold.test[worth_explaining(scores, truth[fold.test], self.study.explain)].tolist()
        classifier = self.study.classifier[pipeline.classifier]
        families = {family: self.study.features[family] for family in pipeline.families}
        if isinstance(classifier, FineTuned):
            occluded = Inputs.of_pixels(Occluded.among(self.specimens, chosen), classifier.for_prediction(), runner)
            versions = occluded.for_estimator(occluded.rows)
        else:
            versions = without_cells(families, self.specimens, chosen, runner)
        with blaming(pipeline.name):
            title = f"{pipeline.classifier}, explained"
            fitted = self._fit(pipeline, self._inputs(pipeline), fold.training, fold.groups, title)
            of_versions = fitted.scores(versions)
        return Saliency.of_each(chosen, of_versions, blurred=not pools_by_place(families, self.specimens))

    def _candidates(self, leaderboard: Leaderboard) -> list[str]:
        """The pipelines to choose among, the best first."""
        if self.study.kept:
            return [self.study.kept]
        return self._of_the_deposit(leaderboard) or list(leaderboard.table.index)

    def _of_the_deposit(self, leaderboard: Leaderboard) -> list[str]:
        """The border is a check, not a candidate, and so is the size of an image that is not cropped."""
        checks = ["border", "size"] if self.study.crop.to == "image" else ["border"]
        return list(leaderboard.table.index[~leaderboard.table.features.isin(checks)])

    def _champions(self, leaderboard: Leaderboard) -> dict[str, str]:
        """The best "CNN" pipeline, and the best "handcrafted" one."""
        champions: dict[str, str] = {}
        for name in self._of_the_deposit(leaderboard):
            learned = [self.study.features[family].is_learned for family in self.pipelines[name].families]
            if all(learned) or not any(learned):
                champions.setdefault("CNN" if all(learned) else "handcrafted", name)
        return dict(sorted(champions.items()))

    def _learning_curve(self, leaderboard: Leaderboard, champions: dict[str, str]) -> pd.DataFrame:
        """A row for each pipeline and share of the training groups. The last of each is the leaderboard's own."""
        rows, folds = [], self.splits.folds
        for kind, name in champions.items():
            pipeline = self.pipelines[name]
            own = [fold for fold in folds if fold.repeat < (_CURVE_REPEATS if pipeline.families else 1)]
            performances = {_mean_size(folds): leaderboard.performance[name].to_numpy()}
            for share in _CURVE_SHARES:
                rng = np.random.default_rng(self.study.seed)
                smaller = [thinned(fold, share, rng) for fold in own]
                if _mean_size(smaller) < 0.9 * min(performances):
                    results = self.trial(pipeline, smaller, f"share {share}, fold").results
                    performance = leaderboard.performance_of(gather(smaller, results, "scores"), leaderboard.truth)
                    performances[_mean_size(smaller)] = performance
            for size, performance in sorted(performances.items()):
                estimate = leaderboard.estimate(performance[:, None])
                scores = {leaderboard.measure: estimate.value, "low": estimate.low, "high": estimate.high}
                rows.append({"kind": kind, "pipeline": name, "trained_on": size, **scores})
        return pd.DataFrame(rows)


def _mean_size(folds: list[Fold]) -> float:
    return float(np.mean([len(fold.training) for fold in folds]))
