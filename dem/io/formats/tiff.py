"""TIFF in all its forms, through tifffile."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from dem.io.formats.base import Photograph, check_size, mask_if_partial, plane_index
from dem.io.formats.calibration import scanned_rows, tiff_pixel_size

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on harmless tags


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_tiff(path: Path, plane: int | None) -> Photograph:
    with tifffile.TiffFile(path, _multifile=False) as tiff:  # an OME file may list its sibling files' pages too
        stacks = _without_previews(list(tiff.series))
        pages = [page for series in stacks for page in series.pages if page is not None]
        first = stacks[0]
        sizes = zip(first.axes, first.shape, strict=True)
        axes = {tifffile.TIFF.AXES_NAMES.get(code, code): size for code, size in sizes if code not in "YXS"}
        has_one_directory = first.is_truncated and len(stacks) == 1  # the data of all planes follows the first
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
        shown = _as_shown(samples, page, channel)
        photograph = Photograph(shown, tiff_pixel_size(tiff, first), known=_picture_mask(tiff, page, samples))
        if (tiff.is_imagej or tiff.is_ome) and _has_lut(page):
            photograph = replace(photograph, pixels=samples[..., channel], through_lut=shown)
        return photograph.upright(int(page.tags.valueof("Orientation", 1)))


def _without_previews(all_series: list[tifffile.TiffPageSeries]) -> list[tifffile.TiffPageSeries]:
    """Drop previews: series flagged as reduced, at most a third of the largest's side, or half if they follow it."""
    full = [series for series in all_series if not series.keyframe.is_reduced] or all_series
    sides = [max(series.keyframe.imagelength, series.keyframe.imagewidth) for series in full]
    largest = sides.index(max(sides))
    return [full[index] for index, side in enumerate(sides) if side * (2 if index > largest else 3) > sides[largest]]


def _picture_mask(tiff: tifffile.TiffFile, page: tifffile.TiffPage, samples: np.ndarray) -> np.ndarray | None:
    """False in a data bar, in what is transparent, and where the file's value for "no data" stands."""
    rows, has_no_data = scanned_rows(tiff), "GDAL_NODATA" in page.tags
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
    if not (rows or has_alpha or has_no_data):
        return None
    known = samples[..., -1] > 0 if has_alpha else np.ones(samples.shape[:2], bool)
    if has_no_data:
        known &= (samples != page.nodata).any(axis=2)
    known[rows or len(known) :] = False
    return mask_if_partial(known)


def _has_lut(page: tifffile.TiffPage) -> bool:
    """Whether the colours are a look-up table, which is a smooth ramp, and not a palette, whose entries jump."""
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        return bool(np.abs(np.diff(page.colormap.astype(int))).mean() < 0.03 * page.colormap.max())
    return page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and page.bitspersample >= 8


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
