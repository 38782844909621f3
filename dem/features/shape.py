"""The shape of a deposit, and the structure of its foreground. Lengths are multiplied by `pixel_size`."""

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from dem.imaging.outline import filled
from dem.imaging.picture import Picture, intersect_masks
from dem.imaging.skeleton import skeleton_measures

SHAPE = "deposit_area", "roundness", "rim_width", "rim_share"
STRUCTURE = "crystal_count", "crystal_size", "skeleton_length", "branch_points", "branch_density"
_MIN_CRYSTAL_AREA = 5  # pixels; smaller pieces are noise
_RIM_REACH = 0.4  # a rim's crest lies within this share of the way from the outline to the centre
_RIM_EXCESS = 0.5  # a crest is brighter than the inner half of the deposit by at least this share


def deposit_shape(picture: Picture, outline: np.ndarray, pixels: np.ndarray) -> dict[str, float]:
    """Measure the `SHAPE` columns, and the `structure` within the rim, from uint8 `pixels` without background.

    Roundness is the area over that of a circle as wide as the deposit is long. The rim's share is that of the summed
    grey levels above the lowest threshold.
    """
    inside, preparation, pixel_size = filled(outline, pixels.shape), picture.preparation, picture.pixel_size_um or 1
    counted = intersect_masks(inside, picture.usable)
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1].astype(np.int32)
    start, end = _rim(pixels[counted], picture.bright[counted], depth[counted])
    beyond_its_flank = end + max((end - start) // 4, 2) if end else 0
    within = counted & (depth >= beyond_its_flank)
    deposited = pixels * (counted & (pixels > preparation.threshold_floor))
    shape = {
        "deposit_area": cv2.contourArea(outline) * pixel_size**2,
        "roundness": cv2.contourArea(outline) / (np.pi / 4 * pdist(outline).max() ** 2),
        "rim_width": (end - start) * pixel_size,
        "rim_share": deposited[~within].sum() / deposited.sum() if deposited.any() else np.nan,
    }
    return shape | structure(within & (pixels > preparation.threshold(pixels[within])), pixel_size)


def _rim(flat: np.ndarray, raw: np.ndarray, depths: np.ndarray) -> tuple[int, int]:
    """The depths below the outline between which the mean grey level is over half of its peak; (0, 0) if no rim.

    The `raw` levels place the rim, since background subtraction hollows out a wide one. The `flat` levels, which are
    without background, must confirm it, since uneven light can imitate a rim in the raw ones.
    """
    counts = np.bincount(depths)
    if len(counts) < 8:
        return 0, 0
    is_inner = depths >= len(counts) // 2
    flat_inside, raw_inside = flat[is_inner].mean(), raw[is_inner].mean()
    excess = np.bincount(depths, raw - raw_inside) / np.maximum(counts, 1)
    crest = int(excess[: round(_RIM_REACH * len(counts))].argmax())
    is_high = excess > excess[crest] / 2
    if excess[crest] < _RIM_EXCESS * flat_inside + 1 or flat[is_high[depths]].mean() < flat_inside + 1:
        return 0, 0
    return int(is_high.argmax()), crest + int(is_high[crest:].argmin())


def structure(foreground: np.ndarray, pixel_size: float) -> dict[str, float]:
    """Measure the `STRUCTURE` columns. A crystal is a connected piece; its size is its equal-area diameter."""
    areas = cv2.connectedComponentsWithStats(foreground.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    diameters = 2 * np.sqrt(areas[areas >= _MIN_CRYSTAL_AREA] / np.pi)
    crystals = {
        "crystal_count": len(diameters),
        "crystal_size": np.median(diameters) * pixel_size if len(diameters) else np.nan,
    }
    return crystals | branching(foreground, pixel_size)


def branching(foreground: np.ndarray, pixel_size: float) -> dict[str, float]:
    """The skeleton's length, its branch points, and their number per 100 units of length."""
    length, branch_points = skeleton_measures(foreground)
    density = 100 * branch_points / (length * pixel_size) if length else np.nan
    return {"skeleton_length": length * pixel_size, "branch_points": branch_points, "branch_density": density}
