"""Find the objects whose edges stand out from the substrate, and the convex hull around them."""

from dataclasses import dataclass

import cv2
import numpy as np

from dem.imaging.picture import to_grey

_SOBEL_GAIN = 8  # the Sobel filter's response to a slope of one grey level per pixel


@dataclass(frozen=True)
class Objects:
    """The edges of an image that was reduced to about 256 pixels a side.

    Attributes:
        valid: The mask of the pixels that count.
        gradient: The gradient of the grey levels, (H, W, 2).
        rough: The mask of everything that is much rougher than the substrate.
        deposit: The large, sharp pieces of `rough`. This leaves out dust, fibres and glare.
        crests: `deposit` where an edge has a quarter of its peak slope or more, so contrast does not widen it.
        substrate_slope: The typical slope of the bare substrate, in grey levels per pixel.
    """

    valid: np.ndarray
    gradient: np.ndarray
    rough: np.ndarray
    deposit: np.ndarray
    crests: np.ndarray
    substrate_slope: float

    @classmethod
    def of(cls, small: np.ndarray, valid: np.ndarray) -> "Objects":
        edges = _slopes_without_glare(small) * valid
        substrate_slope, highest = np.quantile(edges[valid][::3], [0.15, 0.995])
        threshold = max(6 * substrate_slope, 0.04 * highest, 0.9)
        rough = cv2.morphologyEx((edges > threshold).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        count, numbered, boxes, _ = cv2.connectedComponentsWithStats(rough)
        pieces = numbered.astype(np.intp)
        starts, sides, area = boxes[1:, :2], boxes[1:, 2:4], boxes[1:, 4]
        length = sides.max(axis=1)
        weight = np.bincount(pieces.ravel(), (edges - threshold).clip(0).ravel(), count)[1:]
        is_large = (length >= 0.2 * length.max(initial=0)) & (weight >= 0.03 * weight.max(initial=0))
        is_sharp = np.bincount(pieces[edges > 2 * threshold], minlength=count)[1:] > 0.12 * area
        touches_frame = ((starts == 0) | (starts + sides == rough.shape[::-1])).any(axis=1)
        reaches_in = touches_frame & (area < 0.3 * area.max(initial=0))
        deposit = np.append(False, is_large & is_sharp & ~reaches_in).take(pieces)
        crests = deposit & (edges >= 0.25 * cv2.dilate(edges, np.ones((5, 5), np.uint8)))
        grey = cv2.GaussianBlur(to_grey(small).astype(np.float32), (0, 0), 0.7)
        gradient = np.dstack([cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)]) / _SOBEL_GAIN
        return cls(valid, gradient, rough.view(bool), deposit, crests, float(substrate_slope))

    @property
    def is_substrate_smooth(self) -> bool:
        """Whether the substrate is smooth. If it is not, some pieces of the deposit may be scratches."""
        return self.substrate_slope < 0.3

    def hull(self) -> np.ndarray | None:
        """The convex hull of the deposit, (N, 2) as x, y; None if there is none, or the surround is rough too."""
        outlines = cv2.findContours(self.crests.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if not outlines:
            return None
        hull = cv2.convexHull(np.concatenate(outlines))[:, 0]
        inside = cv2.fillConvexPoly(np.zeros(self.valid.shape, np.uint8), hull, 1).view(bool)
        outside = self._outside(inside)
        if not 0.004 < inside.mean() < 0.82 or not outside.any():
            return None
        stands_alone = self.rough[outside].mean() < 0.2 * self.rough[inside].mean()
        if stands_alone and (self.is_substrate_smooth or self.is_bare_around(inside)):
            return self._with_corners(hull)
        return None

    def is_bare_around(self, inside: np.ndarray) -> bool:
        """Whether what lies outside is substrate: nearly flat, much calmer than the inside, or scratched one way."""
        within, around = self.gradient[inside & self.valid], self.gradient[self._outside(inside)]
        if len(around) < 2 or not len(within):
            return True
        slope_within, slope_around = (np.median(np.abs(part[::3]).sum(axis=1)) for part in (within, around))
        directions = np.tanh(around / (2 * slope_around + 1e-6))
        along_scratches, across_scratches = np.linalg.eigvalsh(np.cov(directions.T))
        return bool(slope_around < max(0.36 * slope_within, 1) or across_scratches > 1.28 * along_scratches)

    def _outside(self, inside: np.ndarray) -> np.ndarray:
        return self.valid & ~cv2.dilate(inside.view(np.uint8), np.ones((9, 9), np.uint8)).view(bool)

    def share_on_deposit(self, outline: np.ndarray) -> float:
        """The share of an outline that runs along the deposit, and not across a gap."""
        drawn = cv2.polylines(np.zeros(self.valid.shape, np.uint8), [outline], True, 1).view(bool)
        return float(cv2.dilate(self.deposit.view(np.uint8), np.ones((5, 5), np.uint8))[drawn].mean())

    def has_rim(self, hull: np.ndarray) -> bool:
        """Whether a `hull` goes round a drop, and not round scattered crystals or a single one."""
        least_share = 0.015 if roundness(hull) > 0.75 else 0.08
        if cv2.contourArea(hull) < least_share * self.valid.size:
            return False
        joined = cv2.dilate(self.deposit.view(np.uint8), np.ones((3, 3), np.uint8))
        sides = cv2.connectedComponentsWithStats(joined)[2][1:, 2:4]
        span = sides.max() / np.ptp(hull, axis=0).max()  # of the longest piece, which is a rim or the stain itself
        on_deposit = self.share_on_deposit(hull)
        return bool(on_deposit > 0.8 or span > 0.9 or (span > 0.58 and on_deposit > 0.45))

    def points_on(self, inside: np.ndarray) -> np.ndarray:
        """The crest points, (N, 2) as x, y, of the pieces that lie mostly `inside`; none if they may be scratches."""
        count, numbered = cv2.connectedComponents(self.deposit.view(np.uint8))
        pieces = numbered.astype(np.intp)
        shares = np.bincount(pieces[inside], minlength=count) / np.bincount(pieces.ravel()).clip(1)
        return np.argwhere(self.crests & (shares > 0.6)[pieces] & self.is_substrate_smooth)[:, ::-1]

    def _with_corners(self, hull: np.ndarray) -> np.ndarray:
        """Add each corner of the image to the hull where the rim leaves the frame on both sides of that corner."""
        height, width = self.valid.shape
        for corner in np.array([(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)], np.int32):
            on_sides = [hull[np.abs(hull[:, axis] - corner[axis]) <= 2] for axis in (0, 1)]
            if all(map(len, on_sides)):
                ends = np.array([side[np.abs(side - corner).sum(axis=1).argmin()] for side in on_sides])
                is_chord = cv2.pointPolygonTest(hull, (0.9 * ends.mean(axis=0) + 0.1 * corner).tolist(), False) < 0
                if is_chord and self.share_on_deposit(ends) < 0.5:
                    hull = cv2.convexHull(np.vstack([hull, corner]))[:, 0]
        return hull


def _slopes_without_glare(small: np.ndarray) -> np.ndarray:
    """Like `steepest_slopes`, but a slope that extends over a wide area is glare, and does not count."""
    slopes = []
    for channel in cv2.split(small):
        smooth = cv2.GaussianBlur(channel.astype(np.float32), (0, 0), 1)
        fine = smooth - cv2.blur(smooth, (15, 15))
        slopes.append(cv2.min(_sobel_magnitude(smooth), 1.25 * _sobel_magnitude(fine)))
    return np.max(slopes, axis=0) / _SOBEL_GAIN


def steepest_slopes(pixels: np.ndarray) -> np.ndarray:
    """The gradient magnitude in grey levels per pixel, in the steepest channel. Uneven light hardly changes it."""
    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1)
    return np.atleast_3d(_sobel_magnitude(smooth)).max(axis=2) / _SOBEL_GAIN


def _sobel_magnitude(image: np.ndarray) -> np.ndarray:
    return cv2.magnitude(cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1))


def roundness(outline: np.ndarray) -> float:
    """The share of its smallest enclosing circle that an outline fills."""
    return cv2.contourArea(outline) / (np.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
