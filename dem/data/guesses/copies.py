"""Finding the files that hold one picture. A copy would double a droplet, and land in both training and test."""

from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from dem.data.guesses import Guess
from dem.runs.errors import DemError, bullets
from dem.runs.threads import thread_map

COPY = "a copy of "  # before the path of the file that is kept
_SIDE = 64
_NEIGHBOURS = 8  # that each picture is compared with
_NOISE = 2  # grey levels of a thumbnail that compression may change
_LOSSLESS = 101  # as a JPEG quality


def thumbnail(grey: np.ndarray, usable: np.ndarray | None) -> np.ndarray:
    """What pictures are compared by: uint8 (2, side, side), the grey levels and where they do not count."""
    levels = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    if usable is None:
        return np.stack([levels, np.zeros_like(levels)])
    return np.stack([levels, 1 - cv2.resize(usable.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)])


def without_copies(
    table: pd.DataFrame, share_noise: Callable[[dict, dict], bool]
) -> tuple[pd.DataFrame, dict[str, str], list[Guess]]:
    """The best file of each picture in a surveyed `table`, the reason why each other was left out, and the guess.

    Args:
        share_noise: Of two rows whose thumbnails agree. Two blank wells look alike too.
    """
    links = np.vstack([_same(table.picture), _same(table.stem), _alike(table, share_noise)]).T
    graph = sparse.coo_array((np.ones(links.shape[1]), links), (len(table),) * 2)
    picture = pd.Series(connected_components(graph, directed=False)[1])
    # A lossless copy of a JPEG is no better than the JPEG.
    quality = (
        table.jpeg_quality.fillna(_LOSSLESS)
        .groupby(table.picture.where(table.picture.astype(bool), table.path))
        .transform("min")
    )
    merit = table[["file_pixels", "deep", "coloured"]].assign(quality=quality, sized=table.stated_um.notna())
    ranked = merit.sort_values(list(merit), ascending=False, kind="stable").index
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


def _same(keys: pd.Series) -> np.ndarray:
    """(pairs, 2): each row that has a key, and the first with that key."""
    rows = keys.index[keys.astype(bool)].to_series()
    return np.column_stack([rows, rows.groupby(keys).transform("first")]).astype(int)


def _alike(table: pd.DataFrame, share_noise: Callable[[dict, dict], bool]) -> np.ndarray:
    """(pairs, 2). Each picture is compared only with its neighbours in a few dimensions, so the work is n log n."""
    projection = np.random.default_rng(0).normal(size=(256, 16)).astype(np.float32)
    points = np.array([_sketch(small) @ projection for small in table.thumbnail])
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    _, neighbours = KDTree(points).query(points, _NEIGHBOURS, eps=0.5, distance_upper_bound=0.5)
    near = {(min(a, b), max(a, b)) for a, row in enumerate(neighbours.tolist()) for b in row if a != b < len(table)}
    files = table.to_dict("records")
    distinct = (pair for pair in sorted(near) if table.picture[pair[0]] != table.picture[pair[1]])
    alike = [(a, b) for a, b in distinct if _look_alike(files[a], files[b])]
    are_copies = thread_map(lambda pair: share_noise(files[pair[0]], files[pair[1]]), alike)
    return np.array(alike, int).reshape(-1, 2)[np.array(are_copies, bool)]


def _detail(small: np.ndarray) -> np.ndarray:
    levels = small[0].astype(np.float32)
    return levels - cv2.blur(levels, (5, 5))


def _sketch(small: np.ndarray) -> np.ndarray:
    """256 numbers that a change of contrast or a scale bar moves little."""
    coarse = cv2.resize(small[0].astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA)
    detail = coarse - cv2.blur(coarse, (3, 3))
    return (detail / np.sqrt(detail**2 + 4 * np.mean(detail**2) + 1e-3)).ravel()


def _differ_in_depth(a: dict, b: dict) -> bool:
    """From 12 bits to 16, or to a range of 0 to 1, the values change by a power of 4."""
    if not (a["deep"] and b["deep"] and min(a["mean"], b["mean"]) > 0):
        return False
    power = np.log(a["mean"] / b["mean"]) / np.log(4)
    return bool(round(power) and abs(power - round(power)) < 0.01)


def _look_alike(a: dict, b: dict) -> bool:
    """The same shape, the same levels unless it was converted, and the same detail in every part."""
    same_shape = abs(np.log(a["width"] * b["height"] / (a["height"] * b["width"]))) < 0.01
    other_magnification = abs(np.log(a["stated_um"] / b["stated_um"])) > 0.02
    converted = a["deep"] != b["deep"] or a["coloured"] != b["coloured"] or _differ_in_depth(a, b)
    if not same_shape or other_magnification or not (converted or np.isclose(a["mean"], b["mean"], 0.04, 2)):
        return False
    ignored = cv2.dilate(a["thumbnail"][1] | b["thumbnail"][1], np.ones((7, 7), np.uint8)) > 0
    first, second = (np.where(ignored, 0, _detail(file["thumbnail"])) for file in (a, b))
    # Sums over tiles of 8 x 8.
    of_first, of_second, shared = (
        product.reshape(8, 8, 8, 8).sum(axis=(1, 3)) for product in (first**2, second**2, first * second)
    )
    if shared.sum() <= 0.9 * np.sqrt(of_first.sum() * of_second.sum()):
        return False
    if converted:  # a display curve gives each part a contrast of its own
        unexplained = np.minimum(of_first, of_second) * (1 - shared.clip(0) ** 2 / (of_first * of_second + 1e-9))
        return bool((unexplained <= 0.2 * np.minimum(of_first, of_second) + 64 * _NOISE**2).all())
    difference = of_first + of_second - 2 * shared
    return bool((difference <= 0.04 * (of_first + of_second) + 32 * _NOISE**2).all())
