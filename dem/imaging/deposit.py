"""Boxes around deposits, and the older ways of locating deposits that stored models still need."""

from collections.abc import Sequence

import cv2
import numpy as np

from dem.imaging.objects import roundness, steepest_slopes
from dem.imaging.outline import filled, whole_frame
from dem.imaging.picture import reduced
from dem.imaging.scale_bar import Box

_CORNER_SHARE = 0.08  # the side of a corner square, as a share of the image's shorter side


def edge_hull(pixels: np.ndarray) -> np.ndarray:
    """The outline that models of format 1 were trained with, (N, 2) as x, y; the whole image if nothing stands out.

    It starts from the largest object, and takes in the objects that lie on it or, if it is an arc, on its circle.
    So the pieces of a broken ring join, and a scale bar or dust beside it stays out.
    """
    small = reduced(pixels, 256)
    pieces = sorted((piece for piece in _object_outlines(small) if hull_area(piece) > 16), key=hull_area)
    if not pieces:
        return whole_frame(pixels.shape)
    joined = [pieces.pop()]
    while True:
        zone = _joining_zone(np.concatenate(joined), small.shape[:2])
        joins = [zone[piece[:, 1], piece[:, 0]].mean() > 0.5 for piece in pieces]
        if not any(joins):
            break
        joined += [piece for piece, join in zip(pieces, joins, strict=True) if join]
        pieces = [piece for piece, join in zip(pieces, joins, strict=True) if not join]
    if sum(map(hull_area, pieces)) > 0.5 * hull_area(np.concatenate(joined)):  # scattered crystals, with no ring
        middle = np.divide(small.shape[1::-1], 2)
        joined += [piece for piece in pieces if np.linalg.norm(piece.mean(axis=0) / middle - 1) < 1]
    return _enlarged(cv2.convexHull(np.concatenate(joined))[:, 0], small, pixels)


def cut_array(pixels: np.ndarray, margin: float) -> list[Box]:
    """The boxes of an array's regular deposits in reading order, as models of formats 1 and 2 were trained on them.

    A regular deposit is whole, round and of the usual size. With fewer than two, the list is empty.
    """
    small = reduced(pixels, 768)
    objects = np.zeros(small.shape[:2], np.uint8)
    for piece in _object_outlines(small, bare_corners=False):
        cv2.fillConvexPoly(objects, cv2.convexHull(piece), 1)
    outlines = [outline[:, 0] for outline in cv2.findContours(objects, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]]
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    no_dust = np.flatnonzero(areas > areas.max(initial=0) / 8)
    outlines, areas = [outlines[index] for index in no_dust], areas[no_dust]
    regular = [
        bounding_box(_enlarged(outline, small, pixels), pixels.shape, margin)
        for outline, area in zip(outlines, areas, strict=True)
        if 0.6 < area / np.median(areas) < 1.6
        and roundness(outline) > 0.75
        and outline.min() > 0
        and (outline.max(axis=0) < np.subtract(small.shape[1::-1], 1)).all()
    ]
    if len(regular) < 2:
        return []
    regular.sort(key=lambda box: box[1])
    rows = np.cumsum(np.diff([box[1] for box in regular], prepend=0) > regular[0][3] / 2)
    return [box for _, box in sorted(zip(rows, regular, strict=True))]


def bounding_box(outline: np.ndarray, shape: Sequence[int], margin: float) -> Box:
    """The box around an outline, widened on each side by the share `margin`, and clipped to the image."""
    low, high = outline.min(axis=0), outline.max(axis=0) + 1
    extra = np.rint(margin * (high - low))
    (x, y), (right, bottom) = np.maximum(low - extra, 0), np.minimum(high + extra, (shape[1], shape[0]))
    return int(x), int(y), int(right - x), int(bottom - y)


def _object_outlines(pixels: np.ndarray, bare_corners: bool = True) -> list[np.ndarray]:
    """The outlines of what is clearly rougher than the substrate, which `bare_corners` takes from the corners."""
    edges = steepest_slopes(pixels)
    substrate = np.median(corners(edges)) if bare_corners else np.quantile(edges, 0.25) * 1.5
    strong = (edges > max(3.5 * substrate, 0.04 * np.quantile(edges, 0.995), 0.7)).astype(np.uint8)
    closed = cv2.morphologyEx(strong, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return [outline[:, 0] for outline in cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]]


def corners(pixels: np.ndarray) -> np.ndarray:
    """The four corner squares, stacked: the part of an image that a round deposit does not reach."""
    side = max(round(_CORNER_SHARE * min(pixels.shape[:2])), 1)
    ends = slice(side), slice(-side, None)
    return np.stack([pixels[rows, columns] for rows in ends for columns in ends])


def hull_area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points)) if len(points) else 0


def _joining_zone(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask in which more pieces of the deposit with these outline points may lie."""
    hull = cv2.convexHull(points)[:, 0]
    zone = filled(hull, shape, 1.1).view(np.uint8)
    x, y = points.T.astype(float)
    # A least-squares circle through the points. If they lie on it, they are an arc of a broken ring.
    (centre_x, centre_y, offset), *_ = np.linalg.lstsq(np.stack([2 * x, 2 * y, np.ones_like(x)], axis=1), x**2 + y**2)
    radius = np.sqrt(max(offset + centre_x**2 + centre_y**2, 0))
    if radius < 0.7 * max(shape) and np.hypot(x - centre_x, y - centre_y).std() < 0.15 * radius:
        cv2.circle(zone, (round(centre_x), round(centre_y)), round(1.2 * radius), 1, cv2.FILLED)
    return zone


def _enlarged(outline: np.ndarray, small: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return ((outline + 0.5) * np.divide(pixels.shape[1::-1], small.shape[1::-1])).astype(np.int32)
