"""The files of Nikon's, Zeiss's and Leica's microscopes, each through its own library."""

import math
from pathlib import Path

import numpy as np

from dem.io.formats.base import Photograph, check_size, import_extra, mask_if_partial, plane_index, plane_position
from dem.io.formats.units import UNKNOWN, micrometres

_AXES = {"C": "channel", "Z": "depth", "T": "time", "P": "position", "M": "tile"}
_CZI_ORDER = "TZCRIHVB"  # in which `data.plane` counts; the last axis runs fastest


def read_nd2(path: Path, plane: int | None) -> Photograph:
    with import_extra("nd2", path).ND2File(path) as file:
        check_size(path, file.sizes["Y"], file.sizes["X"])
        channels = file.sizes.get("C", 1)
        index, channel = divmod(plane_index(path, _stack_axes(file.sizes), plane), channels)
        frame = file.read_frame(index)
        pixels = np.array(frame[channel] if channels > 1 else frame)  # a copy, since the frame maps the file
        is_calibrated = file.is_legacy or file.metadata.channels[0].volume.axesCalibrated[0]
        across, down, _ = file.voxel_size() if is_calibrated else (np.nan,) * 3
        return Photograph(pixels[..., 2::-1] if file.is_rgb else pixels, (across, down))


def read_czi(path: Path, plane: int | None) -> Photograph:
    """Tiles are stitched, and pixels that no tile covers are marked as outside the picture."""
    with import_extra("czifile", path).CziFile(path) as file:
        scenes = list(file.scenes.values())
        sizes = {code: scenes[0].sizes[code] for code in _CZI_ORDER if code in scenes[0].sizes}
        number, *place = plane_position(path, {"scene": len(scenes)} | _stack_axes(sizes), plane).values()
        scene = scenes[number]
        check_size(path, scene.sizes["Y"], scene.sizes["X"])
        starts = dict(zip(scene.dims, scene.start, strict=True))
        position = {code: starts[code] + offset for code, offset in zip(sizes, place, strict=True) if code in starts}
        chosen = scene(**position)
        pixels, covered = chosen.asarray(), np.zeros((scene.sizes["Y"], scene.sizes["X"]), bool)
        for tile in chosen.directory_entries:
            start, size = (dict(zip(tile.dims, values, strict=True)) for values in (tile.start, tile.shape))
            top, left = start["Y"] - scene.bbox[1], start["X"] - scene.bbox[0]
            covered[top : top + size["Y"], left : left + size["X"]] = True
        colour = pixels[..., :3] if pixels.ndim == 3 else pixels
        return Photograph(colour, scene.mpp or UNKNOWN, known=mask_if_partial(covered))


def read_lif(path: Path, plane: int | None) -> Photograph:
    """A file may hold several images. `plane` counts through the planes of all of them."""
    from liffile import LifFile, LifImage

    with LifFile(path) as file:
        images = [image for image in file.images if isinstance(image, LifImage) and {"X", "Y"} <= image.sizes.keys()]
        counts = [math.prod(_stack_axes(image.sizes).values()) for image in images]
        axes = _stack_axes(images[0].sizes) if len(images) == 1 else {f"planes of {len(images)} images": sum(counts)}
        index = plane_index(path, axes, plane)
        number = int(np.searchsorted(np.cumsum(counts), index, "right"))
        image = images[number]
        check_size(path, image.sizes["Y"], image.sizes["X"])
        sizes = {code: size for code, size in image.sizes.items() if code not in ("Y", "X", "S")}
        pixels = image.frame(out=None, **plane_position(path, sizes, index - sum(counts[:number])))
        across, down = (
            micrometres(abs(np.diff(image.coords[axis][:2]).item()), "m") if axis in image.coords else np.nan
            for axis in "XY"
        )
        return Photograph(pixels, (across, down))


def _stack_axes(sizes: dict[str, int]) -> dict[str, int]:
    return {_AXES.get(code, code): size for code, size in sizes.items() if code not in ("Y", "X", "S")}
