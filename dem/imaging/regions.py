"""Choose which pixels of a photograph are analysed, and paint over those that are left out."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from dem.imaging.outline import filled
from dem.imaging.picture import intersect_masks, reduced
from dem.runs.settings import Settings

OUTLINED_REGIONS = "deposit", "centre", "rim"  # the regions that need an outline


class Regions(Settings):
    """The parts of each image that are analysed.

    Attributes:
        exclude: Rectangles (x, y, width, height) to leave out. A negative x or y counts from the far edge.
        region: The whole "image"; the "field" without its scale bar; or the located "deposit", its "centre" or
            its "rim". A study settles "auto" once for its images, as the deposit or the field.
        centre: The share of the way to the outline that belongs to the centre.
    """

    exclude: tuple[tuple[int, int, PositiveInt, PositiveInt], ...] = ()
    region: Literal["auto", "image", "field", "deposit", "centre", "rim"] = "auto"
    centre: float = Field(default=0.7, gt=0, lt=1)

    def usable(self, shape: Sequence[int], mask: np.ndarray | None) -> np.ndarray | None:
        """A mask that is False in the excluded rectangles and wherever `mask` is; None if nothing is left out."""
        height, width = shape
        boxes = [(x + width * (x < 0), y + height * (y < 0), across, down) for x, y, across, down in self.exclude]
        return intersect_masks(mask, outside_boxes(boxes, shape))

    def part(self, outline: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """The mask of the chosen region in a deposit with this outline."""
        if self.region == "deposit":
            return filled(outline, shape)
        inner = filled(outline, shape, self.centre)
        return inner if self.region == "centre" else filled(outline, shape) & ~inner


def outside_boxes(boxes: Sequence[Sequence[int]] | np.ndarray, shape: Sequence[int]) -> np.ndarray | None:
    """A mask that is False in each box (x, y, width, height); None if there are no boxes."""
    if not len(boxes):
        return None
    outside = np.ones(shape, bool)
    for x, y, width, height in boxes:
        outside[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = False
    return outside


def fill_boxes(pixels: np.ndarray, boxes: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
    """Like `paint_over`, for a few small boxes that lie close together. It reads their near surroundings alone."""
    if (outside := outside_boxes(boxes, pixels.shape[:2])) is None:
        return pixels
    x, y, width, height = np.transpose(boxes)
    window = np.s_[max(y.min() - 16, 0) : (y + height).max() + 16, max(x.min() - 16, 0) : (x + width).max() + 16]
    clean = pixels.copy()
    clean[window] = paint_over(pixels[window], outside[window], side=24)
    return clean


def paint_over(pixels: np.ndarray, usable: np.ndarray, side: int = 64) -> np.ndarray:
    """Paint over what is left out with a blur of its surroundings, so that it reaches no filter or network."""
    weight = reduced(usable.astype(np.float32), side)
    sums = np.atleast_3d(reduced((np.atleast_3d(pixels) * usable[..., None]).astype(np.float32), side))
    small = np.rint(sums / np.maximum(weight, 1e-6)[..., None]).astype(np.uint8)
    small = cv2.inpaint(small, (weight < 0.5).view(np.uint8), 3, cv2.INPAINT_NS)
    blur = cv2.resize(small, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.copyTo(pixels, usable.view(np.uint8), blur)
