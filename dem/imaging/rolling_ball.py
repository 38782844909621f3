"""ImageJ's rolling ball: the image is shrunk, opened with the ball as its structuring element, and enlarged again."""

import math

import numpy as np

from dem.imaging.arrays import kernel

# Up to this radius, ImageJ shrinks by this factor and trims this percentage off the ball's rim.
_SIZES = ((10, 1, 24), (30, 2, 24), (100, 4, 32), (math.inf, 8, 40))


def roll_ball(surface: np.ndarray, radius: float) -> None:
    """Lower a float32 `surface` to its background, in place."""
    shrink, trim = next((shrink, trim) for limit, shrink, trim in _SIZES if radius <= limit)
    small_radius = max(radius / shrink, 1)
    half = int(small_radius - int(trim * small_radius) // 100 + 0.5)
    y, x = np.ogrid[-half : half + 1, -half : half + 1]
    ball = np.sqrt(np.maximum(small_radius**2 - x**2 - y**2, 0)).astype(np.float32)

    # The ball's centre may leave the image, where nothing holds it down.
    padded = np.pad(_block_minima(surface, shrink), 2 * half, constant_values=np.inf)
    opened = -_erode(-_erode(padded, ball), ball)
    if shrink == 1:
        surface[:] = opened
        return
    (top, bottom, down), (left, right, across) = (_neighbours(size, shrink) for size in surface.shape)
    wide = opened.take(left, axis=1) * (1 - across) + opened.take(right, axis=1) * across
    _blend_rows(wide, top, bottom, down, surface)


def _neighbours(size: int, shrink: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel, the two blocks that it is interpolated from, and the weight of the second."""
    pixels, last = np.arange(size), (size - 1) // shrink
    first = np.clip((pixels - shrink // 2) // shrink, 0, max(last - 1, 0))
    weight = (pixels + 0.5) / shrink - (first + 0.5)
    return first, np.minimum(first + 1, last), weight.astype(np.float32)


def _block_minima(surface: np.ndarray, side: int) -> np.ndarray:
    """Shrink `surface` to the minimum of each block of `side` x `side` pixels."""
    for _ in range(2):
        minima = surface[::side].copy()
        for offset in range(1, side):
            rows = surface[offset::side]
            np.minimum(minima[: len(rows)], rows, out=minima[: len(rows)])
        surface = minima.T
    return np.ascontiguousarray(surface)


@kernel
def _erode(surface: np.ndarray, ball: np.ndarray) -> np.ndarray:
    """The minimum of surface - ball, wherever the ball's square fits."""
    side = len(ball)
    result = np.full((surface.shape[0] - side + 1, surface.shape[1] - side + 1), np.inf, np.float32)
    for y in range(len(result)):
        out = result[y]
        for dy in range(side):
            for dx in range(side):
                row, depth = surface[y + dy, dx:], ball[dy, dx]
                for x in range(len(out)):
                    # `min` would compile to a masked store, which is slow on some processors.
                    out[x] = np.fmin(out[x], row[x] - depth)
    return result


@kernel
def _blend_rows(rows: np.ndarray, top: np.ndarray, bottom: np.ndarray, down: np.ndarray, out: np.ndarray) -> None:
    for y in range(out.shape[0]):
        upper, lower, weight = rows[top[y]], rows[bottom[y]], down[y]
        for x in range(out.shape[1]):
            out[y, x] = upper[x] + weight * (lower[x] - upper[x])
