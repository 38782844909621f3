"""The figure that shows what was measured in the images, and what was left out."""

from functools import partial

import cv2
import numpy as np
from matplotlib.figure import Figure

from dem.data.images import ImageSet
from dem.data.reader import read_image
from dem.imaging.picture import Preparation, reduced
from dem.report.page import Figures
from dem.report.style import WIDTH, short, show_image
from dem.runs.threads import thread_map

_SHOWN, _COLUMNS, _SIDE, _CAPTION = 12, 6, 236, 34
_ORANGE = 230, 159, 0


def region_figures(images: ImageSet) -> Figures:
    """There is none if every pixel counts."""
    table, regions = images.table, images.regions
    marked = regions.exclude or images.mask is not None or table.own_mask.any() or table.bars.map(len).any()
    return {"regions": partial(_contact_sheet, images)} if marked or images.outlined else {}


def _contact_sheet(images: ImageSet) -> Figure:
    """Images from all over each label. They are one picture, which draws far faster than a panel each."""
    table = images.table
    shown = np.unique(np.linspace(0, len(table) - 1, _SHOWN).round().astype(int))
    shown = table.sort_values("label", kind="stable").index[shown].sort_values()
    tiles = thread_map(partial(_tile, images), shown.tolist())
    height, width = max(len(tile) for tile in tiles) + _CAPTION, _SIDE + 4
    sheet = np.full((-(-len(tiles) // _COLUMNS) * height, _COLUMNS * width, 3), 255, np.uint8)
    figure = Figure((WIDTH, WIDTH * sheet.shape[0] / sheet.shape[1]))
    axes = figure.subplots()
    for place, (index, tile) in enumerate(zip(shown, tiles, strict=True)):
        top, left = place // _COLUMNS * height + _CAPTION, place % _COLUMNS * width
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        axes.text(left, top - 8, short(table.label[index] or table.path[index], 22), fontsize=6)
    show_image(axes, sheet, interpolation="none")
    return figure


def _tile(images: ImageSet, index: int) -> np.ndarray:
    """The image as its file has it, with a line around what counts and a veil over the rest."""
    region = images.picture(index, Preparation()).region
    pixels = np.atleast_3d(images.scale(read_image(images.table.file[index], images.plane)))
    tile = reduced(pixels, _SIDE)
    tile = cv2.cvtColor(tile, cv2.COLOR_GRAY2RGB) if tile.ndim == 2 else tile
    if region is not None:
        counts = cv2.resize(region.view(np.uint8), tile.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        tile[counts == 0] = tile[counts == 0] // 2 + 100
        outlines = cv2.findContours(counts, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(tile, outlines, -1, _ORANGE, 2, cv2.LINE_AA)
    return tile
