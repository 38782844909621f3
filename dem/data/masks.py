"""A user's own selection: a picture that is white where to keep, or an ImageJ ROI."""

from pathlib import Path

import numpy as np
import tifffile

from dem.data.formats.base import UnusableImage
from dem.data.formats.tiff import is_tiff
from dem.data.reader import read_image

_ROI = ".roi", ".zip"


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """True in what is kept. A ROI is drawn in the `shape` of its image, and a picture must have that."""
    if path.suffix.lower() in _ROI:
        if shape is None:
            raise UnusableImage(f"{path} is a ROI, which belongs to one image. Name it in a manifest's mask column.")
        return _draw_rois(path, shape)
    levels = np.atleast_3d(read_image(path)).max(axis=2)
    if shape and levels.shape != shape:
        sizes = f"{levels.shape[1]} x {levels.shape[0]}, and its image {shape[1]} x {shape[0]}"
        raise UnusableImage(f"The mask {path} is {sizes}. Draw one of that size.")
    if _has_inverting_lut(path):
        return levels < 128
    is_numbered = levels.dtype.kind != "f" and levels.max() < 128  # objects 1, 2, 3 and so on
    return levels > (0 if is_numbered else levels.max() / 2)


def _has_inverting_lut(path: Path) -> bool:
    """Without its option "Black background", ImageJ shows the selected pixels of a mask in black."""
    if not is_tiff(path):
        return False
    with tifffile.TiffFile(path) as file:
        return file.is_imagej and file.pages.first.photometric == tifffile.PHOTOMETRIC.MINISWHITE


def _draw_rois(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centre lies in any of the file's ROIs, as in ImageJ."""
    from roifile import ROI_TYPE, roiread

    try:
        rois = roiread(path)
    except Exception as error:  # of the zip, or of the ROI's layout
        raise UnusableImage(f"{path} cannot be read as an ImageJ ROI ({error}). Save it again.") from error
    areas = ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED
    kept = np.zeros(shape, bool)
    for roi in rois if isinstance(rois, list) else [rois]:
        if roi.roitype not in areas:
            raise UnusableImage(f"{path} holds a {roi.roitype.name.lower()}, which has no area. Draw an outline.")
        kept |= _inside(list(roi.coordinates(multi=True)), shape)
    return kept


def _inside(outlines: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """By the even-odd rule, so that a ROI may have holes. OpenCV's fill would add the pixels on the outline."""
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    for outline in outlines:
        points = np.asarray(outline, float)
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
            rows = np.arange(*np.ceil(np.clip(sorted([y0, y1]), 0, shape[0]) - 0.5).astype(int))
            across = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0 or 1)
            crossings[rows, np.ceil(across - 0.5).clip(0, shape[1]).astype(int)] ^= 1
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(bool)
