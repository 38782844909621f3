"""The outline of the deposit in a photograph."""

from collections.abc import Sequence

import cv2
import numpy as np

from dem.imaging.objects import Objects
from dem.imaging.picture import OutlineMethod, halved, reduced, to_grey
from dem.imaging.ring import find_ring

_SIDE = 256  # the image is reduced to this many pixels for the search
_MIN_RING_STRENGTH = 14  # in standard errors; texture alone gives up to about 13


def find_outline(
    pixels: np.ndarray, usable: np.ndarray | None = None, method: OutlineMethod = "rim"
) -> np.ndarray | None:
    """The convex outline of the deposit in a uint8 image, (N, 2) as x, y; None if the frame shows none.

    Args:
        usable: False at the pixels to ignore, such as those of a scale bar.
    """
    return search_outline(pixels, usable, method)[0]


def search_outline(
    pixels: np.ndarray, usable: np.ndarray | None, method: OutlineMethod
) -> tuple[np.ndarray | None, bool]:
    """Return the outline as `find_outline` does, and whether it is missing because the objects are scattered.

    On a smooth substrate it is the hull of what stands out, whatever its shape. Where that leaves the edge in doubt,
    on a scratched substrate or with a faint rim, it is the ring that `find_ring` fits.
    """
    if min(pixels.shape[:2]) < max(32, max(pixels.shape[:2]) / 16):
        return None, False
    small = _shrunk(pixels)
    valid = np.ones(small.shape[:2], bool)
    if usable is not None:  # single pixels that are left out have been filled in, and hide no edge
        valid = cv2.morphologyEx(_shrunk(usable * np.uint8(255)), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 200
    zoom = np.divide(pixels.shape[1::-1], small.shape[1::-1])
    # A well is sought before a painted surround, because compression makes its wall as flat as paint.
    floor = _floor_of_well(to_grey(small)) if method == "rim" else None
    field = _unpainted(pixels, usable) if floor is None else _enlarged(floor, zoom)
    if field is not None:
        valid &= filled((field / zoom).astype(np.int32), valid.shape)
    valid = cv2.erode(valid.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    if not valid.any():
        return field, False

    objects = Objects.of(small, valid)
    hull = objects.hull()
    is_scattered = hull is not None and method == "rim" and not objects.has_rim(hull)
    hull = None if is_scattered else hull
    follows_deposit = hull is not None and objects.share_on_deposit(hull) > 0.8
    if field is not None:  # it is the drop itself, unless it holds a clearly smaller drop
        if hull is not None and follows_deposit and cv2.contourArea(hull) < 0.7 * valid.sum():
            return _enlarged(hull, zoom), False
        return field, False
    if hull is not None and follows_deposit:
        return (None, True) if method == "rim" and _is_crystal(hull) else (_enlarged(hull, zoom), False)

    ring = find_ring(to_grey(small).astype(np.float32), valid)
    ring_outline = ring.points.astype(np.int32)
    inside = cv2.fillPoly(np.zeros(valid.shape, np.uint8), [ring_outline], 1).view(bool)
    is_whole = objects.share_on_deposit(ring_outline) > 0.95  # what lies beyond a whole ring is scratches or dust
    holds_deposit = (objects.deposit & inside).sum() >= (0.25 if is_whole else 0.6) * objects.deposit.sum()
    is_seen = ring.strength > _MIN_RING_STRENGTH and ring.support >= (0.9 if objects.substrate_slope < 0.55 else 0.65)
    is_one_crystal = is_scattered and is_whole
    if is_seen and holds_deposit and not is_one_crystal and objects.is_bare_around(inside):
        points = objects.points_on(inside)
        if is_whole:
            near_ring = filled(ring_outline, valid.shape, scale=1.06)
            points = points[near_ring[points[:, 1], points[:, 0]]]
        return _enlarged(np.vstack([ring.points, points]), zoom), False
    return None if hull is None else _enlarged(hull, zoom), is_scattered


def filled(outline: np.ndarray, shape: Sequence[int], scale: float = 1) -> np.ndarray:
    """The mask of an outline, scaled about its centroid."""
    moments = cv2.moments(outline)
    centre = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
    corners = np.rint(centre + scale * (outline - centre)).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros(shape[:2], np.uint8), corners, 1).view(bool)


def hull_of(mask: np.ndarray) -> np.ndarray:
    """The convex outline of a mask that is not empty."""
    pieces = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.convexHull(np.concatenate(pieces))[:, 0]


def without_halo(outline: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Shrink a located outline by its halo: the thin line of substrate that it takes in along a soft edge."""
    return _inset(outline, _halo(shape))


def with_halo(outline: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Undo `without_halo`, to get the deposit's true size."""
    return _inset(outline, -_halo(shape)).clip(0, np.array(shape[1::-1], np.int32) - 1)


def _halo(shape: Sequence[int]) -> float:
    return 1.75 * max(max(shape[:2]) / _SIDE, 1)


def whole_frame(shape: Sequence[int]) -> np.ndarray:
    height, width = shape[:2]
    return np.array([(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)], np.int32)


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    return reduced(halved(pixels, 220), _SIDE)


def _unpainted(pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray | None:
    """The outline of the convex part that remains where the surround was painted in one flat colour, or None."""
    step = -(-max(pixels.shape[:2]) // 512)
    corners = np.atleast_3d(pixels)[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    colour = np.median(corners, axis=0)
    if (np.abs(corners - colour).max(axis=1) <= 1).sum() < 3:
        return None
    sample = np.ascontiguousarray(np.atleast_3d(pixels)[::step, ::step])
    # Compression leaves ripples in the paint along its edge.
    ripple = np.clip(np.abs(np.median(sample[len(sample) // 2], axis=0) - colour).max() / 4, 1, 24)
    paint = cv2.inRange(sample, colour - ripple, colour + ripple)
    paint = cv2.morphologyEx(paint, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    if usable is not None:
        paint[~usable[::step, ::step]] = 255
    pieces = cv2.findContours(cv2.bitwise_not(paint), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rest = cv2.drawContours(np.zeros_like(paint), pieces, -1, 255, cv2.FILLED)
    rest = cv2.morphologyEx(rest, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))  # without specks
    outlines = cv2.findContours(rest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    largest = max(outlines, key=cv2.contourArea)
    hull = cv2.convexHull(largest)
    within = cv2.fillConvexPoly(np.zeros_like(paint), hull, 1)
    is_convex = cv2.contourArea(largest) > 0.95 * cv2.contourArea(hull)
    if not is_convex or not 0.2 < within.mean() < 0.97:
        return None
    if (cv2.inRange(sample, colour - 1, colour + 1)[within == 0] > 0).mean() < 0.7:
        return None
    return _inset(hull[:, 0] * step, step - 1)


def _floor_of_well(grey: np.ndarray) -> np.ndarray | None:
    """The outline of a bright, convex field within a dark wall, if the substrate along the wall is bare."""
    wall, floor = np.quantile(grey[::4, ::4], [0.05, 0.8])
    if floor < 100 or wall > 0.35 * floor:
        return None
    is_lit = (cv2.medianBlur(grey, 5) > wall + 0.4 * (floor - wall)).view(np.uint8)
    is_lit = cv2.morphologyEx(is_lit, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # without glints on the wall
    pieces = cv2.findContours(is_lit, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    for piece in sorted(pieces, key=cv2.contourArea):  # the plate may be lit all around the wall
        if cv2.contourArea(piece) > 0.2 * grey.size and _is_walled_floor(piece, grey, floor):
            return _inset(cv2.convexHull(piece)[:, 0], 4)
    return None


def _is_walled_floor(piece: np.ndarray, grey: np.ndarray, floor: float) -> bool:
    hull = cv2.convexHull(piece)[:, 0]
    if _is_crystal(hull) or cv2.contourArea(piece) < 0.65 * cv2.contourArea(hull):
        return False
    wall = grey[filled(hull, grey.shape, 1.12) & ~filled(hull, grey.shape, 1.03)]
    along_wall = filled(hull, grey.shape, 0.93) & ~filled(hull, grey.shape, 0.82)
    detail = grey - cv2.medianBlur(grey, 5).astype(np.float32)  # without the slopes of uneven light
    roughness = cv2.morphologyEx(detail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_walled = len(wall) > 0.02 * grey.size and np.median(wall) < 0.35 * floor
    is_bare = np.median(roughness[along_wall]) < 0.05 * floor and np.median(grey[along_wall]) > 0.5 * floor
    return bool(is_walled and is_bare)


def _is_crystal(hull: np.ndarray) -> bool:
    """Whether a hull has three or four straight sides. A drop is round, and a well at least has round corners."""
    polygon = cv2.approxPolyDP(hull, 0.02 * cv2.arcLength(hull, closed=True), closed=True)
    return len(polygon) <= 4 and cv2.contourArea(polygon) > 0.88 * cv2.contourArea(hull)


def _inset(hull: np.ndarray, margin: float) -> np.ndarray:
    """Move each corner of a hull `margin` pixels towards its centre, but at most half of the way."""
    centre = (hull.min(axis=0) + hull.max(axis=0)) / 2
    outwards = hull - centre
    lengths = np.linalg.norm(outwards, axis=1, keepdims=True)
    return np.rint(centre + outwards * np.maximum(1 - margin / (lengths + 1e-9), 0.5)).astype(np.int32)


def _enlarged(outline: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    return cv2.convexHull(np.rint((outline + 0.5) * zoom - 0.5).astype(np.int32))[:, 0]
