"""How strongly a JPEG file was compressed."""

from pathlib import Path

import numpy as np
from PIL import Image

_STANDARD_STEP = 57.625  # the mean of the standard luminance table, which is quality 50


def read_jpeg_quality(path: Path) -> float:
    """The quality, up to 100, at which libjpeg would quantise as coarsely; NaN if the file is no JPEG."""
    with path.open("rb") as file:
        if file.read(2) != b"\xff\xd8":
            return np.nan
    with Image.open(path) as image:
        percent = 100 * np.mean(next(iter(image.quantization.values()))) / _STANDARD_STEP  # type: ignore[attr-defined]
    return float(round(100 - percent / 2 if percent <= 100 else 5000 / percent))
