"""The first look at every file: can it be read, and what does it hold?"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from dem.data.copies import thumbnail
from dem.data.formats.base import UnreadableImage, UnusableImage
from dem.data.levels import Scale, as_one_channel, brightness_of_deposit, is_one_channel, pixel_range
from dem.data.masks import read_mask
from dem.data.reader import read_photograph
from dem.imaging.outline import find_outline, hull_of, without_halo
from dem.imaging.picture import both, halved, to_grey
from dem.imaging.regions import Regions, fill_boxes, fill_in, outside_boxes
from dem.imaging.scale_bar import find_scale_bars
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest, file_digest, unchanged
from dem.runs.threads import thread_map

Facts = dict[str, Any]
_SAMPLE = 24  # images that decide whether a set shows outlines


@dataclass(frozen=True)
class Survey:
    """How files are looked at.

    Attributes:
        mask: False where every image is left out.
        finds_bars, finds_outlines: Whether to look for those.
    """

    plane: int | None
    regions: Regions
    mask: np.ndarray | None
    finds_bars: bool
    finds_outlines: bool = True

    def shows_outlines(self, files: pd.DataFrame, cache: Cache) -> bool:
        """Whether a quarter of an even sample of the images do: one label may be all that has a painted surround.

        An outline that the frame cuts on all sides leaves only the corners, and does not count.
        """
        ordered = files[files.own_mask.isna()].sort_values(["label", "path"])
        sample = ordered.iloc[np.unique(np.linspace(0, len(ordered) - 1, min(_SAMPLE, len(ordered))).astype(int))]
        found = [
            facts for facts in self._inspect(sample, cache, "Looking for outlines").values() if isinstance(facts, dict)
        ]
        outlined = [facts for facts in found if len(facts["outline"])]
        count = sum(cv2.contourArea(facts["outline"]) < 0.8 * facts["file_pixels"] for facts in outlined)
        return count >= max(len(found) / 4, 1)

    def of(self, files: pd.DataFrame, skip_unreadable: bool, cache: Cache) -> tuple[pd.DataFrame, dict[str, str]]:
        """`files` with what was learnt of each, and the reason for each that was left out."""
        found = self._inspect(files, cache, "Checking images")
        faults = {row: fault for row, fault in found.items() if isinstance(fault, UnusableImage)}
        exported = set(files.stem.drop(list(faults))) - {""}
        spare = {row: "its export is used" for row in faults if files.stem[row] in exported}
        _refuse([fault for row, fault in faults.items() if row not in spare], len(files), skip_unreadable)
        sound = [row for row in found if row not in faults]
        table = files.join(pd.DataFrame([found[row] for row in sound], sound), how="inner").reset_index(drop=True)
        return table, {files.path[row]: spare.get(row, "unreadable") for row in faults}

    def _inspect(self, files: pd.DataFrame, cache: Cache, title: str) -> dict[int, Facts | UnusableImage]:
        shared = digest(self.plane, self.regions.exclude, self.mask, self.finds_bars, self.finds_outlines)

        def inspect(row: Any) -> Facts | UnusableImage:
            try:
                content, of_mask = file_digest(row.file), file_digest(row.own_mask) if row.own_mask else ""
            except OSError as error:
                return UnreadableImage(f"{error.filename} cannot be read ({error.strerror})")

            def describe() -> dict[str, object]:
                with unchanged(row.file, content), unchanged(row.own_mask, of_mask):
                    return self._describe(row.file, row.own_mask)

            try:
                facts = cache.quick_step("survey", (content, of_mask, shared), describe)
            except UnusableImage as error:
                return error
            digests = {"digest": content, "mask_digest": of_mask, "picture": facts.pop("picture").tobytes()}
            return digests | {name: value[()] for name, value in facts.items()}

        return dict(zip(files.index, thread_map(inspect, list(files.itertuples()), title), strict=True))

    def _describe(self, file: Path, own_mask: Path | None) -> dict[str, object]:
        """What is left out, such as a white scale bar, has no say in the grey scale or the polarity."""
        photograph = read_photograph(file, self.plane)
        pixels, shape = photograph.pixels, photograph.pixels.shape[:2]
        selection = read_mask(own_mask, shape) if own_mask else None
        kept = both(selection, known_pixels(pixels))
        if kept is not None and not kept.any():
            raise UnreadableImage(f"{file} has no pixel that is a number" + (f" within {own_mask}" if own_mask else ""))
        if self.mask is None or self.mask.shape == shape:  # a fault of the marks gets its message later
            kept = _unless_empty(both(kept, self.regions.usable(shape, self.mask)), kept)

        one_channel = is_one_channel(pixels)
        levels = as_one_channel(pixels) if one_channel else pixels
        extent = _range(levels, kept)
        # In a deep image a bar is drawn at an end of the range that is used, wherever that lies.
        shown = _shown(pixels, Scale(black=extent["low"], white=extent["high"] - extent["low"]), kept)
        bars = find_scale_bars(shown) if self.finds_bars else []
        usable = _unless_empty(both(kept, outside_boxes(bars, shape)), kept)
        if bars:
            extent = _range(levels, usable)
        if extent["deep"]:
            shown = _shown(pixels, Scale.of(pd.DataFrame([extent])), kept)
        grey = to_grey(as_one_channel(shown) if one_channel else shown)
        # The first row settles it for nearly every colour image.
        coloured = shown.ndim == 3 and not all((shown[rows] == grey[rows, :, None]).all() for rows in np.s_[:1, :])
        small = cv2.resize(halved(fill_boxes(grey, bars), 192), (192, 192), interpolation=cv2.INTER_AREA)

        outline = None
        if self.finds_outlines:
            outline = _measured_outline(shown, usable) if selection is None else hull_of(selection)
        picture = digest(grey, shown[::16] if coloured else None, extent["deep"] and extent)
        across, down = photograph.pixel_um
        return extent | {
            "picture": np.frombuffer(bytes.fromhex(picture), np.uint8),
            "thumbnail": thumbnail(small, usable),
            "mean": np.nanmean(pixels[::3, ::3]) if extent["deep"] else small.mean(),
            "height": shape[0],
            "width": shape[1],
            "file_pixels": grey.size,
            "coloured": coloured,
            "one_channel": one_channel,
            "jpeg_quality": photograph.quality,
            "stated_um": across,
            "stated_aspect": down / across,
            "deposit_brightness": brightness_of_deposit(small),
            "bars": np.array(bars, np.int32).reshape(-1, 4),
            "outline": np.empty((0, 2), np.int32) if outline is None else outline,
        }


def known_pixels(pixels: np.ndarray) -> np.ndarray | None:
    """False where a pixel is NaN or infinite; None if none is."""
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return None
    return np.asarray(np.atleast_3d(finite).all(axis=2))


def _unless_empty(mask: np.ndarray | None, otherwise: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is not None and mask.any() else otherwise


def _range(pixels: np.ndarray, usable: np.ndarray | None) -> dict[str, Any]:
    """Without hot or dead pixels and columns: those few that lie far beyond all that a median filter leaves."""
    values = _sample(pixels, usable)
    if pixels.dtype == np.uint8:
        return pixel_range(values)
    filterable = pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32)
    calm = pixel_range(_sample(cv2.medianBlur(np.ascontiguousarray(filterable), 3), usable))
    span = calm["high"] - calm["low"]
    is_far = (values < calm["low"] - span) | (values > calm["high"] + span)
    return pixel_range(values[~is_far] if span and is_far.mean() < 0.02 else values)


def _sample(pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray:
    step = 1 + max(pixels.shape) // 300
    rows = np.ascontiguousarray(pixels[::step]).reshape(-1, *pixels.shape[2:])[::step]
    return rows if usable is None else rows.compress(usable[::step].ravel()[::step], axis=0)


def _shown(pixels: np.ndarray, scale: Scale, kept: np.ndarray | None) -> np.ndarray:
    """As uint8, and without what the user has left out."""
    shown = scale(pixels)
    return shown if kept is None else fill_in(shown, kept)


def _measured_outline(pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray | None:
    outline = find_outline(pixels, usable)
    return None if outline is None else without_halo(outline, pixels.shape)


def _refuse(faults: list[UnusableImage], count: int, skip_unreadable: bool) -> None:
    damaged = [isinstance(fault, UnreadableImage) for fault in faults]
    if faults and not (skip_unreadable and all(damaged) and len(faults) < count):
        can_skip = any(damaged) and not skip_unreadable
        way_out = "Replace what cannot be read, or go on without it: data.skip_unreadable=true." if can_skip else ""
        raise DemError(f"{len(faults)} of {count} images cannot be used:{bullets(faults)}{way_out}")
