"""The settings of the classification study, and its checks of the data. `analysis.py` does the work."""

from typing import Literal, Self

import pandas as pd
from pydantic import Field, NonNegativeInt, model_validator

from dem.data.images import ImageSet
from dem.data.specimens import Specimens
from dem.estimators.settings import AnyClassifier, Ridge
from dem.evaluation.cross_validation import CrossValidation, Fold, Splits
from dem.features.family import AnyFamily, Family, NetworkFamily
from dem.features.presets import families
from dem.labels.numbers import Numbers
from dem.report.wording import announce_images
from dem.runs.errors import DemError, bullets
from dem.runs.folder import Run
from dem.statistics.design import Design
from dem.studies.base import ImageStudy, Outcome
from dem.studies.classification.grouping import Grouping
from dem.studies.classification.pipelines import Pipeline, parse_pipelines
from dem.studies.lightning_settings import LightningSettings

_PAPERS_CRITICAL = {"small", "large"}  # on data without them, the report says how to name others


class ClassificationStudy(LightningSettings, ImageStudy):
    """By default, the best pipeline that we know.

    Attributes:
        features, classifier: The parts of the pipelines, by name.
        pipelines: Each as `parse_pipelines` reads it.
        keep: The pipeline that is stored and gives the run's accuracy; by default the best.
        evaluator: The folds.
        grouping: Clustering without the labels.
        learning_curve: Score the best CNN and the best handcrafted pipeline with less to train on, too.
        explain: For how many held-out specimens the report shows what carried the decision.
        profile: A family whose class means and their correlations are shown.
        paper: Whose method this is, for the methods paragraph.
    """

    name: str = "classify"
    features: dict[str, AnyFamily] = Field(default=families("densenet_texture", "densenet_detail", "dinov2_texture"))
    classifier: dict[str, AnyClassifier] = Field(default={"ridge": Ridge()})
    pipelines: tuple[str, ...] = Field(default=("all/ridge",), min_length=1)
    keep: str | None = None
    evaluator: CrossValidation = CrossValidation()
    grouping: Grouping = Grouping()
    learning_curve: bool = False
    explain: NonNegativeInt = 3
    profile: str | None = None
    paper: Literal["kim2012", "gorr2014", "sigdel2015"] | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [pipeline.name for pipeline in self.all_pipelines()]
        if not names:
            raise DemError(f"pipelines={list(self.pipelines)} takes none of the features. Name others, or all/ridge")
        if self.keep and self.kept not in names:
            raise DemError(f"keep={self.keep} is not among the pipelines: {', '.join(names)}")
        if unknown := {*self.grouping.features, self.profile} - {*self.features, None}:
            raise DemError(f"grouping.features or profile names {unknown.pop()!r}, which is not among the features")
        return self

    def all_pipelines(self) -> list[Pipeline]:
        return list(dict.fromkeys(pipeline for text in self.pipelines for pipeline in self._parse(text)))

    @property
    def kept(self) -> str | None:
        """The full name of `keep`."""
        return self.keep and next((pipeline.name for pipeline in self._parse(self.keep)), self.keep)

    def used_families(self) -> dict[str, Family]:
        used = {self.profile, *self.grouping.features}.union(*(pipeline.families for pipeline in self.all_pipelines()))
        return {name: family for name, family in self.features.items() if name in used}

    @property
    def uses_networks(self) -> bool:
        fine_tunes = not all(pipeline.families for pipeline in self.all_pipelines())
        return fine_tunes or any(isinstance(family, NetworkFamily) for family in self.used_families().values())

    def _parse(self, text: str) -> list[Pipeline]:
        return parse_pipelines(text, self.features, self.classifier)

    @property
    def keeps_inside(self) -> bool:
        return False

    @property
    def measures_deposit(self) -> bool:
        return False

    def check(self, images: ImageSet) -> None:
        images.require_labels(2, "class")
        critical = set(self.evaluator.critical)
        if critical != _PAPERS_CRITICAL and (unknown := critical - set(images.labels)):
            raise DemError(
                f"evaluator.critical names {min(unknown)!r}, which is not among: {', '.join(images.labels)}."
            )

    def conduct(self, images: ImageSet, run: Run) -> Outcome:
        announce_images(self.in_classes(images))
        specimens = Specimens.of(images, self.preparation, self.crop, run.cache)
        splits = self._splits(specimens)
        from dem.studies.classification.analysis import conduct

        return conduct(self, specimens, splits, run)

    def numbers(self, labels: pd.Series) -> Numbers | None:
        """Their values, if a number is the target."""
        return None

    def in_classes(self, images: ImageSet) -> ImageSet:
        """With the labels by which folds are stratified, and photographs are compared."""
        return images

    def _folds(self, design: Design) -> list[Fold]:
        return self.evaluator.split(design)

    def _splits(self, specimens: Specimens) -> Splits:
        """If no folds can keep days whole, others serve to choose a model."""
        table, numbers = specimens.table, self.numbers(specimens.table.label)
        table = table.assign(label=self.in_classes(specimens.images).table.label.to_numpy()[table.image])
        is_own_slide = (table.group == table.path).all() and self.crop.to == "array"
        if is_own_slide and not numbers and table.groupby("label").path.nunique().min() < 2:
            table = table.assign(group="")  # a class's only slide cannot be held out
        for is_evidence in (True, False):
            design = Design.of(table if is_evidence else table.assign(day=""))
            if folds := self._folds(design):
                truth = numbers.values if numbers else pd.Index(design.labels).get_indexer(table.label)
                return Splits(design, folds, is_evidence, truth)
        if numbers:
            raise DemError(f"A number needs at least 3 {design.by}s, or 2 that each hold several values. Add more.")
        counts = pd.Series(design.groups).groupby(table.label, sort=False).nunique()
        if len(few := counts[counts < 2]):
            raise DemError(
                f"Each class needs at least 2 {design.by}s, one to train on and one to test, and these have one:"
                f"{bullets(few.index)}Add more, or leave these classes out."
            )
        raise DemError("No split keeps the groups whole and every class in training. Add more groups.")
