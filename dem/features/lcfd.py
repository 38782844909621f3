"""The local connected fractal dimension (after Landini, Murray and Misson 1995).

A window's row is one machine word, so the connected set grows by shifts and carries, and the windows of
many pixels grow side by side in vector registers.
"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from dem.imaging.arrays import accepts_tensors, as_batch, kernel, popcount
from dem.runs.errors import DemError
from dem.runs.threads import in_slices

_LANES = 128  # windows that grow together


def _checked_window(side: int) -> int:
    if side % 2 == 0 or not 3 <= side <= 63:
        raise DemError(f"The LCFD window must be odd and from 3 to 63, not {side}")
    return side


Window = Annotated[int, AfterValidator(_checked_window)]


@accepts_tensors
def lcfd(masks: np.ndarray, max_size: int = 31, margin: int = 0) -> np.ndarray:
    """The slope of ln M(e) on ln e, for e = 1, 3, ..., `max_size`, at each foreground pixel.

    M(e) counts, in the centred e x e square, the pixels that are 8-connected to the centre by paths inside
    the largest square. A point gives 0, a line 1 and a plane 2.

    Args:
        masks: bool (B, H, W). Outside counts as background.
        max_size: The side of the window: odd, from 3 to 63.
        margin: The width of a frame that windows read, but that is cut from the result.

    Returns:
        float32 (B, H - 2 margin, W - 2 margin), NaN off the foreground.

    >>> float(lcfd(np.eye(31, dtype=bool)[None])[0, 15, 15])
    1.0
    """
    masks = as_batch(masks, "masks", bool)
    _checked_window(max_size)
    count, height, width = masks.shape
    if not 0 <= 2 * margin <= min(height, width):
        raise DemError(f"`margin` must be from 0 to half of {height} x {width}, not {margin}.")
    result = np.full((count, height - 2 * margin, width - 2 * margin), np.nan, np.float32)
    word = np.zeros(1, np.uint32 if max_size < 32 else np.uint64)
    weights = slope_weights(max_size)
    in_slices(lambda part: _measure(masks[part], margin, weights, word, result[part]), count)
    return result


def slope_weights(max_size: int) -> np.ndarray:
    """Weights whose dot product with ln M is the least-squares slope."""
    sizes = np.log(np.arange(1, max_size + 1, 2))
    centred = sizes - sizes.mean()
    return centred / (centred @ centred)


@kernel
def _measure(masks: np.ndarray, margin: int, weights: np.ndarray, word: np.ndarray, result: np.ndarray) -> None:
    """Fill `result` with the dimensions. `word` serves only to pass the integer type that holds a row of a window."""
    half = len(weights) - 1
    size = 2 * half + 1
    logs = np.log(np.maximum(np.arange(size * size + 1), 1))
    windows = np.zeros((size, _LANES), word.dtype)
    places = np.empty(_LANES, np.int64)
    for index in range(len(masks)):
        mask, out = masks[index], result[index].reshape(-1)
        words = _row_words(mask, half, word)
        filled = 0
        for y in range(result.shape[1]):
            for x in range(result.shape[2]):
                if mask[y + margin, x + margin]:
                    for row in range(size):
                        windows[row, filled] = words[np.uint64(y + margin + row), np.uint64(x + margin)]
                    places[filled] = y * result.shape[2] + x
                    filled += 1
                    if filled == _LANES:
                        _write_slopes(_grow(windows), weights, logs, places, out)
                        filled = 0
        if filled:
            _write_slopes(_grow(windows), weights, logs, places[:filled], out)


@kernel
def _row_words(mask: np.ndarray, half: int, word: np.ndarray) -> np.ndarray:
    """`words[y + half, x]` has the pixels of row y from x - half to x + half as its bits."""
    height, width = mask.shape
    words = np.zeros((height + 2 * half, width), word.dtype)
    for y in range(height):
        bits, row = np.uint64(0), words[y + half]
        for x in range(width + half):
            bits >>= np.uint64(1)
            if x < width:
                bits |= np.uint64(mask[y, x]) << np.uint64(2 * half)
            if x >= half:
                row[x - half] = bits
    return words


@kernel
def _grow(windows: np.ndarray) -> np.ndarray:
    """The part of each window that is connected to its centre: sweep down and up until nothing changes."""
    size = len(windows)
    grown = np.zeros_like(windows)
    grown[size // 2] = 1 << size // 2
    _spread(windows, grown, size // 2, size // 2)
    # A row is stale when a neighbour has changed since it last took from that neighbour.
    stale_above, stale_below = np.zeros(size + 1, np.bool_), np.zeros(size + 1, np.bool_)
    stale_above[size // 2 + 1] = stale_below[size // 2 - 1] = changed = True
    while changed:
        changed = False
        for step in range(1, 2 * size - 1):
            row = step if step < size else 2 * size - 2 - step
            stale, source = (stale_above, row - 1) if step < size else (stale_below, row + 1)
            if stale[row]:
                stale[row] = False
                if _spread(windows, grown, source, row):
                    stale_above[row + 1] = stale_below[row - 1] = changed = True
    return grown


@kernel
def _spread(windows: np.ndarray, grown: np.ndarray, source: int, row: int) -> bool:
    """Add each run of pixels in `row` that touches what has grown in the row `source`."""
    word = windows.dtype.type  # numba widens every result to 64 bits, which would halve the lanes
    added = word(0)
    for lane in range(windows.shape[1]):
        beside, free = grown[source, lane], windows[row, lane]
        reached = word((beside | word(beside << word(1)) | word(beside >> word(1))) & free)
        reached = word(reached | (word(free + reached) ^ free) & free)  # the carry runs to the top of a run
        for shift in (1, 2, 4, 8, 16):
            reached = word(reached | free & word(reached >> word(shift)))
            free = word(free & word(free >> word(shift)))
        reached = word(reached | free & word(np.uint64(reached) >> np.uint64(32)))
        added = word(added | reached & ~grown[row, lane])
        grown[row, lane] |= reached
    return added != 0


@kernel
def _write_slopes(
    grown: np.ndarray, weights: np.ndarray, logs: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Count the connected pixels in each centred square of the `grown` windows, and write the slopes to `out`."""
    word, half, lanes = grown.dtype.type, len(weights) - 1, grown.shape[1]
    slopes, mass = np.zeros(lanes), np.empty(lanes, grown.dtype)
    for reach in range(1, half + 1):
        square = word(((np.uint64(1) << np.uint64(2 * reach + 1)) - np.uint64(1)) << np.uint64(half - reach))
        mass[:] = 0
        for row in range(half - reach, half + reach + 1):
            for lane in range(lanes):
                mass[lane] += popcount(word(grown[row, lane] & square))
        for lane in range(lanes):
            slopes[lane] += weights[reach] * logs[mass[lane]]
    for lane in range(len(places)):
        out[places[lane]] = slopes[lane]
