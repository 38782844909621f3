"""A photograph, and the forms of it that are measured: grey, without its background, or resized."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from dem.imaging.arrays import kernel
from dem.imaging.background import Method, subtract_background, subtract_within
from dem.imaging.threshold import foreground_threshold
from dem.runs.settings import Settings, Share
from dem.runs.shipped import VAQ

Polarity = Literal["bright", "dark"]
# How a deposit is outlined. "rim" needs the rim of a drop, and "hull" also accepts the hull of scattered objects.
# "edges" is the hull of the strongest edges, which the oldest stored models use.
OutlineMethod = Literal["rim", "hull", "edges"]


@dataclass(frozen=True)
class FlatImage:
    """An image without its background.

    Attributes:
        pixels: uint8, a bright deposit on black.
        threshold: The foreground lies above this grey level.
        usable: False at the pixels that the user has left out; None if there are none.
        region: The usable pixels of the chosen part of the deposit; None for the whole image.
        deposit: True inside the outline, outside which the pixels are 0; None if none is used.
    """

    pixels: np.ndarray
    threshold: int
    usable: np.ndarray | None = None
    region: np.ndarray | None = None
    deposit: np.ndarray | None = None

    def foreground(self, factor: float = 1) -> np.ndarray:
        above = self.pixels > int(self.threshold * factor)
        return above if self.usable is None else above & self.usable


class Preparation(Settings):
    """How the background is subtracted, and the foreground found.

    Attributes:
        method, radius: As in `dem.subtract_background`.
        threshold_floor: The lowest threshold.
        highlights: The share of bright pixels that is capped before Otsu's method.
    """

    method: Method = VAQ["preparation"]["method"]
    radius: PositiveFloat = VAQ["preparation"]["radius"]
    threshold_floor: int = Field(default=15, ge=0, le=254)
    highlights: Share = 0.01

    def threshold(self, values: np.ndarray) -> int:
        """The grey level above which these uint8 values are foreground."""
        return foreground_threshold(values, self.threshold_floor, self.highlights)


@dataclass(frozen=True)
class Picture:
    """A uint8 image, grey or RGB, with its masks. Each form of it is computed when it is first asked for.

    Attributes:
        usable, region, deposit: As in `FlatImage`.
        frame: The height and width of the middle part that is resized for a feature; None for all. Pictures with
            one pixel size and one frame are resized to one physical scale, whatever their fields of view.
        outline_method: How the deposit is located where a feature needs its outline.
        frame_background: The background is estimated from the whole image, even from pixels that are left out.
        pixel_size_um: The side of a pixel; None if it is not known.
        drawn: The mask that the user drew for this image, if there is one.
    """

    pixels: np.ndarray
    polarity: Polarity = "bright"
    preparation: Preparation = Preparation()  # noqa: RUF009  (it is frozen)
    usable: np.ndarray | None = None
    region: np.ndarray | None = None
    frame: tuple[int, int] | None = None
    deposit: np.ndarray | None = None
    outline_method: OutlineMethod = "rim"
    frame_background: bool = False
    pixel_size_um: float | None = None
    drawn: np.ndarray | None = None

    @classmethod
    def from_flat(cls, flat: FlatImage) -> "Picture":
        """Wrap an image whose background has been subtracted already."""
        picture = cls(flat.pixels)
        vars(picture)["flat"] = flat
        return picture

    @cached_property
    def grey(self) -> np.ndarray:
        return to_grey(self.pixels)

    @cached_property
    def bright(self) -> np.ndarray:
        """The grey image, inverted if need be so that the deposit is brighter than its substrate."""
        return self.grey if self.polarity == "bright" else 255 - self.grey

    @cached_property
    def flat(self) -> FlatImage:
        settings, bright = self.preparation, self.bright
        counted = intersect_masks(self.deposit, self.usable)
        if counted is None or self.frame_background:
            pixels = subtract_background(bright, settings.radius, settings.method)
        else:
            pixels = subtract_within(bright, self.deposit, counted, settings.radius, settings.method)
        threshold = settings.threshold(pixels if counted is None else pixels[counted])
        return FlatImage(pixels, threshold, self.usable, self.region, self.deposit)

    @cached_property
    def shown(self) -> np.ndarray:
        """The RGB image, with one flat colour outside the region."""
        rgb = self.pixels if self.pixels.ndim == 3 else cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2RGB)
        if self.region is None or self.region is self.usable:  # what is left out has been filled in already
            return rgb
        return np.where(self.region[..., None], rgb, np.uint8(0 if self.polarity == "bright" else 255))

    @cached_property
    def framed(self) -> np.ndarray:
        """The middle of `shown`, in the size of the frame. A picture that is too small is mirrored to fill it."""
        if self.frame is None:
            return self.shown
        height, width = self.frame
        spare = np.subtract(self.pixels.shape[:2], self.frame)
        (top, left), (above, beside) = spare.clip(0) // 2, (-spare).clip(0)
        middle = self.shown[top : top + height, left : left + width]
        margins = above // 2, above - above // 2, beside // 2, beside - beside // 2
        return cv2.copyMakeBorder(middle, *margins, cv2.BORDER_REFLECT) if any(margins) else middle

    def resized(self, size: int) -> np.ndarray:
        """The `framed` image, resized to a square of `size` pixels a side."""
        shrinks = min(self.framed.shape[:2]) >= size
        return cv2.resize(self.framed, (size, size), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)

    def crop(self, x: int, y: int, width: int, height: int) -> "Picture":
        if (height, width) == self.pixels.shape[:2]:
            return self
        window = np.s_[y : y + height, x : x + width]
        usable = None if self.usable is None else self.usable[window]
        region = usable if self.region is None or self.region is self.usable else self.region[window]
        frame = self.frame and (min(self.frame[0], height), min(self.frame[1], width))
        deposit, drawn = (None if mask is None else mask[window] for mask in (self.deposit, self.drawn))
        pixels = np.ascontiguousarray(self.pixels[window])
        return replace(self, pixels=pixels, usable=usable, region=region, deposit=deposit, drawn=drawn, frame=frame)


def intersect_masks[Mask: (np.ndarray, np.ndarray | None)](first: Mask, second: np.ndarray | None) -> Mask:
    """The intersection of two masks, where None stands for a mask that is true everywhere."""
    return second if first is None else first if second is None else first & second


def grey_or_rgb(image: np.ndarray) -> np.ndarray:
    """Drop the alpha channel of an image, if it has one."""
    if image.ndim == 3:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    return np.ascontiguousarray(image)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """The rounded mean of the channels of a uint8 image."""
    return pixels if pixels.ndim == 2 else _means_of_three(pixels.ravel()).reshape(pixels.shape[:2])


@kernel
def _means_of_three(values: np.ndarray) -> np.ndarray:
    means = np.empty(len(values) // 3, np.uint8)
    for i in range(len(means)):
        means[i] = np.uint16(1 + values[3 * i] + values[3 * i + 1] + values[3 * i + 2]) // np.uint16(3)
    return means


def halved(pixels: np.ndarray, least: int) -> np.ndarray:
    """Halve an image while its longer side stays at `least` or more. Halving is far faster than any other resizing."""
    while max(pixels.shape[:2]) >= 2 * least and min(pixels.shape[:2]) >= 2:
        even = pixels[: pixels.shape[0] // 2 * 2, : pixels.shape[1] // 2 * 2]
        pixels = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def reduced(pixels: np.ndarray, longest: int) -> np.ndarray:
    """Shrink an image, in proportion, so that no side is over `longest`."""
    factor = min(1, longest / max(pixels.shape[:2]))
    size = [max(round(side * factor), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
