"""Classification: which features tell the classes apart, and a model to identify new samples."""

from collections.abc import Callable
from functools import partial
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from dem.data.images import ImageSet
from dem.data.specimens import Cropping, Specimens
from dem.evaluation.checks import Checks
from dem.evaluation.classification import Classification
from dem.evaluation.design import Design
from dem.evaluation.grouping import Grouping
from dem.evaluation.leaderboard import Leaderboard, Trial
from dem.evaluation.validation import CrossValidation, Fold, run_fold
from dem.features.backbone import DINOV2
from dem.features.deep import Deep
from dem.features.family import AnyFamily
from dem.models.classifiers import AnyClassifier, Examples, Inputs, Ridge
from dem.models.confidence import CALIBRATED_FROM, fit_temperature
from dem.models.extraction import Features, extract
from dem.models.novelty import fit_novelty
from dem.models.store import StoredModel
from dem.report.wording import announce_images
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest
from dem.runs.folder import Run
from dem.runs.progress import track
from dem.studies.base import ImageStudy, Outcome
from dem.studies.pipelines import Pipeline, parse_pipelines

_PAPERS_CRITICAL = {"small", "large"}  # on data without them, the report says how to name others


class ClassificationStudy(ImageStudy):
    """By default, the best pipeline that we know.

    Attributes:
        pipelines: Each as `parse_pipelines` reads it.
        keep: The pipeline that is stored and gives the run's accuracy; by default the best.
        profile: A family whose class means and their correlations are shown.
        paper: Whose method this is, for the methods paragraph.
    """

    name: str = "classify"
    crop: Cropping = Cropping()
    features: dict[str, AnyFamily] = Field(
        default={
            "densenet_texture": Deep(pooling="texture", views=4),
            "dinov2_texture": Deep(backbone=DINOV2, pooling="texture", views=4),
        }
    )
    classifier: dict[str, AnyClassifier] = Field(default={"ridge": Ridge()})
    pipelines: tuple[str, ...] = Field(default=("all/ridge",), min_length=1)
    keep: str | None = None
    evaluator: CrossValidation = CrossValidation()
    grouping: Grouping = Grouping()
    profile: str | None = None
    paper: Literal["kim2012", "gorr2014", "sigdel2015"] | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [pipeline.name for pipeline in self.all_pipelines()]
        if self.keep and self._parse(self.keep)[0].name not in names:
            raise DemError(f"keep={self.keep} is not among the pipelines: {', '.join(names)}")
        if unknown := {*self.grouping.features, self.profile} - {*self.features, None}:
            raise DemError(f"grouping.features or profile names {unknown.pop()!r}, which is not among the features")
        return self

    def all_pipelines(self) -> list[Pipeline]:
        return list(dict.fromkeys(pipeline for text in self.pipelines for pipeline in self._parse(text)))

    def _parse(self, text: str) -> list[Pipeline]:
        return parse_pipelines(text, self.features, self.classifier)

    @property
    def keeps_inside(self) -> bool:
        return False

    def check(self, images: ImageSet) -> None:
        images.require_labels(1 if self.crop.to == "array" else 2, "class")
        critical = set(self.evaluator.critical)
        if critical != _PAPERS_CRITICAL and (unknown := critical - set(images.labels)):
            raise DemError(
                f"evaluator.critical names {min(unknown)!r}, which is not among: {', '.join(images.labels)}."
            )

    def conduct(self, images: ImageSet, run: Run) -> Outcome:
        announce_images(images)
        specimens = Specimens.of(images, self.preparation, self.crop, run.cache)
        design, folds, is_evidence = self._folds(specimens.table)

        from dem.report.board import Board
        from dem.report.classification import publish_classification

        pipelines = {pipeline.name: pipeline for pipeline in self.all_pipelines()}
        used = {self.profile, *self.grouping.features}.union(*(pipeline.families for pipeline in pipelines.values()))
        features = extract(specimens, {n: f for n, f in self.features.items() if n in used}, self.trainer, run.cache)
        inputs_of = partial(self._inputs, features, specimens, run.cache)
        trials = [self._trial(pipeline, inputs_of, features, folds, run.cache) for pipeline in pipelines.values()]
        leaderboard = Leaderboard.of(trials, folds, design, self.evaluator, is_evidence)
        candidates = self._candidates(leaderboard)
        kept, control = pipelines[candidates[0]], self.data.control
        values = {name: some.values[design.images] for name, some in features.items()}
        result = Classification(
            specimens=specimens,
            checks=Checks.of(images, self.preparation, run.cache),
            leaderboard=leaderboard,
            candidates=candidates,
            estimate=leaderboard.best_of(candidates),
            families=self.features,
            profile=values[self.profile] if self.profile else None,
            grouping=self.grouping.evaluate(values, leaderboard.labels, self.seed) if self.grouping.features else None,
            contrasts=leaderboard.against(control, candidates) if control and is_evidence else None,
        )

        run.write_table("leaderboard.csv", leaderboard.table)
        run.write_table("pairs.csv", leaderboard.pairs)
        run.write_table("held_out.csv", result.held_out())
        self._stored_model(kept, inputs_of(kept), specimens, leaderboard).save(run.folder)
        with Board(run) as board:
            finding = publish_classification(run, board, result)
            board.summary(result.metrics | {f"accuracy of {name}": a for name, a in leaderboard.table.accuracy.items()})
        return Outcome(run.folder, result.metrics, finding)

    def _folds(self, table: pd.DataFrame) -> tuple[Design, list[Fold], bool]:
        """The design, its folds, and whether they keep days whole. If none can, others serve to choose a model."""
        arrays = table.groupby("label").image.nunique()
        if not table.group.any() and table.image.duplicated().any() and arrays.min() > 1:
            table = table.assign(group=table.path)  # the deposits of an array stay together
        design = Design.of(table)
        if folds := self.evaluator.split(design):
            return design, folds, True
        design = Design.of(table.assign(day=""))
        if folds := self.evaluator.split(design):
            return design, folds, False
        counts = pd.Series(design.groups).groupby(table.label, sort=False).nunique()
        if len(few := counts[counts < 2]):
            raise DemError(
                f"Each class needs at least 2 {design.by}s, one to train on and one to test, and these have one:"
                f"{bullets(few.index)}Add more, or leave these classes out."
            )
        raise DemError("No split keeps the groups whole and every class in training. Add more groups.")

    def _inputs(self, features: dict[str, Features], specimens: Specimens, cache: Cache, pipeline: Pipeline) -> Inputs:
        blocks = [features[name].values for name in pipeline.families]
        return self.classifier[pipeline.classifier].inputs(blocks, specimens, self.trainer, cache, self.seed)

    def _trial(
        self,
        pipeline: Pipeline,
        inputs_of: Callable[[Pipeline], Inputs],
        features: dict[str, Features],
        folds: list[Fold],
        cache: Cache,
    ) -> Trial:
        classifier, inputs = self.classifier[pipeline.classifier], inputs_of(pipeline)
        network = inputs.tuner and (inputs.tuner.key, self.trainer.key())
        key = digest(classifier, inputs.values, inputs.family, network)

        def step(fold: Fold) -> Arrays:
            compute = partial(run_fold, classifier, inputs, fold)
            return cache.step("folds", (key, fold), compute, by_all_ranks=self.trainer.processes > 1)

        results = [step(fold) for fold in track(folds, pipeline.name, len(folds))]
        seconds = inputs.tuner.seconds if inputs.tuner else sum(features[name].seconds for name in pipeline.families)
        return Trial(pipeline.features, pipeline.classifier, results, seconds)

    def _candidates(self, leaderboard: Leaderboard) -> list[str]:
        """The pipelines to choose among, the best first.

        The border is a check, not a candidate, and so is the size of an image that is not cropped.
        """
        if self.keep:
            return [self._parse(self.keep)[0].name]
        table, checks = leaderboard.table, ["border", "size"] if self.crop.to == "image" else ["border"]
        return list(table.index[~table.features.isin(checks)]) or list(table.index)

    def _stored_model(
        self, kept: Pipeline, inputs: Inputs, specimens: Specimens, leaderboard: Leaderboard
    ) -> StoredModel:
        classifier, names, groups = (
            self.classifier[kept.classifier],
            leaderboard.design.labels,
            leaderboard.design.groups,
        )
        labels = pd.Index(names).get_indexer(specimens.table.label)
        facts = self.model_dump(include={"seed", "preparation", "crop"}) | {
            "features": {name: self.features[name].model_dump() for name in kept.families},
            "classifier": classifier.model_dump(),
            "labels": names,
            "temperature": fit_temperature(leaderboard.scores[kept.name], leaderboard.labels),
            "calibrated": leaderboard.is_evidence and len(leaderboard.labels) >= CALIBRATED_FROM,
        }
        parts = {
            "classifier": classifier.fit(inputs, Examples(np.arange(len(labels)), labels, groups, self.seed)),
            "novelty": fit_novelty(inputs, labels, groups, self.seed),
        }
        return StoredModel.for_images("classification", facts, parts, specimens.images)
