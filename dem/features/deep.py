"""Features of a frozen timm network."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from dem.features.backbone import Backbone
from dem.features.family import NetworkFamily
from dem.imaging.picture import Picture


class Deep(NetworkFamily):
    """What a frozen network sees in an image.

    Attributes:
        pooling: "plain" is the network's own embedding. "texture" is the mean and deviation, over the image, of
            each channel of every stage.
        views: Over how many turns and flips the features are averaged.
    """

    kind: str = "deep"
    backbone: Backbone = Backbone()
    size: PositiveInt = 224
    pooling: Literal["plain", "texture"] = "plain"
    views: int = Field(default=1, ge=1, le=8)

    def columns(self) -> list[str]:
        return self.network(load_weights=False).columns(self.size)

    def measure(self, picture: Picture) -> np.ndarray:
        return picture.resized(self.size)

    def key(self) -> object:
        return self.backbone.key(), self.model_copy(update={"backbone": None})  # not where its weights lie

    def network(self, load_weights: bool = True) -> Any:
        from dem.features.pooling import PooledNetwork

        return PooledNetwork(self.backbone.build(self.size, load_weights), self.pooling, self.views)
