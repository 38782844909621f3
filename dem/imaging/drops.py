"""Find the single drops on a slide, even if they are faint or touch each other."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from dem.imaging.deposit import hull_area
from dem.imaging.objects import roundness, steepest_slopes
from dem.imaging.picture import reduced

_SIDE = 768  # the image is reduced to this many pixels for the search


@dataclass(frozen=True)
class Drop:
    """A drop with its convex `outline`, (N, 2) as x, y. `fault` says why it is left out, and is empty if it is not."""

    outline: np.ndarray
    fault: str

    @property
    def middle(self) -> np.ndarray:
        return (self.outline.min(axis=0) + self.outline.max(axis=0)) // 2


def find_drops(pixels: np.ndarray) -> list[Drop]:
    """The drops of a uint8 image, in reading order.

    The usual radius is estimated from the large objects. Each disc of that radius with more detail inside than around
    it is then a drop. This joins the pieces of a faint drop, and separates drops that touch.
    """
    small = reduced(pixels, _SIDE)
    detail = _detail(small)
    if (radius := _usual_radius(detail)) < 4:
        return []
    centres = _centres(detail, radius)
    if not len(centres):
        return []
    points = np.argwhere(detail)[:, ::-1]
    distance, nearest = KDTree(centres).query(points)
    piece = _label_pieces(detail)[points[:, 1], points[:, 0]]
    belongs = np.isin(piece, piece[distance < 1.05 * radius]) & (distance < 1.7 * radius)  # leaves out nearby dust
    by_drop = (points[belongs & (nearest == number)] for number in range(len(centres)))
    hulls = [cv2.convexHull(drop_points)[:, 0] for drop_points in by_drop if len(drop_points)]
    zoom = np.divide(pixels.shape[1::-1], small.shape[1::-1])
    outlines = (((hull + 0.5) * zoom).astype(np.int32) for hull in hulls)
    drops = list(map(Drop, outlines, _faults(hulls, radius, detail.shape)))
    drops.sort(key=lambda drop: drop.middle[1])
    rows = np.cumsum(np.diff([drop.middle[1] for drop in drops], prepend=0) > radius * zoom[1])
    return [drop for _, drop in sorted(zip(rows, drops, strict=True), key=lambda pair: (pair[0], pair[1].middle[0]))]


def _detail(pixels: np.ndarray) -> np.ndarray:
    """A uint8 mask of everything that is rougher than the substrate, with its holes filled."""
    slopes = steepest_slopes(pixels)
    is_edge = slopes > max(5.5 * np.quantile(slopes, 0.15), 0.6)
    piece = _label_pieces(is_edge)
    is_edge &= np.bincount(piece.ravel())[piece] >= 12  # smaller pieces are noise
    closed = cv2.morphologyEx(is_edge.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outlines = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(closed, outlines, -1, 1, cv2.FILLED)


def _usual_radius(detail: np.ndarray) -> float:
    """The median radius of the largest disc inside each large object. Drops that touch do not change it."""
    radii = []
    for outline in cv2.findContours(detail, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        hull = cv2.convexHull(outline)
        x, y, width, height = cv2.boundingRect(hull)
        shape = outline if cv2.contourArea(outline) > 0.5 * cv2.contourArea(hull) else hull  # an arc counts by its hull
        inside = cv2.fillPoly(np.zeros((height + 2, width + 2), np.uint8), [shape], 1, offset=(1 - x, 1 - y))
        radii.append(cv2.distanceTransform(inside, cv2.DIST_L2, 5).max())
    ordered = np.sort(radii)
    return float(np.median(ordered[ordered > 0.7 * ordered[-2:].mean()])) if radii else 0


def _centres(detail: np.ndarray, radius: float) -> np.ndarray:
    """The centres, (drops, 2) as x, y. The best disc is taken first, and its detail then counts for no other."""
    reach = round(1.3 * radius)
    distance = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) / radius
    weights = np.select([distance < 0.8, distance < 1.05, distance < 1.3], [0.6, 1, -0.3]).astype(np.float32)
    remaining: np.ndarray = np.pad(detail.astype(np.float32), 3 * reach)
    labels = _label_pieces(remaining)
    sizes = np.bincount(labels.ravel())
    score: np.ndarray = cv2.filter2D(remaining, -1, weights)
    centres = []
    while (best := cv2.minMaxLoc(score))[1] > 2 * radius:
        x, y = best[3]
        window = np.s_[max(y - 2 * reach, 0) : y + 2 * reach, max(x - 2 * reach, 0) : x + 2 * reach]
        disc = cv2.circle(np.zeros(remaining.shape, np.uint8), (x, y), round(1.15 * radius), 1, cv2.FILLED)[window] > 0
        sizes_inside = np.bincount(labels[window][disc], minlength=len(sizes))
        is_mostly_inside = (sizes_inside > 0.6 * sizes)[labels[window]]
        taken = remaining[window] * (disc | is_mostly_inside)
        remaining[window] -= taken
        score[window] -= cv2.filter2D(taken, -1, weights, borderType=cv2.BORDER_CONSTANT)
        cv2.circle(score, (x, y), round(1.5 * radius), -np.inf, cv2.FILLED)
        is_solid = (taken * disc).sum() > 0.3 * np.pi * radius**2
        is_spanned = hull_area(np.argwhere(taken * disc * is_mostly_inside)) > 0.2 * np.pi * radius**2
        if is_solid or is_spanned:  # or else it is dust, or the slivers that are left of its neighbours
            centres.append((x - 3 * reach, y - 3 * reach))
    return np.array(centres)


def _label_pieces(mask: np.ndarray) -> np.ndarray:
    """The number of each pixel's connected piece; 0 outside the mask."""
    return cv2.connectedComponents(mask.astype(np.uint8))[1]


def _faults(hulls: list[np.ndarray], radius: float, shape: tuple[int, ...]) -> list[str]:
    """Why each drop is left out, or "". Roundness is judged against the others, since some liquids dry to ovals."""
    areas = np.array([cv2.contourArea(hull) for hull in hulls])
    roundnesses = np.array([roundness(hull) for hull in hulls])
    usual = np.median(roundnesses)
    faults = {
        "cut by the frame": np.array([hull.min() == 0 or (hull + 1 >= shape[::-1]).any() for hull in hulls]),
        "of another size": abs(np.log(areas / (np.pi * radius**2) + 1e-9)) > np.log(2.2),
        "not round": roundnesses < np.clip(usual - 5 * np.median(abs(roundnesses - usual)), 0.45, 0.8),
    }
    return np.select(list(faults.values()), list(faults), "").tolist()
