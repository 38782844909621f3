"""The plane of a focus stack that is best in focus."""

import math
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import NonNegativeInt

from dem.io.formats.base import Stack, UnusableImage
from dem.io.reader import read_image

Plane = NonNegativeInt | Literal["sharpest"] | None


def resolve_plane(path: Path, plane: Plane) -> int | None:
    """Turn `data.plane` into the number of a plane. It is None if unset, or if "sharpest" meets a single image."""
    if plane != "sharpest":
        return plane
    try:
        read_image(path)
    except Stack as stack:
        if len(stack.axes) > 1 or any("channel" in name for name in stack.axes):
            raise UnusableImage(f"{stack}. Its planes differ in more than the focus, so none is the sharpest") from None
        return int(np.argmax([_sharpness(read_image(path, index)) for index in range(math.prod(stack.axes.values()))]))
    return None


def _sharpness(pixels: np.ndarray) -> float:
    """The strength of fine detail, above the scale of the camera's noise."""
    grey = np.nan_to_num(np.atleast_3d(pixels).mean(axis=2, dtype=np.float32), posinf=0, neginf=0)
    return float(np.std(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2), dtype=np.float64))
