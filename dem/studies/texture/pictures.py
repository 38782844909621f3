"""The pictures of the texture study: patches, and droplets with their clusters."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dem.data.patches import Patches
from dem.data.pixels import CachedPixels
from dem.data.splits import evenly_spaced, interleave_labels
from dem.features.lcfd import lcfd
from dem.imaging.picture import reduced
from dem.report.label_style import LabelStyle
from dem.report.plots import draw_scale_bar
from dem.report.style import cluster_colours, panels, show_image, wrapped
from dem.studies.texture.figures import MOST_SHOWN

_ACROSS = 10  # patches in a row
_GAP = 3  # pixels between them
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def _gallery(rows: Mapping[str, np.ndarray]) -> Figure:
    """Show a row of patches under each title, all with the same contrast."""
    white = max(int(np.quantile(np.concatenate(list(rows.values()))[:, ::2, ::2], 0.999)), 1)
    figure, axes = panels(len(rows), 1, min(0.92, 9.3 / len(rows)))
    for panel, (title, patches) in zip(axes, rows.items(), strict=True):
        margins = (0, _ACROSS - len(patches)), (0, 0), (0, _GAP)
        strip = np.hstack(list(np.pad(patches, margins, constant_values=255)))
        show_image(panel, strip, title, vmax=white, interpolation="none")
    return figure


def random_patches(pixels: CachedPixels, numbers: pd.Series, noun: str, words: Mapping[str, str]) -> Figure:
    """A gallery of random patches of each cluster or k-means family. `numbers` says which each patch is in."""
    rng, rows = np.random.default_rng(0), {}
    for number in evenly_spaced(sorted(set(numbers)), MOST_SHOWN):
        members, name = np.flatnonzero(numbers == number), f"{noun} {number}"
        title = ": ".join(filter(None, [f"{name.capitalize()} ({len(members):,} patches)", words.get(name)]))
        rows[title] = pixels[rng.permutation(members)[:_ACROSS]]
    return _gallery(rows)


def typical_patches(data: Patches, embeddings: np.ndarray, label_style: LabelStyle, words: Mapping[str, str]) -> Figure:
    """A gallery of the patches nearest to each variant's mean embedding, with the droplets taking turns."""
    rows = {}
    for label in evenly_spaced(label_style.labels, MOST_SHOWN):
        members = np.flatnonzero(data.table.label == label)
        vectors = embeddings[members]  # all have the same length, so the dot product ranks them by distance
        ranked = members[np.argsort(-vectors @ vectors.mean(axis=0), kind="stable")]
        title = ": ".join(filter(None, [label_style.name(label), words.get(label)]))
        rows[wrapped(title, 120)] = data.pixels[interleave_labels(data.table.image.iloc[ranked])[:_ACROSS].to_numpy()]
    return _gallery(rows)


def dropped_patches(data: Patches) -> Figure:
    examples, counts = data.dropped_examples(_ACROSS), data.dropped.sum()
    return _gallery({f"Dropped by the {step} test ({counts[step]:,} in all)": examples[step] for step in examples})


def painted(data: Patches, image: int, clusters: np.ndarray, count: int) -> np.ndarray:
    """An RGB image without its background, tinted by the cluster of each pixel: 1 to `count`, or 0 for none."""
    flat = data.flat(image)
    light = np.minimum(np.arange(256) / (2.5 * flat.threshold + 1), 1)[:, None]
    colours = cluster_colours(count)[:, None, :3]
    tints = colours * (0.5 + 0.5 * light) + 0.7 * light**2 * (1 - colours)
    palette = np.concatenate([np.broadcast_to(light, (1, 256, 3)), tints])
    picture = (255 * palette).astype(np.uint8)[clusters, flat.pixels]
    for cluster in np.flatnonzero(np.bincount(clusters[::4, ::4].ravel())[1:]) + 1:
        _mark(picture, (clusters == cluster).view(np.uint8), str(cluster))
    return picture


def _mark(picture: np.ndarray, mask: np.ndarray, number: str) -> None:
    """Outline the pieces of a cluster, and number the one with the most room: many colours are hard to tell apart."""
    scale = max(mask.shape) / 500
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(picture, outlines, -1, _WHITE, max(round(scale), 1), cv2.LINE_AA)
    _, room, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3))
    if room > 18 * scale:
        cv2.circle(picture, (x, y), round(20 * scale), _WHITE, cv2.FILLED, cv2.LINE_AA)
        font, size, thickness = cv2.FONT_HERSHEY_SIMPLEX, 0.8 * scale, max(round(2 * scale), 1)
        (width, height), _ = cv2.getTextSize(number, font, size, thickness)
        corner = x - width // 2, y + height * 2 // 5
        cv2.putText(picture, number, corner, font, size, _BLACK, thickness, cv2.LINE_AA)


def maps(data: Patches, clusters: Mapping[int, np.ndarray], count: int, window: int, label_style: LabelStyle) -> Figure:
    """Show each image in `clusters` in a column: painted with its clusters above, and with its LCFD below."""
    table, columns = data.images.table.loc[list(clusters)], len(clusters)
    height = 0.45 + min(6.3 / columns * (table.height / table.width).max(), 3)
    figure, axes = panels(2 * columns, columns, height)
    for upper, lower, row in zip(axes, axes[columns:], table.itertuples(), strict=False):
        extent = (0, row.width, row.height, 0)
        picture = painted(data, row.Index, clusters[row.Index], count)
        title = wrapped(label_style.name(row.label) or row.path, 76 // columns)
        show_image(upper, reduced(picture, 1400 // columns), title, extent=extent)
        step = 1 + max(extent) // 1000
        values = lcfd(data.flat(row.Index).foreground()[None], window)[0, ::step, ::step]
        show_image(lower, np.zeros((1, 1)), extent=extent)
        file_name = wrapped(row.path.rpartition("/")[2], 76 // columns)
        image = show_image(lower, values, file_name, cmap="viridis", vmax=2, extent=extent)
        draw_scale_bar(lower, row.width, data.images.pixel_size_um)
    figure.colorbar(image, ax=axes[columns:], label="LCFD", extend="max", shrink=0.8, pad=0.015)
    handles = [Patch(color=colour, label=f"cluster {k}") for k, colour in enumerate(cluster_colours(count), 1)]
    figure.legend(handles=evenly_spaced(handles, MOST_SHOWN), loc="outside upper center", ncols=6)
    return figure
