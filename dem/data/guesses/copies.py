"""Finding the files that hold one picture. A copy would double a droplet, and land in both training and test."""

import cv2
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from dem.data.guesses import Guess
from dem.data.guesses.pairs import Pair, join_pairs, score_pairs
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets

COPY = "a copy of "  # precedes the path of the file that is kept
_SIDE = 64  # of a thumbnail, in pixels
_NEIGHBOURS = 8  # each picture is compared with this many others
_COMPRESSION_NOISE = 2  # grey levels of a thumbnail that compression may change
_TILE = 16  # the side of the tiles in which noise is compared, in pixels
_LOSSLESS = 101  # the JPEG quality that stands for a lossless file


def thumbnail(grey: np.ndarray, usable: np.ndarray | None) -> np.ndarray:
    """Return uint8 (2, side, side) for comparing pictures: the grey levels, and 1 where they are left out."""
    levels = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    usable = np.ones(grey.shape, bool) if usable is None else usable
    return np.stack([levels, 1 - cv2.resize(usable.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)])


def without_copies(table: pd.DataFrame, cache: Cache) -> tuple[pd.DataFrame, dict[str, str], list[Guess]]:
    """Keep the best file of each picture. Return the table, why each other file was left out, and the guess."""
    copies = _pairs_with_same(table.picture) + _pairs_with_same(table.stem) + _near_copies(table, cache)
    picture = pd.Series(join_pairs(copies, len(table)))
    # A lossless copy of a JPEG is no better than the JPEG.
    content = table.picture.where(table.picture.astype(bool), table.path)
    quality = table.jpeg_quality.fillna(_LOSSLESS).groupby(content).transform("min")
    criteria = table[["file_pixels", "deep", "coloured"]].assign(quality=quality, sized=table.stated_um.notna())
    ranked = criteria.sort_values(list(criteria), ascending=False, kind="stable").index
    best = table.loc[ranked.to_series().groupby(picture).transform("first").sort_index()].reset_index(drop=True)
    if (clash := table.label != best.label).any():
        pairs = zip(best.path[clash], best.label[clash], table.path[clash], table.label[clash], strict=True)
        raise DemError(
            "The same picture stands under two labels:"
            f"{bullets(f'{a} ({one}) and {b} ({other})' for a, one, b, other in pairs)}Remove the wrong one."
        )
    kept = table.index.isin(ranked[~picture[ranked].duplicated()])
    reasons = dict(zip(table.path[~kept], COPY + best.path[~kept], strict=True))
    decision = f"{len(reasons)} of {len(table)} files are copies of others, and are left out."
    guess = Guess(key="data.copies", decision=decision, evidence="They share their detail and their noise.")
    return table[kept].reset_index(drop=True), reasons, [guess] if reasons else []


def _pairs_with_same(keys: pd.Series) -> list[Pair]:
    """Pair each row whose key is not empty with the first row that has that key."""
    rows = keys.index[keys.astype(bool)].to_series()
    return list(rows.groupby(keys).transform("first").items())


def _near_copies(table: pd.DataFrame, cache: Cache) -> list[Pair]:
    """Find resized or converted copies. They look alike and, unlike two blank wells, share their noise too.

    Each picture is compared only with its nearest neighbours in a random projection, so the work is n log n.
    """
    projection = np.random.default_rng(0).normal(size=(256, 16)).astype(np.float32)
    points = np.array([_sketch(thumb) @ projection for thumb in table.thumbnail])
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    _, neighbours = KDTree(points).query(points, _NEIGHBOURS, eps=0.5, distance_upper_bound=0.5)
    near = {(min(a, b), max(a, b)) for a, row in enumerate(neighbours.tolist()) for b in row if a != b < len(table)}
    files = table.to_dict("records")
    distinct = (pair for pair in sorted(near) if table.picture[pair[0]] != table.picture[pair[1]])
    alike = [(a, b) for a, b in distinct if _look_alike(files[a], files[b])]
    scores = zip(alike, score_pairs(files, alike, _noise_correlation, cache), strict=True)
    return [(a, b) for (a, b), score in scores if score >= _min_noise_correlation(files[a], files[b])]


def _detail(thumb: np.ndarray) -> np.ndarray:
    levels = thumb[0].astype(np.float32)
    return levels - cv2.blur(levels, (5, 5))


def _sketch(thumb: np.ndarray) -> np.ndarray:
    """Describe a thumbnail by 256 numbers that a change of contrast or a scale bar hardly moves."""
    coarse = cv2.resize(thumb[0].astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA)
    detail = coarse - cv2.blur(coarse, (3, 3))
    return (detail / np.sqrt(detail**2 + 4 * np.mean(detail**2) + 1e-3)).ravel()


def _differ_in_depth(a: dict, b: dict) -> bool:
    """Whether the means differ by a power of 4, as after converting 12 bits to 16, or to a range of 0 to 1."""
    if not (a["deep"] and b["deep"] and min(a["mean"], b["mean"]) > 0):
        return False
    power = np.log(a["mean"] / b["mean"]) / np.log(4)
    return bool(round(power) and abs(power - round(power)) < 0.01)


def _look_alike(a: dict, b: dict) -> bool:
    """Whether two files have one shape, one brightness (unless converted), and the same detail in every part."""
    same_shape = abs(np.log(a["width"] * b["height"] / (a["height"] * b["width"]))) < 0.01
    other_magnification = abs(np.log(a["stated_um"] / b["stated_um"])) > 0.02
    converted = a["deep"] != b["deep"] or a["coloured"] != b["coloured"] or _differ_in_depth(a, b)
    if not same_shape or other_magnification or not (converted or np.isclose(a["mean"], b["mean"], 0.04, 2)):
        return False
    ignored = cv2.dilate(a["thumbnail"][1] | b["thumbnail"][1], np.ones((7, 7), np.uint8)) > 0
    first, second = (np.where(ignored, 0, _detail(file["thumbnail"])) for file in (a, b))
    # Sums over tiles of 8 x 8.
    first_power, second_power, shared = (
        product.reshape(8, 8, 8, 8).sum(axis=(1, 3)) for product in (first**2, second**2, first * second)
    )
    if shared.sum() <= 0.9 * np.sqrt(first_power.sum() * second_power.sum()):
        return False
    if converted:  # a display curve gives each part a contrast of its own
        unexplained = np.minimum(first_power, second_power) * (
            1 - shared.clip(0) ** 2 / (first_power * second_power + 1e-9)
        )
        return bool((unexplained <= 0.2 * np.minimum(first_power, second_power) + 64 * _COMPRESSION_NOISE**2).all())
    difference = first_power + second_power - 2 * shared
    return bool((difference <= 0.04 * (first_power + second_power) + 32 * _COMPRESSION_NOISE**2).all())


def _noise_correlation(first: np.ndarray, second: np.ndarray) -> float:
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
    joint_power = powers.prod(axis=0)[has_noise]
    correlations = (details[0] * details[1]).mean(axis=1)[has_noise] / np.sqrt(joint_power)
    return float(correlations[joint_power <= np.median(joint_power)].mean())


def _min_noise_correlation(a: dict, b: dict) -> float:
    """The threshold for a copy. It is low if resizing, compressing or rounding to 8 bits has changed the noise."""
    is_lossless = np.isnan(a["jpeg_quality"]) and np.isnan(b["jpeg_quality"])
    is_alike = all(a[name] == b[name] for name in ("height", "width", "deep"))
    return 0.8 if is_alike and (is_lossless or a["jpeg_quality"] == b["jpeg_quality"]) else 0.08
