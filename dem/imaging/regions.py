"""Which pixels of a photograph count."""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from dem.imaging.deposit import filled_outline, locate_deposit
from dem.imaging.picture import reduced
from dem.runs.settings import Settings


class Regions(Settings):
    """The parts of each image that are analysed.

    Attributes:
        exclude: Rectangles (x, y, width, height) to leave out. A negative x or y counts from the far edge.
        region: The whole image, or the located deposit, its centre or its rim.
        centre: How far the centre reaches towards the outline.
    """

    exclude: tuple[tuple[int, int, PositiveInt, PositiveInt], ...] = ()
    region: Literal["image", "deposit", "centre", "rim"] = "image"
    centre: float = Field(default=0.7, gt=0, lt=1)

    def usable(self, height: int, width: int, mask: np.ndarray | None) -> np.ndarray | None:
        """False in the rectangles and where `mask` is False; None if nothing is left out."""
        if not self.exclude:
            return mask
        usable = np.ones((height, width), bool) if mask is None else mask.copy()
        for x, y, across, down in self.exclude:
            left, top = x + width * (x < 0), y + height * (y < 0)
            usable[max(top, 0) : max(top + down, 0), max(left, 0) : max(left + across, 0)] = False
        return usable

    def chosen(self, pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray | None:
        """The usable pixels of the region; None for all of the image."""
        if self.region == "image":
            return usable
        outline = locate_deposit(pixels)
        whole, inner = (filled_outline(outline, pixels.shape, scale) for scale in (1, self.centre))
        part = {"deposit": whole, "centre": inner, "rim": whole & ~inner}[self.region]
        return part if usable is None else part & usable


def fill_in(pixels: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Paint over what is left out with a blur of its surroundings, so that it reaches no filter or network."""
    weight = reduced(usable.astype(np.float32), 64)
    sums = np.atleast_3d(reduced((np.atleast_3d(pixels) * usable[..., None]).astype(np.float32), 64))
    small = np.rint(sums / np.maximum(weight, 1e-6)[..., None]).astype(np.uint8)
    small = cv2.inpaint(small, (weight < 0.5).view(np.uint8), 3, cv2.INPAINT_NS)
    blur = cv2.resize(small, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.copyTo(pixels, usable.view(np.uint8), blur)
