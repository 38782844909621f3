"""What is decided once for a data set: its grey scale, and whether deposits are bright or dark."""

from typing import Literal

import cv2
import numpy as np
import pandas as pd

from dem.runs.settings import Settings

BitDepth = Literal[8, 10, 12, 14, 16]

_FILLED = 150  # of the 256 grey levels: a set that spans as many keeps the scale of its bit depth
_DIM = 80  # fewer levels than that, evenly spaced, do not show that 8-bit pictures were widened
_BLANK = 20  # a set that spans fewer is only noise


class Scale(Settings):
    """Maps pixels to 0-255.

    Attributes:
        black: The value of a deep file that becomes 0.
        bits: The depth that whole numbers use.
        step: How many of those make a grey level, if that does not follow from `bits`.
        white: How far above black fractional values become 255.
        gain: For 8-bit files.
    """

    black: float = 0
    bits: int | None = None
    step: float | None = None
    white: float | None = None
    gain: float = 1

    @classmethod
    def of(cls, ranges: pd.DataFrame, bit_depth: int | None = None) -> "Scale":
        """The scale of the images whose `pixel_range`s are the rows of `ranges`."""
        deep = ranges[ranges.deep]
        if deep.empty:
            high, span = ranges.high.max(), (ranges.high - ranges.low).max()
            return cls(gain=255 / high) if not bit_depth and high < _FILLED and span >= _BLANK else cls()
        low, high = float(deep.low.min()), float(deep.high.max())
        black, span = min(low, 0), high - low
        if bit_depth:
            return cls(black=black, bits=bit_depth)
        if not deep.whole.all():
            is_usual = high - black <= 1 and (255 * span >= _FILLED or (255 * span >= _DIM and deep.gap.min() > 0.0039))
            return cls(black=black, white=1) if is_usual or not span else cls(black=low, white=span)

        bits = max(8, 2 * -(-int(high - black).bit_length() // 2))
        usual, gap = 2 ** (bits - 8), float(deep.gap.min())
        if _DIM <= span / gap <= 255:  # 8-bit pictures that were widened
            black = black if (high - black) / gap < 256 else low
            return cls(black=black, bits=bits, step=None if gap == usual else gap)
        if span / usual >= _FILLED or span < _BLANK:
            return cls(black=black, bits=bits)
        return cls(black=low, bits=bits, step=(span + 1) / 256)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8:
            return pixels if self.gain == 1 else cv2.convertScaleAbs(pixels, alpha=self.gain)
        values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0) - np.float32(self.black)
        # Dropping low bits undoes every usual way of widening 8-bit data, which rounding does not.
        values = values / (self._span / 256) if self.bits else np.rint(values * (255 / self._span))
        return np.clip(values, 0, 255).astype(np.uint8)

    @property
    def _span(self) -> float:
        return 256 * (self.step or 2 ** (self.bits - 8)) if self.bits else self.white or 1

    def or_own(self, ranges: pd.DataFrame) -> "Scale":
        """This scale if it can hold most of these images, or else their own."""
        own = Scale.of(ranges)
        if not ranges.deep.any():
            return own if self.bits or self.white else self
        usual = ranges.high[ranges.deep].median() - self.black
        is_alike = (self.bits and own.bits) or (self.white and own.white)
        return self if is_alike and 0 < usual < self._span * (1 if self.bits and not self.step else 2) else own

    def __str__(self) -> str:
        return "floating point" if self.white else f"{self.bits or 8}-bit"

    @property
    def described(self) -> str:
        """With the values that are black and white, unless those are the usual ones."""
        if self.gain != 1:
            return f"{self}, brightened {self.gain:.2g} times"
        if self.white or self.step or self.black:
            return f"{self}, black at {self.black:.5g} and white at {self.black + self._span:.5g}"
        return str(self)


def pixel_range(pixels: np.ndarray) -> dict[str, float | bool]:
    """What `Scale.of` needs to know of one image: its `low` and `high`, and the least `gap` between its levels.

    A few stuck or dead pixels have no say.
    """
    values = pixels.ravel()[:: 1 + 3 * (pixels.size // 200_000)]  # a step that visits each channel
    values = np.sort(values[np.isfinite(values)], kind="stable" if values.itemsize < 3 else None)
    if not len(values):
        values = np.zeros(1)
    trimmed = min(20, len(values) // 200)
    values = values[trimmed : len(values) - trimmed]
    levels = values[np.append(True, values[1:] != values[:-1])].astype(np.float64)
    if len(levels) > _BLANK:  # a row or a patch of such pixels has one value, far from all others
        body, most = levels[-2] - levels[1], len(values) // 50
        dead = levels[1] - levels[0] > body and values[most] > levels[0]
        stuck = levels[-1] - levels[-2] > body and values[-1 - most] < levels[-1]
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
    return bool(weakest < 0.12 * strongest and not 0.12 * strongest < middle < 0.95 * strongest)


def as_one_channel(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    return np.ascontiguousarray(pixels[..., _channel_means(pixels).argmax()])


def _channel_means(pixels: np.ndarray) -> np.ndarray:
    step = 1 + max(pixels.shape) // 64
    return np.nanmean(pixels[::step, ::step], axis=(0, 1))


def brightness_of_deposit(grey: np.ndarray, tiles: int = 24) -> float:
    """From -1 to 1: whether what stands out from the background is darker or brighter than it.

    The background is a gentle surface through the smoothest tiles, so a deposit may cover most of the image.
    """
    side = 8 * tiles
    small = cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
    blocks = small.reshape(tiles, 8, tiles, 8).swapaxes(1, 2).reshape(-1, 64)
    spread, level = blocks.std(axis=1), blocks.mean(axis=1)
    smooth = spread <= np.quantile(spread, 0.2)
    y, x = np.mgrid[-1 : 1 : tiles * 1j, -1 : 1 : tiles * 1j].reshape(2, -1)
    terms = np.stack([np.ones_like(x), x, y, x**2 + y**2], axis=1)
    damping = np.diag([0, 1.0, 1.0, 1.0])  # smooth tiles may lie in the corners alone
    fit = np.linalg.solve(terms[smooth].T @ terms[smooth] + damping, terms[smooth].T @ level[smooth])
    excess = (blocks - (terms @ fit)[:, None]).ravel()
    size = np.abs(excess)
    return float((excess * size) @ size / max(size**2 @ size, 1e-9))
