"""JPEG, PNG, BMP, GIF, WebP and PNM through Pillow, and the HEIC of phones."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from dem.io.formats.base import Photograph, check_size, import_extra, mask_if_partial, plane_index, too_large
from dem.io.formats.units import from_resolution

_STANDARD_STEP = 57.625  # the mean of JPEG's standard luminance table, which is quality 50
_ASSUMED_QUALITY = 90  # for a lossy format without such a table


def read_with_pillow(path: Path, plane: int | None) -> Photograph:
    content = path.read_bytes()
    try:
        image = Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    check_size(path, image.height, image.width)
    if image.format != "MPO":  # a phone's JPEG, whose further frames are previews
        image.seek(plane_index(path, {"frame": getattr(image, "n_frames", 1)}, plane))
    across, down = (from_resolution(float(dots), "inch") for dots in image.info.get("dpi", (0, 0)))
    if _is_deep_ppm(image):
        return Photograph(_in_full_depth(content, colour=True))
    stored_as = str(image.tile[0].args) if image.format == "PNG" else ""
    image.load()  # unlike OpenCV, Pillow refuses a truncated file
    pixels = _in_full_depth(content, colour="RGB" in stored_as) if "16" in stored_as else _as_shown(image)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    alpha = np.array(image.convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    known = None if alpha is None else mask_if_partial(alpha > 0)
    return Photograph(pixels, (across, down), _quality(image, content), known).upright(orientation)


def _is_deep_ppm(image: ImageFile.ImageFile) -> bool:
    decoding = image.tile[0].args if image.format == "PPM" and image.mode == "RGB" else None
    return isinstance(decoding, tuple) and decoding[-1] > 255


def _in_full_depth(content: bytes, colour: bool) -> np.ndarray:
    """Decode with OpenCV, because Pillow cuts 16-bit colour to 8 bits."""
    flags = (cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE) | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise EOFError("the file is truncated")
    return pixels


def _as_shown(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return np.array(image).astype(np.uint16)
    if image.mode in ("1", "LA"):
        return np.array(image.convert("L"))
    if image.mode in ("L", "F", "RGB"):
        return np.array(image)
    return np.array(image.convert("RGBA"))[..., :3]


def _quality(image: Image.Image, content: bytes) -> float:
    """For a JPEG, the quality at which libjpeg would quantise as coarsely."""
    if tables := getattr(image, "quantization", None):
        percent = 100 * np.mean(next(iter(tables.values()))) / _STANDARD_STEP
        return float(round(100 - percent / 2 if percent <= 100 else 5000 / percent))
    return _ASSUMED_QUALITY if image.format == "GIF" or content[8:16] == b"WEBPVP8 " else np.nan


def read_heic(path: Path, plane: int | None) -> Photograph:
    """Read the file's main picture, which the library turns upright."""
    picture = import_extra("pillow_heif", path).open_heif(io.BytesIO(path.read_bytes()), convert_hdr_to_8bit=False)
    check_size(path, *picture.size)
    pixels, exif = np.atleast_3d(np.array(picture)), Image.Exif()
    exif.load(picture.info.get("exif") or b"")
    unit = {2: "inch", 3: "cm"}.get(exif.get(ExifTags.Base.ResolutionUnit, 2), "")
    tags = ExifTags.Base.XResolution, ExifTags.Base.YResolution
    across, down = (from_resolution(float(exif.get(tag, 0)), unit) for tag in tags)
    return Photograph(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0], (across, down), _ASSUMED_QUALITY)
