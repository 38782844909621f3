"""The classification study with a number as its target."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from dem.data.images import ImageSet
from dem.data.simulators.doses import DoseSimulator
from dem.data.source import ImageSource
from dem.evaluation.cross_validation import CrossValidation, Fold
from dem.features.family import AnyFamily
from dem.features.presets import families
from dem.labels.numbers import Numbers, quantile_bins
from dem.runs.errors import DemError
from dem.statistics.design import Design
from dem.studies.classification.study import ClassificationStudy

_NETWORKS = "densenet_stages", "densenet_detail", "dinov2_texture", "densenet", "dinov2", "convnext"
_HANDCRAFTED = "intensity", "glcm", "fractal", "colour", "lbp", "gabor"
_FEWEST_IMAGES = 6
_MOST_RANGES = 8


class RegressionStudy(ClassificationStudy):
    """Estimates a number, such as a dose. `ClassificationStudy` has the attributes; a `classifier` is a regressor."""

    main_metric = "mae"

    name: str = "regress"
    data: ImageSource = ImageSource(simulator=DoseSimulator())
    features: dict[str, AnyFamily] = Field(default=families(*_NETWORKS, *_HANDCRAFTED))
    pipelines: tuple[str, ...] = Field(
        default=("all/ridge", "cnn/ridge", "handcrafted/ridge", "each/ridge"), min_length=1
    )
    evaluator: CrossValidation = CrossValidation(repeats=3)
    explain: NonNegativeInt = 0

    @property
    def kept(self) -> str | None:
        """Ridge on all families already chooses among them, inside each fold."""
        pipelines = self.all_pipelines()
        of_all = [pipeline.name for pipeline in pipelines if pipeline.families == tuple(self.features)]
        only_ridge = all(self.classifier[pipeline.classifier].kind == "ridge" for pipeline in pipelines)
        return super().kept or (of_all[0] if only_ridge and len(of_all) == 1 else None)

    def check(self, images: ImageSet) -> None:
        if len(images.factor_names) > 1:
            raise DemError(f"regress estimates one number. Name it alone, as in data.label={images.factor_names[1]}.")
        if self.grouping.features or self.profile or self.evaluator.critical or self.data.control or self.explain:
            raise DemError(
                "grouping, profile, explain, evaluator.critical and data.control need classes. Leave them out."
            )
        images.require_labels(1, "value")
        if len(np.unique(self.numbers(images.table.label).values)) < 2 or len(images) < _FEWEST_IMAGES:
            raise DemError(f"Estimating a number takes at least {_FEWEST_IMAGES} images, of 2 values. Add more.")

    def numbers(self, labels: pd.Series) -> Numbers:
        try:
            return Numbers.read(labels.tolist())
        except DemError as error:
            place = self.data.manifest or self.data.root or "the simulator"
            raise DemError(
                f"regress needs a number as each label of {place}, and {error} data.label picks another column."
            ) from error

    def in_classes(self, images: ImageSet) -> ImageSet:
        """Many values are put in a few ranges."""
        labels, values = images.table.label, self.numbers(images.table.label).values
        place = quantile_bins(values, most=int(np.clip(len(values) // 3, 2, _MOST_RANGES)))
        ends = labels.iloc[np.argsort(values)].groupby(np.sort(place)).agg(["first", "last"])
        names = ends["first"].where(ends["first"] == ends["last"], ends["first"] + " to " + ends["last"])
        return replace(images, table=images.table.assign(label=names.to_numpy()[place]))

    def _folds(self, design: Design) -> list[Fold]:
        """A value need not be in training to be estimated, as where each has a single flask."""
        if folds := self.evaluator.split(design):
            return folds
        return self.evaluator.split(design.as_one_label()) if design.strata > 2 else []
