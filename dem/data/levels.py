"""Mapping the values of 8-bit files and of "deep" ones (more bits, or floats) to grey levels from 0 to 255."""

import math
from typing import Literal, Self

import cv2
import numpy as np
import pandas as pd

from dem.runs.settings import Settings

BitDepth = Literal[8, 10, 12, 14, 16]

WIDENING_FACTORS = 1, 4, 16, 64  # factors by which 8-bit pictures are saved as deeper ones, short of the full 16 bits
_FEW_LEVELS = 20  # an image with fewer is blank, or a mask
_EMPTY_CHANNEL = 0.12  # a channel below this share of the strongest holds next to nothing
_WELL_FILLED = 150  # an image that spans this many of the 256 grey levels needs no stretching
_MIN_WIDENED_LEVELS = 80  # fewer levels than that, evenly spaced, do not show that an 8-bit picture was widened


class Scale(Settings):
    """Maps pixels to 0-255: deep files by `black` and `step`, and 8-bit files by `offset` and `gain`.

    Attributes:
        black: The value of a deep file that becomes 0.
        step: The width of one grey level in a deep file's values; None if there are no deep files.
        whole: The deep files hold whole numbers.
        offset, gain: An 8-bit value becomes (value - offset) * gain.
    """

    black: float = 0
    step: float | None = None
    whole: bool = True
    offset: float = 0
    gain: float = 1

    @classmethod
    def between(cls, black: float, white: float, ranges: pd.DataFrame) -> Self:
        """Map `black` to `white` onto 0-255: in the deep files among `ranges` or, if none, in the 8-bit ones."""
        if not ranges.deep.any():
            return cls(offset=black, gain=256 / (white - black))
        return cls(black=black, step=(white - black) / 256, whole=bool(ranges.whole.all()))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8:
            if (self.offset, self.gain) == (0, 1):
                return pixels
            return cv2.LUT(pixels, np.rint((np.arange(256) - self.offset) * self.gain).clip(0, 255).astype(np.uint8))
        values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0) - np.float32(self.black)
        # Dropping low bits undoes every usual way of widening 8-bit data, which rounding does not.
        return np.clip(values / (self.step or 1), 0, 255).astype(np.uint8)

    def clips(self, ranges: pd.DataFrame) -> pd.Series:
        """Which of the images with these `ranges` reach beyond black or white by more than a few grey levels."""
        black = np.where(ranges.deep, self.black, self.offset)
        step = np.where(ranges.deep, self.step or 1, 1 / self.gain)
        return ((ranges.low - black) / step < -6) | ((ranges.high - black) / step > 256)

    @property
    def is_nominal(self) -> bool:
        """Whether it is the whole range of a usual bit depth, or 0 to 1."""
        size = 256 * (self.step or 1)
        fills_its_depth = not self.black and size == nominal_size(0.99 * size, self.whole)
        return fills_its_depth and (self.offset, self.gain) == (0, 1)

    @property
    def as_grey_range(self) -> str:
        """The value of `data.grey_range` that gives this scale."""
        black, size = (self.black, 256 * self.step) if self.step else (self.offset, 256 / self.gain)
        return f"[{black:.10g},{black + size:.10g}]"

    def __str__(self) -> str:
        if not self.step:
            return "8-bit"
        top = 256 * self.step + max(self.black, 0)
        return f"{math.log2(nominal_size(0.99 * top, True)):.0f}-bit" if self.whole else "floating point"

    @property
    def described(self) -> str:
        """The depth in words, with the values of black and white unless they are the usual ones."""
        if self.is_nominal and self.whole:
            return str(self)
        if not self.step and not self.offset:
            return f"{self}, brightened {self.gain:.2g} times"
        black, size = (self.black, 256 * self.step) if self.step else (self.offset, 256 / self.gain)
        return f"{self}, black at {black:.5g} and white at {black + size:.5g}"


def stretching_scale(value_range: dict[str, float]) -> Scale:
    """The scale that makes the darkest value in a `pixel_range` black, and the brightest white."""
    return _rounding_scale(value_range["low"], value_range["high"] - value_range["low"] or 1)


def as_uint8(pixels: np.ndarray) -> np.ndarray:
    """Stretch a deep image to 0-255. An 8-bit image stays as it is."""
    return pixels if pixels.dtype == np.uint8 else stretching_scale(pixel_range(pixels))(pixels)


