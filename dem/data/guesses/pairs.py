"""What the searches for copies and for repeated photographs share: comparing pairs of images, and joining them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dem.io.reader import read_image
from dem.runs.cache import Cache
from dem.runs.threads import thread_map

Pair = tuple[int, int]  # the numbers of two rows in the table of images


def score_pairs(files: list[dict], pairs: list[Pair], score: Callable[..., float], cache: Cache) -> list[float]:
    """Read both images of each pair at full resolution, and pass their grey levels to `score`. Scores are cached."""

    def score_pair(pair: Pair) -> float:
        a, b = (files[row] for row in pair)
        key = score.__name__, [(file["digest"], file["plane"], file["window"]) for file in (a, b)]
        return float(cache.quick_step("pairs", key, lambda: {"score": score(_grey(a), _grey(b))})["score"])

    return thread_map(score_pair, pairs)


def join_pairs(pairs: list[Pair], count: int) -> np.ndarray:
    """Give each of `count` rows a number, which rows share if a chain of `pairs` connects them."""
    graph = sparse.coo_array((np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), (count, count))
    return connected_components(graph, directed=False)[1]


def _grey(row: dict) -> np.ndarray:
    x, y, width, height = row["window"]
    pixels = np.atleast_3d(read_image(row["file"], row["plane"]))[y : y + height, x : x + width]
    return np.nan_to_num(pixels.mean(axis=2, dtype=np.float32), posinf=0, neginf=0)
