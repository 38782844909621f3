"""The settings of the texture study, and its checks of the data. `analysis.py` does the work."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from dem.data.images import ImageSet
from dem.data.sampling import PatchSampler
from dem.data.specimens import Cropping
from dem.features.family import AnyFamily
from dem.features.presets import PATCH_FAMILIES
from dem.report.wording import announce_design, announce_images
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.statistics.factorial import Factorial
from dem.studies.base import ImageStudy, Outcome
from dem.studies.lightning_settings import LightningSettings
from dem.studies.texture.evaluator import TextureEvaluator
from dem.studies.texture.pseudo_labels import PseudoLabelClustering


class TextureStudy(LightningSettings, ImageStudy):
    """Samples patches, clusters them, and compares the variants.

    Attributes:
        sampling: Which patches are kept.
        model: The network, and its rounds.
        features: The baselines: each family's features of the patches are clustered too.
        evaluator: The LCFD and the tests.
        save: With "maps", every image is painted by its clusters, under `images/`.
        map_step: The most pixels between two windows of a map. None takes about 36 windows an image.
    """

    main_metric = "holdout_accuracy"
    min_droplets: ClassVar[int] = 4  # of each variant

    name: str = "vaq"
    sampling: PatchSampler = PatchSampler()
    model: PseudoLabelClustering = PseudoLabelClustering()
    features: dict[str, AnyFamily] = Field(default=PATCH_FAMILIES)
    evaluator: TextureEvaluator = TextureEvaluator()
    save: tuple[Literal["maps"], ...] = ()
    map_step: PositiveInt | None = None

    @field_validator("crop")
    @classmethod
    def _keeps_drops_whole(cls, crop: Cropping) -> Cropping:
        if crop.to not in ("image", "array"):
            raise ValueError("this study samples its own patches, so crop.to is image or array; see data.region")
        return crop

    def starts_from_labels(self, images: ImageSet) -> bool:
        return self.model.init == "labels" and bool(images.labels)

    def check(self, images: ImageSet) -> None:
        images.require_size(self.sampling.size, "sampling.size")
        images.require_crossed_factors()
        if images.table.label.nunique() > 1 or self.starts_from_labels(images):
            images.require_labels(self.min_droplets, "variant")
        elif len(images) < self.min_droplets:
            raise DemError(
                f"The study needs at least {self.min_droplets} droplets, and found {len(images)}. Add images."
            )

    def conduct(self, images: ImageSet, run: Run) -> Outcome:
        announce_images(images)
        announce_design(images, Factorial.of(images.table, images.factor_names))
        from dem.studies.texture.analysis import conduct

        return conduct(self, images, run)
