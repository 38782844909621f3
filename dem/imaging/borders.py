"""Find what software has put around a picture: a margin, a data bar, or the fill left by rotating or stitching.

All of these are one flat colour, and meet the picture along straight lines. No dried deposit does both.
"""

import cv2
import numpy as np

from dem.imaging.scale_bar import Box

_INK_TOLERANCE = 3  # grey levels by which compression moves a flat colour
_MIN_CONTRAST = 8  # grey levels by which the picture must differ from the flat colour
_RINGING = 2  # rows at an edge that compression spoils
_MAX_STRIP = 0.4  # the share of the image that one strip may take
_MIN_PICTURE = 0.4  # the share of the image that must remain; anything smaller is a crystal on a black ground


def find_window(grey: np.ndarray) -> Box:
    """The box that remains of a uint8 image when the flat-coloured strips along its sides are cut off."""
    x = y = 0
    window = grey
    for _ in range(2):  # a data bar may lie inside a margin
        top, bottom = _strip_depth(window), _strip_depth(window[::-1])
        window = window[top : len(window) - bottom]
        left, right = _strip_depth(window.T), _strip_depth(window.T[::-1])
        window, x, y = window[:, left : window.shape[1] - right], x + left, y + top
        if not (top or bottom or left or right):
            break
    if window.size < _MIN_PICTURE * grey.size:
        return 0, 0, grey.shape[1], grey.shape[0]
    return x, y, window.shape[1], window.shape[0]


def _strip_depth(grey: np.ndarray) -> int:
    """How many rows at the top are a strip of flat colour, which may hold text and ruled lines."""
    depth = int(_MAX_STRIP * len(grey))
    if depth < 8 or grey.shape[1] < 32:
        return 0
    rows = grey[: depth + 8, :: 1 + grey.shape[1] // 256]
    # The outermost row may be a ruled line around the strip.
    inks = {_flat_colour(rows[row]) for row in (0, 2, 4, depth // 24)}
    return max((_depth_of_ink(rows, ink) for ink in inks if ink is not None), default=0)


def _flat_colour(row: np.ndarray) -> int | None:
    """The exact grey level of most of a row, or None. Camera noise spreads even a bare substrate over several."""
    counts = np.bincount(row)
    return int(counts.argmax()) if counts.max() >= 0.7 * len(row) else None


def _depth_of_ink(rows: np.ndarray, ink: int) -> int:
    """How many of the top `rows` form a strip of the grey level `ink` with a sharp inner edge; 0 if none do."""
    distance = np.abs(rows.astype(np.int16) - ink)
    inked, off_ink = (distance <= _INK_TOLERANCE).mean(axis=1), (distance >= _MIN_CONTRAST).mean(axis=1)
    inked_so_far = inked.cumsum() / np.arange(1, len(rows) + 1)
    for end in np.flatnonzero((inked[:-8] >= 0.6) & (inked_so_far[:-8] >= 0.45))[::-1] + 1:
        beyond = slice(end + _RINGING, end + 8)
        is_sharp = np.median(distance[end + _RINGING]) >= 0.6 * np.median(distance[end + 7])
        if off_ink[beyond].mean() >= 0.7 and inked[end] < 0.6 and is_sharp:
            return _past_edge(rows, end, ink)
    return 0


def _past_edge(rows: np.ndarray, end: int, ink: int) -> int:
    """Move the `end` of a strip past a ruled line at its inner edge, or past rows that compression has blurred."""
    for _ in range(_RINGING + 1):
        is_line = (np.abs(rows[end] - np.median(rows[end])) <= _INK_TOLERANCE).mean() >= 0.9
        stands_out = abs(np.median(rows[end]) - np.median(rows[end + 4])) >= 3 * _MIN_CONTRAST
        is_ink = np.median(np.abs(rows[end].astype(np.int16) - ink)) < _MIN_CONTRAST
        if not (is_ink or (is_line and stands_out)):
            break
        end += 1
    return end


def find_fill(grey: np.ndarray) -> np.ndarray | None:
    """The polygon (N, 2) around the picture in a uint8 image, if black or white fills its corners or missing tiles."""
    step = 1 + max(grey.shape) // 512
    sample = np.ascontiguousarray(grey[::step, ::step])
    frame = np.concatenate([sample[0], sample[-1], sample[:, 0], sample[:, -1]])
    for ink in (0, 255):
        if np.mean(frame == ink) > 0.04 and (polygon := _polygon_within_fill(sample, ink)) is not None:
            return polygon * step
    return None


def _polygon_within_fill(grey: np.ndarray, ink: int) -> np.ndarray | None:
    distance = cv2.absdiff(grey, np.full_like(grey, ink))
    picture = cv2.morphologyEx((distance >= _MIN_CONTRAST).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines = cv2.findContours(picture, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    largest = max(outlines, key=cv2.contourArea)
    is_ink = distance <= _INK_TOLERANCE
    # The hull is tried second: it bridges the ripples of compression, and crystals in the colour of the fill.
    for outline, tolerance in ((largest, 2.5), (cv2.convexHull(largest), 8)):
        polygon = cv2.approxPolyDP(outline, tolerance, closed=True)[:, 0]
        inside = cv2.fillPoly(np.zeros_like(grey), [polygon], 1).view(bool)
        has_shape = _MIN_PICTURE < inside.mean() < 0.995 and _has_square_corners(polygon, grey.shape)
        if has_shape and is_ink[~inside].mean() > 0.75 and is_ink[inside].mean() < 0.1:
            return polygon
    return None


def _has_square_corners(polygon: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether all corners off the image's frame are right angles. A drop in a painted surround turns gently."""
    sides = np.roll(polygon, -1, axis=0) - polygon
    directions = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    cosines = np.abs((directions * np.roll(directions, 1, axis=0)).sum(axis=1))
    is_on_frame = np.minimum(polygon, np.array(shape[::-1]) - 1 - polygon).min(axis=1) <= 6
    return len(polygon) <= 24 and bool((is_on_frame | (cosines < 0.26)).all())  # 75 to 105 degrees


def inside_polygon(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The mask of a polygon from `find_fill`, without its soft edge; None for an empty one."""
    if not len(polygon):
        return None
    margin = 3 * (1 + max(shape) // 512)
    # The polygon was found on a coarser grid, so it may stop just short of the frame.
    last = np.array(shape[1::-1]) - 1
    corners = np.where(polygon <= margin, 0, np.where(polygon >= last - margin, last, polygon)).astype(np.int32)
    inside = cv2.fillPoly(np.zeros(shape[:2], np.uint8), [corners], 1)
    return cv2.erode(inside, np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)).view(bool)
