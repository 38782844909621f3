"""The sliding paraboloid, as parabolas slid under the rows, columns and diagonals of an image.

A parabola of curvature c under a line v leaves lower_hull(v + c i^2) - c i^2, which takes linear time.
"""

import numpy as np

from dem.imaging.arrays import kernel

# The second difference of a parabola, less a little: rounding must not make the points of an arc touch again.
_ALMOST_TWO = np.float32(1.999)
_DISTANCES = 6  # a point is compared with its neighbours at this many distances: 1, 2, 4, ... pixels
_PAD = 2 ** (_DISTANCES - 1)


def slide_paraboloid(surface: np.ndarray, radius: float) -> None:
    """Lower a C-contiguous float32 `surface` to its background, in place."""
    height, width = surface.shape
    if min(height, width) > 1:
        _correct_corners(surface, radius)
    rows = np.arange(height) * width, np.full(height, width), 1
    columns = np.arange(width), np.full(width, height), width
    shift = np.arange(1 - height, width)
    x, y = np.maximum(shift, 0), np.maximum(-shift, 0)
    lengths = np.minimum(width - x, height - y)
    diagonals = y * width + x, lengths, width + 1
    antidiagonals = y * width + (width - 1 - x), lengths, width - 1
    for lines in (rows, columns, rows):
        _slide(surface.ravel(), *lines, np.float32(0.5 / radius))
    for lines in (diagonals, antidiagonals, diagonals):
        _slide(surface.ravel(), *lines, np.float32(1 / radius))


def _correct_corners(surface: np.ndarray, radius: float) -> None:
    """Lower each corner to an extrapolated value. Parabolas touch it, so an object there would pass for background."""
    views = surface, surface[:, ::-1], surface[::-1], surface[::-1, ::-1]
    top, bottom = (_slide_edge(surface[y], 0.5 / radius) for y in (0, -1))
    left, right = (_slide_edge(surface[:, x], 0.5 / radius) for x in (0, -1))
    on_edges = top[0] + left[0], top[1] + right[0], bottom[0] + left[1], bottom[1] + right[1]
    on_diagonals = [_slide_edge(_diagonal(view), 1 / radius)[0] for view in views]
    for view, edges, diagonal in zip(views, on_edges, on_diagonals, strict=True):
        view[0, 0] = min(view[0, 0], (edges + diagonal) / 3)


def _diagonal(view: np.ndarray) -> np.ndarray:
    side = min(view.shape)
    return np.einsum("ii->i", view[:side, :side])  # unlike np.diagonal, it can be written to


def _slide_edge(line: np.ndarray, curvature: float) -> tuple[float, float]:
    """Slide under one line in place, and estimate its two ends from the touching points inside them."""
    n, values, c = len(line), line.copy(), np.float32(curvature)
    first, last = _walk(values, c)
    line[:] = values
    first, last = first if 4 * first < n else 0, last if 4 * (n - 1 - last) < n else n - 1
    slope, from_end = (values[last] - values[first]) / (last - first), n - 1 - last
    return values[first] - slope * first + c * first**2, values[last] + slope * from_end + c * from_end**2


@kernel
def _walk(values: np.ndarray, c: float) -> tuple[int, int]:
    """Slide from one touching point to the next in float32, and return the first and last inside the ends.

    Slower than `_slide`, but it rounds as ImageJ does. On a square image each diagonal is slid twice, and
    rounding then decides where the parabola touches, which can move a corner by many grey levels.
    """
    end, lowest = len(values) - 1, values.min()
    may_touch = np.ones(end + 1, np.bool_)
    may_touch[1:-1] = values[1:-1] + values[1:-1] - values[:-2] - values[2:] < _ALMOST_TWO * c
    here = first = last = 0
    while here < end:
        least, there = np.float32(np.inf), end
        for point in range(here + 1, end + 1):
            if may_touch[point]:
                gap = np.float32(point - here)
                if (lowest - values[here]) / gap + c * gap > least:
                    break
                slope = (values[point] - values[here]) / gap + c * gap
                if slope < least:
                    least, there = slope, point
        for step in range(1, there - here):
            values[here + step] = values[here] + np.float32(step) * (least - np.float32(step) * c)
        first, last, here = first or there, here, there
    return first, last


@kernel
def _slide(pixels: np.ndarray, starts: np.ndarray, lengths: np.ndarray, stride: int, c: float) -> None:
    """Slide a parabola of curvature `c` under each of the given lines of a flattened image, in place."""
    longest = lengths.max()
    padded = np.full(longest + 2 * _PAD, np.inf, np.float32)
    values = padded[_PAD:]
    points, heights = np.empty(longest, np.uint32), np.empty(longest)
    for start, n in zip(starts, lengths):  # noqa: B905  (numba's zip has no `strict`)
        if n < 3:
            continue
        for i in range(n):
            values[i] = pixels[np.uint64(start + i * stride)]
        values[n : n + _PAD] = np.inf
        count = _candidates(padded, n, c, points)
        count = _lower_hull(values, c, points, heights, count)
        for k in range(count - 1):
            left, right = np.int64(points[k]), np.int64(points[k + 1])
            if right - left > 1:
                gap, base = np.float32(right - left), values[left]
                slope = (values[right] - base) / gap + c * gap
                for i in range(1, right - left):
                    pixels[np.uint64(start + (left + i) * stride)] = base + np.float32(i) * (slope - c * np.float32(i))


@kernel
def _candidates(padded: np.ndarray, n: int, c: float, points: np.ndarray) -> int:
    """List the points of a line that no parabola through two neighbours passes under.

    These loops have no branches and leave few points to the hull scan, whose branches are unpredictable.
    """
    for i in range(n):
        middle, touches = padded[i + _PAD], True
        for power in range(_DISTANCES):
            reach = 1 << power
            before, after = padded[np.uint64(i + _PAD - reach)], padded[np.uint64(i + _PAD + reach)]
            touches &= (before - middle) + (after - middle) + _ALMOST_TWO * c * np.float32(reach * reach) > 0
        points[i] = touches
    count = 0
    for i in range(n):
        touches = points[i]
        points[np.uint64(count)] = i
        count += int(touches > 0)
    return count


@kernel
def _lower_hull(values: np.ndarray, c: float, points: np.ndarray, heights: np.ndarray, count: int) -> int:
    """Andrew's monotone chain: keep, at the front of `points`, those that the parabola touches."""
    for k in range(count):
        heights[k] = values[points[k]] + c * np.float64(points[k]) ** 2
    # Dropping every point above its neighbours' chord needs no branch, and does most of the work.
    for _ in range(4):
        before, kept = count, 1
        x0, y0, x1, y1 = np.float64(points[0]), heights[0], np.float64(points[1]), heights[1]
        for k in range(2, count):
            x2, y2 = np.float64(points[k]), heights[k]
            points[np.uint64(kept)], heights[np.uint64(kept)] = x1, y1
            kept += int((y1 - y0) * (x2 - x1) < (y2 - y1) * (x1 - x0))
            x0, y0, x1, y1 = x1, y1, x2, y2
        points[kept], heights[kept], count = points[count - 1], y1, kept + 1
        if 16 * count > 15 * before:
            break
    size = 0
    for k in range(count):
        point, height = points[k], heights[k]
        while size > 1:
            a, b = np.uint64(size - 2), np.uint64(size - 1)
            if (heights[b] - heights[a]) * (point - points[b]) < (height - heights[b]) * (points[b] - points[a]):
                break
            size -= 1
        points[np.uint64(size)], heights[np.uint64(size)] = point, height
        size += 1
    return size
