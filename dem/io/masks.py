"""Reading a user's mask: an image that is white where to keep, an image of numbered objects, or ImageJ ROIs."""

from pathlib import Path
from typing import Any

import numpy as np

from dem.io.formats.base import UnusableImage
from dem.io.reader import read_photograph

ROI_SUFFIXES = ".roi", ".zip"
_ROIS_WITH_AREA = "POLYGON", "RECT", "OVAL", "FREEHAND", "TRACED"


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return a mask that is true where to measure. A ROI is drawn at the image's `shape`; a picture must match it."""
    if path.suffix.lower() in ROI_SUFFIXES:
        if shape is None:
            raise UnusableImage(f"{path} is a ROI, which belongs to one image. Name it in a manifest's mask column.")
        return _draw_rois(path, shape)
    photograph = read_photograph(path)
    channels = np.atleast_3d(photograph.pixels)
    if photograph.known is not None:  # it was painted on a transparent layer, in any colour
        channels = photograph.known[..., None] * (channels if channels[photograph.known].any() else np.uint8(255))
    levels = channels.max(axis=2)
    if shape and levels.shape != shape:
        sizes = f"{levels.shape[1]} x {levels.shape[0]}, and its image {shape[1]} x {shape[0]}"
        raise UnusableImage(f"The mask {path} is {sizes}. Draw one of that size.")
    if not _is_numbered(levels, is_lossy=not np.isnan(photograph.quality)):
        return levels > levels.max() / 2
    if levels.min() == 0 or levels.min() == levels.max():
        return levels > 0
    return _without_background(channels, path)


def _is_numbered(levels: np.ndarray, is_lossy: bool) -> bool:
    """Whether the levels name objects or classes. In a black and white mask, dark greys are only soft edges."""
    if levels.dtype.kind == "f" and (levels != np.rint(levels)).any():
        return False
    if levels.max() < 128:
        return True
    if is_lossy:
        return False
    is_dark = ((levels > 0) & (levels <= levels.max() / 2))[:-1, :-1]
    is_flat = (levels[:-1, :-1] == levels[1:, :-1]) & (levels[:-1, :-1] == levels[:-1, 1:])
    return bool(is_flat[is_dark].sum() > is_dark.sum() / 2)


def _without_background(channels: np.ndarray, path: Path) -> np.ndarray:
    """Keep all classes but the background. No class is 0 here, so it is the one that surrounds the others."""
    border = np.concatenate([channels[0], channels[-1], channels[:, 0], channels[:, -1]])
    classes, counts = np.unique(border, axis=0, return_counts=True)
    kept = (channels != classes[counts.argmax()]).any(axis=2)
    height, width = kept.shape
    reaches_the_middle = kept[height // 4 : height - height // 4, width // 4 : width - width // 4].any()
    if counts.max() >= 0.8 * len(border) and reaches_the_middle:
        return kept
    levels = channels.max(axis=2)
    if levels.min() < 64 and levels.max() >= 192:  # black and white, with a dark grey for black
        return levels > levels.max() / 2
    raise UnusableImage(
        f"The mask {path} numbers its classes from {levels.min()}, and none of them surrounds the others, so it is not "
        "clear which is to be measured. Save it with 0 for what is left out."
    )


def _draw_rois(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the pixels whose centre lies in any of the file's ROIs."""
    from roifile import roiread

    try:
        stored = roiread(path)
        rois = stored if isinstance(stored, list) else [stored]
        outlines = [_outlines(roi) for roi in rois]
    except Exception as error:  # of the zip, or of the ROI's layout
        raise UnusableImage(f"{path} cannot be read as an ImageJ ROI ({error}). Save it as a mask.") from error
    for kind in (roi.roitype.name for roi in rois if roi.roitype.name not in _ROIS_WITH_AREA):
        raise UnusableImage(f"{path} holds a {kind.lower()}, which has no area. Draw an outline.")
    return np.logical_or.reduce([np.zeros(shape, bool), *(_fill(outline, shape) for outline in outlines)])


def _outlines(roi: Any) -> list[np.ndarray]:
    """Return a ROI's polygons. The file holds only the knots of a spline, or the box of a rounded rectangle."""
    from roifile import ROI_OPTIONS

    outlines = [np.asarray(points, float) for points in roi.coordinates(multi=True)]
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        return [_closed_spline(outlines[0])]
    if roi.rounded_rect_arc_size and roi.roitype.name == "RECT":
        return [_rounded_rectangle(outlines[0].min(axis=0), outlines[0].max(axis=0), roi.rounded_rect_arc_size)]
    return outlines


def _closed_spline(knots: np.ndarray) -> np.ndarray:
    """A cubic spline whose parameter grows by the square root of the distance between knots."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(0.001)
    parameter = np.append(0, steps.cumsum())
    return CubicSpline(parameter, closed, bc_type="periodic")(np.linspace(0, parameter[-1], 32 * len(knots)))


def _rounded_rectangle(low: np.ndarray, high: np.ndarray, diameter: float) -> np.ndarray:
    radii = np.minimum(diameter, high - low) / 2
    angles = (np.arange(128) + 0.5) * np.pi / 64
    outwards = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.where(outwards > 0, high - radii, low + radii) + radii * outwards


def _fill(outlines: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Fill by the even-odd rule, as ImageJ does, so that a ROI may have holes. OpenCV would add the outline too."""
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    for points in outlines:
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
            rows = np.arange(*np.ceil(np.clip(sorted([y0, y1]), 0, shape[0]) - 0.5).astype(int))
            across = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0 or 1)
            crossings[rows, np.ceil(across - 0.5).clip(0, shape[1]).astype(int)] ^= 1
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(bool)
