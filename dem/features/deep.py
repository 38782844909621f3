"""Features of a frozen timm network."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from dem.features.family import Family, NetworkFamily
from dem.imaging.picture import Picture
from dem.nn.backbone import Backbone


class Deep(NetworkFamily):
    """What a frozen network sees in an image.

    Attributes:
        pooling: "plain" is the network's own embedding. "texture" is the mean and deviation, over the image, of
            each channel of every stage. "radam" is `dem.nn.radam.radam` of the stages.
        stages: Only this many of the first are computed and pooled.
        zoom: The network sees a mosaic of parts from all over the image, at this many times the resolution.
        views: Over how many turns and flips the features are averaged.
    """

    kind: str = "deep"
    backbone: Backbone = Backbone()
    size: PositiveInt = 224
    pooling: Literal["plain", "texture", "radam"] = "plain"
    stages: PositiveInt | None = None
    zoom: PositiveInt = 1
    views: int = Field(default=1, ge=1, le=8)

    def columns(self) -> list[str]:
        return self.network(load_weights=False).columns(self.size)

    def measure(self, picture: Picture) -> np.ndarray:
        if self.zoom == 1:
            return picture.resized(self.size)
        large = picture.resized(self.size * self.zoom)
        # The mosaic is made of the middle of each quarter.
        half = self.size // 2
        starts = [len(large) * (1 + 2 * side) // 4 - half // 2 for side in (0, 1)]
        kept = np.r_[starts[0] : starts[0] + half, starts[1] : starts[1] + self.size - half]
        return large[np.ix_(kept, kept)]

    def key(self) -> object:
        return self.backbone.key(), self.model_dump(exclude={"backbone"})  # the weights, and not where they lie

    def network(self, load_weights: bool = True) -> Any:
        from dem.nn.pooling import PooledNetwork
        from dem.nn.streamlining import streamline

        encoder = streamline(self.backbone.build(self.size, load_weights))
        return PooledNetwork(encoder, self.pooling, self.views, self.stages)


def scale_choices(families: Sequence[Family]) -> np.ndarray:
    """The weights (choices, families) among which each fold chooses.

    Where one network is used both whole and zoomed, the zoomed family gets none, half or all of their weight.
    """
    zoomed = np.array([isinstance(family, Deep) and family.zoom > 1 for family in families], bool)
    networks = [family.backbone.name if isinstance(family, Deep) else "" for family in families]
    whole = ~zoomed & np.isin(networks, np.compress(zoomed, networks))
    if not whole.any():
        return np.ones((1, len(families)))
    return np.array([np.select([zoomed, whole], [share, 1 - share], 1) for share in (0, 0.5, 1)])
