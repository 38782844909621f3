"""From a photograph to a flat image and its foreground."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from dem.data.images import ImageSet
from dem.imaging.background import Method, subtract_background
from dem.imaging.threshold import foreground_threshold
from dem.runs.cache import Cache
from dem.runs.settings import Settings, Share


@dataclass(frozen=True)
class FlatImage:
    pixels: np.ndarray  # uint8, a bright deposit on black
    threshold: int

    def foreground(self, factor: float = 1) -> np.ndarray:
        return self.pixels > int(self.threshold * factor)


class Preparation(Settings):
    method: Method = "paraboloid"
    radius: PositiveFloat = 50
    threshold_floor: int = Field(default=15, ge=0, le=254)
    highlights: Share = 0.01

    def flatten(self, images: ImageSet, index: int, cache: Cache) -> FlatImage:
        def compute() -> dict[str, object]:
            pixels = subtract_background(images.grey(index), self.radius, self.method)
            return {
                "pixels": pixels,
                "threshold": foreground_threshold(pixels, self.threshold_floor, self.highlights),
            }

        step = cache.step("flat", (images.key(index), self), compute)
        return FlatImage(step["pixels"], int(step["threshold"]))
