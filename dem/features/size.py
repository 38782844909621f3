"""The size of a located deposit."""

import numpy as np

from dem.features.family import Family
from dem.imaging.picture import Picture


class Size(Family):
    """The pixel count of the crop, before any resizing (Kim et al. 2012)."""

    kind: str = "size"

    def columns(self) -> list[str]:
        return ["pixel_count"]

    def measure(self, picture: Picture) -> np.ndarray:
        return np.array([picture.pixels.shape[0] * picture.pixels.shape[1]])
