"""The figure that shows what was measured in the images, and what was left out."""

import math
from functools import partial

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.data.images import ImageSet
from dem.data.splits import evenly_spaced
from dem.imaging.picture import Preparation, reduced
from dem.io.reader import read_photograph
from dem.report.label_style import LabelStyle
from dem.report.plots import as_tile, contact_sheet, outlined
from dem.report.style import OUTLINE, WIDTH, Figures
from dem.runs.threads import thread_map

_SHOWN, _SLIDES_SHOWN = 12, 4


def region_figures(images: ImageSet, label_style: LabelStyle) -> Figures:
    """The figures of the measured regions and of the slides. There are none if every pixel was measured."""
    table, regions = images.table, images.regions
    if images.drops is not None:
        return {"slides": partial(_slides, images, images.drops), "regions": partial(_regions, images, label_style)}
    marked = regions.exclude or images.mask is not None or table.own_mask.any()
    marked = marked or table.bars.map(len).any() or table.is_trimmed.any()
    return {"regions": partial(_regions, images, label_style)} if marked or images.outlined else {}


def _slides(images: ImageSet, drops: pd.DataFrame) -> Figure:
    """Show the slides that lost the most drops, with measured drops outlined and the others crossed."""
    losses = (drops.left_out != "").groupby(drops.path, sort=False).sum()
    paths = losses.nlargest(_SLIDES_SHOWN).index
    rows = math.ceil(len(paths) / 2)
    figure = Figure((WIDTH, WIDTH * 0.42 * rows))
    for place, path in enumerate(paths, 1):
        of_slide, axes = drops[drops.path == path], figure.add_subplot(rows, 2, place)
        pixels = images.reading.pixels_of(read_photograph(of_slide.file.iloc[0], of_slide.plane.iloc[0]))[0]
        frame = 0, pixels.shape[1], pixels.shape[0], 0
        axes.imshow(reduced(images.scale(pixels), 700), extent=frame, cmap="gray", vmin=0, vmax=255)
        for outline in of_slide.outline[of_slide.left_out == ""]:
            axes.fill(*outline.T, fill=False, edgecolor=OUTLINE, linewidth=0.7)
        axes.scatter("x", "y", data=of_slide[of_slide.left_out != ""], marker="x", color="tab:red")
        axes.set(title=path, xticks=[], yticks=[])
    return figure


def _regions(images: ImageSet, label_style: LabelStyle) -> Figure:
    """A contact sheet of images, spread evenly over the labels."""
    table = images.table
    by_label = np.argsort(pd.Index(label_style.labels).get_indexer(table.label), kind="stable")
    shown = evenly_spaced(by_label.tolist(), _SHOWN)
    captions = [label_style.name(table.label[index]) or table.path[index] for index in shown]
    return contact_sheet(thread_map(partial(_tile, images), shown), captions)


def _tile(images: ImageSet, index: int) -> np.ndarray:
    """The image as it is in its file, with a line around what was measured and a veil over the rest."""
    row, region = images.table.iloc[index], images.picture(index, Preparation()).region
    pixels = images.reading.pixels_of(read_photograph(row.file, row.plane))[0]
    tile = as_tile(np.atleast_3d(images.scale(pixels)))
    tile = cv2.cvtColor(tile, cv2.COLOR_GRAY2RGB) if tile.ndim == 2 else tile
    if region is None and not row.is_trimmed:
        return tile
    x, y, width, height = row.window
    in_file = np.zeros(pixels.shape[:2], np.uint8)
    in_file[y : y + height, x : x + width] = 1 if region is None else _resized(region.view(np.uint8), (width, height))
    measured = _resized(in_file, tile.shape[1::-1])
    tile[measured == 0] = tile[measured == 0] // 2 + 100
    return outlined(tile, measured)


def _resized(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
