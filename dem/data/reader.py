"""One image file as an array: upright, in its own depth, grey or RGB."""

import io
import logging
import math
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from dem.runs.errors import DemError

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp")
MAX_MEGAPIXELS = 80

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on harmless tags


class UnusableImage(DemError):
    """A file that is no single image within the limits."""


class UnreadableImage(UnusableImage):
    """A file that is damaged, or no image at all."""


def read_image(path: str | Path, plane: int | None = None) -> np.ndarray:
    """Read an image as a viewer shows it: (H, W) or (H, W, 3). Alpha is dropped.

    Args:
        path: A JPEG, PNG, BMP, TIFF, GIF, WebP or PNM file.
        plane: Which plane of a stack to read, counted from 0 in the file's order. A stack is refused
            without it, and a single image ignores it.
    """
    path = Path(path)
    try:
        pixels, orientation = _read_tiff(path, plane) if is_tiff(path) else _read_with_pillow(path, plane)
    except DemError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{path} is not an image in a format that can be read") from error
    except Exception as error:  # each decoder has its own ways of failing
        raise UnreadableImage(f"{path} cannot be read ({getattr(error, 'strerror', None) or error})") from error
    return np.ascontiguousarray(_upright(pixels, orientation))


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


def _read_with_pillow(path: Path, plane: int | None) -> tuple[np.ndarray, int]:
    content = path.read_bytes()
    try:
        image = Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    _check_size(path, image.height, image.width)
    if image.format != "MPO":  # a phone's JPEG, whose further frames are previews
        image.seek(_plane_index(path, {"frame": getattr(image, "n_frames", 1)}, plane))
    stored_as = str(image.tile[0].args) if image.format == "PNG" else ""
    image.load()  # unlike OpenCV, Pillow refuses a truncated file
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if "16" in stored_as:  # Pillow cuts 16-bit colour to 8 bits
        colour = cv2.IMREAD_COLOR_RGB if "RGB" in stored_as else cv2.IMREAD_GRAYSCALE
        flags = colour | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), flags)), orientation
    if image.mode.startswith("I"):
        return np.array(image).astype(np.uint16), orientation
    if image.mode in ("1", "LA"):
        return np.array(image.convert("L")), orientation
    if image.mode in ("L", "F", "RGB"):
        return np.array(image), orientation
    return np.array(image.convert("RGBA"))[..., :3], orientation


def _read_tiff(path: Path, plane: int | None) -> tuple[np.ndarray, int]:
    with tifffile.TiffFile(path, _multifile=False) as tiff:  # an OME file may list its sibling files' pages too
        stacks = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
        pages = [page for series in stacks for page in series.pages if page is not None]
        first = stacks[0]
        sizes = zip(first.axes, first.shape, strict=True)
        axes = {tifffile.TIFF.AXES_NAMES.get(code, code): size for code, size in sizes if code not in "YXS"}
        if math.prod(axes.values()) != len(pages):
            axes = {"page": len(pages)}
        channels = _channel_count(first.keyframe)
        index, channel = divmod(_plane_index(path, axes | {"channel sample": channels}, plane), channels)
        page = pages[index].aspage()
        _check_size(path, page.imagelength, page.imagewidth)
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("the file is truncated")
        pixels = page.asarray(maxworkers=1, squeeze=False)[:, 0]  # (planar samples, H, W, contiguous samples)
        samples = np.moveaxis(pixels, 0, -1).reshape(*pixels.shape[1:3], -1)
        return _as_shown(samples, page, channel), int(page.tags.valueof("Orientation", 1))


def _channel_count(page: tifffile.TiffPage) -> int:
    """Samples that are not colour or alpha are the planes of a stack."""
    if page.photometric > tifffile.PHOTOMETRIC.MINISBLACK and len(page.extrasamples) < 2:
        return 1
    return page.samplesperpixel - sum(extra in _ALPHA for extra in page.extrasamples)


def _as_shown(samples: np.ndarray, page: tifffile.TiffPage, channel: int) -> np.ndarray:
    kinds, white = tifffile.PHOTOMETRIC, 2**page.bitspersample - 1
    match page.photometric:
        case kinds.RGB:
            return samples[..., :3] if _channel_count(page) == 1 else samples[..., channel]
        case kinds.YCBCR if page.compression == tifffile.COMPRESSION.JPEG:  # decoded to RGB
            return samples
        case kinds.PALETTE if page.colormap is not None:
            palette = page.colormap.T
            return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[samples[..., 0].astype(int)]
        case kinds.SEPARATED:
            paper = white - samples.astype(np.float32)
            return np.rint(paper[..., :3] * paper[..., 3:4] / white).astype(samples.dtype)
        case kinds.MINISBLACK | kinds.MINISWHITE:
            grey = samples[..., channel]
            if page.bitspersample < 8:
                grey, white = grey.astype(np.uint8) * (255 // white), 255
            return white - grey if page.photometric == kinds.MINISWHITE and grey.dtype.kind == "u" else grey
    raise ValueError(f"its colour space is {kinds(page.photometric).name}; save it as RGB or grey")


def _plane_index(path: Path, axes: dict[str, int], plane: int | None) -> int:
    count = math.prod(axes.values())
    if count == 1:
        return 0
    if plane is None or not 0 <= plane < count:
        shape = ", ".join(f"{name}: {size}" for name, size in axes.items() if size > 1)
        raise UnusableImage(f"{path} is a stack ({shape}): pick a plane with data.plane=N, from 0 to {count - 1}")
    return plane


def _check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 1e6:
        raise _too_large(path)


def _too_large(path: Path) -> DemError:
    return UnusableImage(f"{path} is above the limit of {MAX_MEGAPIXELS} megapixels: crop or reduce it")


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
