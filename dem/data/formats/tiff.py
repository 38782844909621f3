"""TIFF in all its forms, through tifffile."""

import logging
import math
from pathlib import Path

import numpy as np
import tifffile

from dem.data.formats.base import Photograph, check_size, plane_index
from dem.data.formats.units import from_resolution, micrometres

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on harmless tags


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_tiff(path: Path, plane: int | None) -> Photograph:
    with tifffile.TiffFile(path, _multifile=False) as tiff:  # an OME file may list its sibling files' pages too
        stacks = without_previews(list(tiff.series))
        pages = [page for series in stacks for page in series.pages if page is not None]
        first = stacks[0]
        sizes = zip(first.axes, first.shape, strict=True)
        axes = {tifffile.TIFF.AXES_NAMES.get(code, code): size for code, size in sizes if code not in "YXS"}
        has_one_directory = first.is_truncated and len(stacks) == 1  # and all its planes lie behind the first
        if math.prod(axes.values()) != len(pages) and not has_one_directory:
            axes = {"page": len(pages)}
        channels = _channel_count(first.keyframe)
        index, channel = divmod(plane_index(path, axes | {"channel sample": channels}, plane), channels)
        page = pages[0 if has_one_directory else index].aspage()
        check_size(path, page.imagelength, page.imagewidth)
        skipped = index * page.nbytes if has_one_directory else 0
        if skipped + max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("the file is truncated")
        if skipped:
            page.dataoffsets = tuple(offset + skipped for offset in page.dataoffsets)
        pixels = page.asarray(maxworkers=1, squeeze=False)[:, 0]  # (planar samples, H, W, contiguous samples)
        samples = np.moveaxis(pixels, 0, -1).reshape(*pixels.shape[1:3], -1)
        photograph = Photograph(_as_shown(samples, page, channel), _pixel_size(tiff, first.keyframe))
        return photograph.upright(int(page.tags.valueof("Orientation", 1)))


def without_previews(series: list[tifffile.TiffPageSeries]) -> list[tifffile.TiffPageSeries]:
    """A preview is flagged as reduced, or is far smaller than the picture, or half its size and behind it."""
    full = [some for some in series if not some.keyframe.is_reduced] or series
    sides = [max(some.keyframe.imagelength, some.keyframe.imagewidth) for some in full]
    largest = sides.index(max(sides))
    return [some for at, some in enumerate(full) if sides[at] * (2 if at > largest else 3) > sides[largest]]


def _pixel_size(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> tuple[float, float]:
    """From OME or ImageJ metadata, or the resolution tags."""
    if tiff.ome_metadata:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"].get("Image", {})
        stated = (images[0] if isinstance(images, list) else images).get("Pixels", {})
        across, down = (
            micrometres(stated.get(f"PhysicalSize{axis}", np.nan), stated.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XY"
        )
        return across, down
    imagej, (columns, rows) = tiff.imagej_metadata or {}, page.resolution
    if "unit" in imagej and columns and rows:
        unit = str(imagej["unit"])
        return micrometres(1 / columns, unit), micrometres(1 / rows, str(imagej.get("yunit", unit)))
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit, "")
    return from_resolution(columns, unit), from_resolution(rows, unit)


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