def viewing_scale(value_range: dict[str, float]) -> Scale:
    """The scale for inspecting one deep image: its format's range if it fills most of that, or else its own."""
    low, high, gap = value_range["low"], value_range["high"], value_range["gap"]
    black, span = min(low, 0), high - low
    if not value_range["whole"]:
        is_usual = high - black <= 1 and (
            255 * span >= _WELL_FILLED or (255 * span >= _MIN_WIDENED_LEVELS and gap > 1 / 256)
        )
        return _rounding_scale(black, 1) if is_usual or not span else stretching_scale(value_range)
    step = nominal_size(high - black, whole=True) / 256
    if _MIN_WIDENED_LEVELS <= span / gap <= 255:  # an 8-bit picture that was widened
        return Scale(black=black if (high - black) / gap < 256 else low, step=gap)
    if span / step >= _WELL_FILLED or span < _FEW_LEVELS:
        return Scale(black=black, step=step)
    return Scale(black=low, step=(span + 1) / 256)


def _rounding_scale(black: float, span: float) -> Scale:
    return Scale(black=black - span / 510, step=span / 255, whole=False)


def nominal_size(high: float, whole: bool) -> float:
    """The range of the least bit depth that holds `high`; for fractions, 1 or else the next power of two."""
    if not whole:
        return 2.0 ** math.ceil(math.log2(max(high, 1)))
    return 2.0 ** max(8, 2 * math.ceil(int(high).bit_length() / 2))


def narrowed(pixels: np.ndarray) -> np.ndarray:
    """Undo the saving of an 8-bit picture as 16 bits, or as floats from 0 to 1. Other images stay as they are."""
    if pixels.dtype != np.uint16 and pixels.dtype.kind != "f":
        return pixels
    for factor in (257, 256) if pixels.dtype == np.uint16 else (1 / 255,):
        # A few pixels settle it for nearly every deep image.
        if all(_are_levels(values / np.float32(factor)) for values in (pixels[::37, ::37], pixels)):
            levels = np.rint(pixels / np.float32(factor)).astype(np.uint8)
            return levels if levels.any() else pixels  # heights in metres are all near level 0
    return pixels


def _are_levels(values: np.ndarray) -> bool:
    return bool((np.abs(values - np.rint(values).clip(0, 255)) < 1e-3).all())


def pixel_range(pixels: np.ndarray) -> dict[str, float | bool]:
    """What a grey scale needs to know of one image: its `low` and `high`, and the least `gap` between its levels.

    A few stuck or dead pixels are ignored.
    """
    values = pixels.ravel()[:: 1 + 3 * (pixels.size // 200_000)]  # a step that visits each channel
    values = np.sort(values[np.isfinite(values)], kind="stable" if values.itemsize < 3 else None)
    if not len(values):
        values = np.zeros(1)
    trimmed = min(20, len(values) // 200)
    values = values[trimmed : len(values) - trimmed]
    levels = values[np.append(True, values[1:] != values[:-1])].astype(np.float64)
    if len(levels) > _FEW_LEVELS:  # a row or a patch of such pixels has one value, far from all others
        body, outliers = levels[-2] - levels[1], len(values) // 50
        dead = levels[1] - levels[0] > body and values[outliers] > levels[0]
        stuck = levels[-1] - levels[-2] > body and values[-1 - outliers] < levels[-1]
        levels = levels[int(dead) : len(levels) - int(stuck)]
    low, high = float(levels[0]), float(levels[-1])
    return {
        "deep": pixels.dtype != np.uint8,
        "low": low,
        "high": high,
        "whole": pixels.dtype.kind != "f" or (high > 1 and bool((levels == np.rint(levels)).all())),
        "gap": float(np.diff(levels).min(initial=np.inf)),
    }


def is_one_channel(pixels: np.ndarray) -> bool:
    """Whether a colour image is a grey one that is shown in red, green or blue, or in a mix of two of them."""
    if pixels.ndim == 2:
        return False
    weakest, middle, strongest = np.sort(_channel_means(pixels))
    return bool(weakest < _EMPTY_CHANNEL * strongest and not _EMPTY_CHANNEL * strongest < middle < 0.95 * strongest)


def as_one_channel(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    return np.ascontiguousarray(pixels[..., _channel_means(pixels).argmax()])


def _channel_means(pixels: np.ndarray) -> np.ndarray:
    step = 1 + max(pixels.shape) // 64
    return np.nanmean(pixels[::step, ::step], axis=(0, 1))
