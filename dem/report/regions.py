"""The figure that shows what was measured in the images, and what was left out."""

from functools import partial

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.data.images import ImageSet
from dem.data.reader import read_photograph
from dem.data.splits import spread_over
from dem.imaging.picture import Preparation
from dem.report.legend import Legend
from dem.report.page import Figures
from dem.report.plots import as_tile, contact_sheet, outlined
from dem.runs.threads import thread_map

_SHOWN = 12


def region_figures(images: ImageSet, legend: Legend) -> Figures:
    """There is none if every pixel counts."""
    table, regions = images.table, images.regions
    marked = regions.exclude or images.mask is not None or table.own_mask.any()
    marked = marked or table.bars.map(len).any() or table.is_trimmed.any()
    return {"regions": partial(_regions, images, legend)} if marked or images.outlined else {}


def _regions(images: ImageSet, legend: Legend) -> Figure:
    """Images from all over each label."""
    table = images.table
    shown = spread_over(np.argsort(pd.Index(legend.labels).get_indexer(table.label), kind="stable").tolist(), _SHOWN)
    captions = [legend.name(table.label[index]) or table.path[index] for index in shown]
    return contact_sheet(thread_map(partial(_tile, images), shown), captions)


def _tile(images: ImageSet, index: int) -> np.ndarray:
    """The image as its file has it, with a line around what counts and a veil over the rest."""
    row, region = images.table.iloc[index], images.picture(index, Preparation()).region
    pixels = images.reading.pixels_of(read_photograph(row.file, row.plane))[0]
    tile = as_tile(np.atleast_3d(images.scale(pixels)))
    tile = cv2.cvtColor(tile, cv2.COLOR_GRAY2RGB) if tile.ndim == 2 else tile
    if region is None and not row.is_trimmed:
        return tile
    x, y, width, height = row.window
    in_file = np.zeros(pixels.shape[:2], np.uint8)
    in_file[y : y + height, x : x + width] = 1 if region is None else _resized(region.view(np.uint8), (width, height))
    counts = _resized(in_file, tile.shape[1::-1])
    tile[counts == 0] = tile[counts == 0] // 2 + 100
    return outlined(tile, counts)


def _resized(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
