"""What an image shows apart from its deposit. If this tells the labels apart, the set-up differs between them."""

import numpy as np

from dem.features.family import Family
from dem.imaging.deposit import corners
from dem.imaging.picture import Picture


class Border(Family):
    """The colour and grain of the four corners. Their median is taken, so a scale bar in one does not count."""

    kind: str = "border"
    whole_image = True

    def columns(self) -> list[str]:
        return ["border_red", "border_green", "border_blue", "border_sd", "border_grain"]

    def measure(self, picture: Picture) -> np.ndarray:
        squares = corners(np.atleast_3d(picture.pixels)).astype(np.float32)
        colour, grey = np.broadcast_to(squares.mean(axis=(1, 2)), (4, 3)), squares.mean(axis=3)
        grain = np.abs(grey - np.roll(grey, 1, axis=2)).mean(axis=(1, 2))
        return np.median(np.column_stack([colour, grey.std(axis=(1, 2)), grain]), axis=0)
