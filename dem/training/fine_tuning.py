"""The settings of fine-tuning a timm network."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from dem.data.augmentation import FLIPS_AND_GAMMA
from dem.nn.backbone import Backbone
from dem.runs.lazy_config import LazyConfig
from dem.runs.settings import Settings
from dem.runs.shipped import VAQ, shipped


def _without_a_rate(optimizer: LazyConfig) -> LazyConfig:
    if "lr" in optimizer.model_dump():
        raise ValueError("each group of layers has its own `lr`; set learning_rate and head_learning_rate instead")
    return optimizer


Optimizer = Annotated[LazyConfig, AfterValidator(_without_a_rate)]
OUR_MODULE = LazyConfig(shipped("module/patch_classifier"))
ADAMW = LazyConfig(shipped("optimizer/adamw"))


class FineTuning(Settings):
    """What is trained of a backbone, and how.

    Attributes:
        trained_stages: How many of the last stages are trained with the head; 1 is DenseNet's last dense block.
            With "all", images are augmented afresh in each epoch.
        pooling: What the module's head reads: "plain" is the network's embedding, and "texture" adds the mean and
            deviation of every stage. "auto" is "texture" if no stage is trained.
        views: Unless all is trained, the frozen layers run once, on this many fixed views. The first is the image
            itself. By default there is a second if a stage is trained, or the augmentation is a user's.
        label_smoothing: The share of each label that the loss spreads over all classes.
        validation: The share of the training droplets that gives the validation curves, where there are enough.
        module: The LightningModule. It gets those of the arguments of `dem.PatchClassifier` that it takes.
        optimizer: The optimiser, which gets the module's parameter groups.
        augmentation: An albumentations pipeline that keeps an image's shape and type.
    """

    backbone: Backbone = Backbone()
    trained_stages: NonNegativeInt | Literal["all"] = 1
    pooling: Literal["auto", "plain", "texture"] = "auto"
    views: PositiveInt | None = None
    epochs: PositiveInt = VAQ["model"]["epochs"]
    batch_size: PositiveInt = VAQ["model"]["batch_size"]
    learning_rate: PositiveFloat = VAQ["model"]["learning_rate"]
    head_learning_rate: PositiveFloat = VAQ["model"]["head_learning_rate"]
    label_smoothing: float = Field(default=0, ge=0, lt=1)
    validation: float = Field(default=0.1, ge=0, le=0.5)
    module: LazyConfig = OUR_MODULE
    optimizer: Optimizer = ADAMW
    augmentation: LazyConfig = FLIPS_AND_GAMMA

    @property
    def stored_views(self) -> int:
        if self.trained_stages == "all":
            return 1
        augments = self.trained_stages or self.augmentation != FLIPS_AND_GAMMA
        return self.views or (2 if augments else 1)

    def for_prediction(self) -> Self:
        """These settings without what only training needs, so that a stored model asks no trust for that."""
        return self.model_copy(update={"views": 1, "optimizer": ADAMW, "augmentation": FLIPS_AND_GAMMA})
