"""Measures of how a photograph was taken, chosen so that the deposit's own texture changes them little."""

from functools import cache

import numpy as np
from scipy.fft import rfft2

from dem.features.colour import histogram_statistics
from dem.features.family import Family
from dem.imaging.picture import Picture

_TILE = 48  # pixels a side of the tiles whose spectra are taken
_MIN_TILES, _MAX_TILES = 6, 16  # how many of the busiest tiles are used
_DIRECTIONS = 6  # in which motion blur is sought


class Quality(Family):
    """The sharpness, exposure and colour balance of a photograph, and the level and grain of its substrate."""

    kind: str = "quality"

    def columns(self) -> list[str]:
        of_detail = "sharpness", "focus", "smear"
        of_substrate = "substrate", "grain", "red_balance", "blue_balance"
        return [*of_detail, "saturated", "exposure", *of_substrate, "highlight_red", "highlight_blue"]

    def measure(self, picture: Picture) -> np.ndarray:
        grey, usable = picture.grey, picture.usable
        white = grey >= 254 if usable is None else grey[usable] >= 254
        saturated = np.count_nonzero(white) / max(white.size, 1)
        exposure = histogram_statistics(grey, usable)[0]
        return np.array([*detail(grey), saturated, exposure, *substrate(picture), *highlights(picture)])


def detail(grey: np.ndarray) -> tuple[float, float, float]:
    """Ratios of amplitudes in the spectra of the busiest tiles. NaN for an image that is smaller than a tile.

    Returns:
        sharpness: Detail of 5 pixels over detail of 14. A strong blur lowers it.
        focus: Detail of 3 pixels over detail of 8. There the optics decide, and the slightest blur lowers it.
        smear: Detail of 4 pixels over that in the direction that is weakest in nearly all tiles. Motion raises it.
    """
    if min(grey.shape) < _TILE:
        return np.nan, np.nan, np.nan
    tiles = _tiles(grey, _TILE)
    sparse = tiles[:, ::4, ::4].astype(np.float32)
    activity = np.abs(np.diff(sparse, axis=1)).mean(axis=(1, 2)) + np.abs(np.diff(sparse, axis=2)).mean(axis=(1, 2))
    activity[_painted(sparse)] *= 1e-3  # the edge of a mask or a scale bar is sharp whatever the focus
    busiest = tiles[np.argsort(-activity)[: np.clip(len(tiles) // 4, _MIN_TILES, _MAX_TILES)]].astype(np.float32)

    window = np.hanning(_TILE + 2)[1:-1]
    power = np.abs(rfft2((busiest - busiest.mean(axis=(1, 2), keepdims=True)) * np.outer(window, window))) ** 2
    of_14, of_8, of_5, of_4, of_3, *by_direction = np.sqrt(np.einsum("tyx,byx->bt", power, _bands()) + 1e-3)
    smear = np.quantile(of_4 / by_direction, 0.1, axis=1).max() if len(busiest) >= _MIN_TILES else np.nan
    return float(np.median(of_5 / of_14)), float(np.median(of_3 / of_8)), float(smear)


@cache
def _bands() -> np.ndarray:
    """Weights over a tile's spectrum: five rings, and then the sectors of the fourth."""
    down, across = np.meshgrid(np.fft.fftfreq(_TILE), np.fft.rfftfreq(_TILE), indexing="ij")
    frequency, angle = np.hypot(down, across) + 1e-9, np.arctan2(down, across)
    rings = [np.exp(-np.square(4 * np.log(frequency / centre))) for centre in (0.07, 0.12, 0.2, 0.24, 0.36)]
    sectors = [rings[3] * np.cos(angle - np.pi * k / _DIRECTIONS) ** 8 for k in range(_DIRECTIONS)]
    return np.array([weights / weights.sum() for weights in rings + sectors])


def substrate(picture: Picture) -> tuple[float, float, float, float]:
    """The grey level and deviation of the smoothest tiles, and their red and their blue over their green."""
    step = 1 + min(picture.grey.shape) // 200
    grey = picture.grey[::step, ::step]
    side = min(8, *grey.shape)
    tiles = _tiles(grey, side).astype(np.float32)
    level, roughness = tiles.mean(axis=(1, 2)), tiles.std(axis=(1, 2))
    middle = grey[tuple(slice(length // 4, length - length // 4) for length in grey.shape)]
    behind_field_stop = level < np.quantile(middle, 0.1) / 2
    usable = np.ones(grey.shape, bool) if picture.usable is None else picture.usable[::step, ::step]
    # What is left out has been painted over, and so is smoother than any substrate.
    is_left_out = ~_tiles(usable, side).all(axis=(1, 2))
    count = np.count_nonzero(~is_left_out) // 8 + 1
    smoothest = np.lexsort([roughness, _painted(tiles) | behind_field_stop | is_left_out])[:count]
    grey_level, grain = float(np.median(level[smoothest])), float(np.median(roughness[smoothest]))
    if picture.pixels.ndim == 2:
        return grey_level, grain, 1, 1
    red, green, blue = (_tiles(picture.pixels[::step, ::step, k], side)[smoothest].mean(axis=(1, 2)) for k in range(3))
    red_balance, blue_balance = np.median((np.array([red, blue]) + 1) / (green + 1), axis=1)
    return grey_level, grain, red_balance, blue_balance


def highlights(picture: Picture) -> tuple[float, float]:
    """Red and blue over green in the brightest 2% of the pixels that are not white, which show the lamp's colour."""
    step = 1 + min(picture.grey.shape) // 100
    grey = picture.grey[::step, ::step]
    unclipped = (grey < 250) if picture.usable is None else (grey < 250) & picture.usable[::step, ::step]
    if picture.pixels.ndim == 2 or not unclipped.any():
        return 1, 1
    brightest = unclipped & (grey >= np.quantile(grey[unclipped], 0.98))
    red, green, blue = picture.pixels[::step, ::step][brightest].mean(axis=0) + 1
    return red / green, blue / green


def _tiles(levels: np.ndarray, side: int) -> np.ndarray:
    rows, columns = (length // side for length in levels.shape)
    whole = levels[: rows * side, : columns * side]
    return whole.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(-1, side, side)


def _painted(tiles: np.ndarray) -> np.ndarray:
    """Which tiles show a mask or a scale bar: those with pure black, or with more pure white than glints give."""
    return ((tiles <= 2).mean(axis=(1, 2)) > 0.05) | ((tiles >= 253).mean(axis=(1, 2)) > 0.25)
