"""What is decided once for a data set: its grey scale, and whether deposits are bright or dark."""

from typing import Literal

import cv2
import numpy as np
import pandas as pd

from dem.runs.settings import Settings

BitDepth = Literal[8, 10, 12, 14, 16]


class Scale(Settings):
    """Maps deep pixels to 0-255. 8-bit files are never rescaled."""

    black: float = 0
    bits: int | None = None  # of whole numbers
    white: float | None = None  # of fractional ones

    @classmethod
    def of(cls, ranges: pd.DataFrame, bit_depth: int | None = None) -> "Scale":
        """The scale of the images whose `pixel_range`s are the rows of `ranges`."""
        deep = ranges[ranges.deep]
        if deep.empty:
            return cls()
        black = min(float(deep.low.min()), 0)
        span = float(deep.high.max()) - black
        if bit_depth is None and not deep.whole.all():
            return cls(black=black, white=1 if 1 / 16 < span <= 1 else span)
        needed = max(8, 2 * -(-int(span).bit_length() // 2))
        return cls(black=black, bits=bit_depth or (16 if deep.widened.all() else needed))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8:
            return pixels
        values = pixels.astype(np.float32) - np.float32(self.black)
        # Dropping low bits undoes every usual way of widening 8-bit data, which rounding does not.
        values = values / 2 ** (self.bits - 8) if self.bits else np.rint(values * (255 / (self.white or 1)))
        return np.clip(values, 0, 255).astype(np.uint8)

    def or_own(self, ranges: pd.DataFrame) -> "Scale":
        """This scale if it can hold most of these images, or else their own."""
        own, usual = Scale.of(ranges), ranges.high[ranges.deep].median() - self.black
        fits = (self.bits and own.bits and usual < 2**self.bits) or (
            self.white and own.white and usual < 2 * self.white
        )
        return self if fits else own

    def __str__(self) -> str:
        return f"floating point, white at {self.black + self.white:g}" if self.white else f"{self.bits or 8}-bit"


def pixel_range(pixels: np.ndarray) -> dict[str, float | bool]:
    """What `Scale.of` needs to know of one image."""
    low, high = float(pixels.min()), float(pixels.max())
    whole = pixels.dtype.kind != "f" or (high > 1 and bool((pixels == np.rint(pixels)).all()))
    widened = pixels.dtype == np.uint16 and any(not (pixels % factor).any() for factor in (256, 257))
    return {"deep": pixels.dtype != np.uint8, "low": low, "high": high, "whole": whole, "widened": widened}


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
