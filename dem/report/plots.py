"""Plots that more than one study draws."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from dem.imaging.picture import reduced
from dem.report.style import OUTLINE, WIDTH, ink_on, show_image, wrapped

_DIGITS_ACROSS = 110  # that fit across a figure
_TILES_ACROSS = 6  # on a contact sheet
_TILE, _LINE = 236, 21  # pixels: the longer side of a tile, and the height of a line of its caption
_CAPTION = 20  # characters in a line of a caption


def draw_matrix(axes: Axes, table: pd.DataFrame, shade: np.ndarray, text: str, scale: str | None = None) -> None:
    """Draw the numbers of `table` in the format `text`, on cells that are shaded by `shade`, from 0 to 1.

    Where the numbers have no room, a colour bar named `scale` stands in for them.
    """
    image = axes.imshow(shade, cmap="Greys", vmin=0, vmax=1.25, aspect="auto")
    slanted = max(len(str(name)) for name in table.columns) > 3
    options: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    step = 1 + int(3 * table.shape[1] / (_DIGITS_ACROSS * axes.get_position().width * 1.5))  # so that names keep apart
    columns = [wrapped(str(name), 40) for name in table.columns[::step]]
    axes.set_xticks(range(0, table.shape[1], step), columns, **options)
    axes.set_yticks(range(table.shape[0]), [wrapped(str(name), 60) for name in table.index])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    cells = {at: text.format(value) for at, value in np.ndenumerate(table.to_numpy()) if not np.isnan(shade[at])}
    digits = table.shape[1] * (1 + max(map(len, cells.values()), default=0))
    if digits <= _DIGITS_ACROSS * axes.get_position().width:
        for (row, column), number in cells.items():
            ink = ink_on(image.to_rgba(shade[row, column]))
            axes.text(column, row, number, ha="center", va="center", color=ink, fontsize=7, in_layout=False)
    elif scale:
        axes.figure.colorbar(image, label=scale, shrink=0.7).ax.set_ylim(0, 1)


def draw_confusion(axes: Axes, counts: pd.DataFrame) -> None:
    """Draw a confusion matrix of counts or mean counts, shaded by their share of the row."""
    shares = counts.to_numpy() / np.maximum(counts.to_numpy().sum(axis=1, keepdims=True), 1)
    draw_matrix(axes, counts.round(1), shares, "{:g}", "Share of the row")


def draw_means(axes: Axes, places: np.ndarray, means: pd.DataFrame, style: dict[str, Any]) -> None:
    """Draw a line through each `mean`, with its interval from `low` to `high`."""
    axes.vlines(places, means.low, means.high, color=style["color"], linewidth=0.8)
    axes.plot(places, means["mean"], markersize=3, linewidth=1, **style)


def in_view(means: pd.DataFrame) -> tuple[float, float]:
    """Axis limits that show all `means`. The very wide interval of two or three droplets is cut off."""
    reach = 3 * means.sd.max() if means.sd.notna().any() else 0
    low = np.fmin(np.fmax(means.low.min(), means["mean"].min() - reach), means["mean"].min())
    high = np.fmax(np.fmin(means.high.max(), means["mean"].max() + reach), means["mean"].max())
    margin = 0.05 * (high - low) or 0.5
    return (low - margin, high + margin) if np.isfinite(margin) else (0, 1)


def shifts(count: int, room: float) -> np.ndarray:
    """Sideways offsets for `count` lines, within a width of `room`, so that their intervals do not overlap."""
    return room / max(count, 6) * (np.arange(count) - (count - 1) / 2)


def draw_scale_bar(axes: Axes, width: int, pixel_size_um: float | None) -> None:
    """Draw a scale bar under an image that is `width` pixels wide, and is shown in pixel coordinates."""
    pixel, unit = (pixel_size_um, "µm") if pixel_size_um else (1, "px")
    decade = 10 ** np.floor(np.log10(width * pixel / 4))
    length = max(factor * decade for factor in (1, 2, 5) if factor * decade <= width * pixel / 4)
    below, end = axes.get_xaxis_transform(), length / pixel
    axes.plot([0, end], [-0.04, -0.04], color="black", transform=below, clip_on=False, scalex=False, scaley=False)
    axes.text(end + width / 50, -0.04, f"{length:g} {unit}", transform=below, va="center", fontsize=7)


def as_tile(pixels: np.ndarray) -> np.ndarray:
    """Shrink or enlarge a picture to the size of a tile on a contact sheet."""
    times = math.ceil(_TILE / max(pixels.shape[:2]))
    return reduced(pixels.repeat(times, axis=0).repeat(times, axis=1) if times > 1 else pixels, _TILE)


def outlined(tile: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Draw the outline of a uint8 `mask` on the RGB `tile` of the same size, in place, and return the tile."""
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(tile, outlines, -1, [255 * channel for channel in to_rgb(OUTLINE)], 2, cv2.LINE_AA)


def contact_sheet(tiles: Sequence[np.ndarray], captions: Sequence[str]) -> Figure:
    """Lay out RGB tiles from `as_tile` under captions. They form one image, which draws far faster than panels."""
    captions = ["\n".join(wrapped(line, _CAPTION) for line in caption.split("\n")) for caption in captions]
    above = _LINE * (1 + max(caption.count("\n") for caption in captions)) + 14
    height, width = max(len(tile) for tile in tiles) + above, _TILE + 4
    sheet = np.full((math.ceil(len(tiles) / _TILES_ACROSS) * height, _TILES_ACROSS * width, 3), 255, np.uint8)
    figure = Figure((WIDTH, WIDTH * sheet.shape[0] / sheet.shape[1]))
    axes = figure.subplots()
    for place, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        top, left = place // _TILES_ACROSS * height + above, place % _TILES_ACROSS * width
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        longest = max(map(len, caption.split("\n")))
        axes.text(left, top - 5, caption, va="bottom", fontsize=6 * _CAPTION / max(longest, _CAPTION), in_layout=False)
    show_image(axes, sheet, interpolation="none")
    return figure
