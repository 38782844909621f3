"""ImageJ's ROIs, filled as ImageJ fills them."""

from pathlib import Path
from typing import Any

import numpy as np

from dem.io.formats.base import UnusableImage

_AREAS = "POLYGON", "RECT", "OVAL", "FREEHAND", "TRACED"


def draw_rois(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centre lies in any of the file's ROIs."""
    from roifile import roiread

    try:
        stored = roiread(path)
        rois = stored if isinstance(stored, list) else [stored]
        outlines = [_outlines(roi) for roi in rois]
    except Exception as error:  # of the zip, or of the ROI's layout
        raise UnusableImage(f"{path} cannot be read as an ImageJ ROI ({error}). Save it as a mask.") from error
    for kind in (roi.roitype.name for roi in rois if roi.roitype.name not in _AREAS):
        raise UnusableImage(f"{path} holds a {kind.lower()}, which has no area. Draw an outline.")
    return np.logical_or.reduce([np.zeros(shape, bool), *(_inside(own, shape) for own in outlines)])


def _outlines(roi: Any) -> list[np.ndarray]:
    """The file holds only the knots of a spline, and only the box of a rounded rectangle."""
    from roifile import ROI_OPTIONS

    outlines = [np.asarray(points, float) for points in roi.coordinates(multi=True)]
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        return [_closed_spline(outlines[0])]
    if roi.rounded_rect_arc_size and roi.roitype.name == "RECT":
        return [_rounded(outlines[0].min(axis=0), outlines[0].max(axis=0), roi.rounded_rect_arc_size)]
    return outlines


def _closed_spline(knots: np.ndarray) -> np.ndarray:
    """A cubic spline whose parameter grows by the square root of the distance between knots."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(0.001)
    parameter = np.append(0, steps.cumsum())
    return CubicSpline(parameter, closed, bc_type="periodic")(np.linspace(0, parameter[-1], 32 * len(knots)))


def _rounded(low: np.ndarray, high: np.ndarray, diameter: float) -> np.ndarray:
    radii = np.minimum(diameter, high - low) / 2
    angles = (np.arange(128) + 0.5) * np.pi / 64
    outwards = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.where(outwards > 0, high - radii, low + radii) + radii * outwards


def _inside(outlines: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """By the even-odd rule, so that a ROI may have holes. OpenCV's fill would add the pixels on the outline."""
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    for points in outlines:
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
            rows = np.arange(*np.ceil(np.clip(sorted([y0, y1]), 0, shape[0]) - 0.5).astype(int))
            across = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0 or 1)
            crossings[rows, np.ceil(across - 0.5).clip(0, shape[1]).astype(int)] ^= 1
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(bool)
