"""Slides of many drops. Each drop becomes an image of its own in the cache, with a mask that hides its neighbours."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import tifffile

from dem.data.guesses import Guess, examples
from dem.data.inspection import Inspection, cut_out
from dem.data.levels import as_uint8
from dem.imaging.deposit import bounding_box
from dem.imaging.drops import Drop, find_drops
from dem.imaging.outline import whole_frame
from dem.imaging.picture import intersect_masks
from dem.imaging.regions import outside_boxes, paint_over
from dem.labels.droplets import droplet_codes
from dem.runs.cache import Cache
from dem.runs.sharing import shared_map

_SLIDE_COLUMNS = ["path", "label", "day", "stem", "skip", "pixel_size_um"]
PHOTOGRAPH_COLUMNS = ["file_height", "file_width", "file_pixels", "jpeg_quality"]  # drops inherit these


def cut_slides(
    slides: pd.DataFrame, inspection: Inspection, margin: float, cache: Cache
) -> tuple[pd.DataFrame, pd.DataFrame, Guess]:
    """Cut inspected slides into drops. Return the files to measure, a table of all drops, and the guess.

    Drops inherit their slide's `group`, or else form one. An image with under two regular drops counts as one drop.
    """
    per_slide = shared_map(
        partial(_cut_slide, inspection, margin, cache), list(slides.itertuples()), "Cutting out drops"
    )
    drops = pd.DataFrame([drop for slide_drops in per_slide for drop in slide_drops])
    source = slides.iloc[drops.slide].reset_index(drop=True)
    drops = drops.assign(path=source.path)
    source["pixel_size_um"] = source.get("pixel_size_um", source.stated_um).fillna(source.stated_um)
    files = source[_SLIDE_COLUMNS + PHOTOGRAPH_COLUMNS].assign(
        group=source.group.mask(source.group == "", source.droplet.mask(source.droplet == "", source.path)),
        droplet=_repeated_drops(drops, source),
        file=drops.file,
        own_mask=drops.own_mask,
        cells=[_with_position(cells, x, y) for cells, x, y in zip(source.cells, drops.x, drops.y, strict=True)],
    )
    kept = drops.left_out == ""
    evidence = []
    if not kept.all():
        faults = ", ".join(f"{count} {fault}" for fault, count in drops.left_out[~kept].value_counts().items())
        evidence.append(f"Left out are {faults}; drops.csv and the report show them.")
    if len(uncut := drops.path.drop_duplicates(keep=False)):
        evidence.append(f"These show no array, and count as one drop each: {examples(uncut)}.")
    decision = f"{kept.sum()} of {len(drops)} drops that were found in {len(slides)} images are measured."
    guess = Guess(key="crop.to", decision=decision, evidence=" ".join(evidence), is_doubtful=bool(evidence))
    listed = drops[["path", "x", "y", "left_out", "outline"]].assign(file=source.file, plane=source.plane)
    return files[kept].reset_index(drop=True), listed, guess


def _repeated_drops(drops: pd.DataFrame, slides: pd.DataFrame) -> pd.Series:
    """Where photographs show one slide, name each drop after the nearest in the first of them. Others get no name."""
    names, slide_codes = pd.Series("", drops.index), droplet_codes(slides)
    for _, of_slide in drops.groupby(slide_codes):
        if of_slide.slide.nunique() > 1:
            first = of_slide[of_slide.slide == of_slide.slide.min()]
            offsets = of_slide[["x", "y"]].to_numpy()[:, None] - first[["x", "y"]].to_numpy()
            nearest = np.linalg.norm(offsets, axis=2).argmin(axis=1)
            names[of_slide.index] = [f"{first.path.iloc[0]}, drop {number + 1}" for number in nearest]
    return names


def _with_position(cells: dict[str, Any], x: int, y: int) -> dict[str, Any]:
    return {"x": x, "y": y} | {f"given_{name}" if name in ("x", "y") else name: cell for name, cell in cells.items()}


def _cut_slide(inspection: Inspection, margin: float, cache: Cache, slide: Any) -> list[dict[str, Any]]:
    pixels, known, selection = inspection.reading.read_again(slide)
    usable = intersect_masks(
        intersect_masks(inspection.regions.usable(pixels.shape[:2], inspection.mask), selection), known
    )
    pixels, usable = cut_out(pixels, slide.window), cut_out(usable, slide.window)
    usable = intersect_masks(usable, outside_boxes(slide.bars, pixels.shape[:2]))
    shown = as_uint8(pixels)
    drops = find_drops(shown if usable is None else paint_over(shown, usable))

    def store(array: np.ndarray) -> Path:
        return cache.file("drops", array, ".tif", partial(_as_tiff, array))

    corner = slide.window[:2]
    if sum(not drop.fault for drop in drops) < 2:
        drops = [Drop(whole_frame(pixels.shape), "")]
    rows = []
    for drop in drops:
        box, (x, y) = bounding_box(drop.outline, pixels.shape, margin), corner + drop.middle
        inside = cv2.fillConvexPoly(np.zeros(box[:1:-1], np.uint8), drop.outline - np.array(box[:2]), 1).view(bool)
        inside = intersect_masks(inside, cut_out(usable, box))
        fault = drop.fault if inside.any() else "masked"
        row = {"slide": slide.Index, "x": x, "y": y, "left_out": fault, "outline": drop.outline + corner}
        if not fault:
            row |= {"file": store(cut_out(pixels, box)), "own_mask": store(inside * np.uint8(255))}
        rows.append(row)
    return rows


def _as_tiff(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    tifffile.imwrite(content, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
    return content.getvalue()
