"""One image file as an array: upright, in its own depth, grey or RGB."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from dem.io.formats.base import Photograph, UnreadableImage
from dem.io.formats.calibration import sidecar_pixel_size
from dem.io.formats.everyday import read_heic, read_with_pillow
from dem.io.formats.microscopes import read_czi, read_lif, read_nd2
from dem.io.formats.tiff import is_tiff, read_tiff
from dem.runs.errors import DemError

Reader = Callable[[Path, int | None], Photograph]

# The native formats of cameras and microscopes. An export of such a file often lies beside it.
NATIVE_READERS: dict[str, Reader] = {
    ".czi": read_czi,
    ".heic": read_heic,
    ".heif": read_heic,
    ".lif": read_lif,
    ".nd2": read_nd2,
}
# The reader for these is chosen by the content, because the suffix is often wrong.
COMMON_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".png", ".webp"),
    *(".pbm", ".pgm", ".pnm", ".ppm", ".btf", ".lsm", ".stk", ".tf8", ".tif", ".tiff"),
)
SUFFIXES = (*COMMON_SUFFIXES, *NATIVE_READERS)
# Images that cannot be read. Several are TIFF files whose first page is only a preview.
UNSUPPORTED_SUFFIXES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2"),  # cameras
    *(".dm3", ".dm4", ".dv", ".emd", ".ets", ".ics", ".ims", ".mrc", ".oib", ".oif", ".oir", ".vsi", ".zvi"),
    *(".gwy", ".ibw", ".jpk", ".spm", ".vk4", ".vk6"),  # scanning microscopes
    *(".mrxs", ".n5", ".ndpi", ".scn", ".svs", ".zarr"),  # whole slides
    *(".dcm", ".exr", ".fit", ".fits", ".j2k", ".jxl", ".jxr", ".nii", ".nrrd", ".pcx", ".psd", ".tga", ".xcf"),
)


def read_image(path: str | Path, plane: int | None = None) -> np.ndarray:
    """Read an image upright: (H, W) or (H, W, 3). Alpha is dropped, and ImageJ's look-up table is not applied.

    Args:
        path: A JPEG, PNG, BMP, TIFF, GIF, WebP, PNM, HEIC, ND2, CZI or LIF file.
        plane: Which plane of a stack to read, counted from 0 in the file's order. A stack is refused
            without it, and a single image ignores it.
    """
    return read_photograph(Path(path), plane).pixels


def read_photograph(path: Path, plane: int | None = None) -> Photograph:
    """Like `read_image`, but with the file's metadata, such as the pixel size."""
    refuse_unsupported(path)
    try:
        reader = NATIVE_READERS.get(path.suffix.lower()) or (read_tiff if is_tiff(path) else read_with_pillow)
        photograph = reader(path, plane)
    except DemError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{path} is not an image in a format that can be read") from error
    except Exception as error:  # each decoder has its own ways of failing
        raise UnreadableImage(f"{path} cannot be read ({getattr(error, 'strerror', None) or error})") from error
    sidecar_um = sidecar_pixel_size(path)
    pixel_um = sidecar_um if sidecar_um[0] > 0 else photograph.pixel_um
    return replace(photograph, pixels=np.ascontiguousarray(photograph.pixels), pixel_um=pixel_um)


def refuse_unsupported(path: Path) -> None:
    if path.name.lower().endswith(UNSUPPORTED_SUFFIXES) or path.is_dir():
        raise UnreadableImage(f"{path} is in a format that dem does not read. Export it as TIFF")
