"""Classification: which features tell the classes apart, and a model to identify new samples."""

from typing import Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from dem.data.images import ImageSet
from dem.data.specimens import Cropping, Specimens
from dem.evaluation.design import Design
from dem.evaluation.grouping import Grouping
from dem.evaluation.validation import CrossValidation, Splits
from dem.features.family import AnyFamily, Family, NetworkFamily
from dem.features.presets import families
from dem.models.classifiers import AnyClassifier, Ridge
from dem.report.wording import announce_images
from dem.runs.errors import DemError, bullets
from dem.runs.folder import Run
from dem.studies.base import ImageStudy, Outcome
from dem.studies.classification.pipelines import Pipeline, parse_pipelines
from dem.studies.trains import Trains

_PAPERS_CRITICAL = {"small", "large"}  # on data without them, the report says how to name others


class ClassificationStudy(Trains, ImageStudy):
    """By default, the best pipeline that we know.

    Attributes:
        crop: What is measured in an image.
        features, classifier: The parts of the pipelines, by name.
        pipelines: Each as `parse_pipelines` reads it.
        keep: The pipeline that is stored and gives the run's accuracy; by default the best.
        evaluator: The folds.
        grouping: Clustering without the labels.
        profile: A family whose class means and their correlations are shown.
        paper: Whose method this is, for the methods paragraph.
    """

    name: str = "classify"
    crop: Cropping = Cropping()
    features: dict[str, AnyFamily] = Field(default=families("densenet_texture", "densenet_detail", "dinov2_texture"))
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
        return self.keep and self._parse(self.keep)[0].name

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
        splits = self._splits(specimens.table)
        from dem.studies.classification.analysis import conduct

        return conduct(self, specimens, splits, run)

    def _splits(self, table: pd.DataFrame) -> Splits:
        """If no folds can keep days whole, others serve to choose a model."""
        arrays = table.groupby("label").image.nunique()
        if not table.group.any() and table.image.duplicated().any() and arrays.min() > 1:
            table = table.assign(group=table.path)  # the deposits of an array stay together
        design = Design.of(table)
        if folds := self.evaluator.split(design):
            return Splits(design, folds, is_evidence=True)
        design = Design.of(table.assign(day=""))
        if folds := self.evaluator.split(design):
            return Splits(design, folds, is_evidence=False)
        counts = pd.Series(design.groups).groupby(table.label, sort=False).nunique()
        if len(few := counts[counts < 2]):
            raise DemError(
                f"Each class needs at least 2 {design.by}s, one to train on and one to test, and these have one:"
                f"{bullets(few.index)}Add more, or leave these classes out."
            )
        raise DemError("No split keeps the groups whole and every class in training. Add more groups.")
