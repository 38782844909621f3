"""The first look at each file: can it be read, and what does it show? The guesses about a set rest on this."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from dem.data.guesses.copies import thumbnail
from dem.data.levels import (
    WIDENING_FACTORS,
    Scale,
    as_one_channel,
    as_uint8,
    is_one_channel,
    pixel_range,
    stretching_scale,
    viewing_scale,
)
from dem.data.reading import Reading
from dem.data.splits import evenly_spaced
from dem.imaging.borders import find_fill, find_window, inside_polygon
from dem.imaging.contrast import deposit_contrast
from dem.imaging.outline import hull_of, search_outline, without_halo
from dem.imaging.picture import OutlineMethod, halved, intersect_masks, to_grey
from dem.imaging.regions import Regions, fill_boxes, outside_boxes, paint_over
from dem.imaging.scale_bar import Box, find_scale_bars
from dem.io.focus import Plane, resolve_plane
from dem.io.formats.base import UnreadableImage, UnusableImage
from dem.io.masks import read_mask
from dem.io.reader import read_photograph, refuse_unsupported
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest, file_digest, unchanged
from dem.runs.sharing import shared_map

Facts = dict[str, Any]
_OUTLINE_SAMPLE = 24  # images that are searched first, to see whether any shows an outline
_MOST_OVERVIEWS = 1000  # images that keep their small overview, to bound the memory
_NO_POINTS = np.empty((0, 2), np.int32)
_OVERVIEW_SIDE = 192  # pixels a side


@dataclass(frozen=True)
class Inspection:
    """The settings with which files are inspected. Calling it inspects one file.

    Attributes:
        mask: `data.mask`, which is false at the pixels that are left out of every image.
        outline_method: None if no outline is looked for.
    """

    plane: Plane
    regions: Regions
    mask: np.ndarray | None
    reading: Reading
    outline_method: OutlineMethod | None

    @cached_property
    def key(self) -> str:
        return digest(self.plane, self.regions.exclude, self.mask, self.reading, self.outline_method)

    def __call__(self, file: Path, own_mask: Path | None) -> dict[str, object]:
        """Return the file's columns in `ImageSet.table`. Pixels that are left out affect none of them.

        Besides those of `pixel_range` and `deposit_contrast`, the guesses use `picture` (a digest of the pixels; empty
        for a blank image), `is_drawn` (it looks like a mask), `is_scattered` (it shows separate objects and no drop),
        and `stated_um` and `stated_aspect` (a pixel's width, and its height over that, as the file states them).
        """
        plane = resolve_plane(file, self.plane)
        photograph = read_photograph(file, plane)
        pixels, known = self.reading.pixels_of(photograph)
        file_shape, is_coloured = pixels.shape[:2], _has_colour(pixels)
        if self.reading.narrows and not is_coloured:
            pixels = np.ascontiguousarray(np.atleast_3d(pixels)[..., 0])
        selection = read_mask(own_mask, file_shape) if own_mask else None
        kept = intersect_masks(selection, known)
        if kept is not None and not kept.any():
            raise UnreadableImage(f"{file} has no pixel that is a number" + (f" within {own_mask}" if own_mask else ""))
        if self.mask is None or self.mask.shape == file_shape:  # a mask of the wrong size is reported later
            kept = _unless_empty(intersect_masks(kept, self.regions.usable(file_shape, self.mask)), kept)

        whole: Box = 0, 0, file_shape[1], file_shape[0]
        window, fill = _find_picture(pixels, known) if self.reading.trims else (whole, _NO_POINTS)
        pixels, kept, selection = cut_out(pixels, window), cut_out(kept, window), cut_out(selection, window)
        kept = _unless_empty(intersect_masks(inside_polygon(fill, pixels.shape), kept), kept)
        across, down = photograph.pixel_um
        return self._describe(pixels, kept, selection) | {
            "plane": plane or 0,
            "window": np.array(window),
            "fill": fill,
            "is_trimmed": window != whole or len(fill) > 0 or known is not None,
            "coloured": is_coloured,
            "file_height": file_shape[0],
            "file_width": file_shape[1],
            "file_pixels": file_shape[0] * file_shape[1],
            "jpeg_quality": photograph.quality,
            "stated_um": across,
            "stated_aspect": down / across,
        }

    def _describe(self, pixels: np.ndarray, kept: np.ndarray | None, selection: np.ndarray | None) -> dict[str, object]:
        shape, one_channel = pixels.shape[:2], is_one_channel(pixels)
        levels = as_one_channel(pixels) if one_channel else pixels
        value_range = _robust_range(levels, kept)
        if self.reading.narrows and _is_widened(value_range):
            return self._describe(Scale(step=value_range["gap"])(pixels), kept, selection) | value_range
        # Stretching makes the ink of a scale bar black or white in a deep image too.
        shown = _for_display(pixels, stretching_scale(value_range), kept)
        bars = find_scale_bars(shown) if self.reading.finds_scale_bars else []
        usable = _unless_empty(intersect_masks(kept, outside_boxes(bars, shape)), kept)
        if bars:
            value_range = _robust_range(levels, usable)
        if value_range["deep"]:
            shown = _for_display(pixels, viewing_scale(value_range), kept)
        grey = to_grey(as_one_channel(shown) if one_channel else shown)
        reduced = halved(fill_boxes(grey, bars), 300)
        overview = cv2.resize(
            halved(reduced, _OVERVIEW_SIDE), (_OVERVIEW_SIDE, _OVERVIEW_SIDE), interpolation=cv2.INTER_AREA
        )
        contrast, lean = deposit_contrast(reduced, usable)
        content = digest(grey, shown[::16] if shown.ndim == 3 else None, value_range["deep"] and value_range)
        facts = {
            "picture": np.frombuffer(bytes.fromhex(content) if np.ptp(overview) else b"", np.uint8),
            "thumbnail": thumbnail(overview, usable),
            "overview": overview,
            "mean": np.nanmean(pixels[::3, ::3]) if value_range["deep"] else overview.mean(),
            "height": shape[0],
            "width": shape[1],
            "one_channel": one_channel,
            "is_drawn": _is_drawn(grey),
            "contrast": contrast,
            "lean": lean,
            "bars": np.array(bars, np.int32).reshape(-1, 4),
        }
        return value_range | self._outline(shown, usable, selection) | facts

    def _outline(self, shown: np.ndarray, usable: np.ndarray | None, selection: np.ndarray | None) -> dict[str, object]:
        outline, is_scattered = None, False
        if self.outline_method and selection is not None:
            outline = hull_of(selection) if selection.any() else None
        elif self.outline_method:
            outline, is_scattered = search_outline(shown, usable, self.outline_method)
            outline = None if outline is None else without_halo(outline, shown.shape)
        # An outline that the frame cuts on all sides leaves out only the corners.
        shows_outline = outline is not None and cv2.contourArea(outline) < 0.8 * shown.shape[0] * shown.shape[1]
        points = _NO_POINTS if outline is None else outline
        return {"outline": points, "shows_outline": shows_outline, "is_scattered": is_scattered}


def inspect_files(
    files: pd.DataFrame, inspection: Inspection, skip_unreadable: bool, cache: Cache
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Add what each file shows to `files`. Also return why any were left out, or raise if they may not be."""
    found = _inspect_each(files, inspection, cache, "Checking images")
    faults = {row: fault for row, fault in found.items() if isinstance(fault, UnusableImage)}
    exported = set(files.stem.drop(list(faults))) - {""}
    replaced = {row: "its export is used" for row in faults if files.stem[row] in exported}
    _refuse_faults([fault for row, fault in faults.items() if row not in replaced], len(files), skip_unreadable)
    usable = [row for row in found if row not in faults]
    table = files.join(pd.DataFrame([found[row] for row in usable], usable), how="inner").reset_index(drop=True)
    return table, {files.path[row]: replaced.get(row, "unreadable") for row in faults}


def any_outline_visible(files: pd.DataFrame, inspection: Inspection, cache: Cache) -> bool:
    """Whether any of a sample of the images shows a drop's outline. If none does, the rest are not searched."""
    sample = files.loc[_even_sample(files[files.own_mask.isna()], _OUTLINE_SAMPLE)]
    found = _inspect_each(sample, inspection, cache, "Looking for outlines").values()
    return any(facts["shows_outline"] for facts in found if isinstance(facts, dict))


def _even_sample(files: pd.DataFrame, most: int) -> list[int]:
    return evenly_spaced(files.sort_values(["label", "path"]).index.tolist(), most)


def _inspect_each(
    files: pd.DataFrame, inspection: Inspection, cache: Cache, title: str
) -> dict[int, Facts | UnusableImage]:
    with_overview = set(_even_sample(files, _MOST_OVERVIEWS))

    def inspect(row: Any) -> Facts | UnusableImage:
        try:
            facts = _cached_facts(row.file, row.own_mask, inspection, cache)
        except UnusableImage as error:
            return error
        return facts if row.Index in with_overview else facts | {"overview": None}

    return dict(zip(files.index, shared_map(inspect, list(files.itertuples()), title), strict=True))


def _cached_facts(file: Path, own_mask: Path | None, inspection: Inspection, cache: Cache) -> Facts:
    refuse_unsupported(file)
    try:
        image_digest, mask_digest = file_digest(file), file_digest(own_mask) if own_mask else ""
        sidecar = file.with_suffix(".txt")  # it may hold the pixel size
        sidecar_digest = file_digest(sidecar) if sidecar.is_file() else ""
    except OSError as error:
        raise UnreadableImage(f"{error.filename} cannot be read ({error.strerror})") from error

    def describe() -> dict[str, object]:
        with unchanged(file, image_digest), unchanged(own_mask, mask_digest):
            return inspection(file, own_mask)

    facts = cache.quick_step("inspection", (image_digest, mask_digest, sidecar_digest, inspection.key), describe)
    digests = {"digest": image_digest, "mask_digest": mask_digest, "picture": facts.pop("picture").tobytes()}
    return digests | {name: value[()] for name, value in facts.items()}


def _refuse_faults(faults: list[UnusableImage], count: int, skip_unreadable: bool) -> None:
    unreadable = [isinstance(fault, UnreadableImage) for fault in faults]
    if faults and not (skip_unreadable and all(unreadable) and len(faults) < count):
        can_skip = any(unreadable) and not skip_unreadable
        way_out = "Replace what cannot be read, or go on without it: data.skip_unreadable=true." if can_skip else ""
        raise DemError(f"{len(faults)} of {count} images cannot be used:{bullets(faults)}{way_out}")


def cut_out[Array: (np.ndarray, np.ndarray | None)](array: Array, window: Box) -> Array:
    x, y, width, height = window
    return array if array is None else np.ascontiguousarray(array[y : y + height, x : x + width])


def _find_picture(pixels: np.ndarray, known: np.ndarray | None) -> tuple[Box, np.ndarray]:
    """Find the box inside margins and data bars and, if its corners are painted over, the polygon of the picture."""
    left, top = 0, 0
    if known is not None:
        left, top, width, height = cv2.boundingRect(known.view(np.uint8))
        pixels = cut_out(pixels, (left, top, width, height))
    grey = to_grey(as_uint8(pixels))
    x, y, width, height = window = find_window(grey)
    fill = find_fill(cut_out(grey, window))
    return (left + x, top + y, width, height), _NO_POINTS if fill is None else fill


def _is_widened(value_range: dict[str, Any]) -> bool:
    """Whether it may be an 8-bit picture in a deeper file, and so must be inspected as the 8-bit picture."""
    fits = (
        value_range["gap"] in WIDENING_FACTORS
        and value_range["low"] >= 0
        and value_range["high"] / value_range["gap"] <= 255
    )
    return bool(value_range["deep"] and value_range["whole"] and fits)


def _has_colour(pixels: np.ndarray) -> bool:
    """Whether the channels differ anywhere. Three rows are tried first, which settles most colour images."""
    three_rows, all_rows = np.s_[:: len(pixels) // 3 + 1], np.s_[:]
    return pixels.ndim == 3 and any((pixels[rows] != pixels[rows, :, :1]).any() for rows in (three_rows, all_rows))


def _is_drawn(grey: np.ndarray) -> bool:
    """Whether it is made of flat areas with hard edges or, as a mask in a JPEG is, nearly all of black and white."""
    rows = grey[:: 1 + len(grey) // 64]
    not_black = rows[rows >= 16]
    is_step = rows[:, 1:] != rows[:, :-1]
    is_slope = is_step[:, 1:] & is_step[:, :-1]  # a photograph's edges are several pixels wide
    is_black_and_white = len(not_black) > 0 and np.mean(not_black >= 240) > 0.85 and rows.min() < 16
    return bool(is_black_and_white or (is_step.mean() < 0.15 and is_slope.sum() <= 0.25 * is_step.sum()))


def _unless_empty(mask: np.ndarray | None, otherwise: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is not None and mask.any() else otherwise


def _robust_range(pixels: np.ndarray, usable: np.ndarray | None) -> dict[str, Any]:
    """The `pixel_range` without hot or dead pixels: those few that lie far beyond the median-filtered range."""
    values = _subsample(pixels, usable)
    if pixels.dtype == np.uint8:
        return pixel_range(values)
    filterable = pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32)
    filtered = pixel_range(_subsample(cv2.medianBlur(np.ascontiguousarray(filterable), 3), usable))
    span = filtered["high"] - filtered["low"]
    is_far = (values < filtered["low"] - span) | (values > filtered["high"] + span)
    return pixel_range(values[~is_far] if span and is_far.mean() < 0.02 else values)


def _subsample(pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray:
    step = 1 + max(pixels.shape) // 300
    rows = np.ascontiguousarray(pixels[::step]).reshape(-1, *pixels.shape[2:])[::step]
    return rows if usable is None else rows.compress(usable[::step].ravel()[::step], axis=0)


def _for_display(pixels: np.ndarray, scale: Scale, kept: np.ndarray | None) -> np.ndarray:
    """Convert to uint8, and fill in the pixels that are left out."""
    shown = scale(pixels)
    return shown if kept is None else paint_over(shown, kept)
