"""The classes of a picture in which a user has painted labels."""

from pathlib import Path

import cv2
import numpy as np
import scipy  # which loads `optimize` on first use
from PIL import Image

from dem.io.reader import read_image
from dem.runs.errors import DemError

_MAX_COLOURS = 64  # an image with more is a photograph, and is refused later
_MIX_TOLERANCE = 6  # grey levels by which rounding may move a pixel from an exact mix of colours


def read_painting(path: Path) -> tuple[np.ndarray, dict[int, str]]:
    """Return each pixel's class (0 if unpainted), and each class's hex code if the painting is in colour.

    A grey level or palette index is itself the class. Colours are numbered in the order of their hex codes.
    """
    pixels = np.atleast_3d(read_image(path)).astype(np.int64)
    with Image.open(path) as image:
        visible = np.array(image.convert("RGBA"))[..., 3] > 127 if image.has_transparency_data else True
        entries = np.array(image) if image.mode == "P" else None
    white, blank = (pixels == 255).all(axis=2), ~(pixels.any(axis=2) & visible)
    is_grey = (pixels == pixels[..., :1]).all()
    if white.mean() > 0.5 and blank.any() and not is_grey:
        raise DemError(f"{path} has both a white and a black or clear ground. Keep one, and paint in other colours.")
    background = 255 if white.mean() > 0.5 and not blank.any() else 0
    blank = white if background else blank
    pixels = pixels if is_grey else pixels >> 8 * int(pixels.max() > 255)
    painted = np.where(np.atleast_3d(blank), background, pixels)
    pixels = _without_soft_edges(painted, background) if 64 <= painted.max() <= 255 else painted
    blank = (pixels == background).all(axis=2)
    if entries is not None and not entries[blank].any() and np.array_equal(pixels, painted):
        return entries, {}
    if is_grey:
        return pixels[..., 0] * ~blank, {}
    codes = pixels @ (1 << 16, 1 << 8, 1) * ~blank
    found = np.union1d(codes, 0)
    return np.searchsorted(found, codes), {number: f"#{code:06x}" for number, code in enumerate(found) if number}


def _without_soft_edges(pixels: np.ndarray, background: int) -> np.ndarray:
    """Give the blended fringe that a soft brush leaves the colour that contributes most to it.

    A mixed colour that fills an area, or lies apart from the colour that it resembles, is intended, and stays.
    """
    colours, colour = np.unique(pixels.reshape(-1, pixels.shape[2]), axis=0, return_inverse=True)
    colour = colour.reshape(pixels.shape[:2])
    stroke = cv2.connectedComponents((pixels != background).any(axis=2).astype(np.uint8))[1]
    levels, kernel = colour.astype(np.float32), np.ones((3, 3), np.uint8)
    is_inner = cv2.erode(levels, kernel) == cv2.dilate(levels, kernel)
    solidity = np.bincount(colour[is_inner], minlength=len(colours)) / np.bincount(colour.ravel())
    strokes_of: list[set[int]] = [set() for _ in colours]
    for code, number in np.unique([colour.ravel(), stroke.ravel()], axis=1).T.tolist():
        strokes_of[code].add(number)

    paper, result = np.full(pixels.shape[2], background), colours.copy()
    intended: list[int] = []
    for code in np.argsort(-np.linalg.norm(colours - background, axis=1), kind="stable"):
        beside = [colours[other] for other in intended if strokes_of[code] & strokes_of[other]]
        if solidity[code] < 0.25 and (main := _main_part(colours[code], np.array([*beside, paper]))) is not None:
            result[code] = main
        else:
            intended.append(code)
        if len(intended) > _MAX_COLOURS:
            return pixels
    return result[colour]


def _main_part(colour: np.ndarray, parts: np.ndarray) -> np.ndarray | None:
    """If `colour` is a mix of the colours in `parts`, return the one with the largest share."""
    weight = 1000  # of the added equation, which says that the shares add up to 1
    shares, _ = scipy.optimize.nnls(np.vstack([parts.T, np.full(len(parts), weight)]), np.append(colour, weight))
    return parts[shares.argmax()] if np.abs(shares @ parts - colour).max() <= _MIX_TOLERANCE else None
