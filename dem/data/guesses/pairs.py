"""A close look at two files. A copy shares its original's noise, and a repeated photograph only its detail."""

import cv2
import numpy as np

from dem.imaging.matching import matching_share
from dem.io.reader import read_image
from dem.runs.cache import Cache

_TILE = 16  # pixels a side


def share_noise(cache: Cache, a: dict, b: dict) -> bool:
    """Of two rows of the table of images."""

    def compare() -> dict[str, float]:
        return {"agreement": _agreement(_grey(a), _grey(b))}

    key = _place(a), _place(b)
    return bool(cache.quick_step("noise", key, compare)["agreement"] >= _least_agreement(a, b))


def show_one_drop(cache: Cache, a: dict, b: dict) -> bool:
    """Of two rows of the table of images."""

    def compare() -> dict[str, float]:
        return {"share": matching_share(_grey(a), _grey(b))}

    key = _place(a), _place(b)
    return bool(cache.quick_step("repeats", key, compare)["share"] > 0.6)


def _place(row: dict) -> tuple[object, ...]:
    return row["digest"], row["plane"], row["window"]


def _grey(row: dict) -> np.ndarray:
    x, y, width, height = row["window"]
    pixels = np.atleast_3d(read_image(row["file"], row["plane"]))[y : y + height, x : x + width]
    return np.nan_to_num(pixels.mean(axis=2, dtype=np.float32), posinf=0, neginf=0)


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of the finest detail of two grey images, in their calmer half: that is where noise shows."""
    size = min(first.shape, second.shape)[::-1]
    details = []
    for image in (first, second):
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        detail = cv2.GaussianBlur(resized, (0, 0), 0.7) - cv2.GaussianBlur(resized, (0, 0), 2)
        rows, columns = (max(side // _TILE, 1) for side in detail.shape)
        tiles = detail[: rows * _TILE, : columns * _TILE].reshape(rows, -1, columns, min(_TILE, size[0]))
        details.append(tiles.swapaxes(1, 2).reshape(rows * columns, -1))
    powers = np.array([np.square(tiles).mean(axis=1) for tiles in details])
    has_noise = (powers > 1e-6 * powers.mean(axis=1, keepdims=True)).all(axis=0)  # paint and clipped black have none
    if not has_noise.any():
        return 0
    correlations = (details[0] * details[1]).mean(axis=1)[has_noise] / np.sqrt(powers.prod(axis=0)[has_noise])
    loudest = powers.prod(axis=0)[has_noise]
    return float(correlations[loudest <= np.median(loudest)].mean())


def _least_agreement(a: dict, b: dict) -> float:
    """What a copy reaches. It keeps all of its noise unless it was resized, compressed anew or rounded to 8 bits."""
    is_lossless = np.isnan(a["jpeg_quality"]) and np.isnan(b["jpeg_quality"])
    is_alike = all(a[name] == b[name] for name in ("height", "width", "deep"))
    return 0.8 if is_alike and (is_lossless or a["jpeg_quality"] == b["jpeg_quality"]) else 0.08
