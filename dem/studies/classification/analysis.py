"""The work of the classification study."""

import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dem.data.specimens import Specimens
from dem.evaluation.checks import Checks
from dem.evaluation.classification import Classification
from dem.evaluation.clusterings import score_clusterings
from dem.evaluation.leaderboard import Leaderboard, Trial
from dem.evaluation.validation import Fold, Splits
from dem.features.deep import scale_choices
from dem.models.classifiers import FineTuned
from dem.models.estimators import fit_new
from dem.models.extraction import extract
from dem.models.inputs import Inputs
from dem.models.novelty import Novelty
from dem.models.targets import Classes
from dem.models.training import Training
from dem.report.classification import publish_classification
from dem.runs.cache import Arrays
from dem.runs.errors import blaming
from dem.runs.files import digest
from dem.runs.folder import Run
from dem.runs.progress import track
from dem.runs.recipes import WITH_CODE
from dem.runs.threads import core_count, thread_map
from dem.studies.base import Outcome
from dem.studies.classification import ClassificationStudy
from dem.studies.classification.model import ClassificationModel, UsersFamily
from dem.studies.classification.pipelines import Pipeline
from dem.studies.logged import logged

_SIDE_BY_SIDE = 2e8  # bytes of features, over all cores, up to which each core takes a fold of its own


def conduct(study: ClassificationStudy, specimens: Specimens, splits: Splits, run: Run) -> Outcome:
    with logged(study, run) as (board, training):
        contest = Contest(study, specimens, training)
        trials = [contest.trial(pipeline, splits.folds) for pipeline in study.all_pipelines()]
        leaderboard = Leaderboard.of(trials, splits, study.evaluator)
        result = contest.result(leaderboard)
        run.write_table("leaderboard.csv", leaderboard.table)
        run.write_table("pairs.csv", leaderboard.pairs)
        run.write_table("held_out.csv", result.held_out())
        finding = publish_classification(run, board, result)
        accuracies = {f"accuracy of {name}": accuracy for name, accuracy in leaderboard.table.accuracy.items()}
        board.summary(result.metrics | accuracies)
        contest.model(result).save(run.folder)  # last, so that a classifier that cannot be stored loses no result
    return Outcome(run.folder, result.metrics, finding)


class Contest:
    """The pipelines of a study, on its specimens."""

    def __init__(self, study: ClassificationStudy, specimens: Specimens, training: Training) -> None:
        self.study, self.specimens, self.training = study, specimens, training
        self.pipelines = {pipeline.name: pipeline for pipeline in study.all_pipelines()}
        names = {pipeline.classifier for pipeline in self.pipelines.values()}
        self.estimators = {name: study.classifier[name].build() for name in names}
        self.features = extract(specimens, study.used_families(), training.hardware, training.cache)

    def trial(self, pipeline: Pipeline, folds: list[Fold]) -> Trial:
        inputs = self._inputs(pipeline)

        def run_fold(number: int) -> Arrays:
            fold, start = folds[number], time.perf_counter()
            title = f"{pipeline.classifier}, fold {number + 1}"
            with blaming(pipeline.name):
                fitted = self._fit(pipeline, inputs.of(fold.training), fold.labels, fold.groups, title)
                test = inputs.X[fold.test]
                scores = fitted.scores(test)
            seconds = np.array(time.perf_counter() - start)
            return {"scores": scores, "seconds": seconds} | fitted.diagnostics(test)

        numbers = range(len(folds))
        if pipeline.families:
            classifier = self.study.classifier[pipeline.classifier].model_dump(context=WITH_CODE)
            key = digest(classifier, self.study.seed, self._choices(pipeline), inputs.values, inputs.family)

            def step(number: int) -> Arrays:
                return self.training.cache.step("folds", (key, folds[number]), partial(run_fold, number))

            if inputs.values.nbytes * core_count() < _SIDE_BY_SIDE:
                results = thread_map(step, numbers, pipeline.name)
            else:
                results = list(track(map(step, numbers), pipeline.name, len(folds)))
        else:  # each training is a step by itself, which has its own bar and logs its curves
            results = list(map(run_fold, numbers))
        return Trial(pipeline.features, pipeline.classifier, results, inputs.seconds)

    def result(self, leaderboard: Leaderboard) -> Classification:
        study, control = self.study, self.study.data.control
        candidates = self._candidates(leaderboard)
        shown = study.profile, *study.grouping.features
        values = {name: some.values[leaderboard.design.images] for name, some in self.features.items() if name in shown}
        grouping = None
        if study.grouping.features:
            grouping = score_clusterings(study.grouping, values, leaderboard.labels, study.seed)
        return Classification(
            specimens=self.specimens,
            checks=Checks.of(self.specimens.images, study.preparation, self.training.cache),
            leaderboard=leaderboard,
            candidates=candidates,
            estimate=leaderboard.best_of(candidates),
            families=study.features,
            profile=values[study.profile] if study.profile else None,
            grouping=grouping,
            contrasts=leaderboard.against(control, candidates) if control and leaderboard.is_evidence else None,
        )

    def model(self, result: Classification) -> ClassificationModel:
        """The kept pipeline, fitted on all specimens."""
        study, images, leaderboard = self.study, self.specimens.images, result.leaderboard
        pipeline, design = self.pipelines[result.kept], leaderboard.design
        inputs, classifier = self._inputs(pipeline), study.classifier[pipeline.classifier]
        labels = pd.Index(design.labels).get_indexer(self.specimens.table.label)
        with blaming(pipeline.name):
            estimator = self._fit(pipeline, inputs, labels, design.groups, f"{pipeline.classifier}, final")
        families = {name: study.features[name] for name in pipeline.families}
        return ClassificationModel(
            simulated=images.simulated,
            seed=study.seed,
            images=images.conventions(),
            preparation=study.preparation,
            target=Classes.fit(
                design.labels, leaderboard.scores[pipeline.name], leaderboard.labels, leaderboard.is_evidence
            ),
            novelty=Novelty.fit(inputs.values, inputs.family, labels, design.groups, study.seed),
            crop=study.crop,
            features=families,
            users_families=UsersFamily.among(families, self.features),
            network=classifier.for_prediction() if isinstance(classifier, FineTuned) else None,
            estimator=estimator,
        )

    def _inputs(self, pipeline: Pipeline) -> Inputs:
        classifier = self.study.classifier[pipeline.classifier]
        if isinstance(classifier, FineTuned):
            return Inputs.of_pixels(self.specimens, classifier, self.training)
        return Inputs.of_features(self.features[name] for name in pipeline.families)

    def _choices(self, pipeline: Pipeline) -> np.ndarray:
        return scale_choices([self.study.features[name] for name in pipeline.families])

    def _fit(self, pipeline: Pipeline, inputs: Inputs, truth: np.ndarray, groups: np.ndarray, title: str) -> Any:
        context = {"groups": groups, "family": inputs.family, "choices": self._choices(pipeline), "title": title}
        return fit_new(self.estimators[pipeline.classifier], inputs.X, truth, self.study.seed, **context)

    def _candidates(self, leaderboard: Leaderboard) -> list[str]:
        """The pipelines to choose among, the best first.

        The border is a check, not a candidate, and so is the size of an image that is not cropped.
        """
        if self.study.kept:
            return [self.study.kept]
        table = leaderboard.table
        checks = ["border", "size"] if self.study.crop.to == "image" else ["border"]
        return list(table.index[~table.features.isin(checks)]) or list(table.index)
