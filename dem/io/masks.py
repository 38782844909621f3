"""A user's own selection: a picture that is white where to keep, a picture of numbered objects, or an ImageJ ROI."""

from pathlib import Path

import numpy as np

from dem.io.formats.base import UnusableImage
from dem.io.reader import read_photograph
from dem.io.rois import draw_rois

_ROI = ".roi", ".zip"


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """True in what is kept. A ROI is drawn in the `shape` of its image, and a picture must have that."""
    if path.suffix.lower() in _ROI:
        if shape is None:
            raise UnusableImage(f"{path} is a ROI, which belongs to one image. Name it in a manifest's mask column.")
        return draw_rois(path, shape)
    photograph = read_photograph(path)
    channels = np.atleast_3d(photograph.pixels)
    if photograph.known is not None:  # it was painted on a transparent layer, in any colour
        channels = photograph.known[..., None] * (channels if channels[photograph.known].any() else np.uint8(255))
    levels = channels.max(axis=2)
    if shape and levels.shape != shape:
        sizes = f"{levels.shape[1]} x {levels.shape[0]}, and its image {shape[1]} x {shape[0]}"
        raise UnusableImage(f"The mask {path} is {sizes}. Draw one of that size.")
    if not _is_numbered(levels, is_lossy=photograph.quality <= 100):
        return levels > levels.max() / 2
    if levels.min() == 0 or levels.min() == levels.max():
        return levels > 0
    return _without_ground(channels, path)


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


def _without_ground(channels: np.ndarray, path: Path) -> np.ndarray:
    """Classes that are numbered from 1 come in any order. The ground is the one that surrounds the others."""
    frame = np.concatenate([channels[0], channels[-1], channels[:, 0], channels[:, -1]])
    classes, counts = np.unique(frame, axis=0, return_counts=True)
    kept = (channels != classes[counts.argmax()]).any(axis=2)
    height, width = kept.shape
    reaches_the_middle = kept[height // 4 : height - height // 4, width // 4 : width - width // 4].any()
    if counts.max() >= 0.8 * len(frame) and reaches_the_middle:
        return kept
    levels = channels.max(axis=2)
    if levels.min() < 64 and levels.max() >= 192:  # grey for black
        return levels > levels.max() / 2
    raise UnusableImage(
        f"The mask {path} numbers its classes from {levels.min()}, and none of them surrounds the others, so it is not "
        "clear which is to be measured. Save it with 0 for what is left out."
    )
