"""One image file as an array: upright, in its own depth, grey or RGB."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from dem.data.formats.base import Photograph, UnreadableImage
from dem.data.formats.everyday import read_heic, read_with_pillow
from dem.data.formats.microscopes import read_czi, read_lif, read_nd2
from dem.data.formats.tiff import is_tiff, read_tiff
from dem.runs.errors import DemError

Reader = Callable[[Path, int | None], Photograph]

# What a camera or microscope writes itself, and is often exported from.
ORIGINALS: dict[str, Reader] = {
    ".czi": read_czi,
    ".heic": read_heic,
    ".heif": read_heic,
    ".lif": read_lif,
    ".nd2": read_nd2,
}
# These go by their content, which is often not what the ending says.
EVERYDAY = ".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"
SUFFIXES = (*EVERYDAY, *ORIGINALS)


def read_image(path: str | Path, plane: int | None = None) -> np.ndarray:
    """Read an image as a viewer shows it: (H, W) or (H, W, 3). Alpha is dropped.

    Args:
        path: A JPEG, PNG, BMP, TIFF, GIF, WebP, PNM, HEIC, ND2, CZI or LIF file.
        plane: Which plane of a stack to read, counted from 0 in the file's order. A stack is refused
            without it, and a single image ignores it.
    """
    return read_photograph(Path(path), plane).pixels


def read_photograph(path: Path, plane: int | None = None) -> Photograph:
    """Like `read_image`, with what the file says of the picture."""
    try:
        reader = ORIGINALS.get(path.suffix.lower()) or (read_tiff if is_tiff(path) else read_with_pillow)
        photograph = reader(path, plane)
    except DemError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{path} is not an image in a format that can be read") from error
    except Exception as error:  # each decoder has its own ways of failing
        raise UnreadableImage(f"{path} cannot be read ({getattr(error, 'strerror', None) or error})") from error
    return replace(photograph, pixels=np.ascontiguousarray(photograph.pixels))
