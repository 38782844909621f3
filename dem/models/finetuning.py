"""The settings of fine-tuning a timm network."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from dem.features.backbone import Backbone
from dem.runs.settings import Settings


class FineTuning(Settings):
    """What is trained of a backbone, and how.

    Attributes:
        trained_stages: How many of the last stages are trained with the head; 1 is DenseNet's last dense block.
            With "all", images are augmented afresh in each epoch.
        views: Otherwise the frozen layers run once, on this many fixed views. The first is the image itself.
    """

    backbone: Backbone = Backbone()
    trained_stages: NonNegativeInt | Literal["all"] = 1
    views: PositiveInt = 2
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 3e-4
    head_learning_rate: PositiveFloat = 3e-3
