"""The pictures of the classification study: what was measured, what went wrong, and what counted."""

from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from dem.data.specimens import Specimens
from dem.data.splits import interleave_labels
from dem.evaluation.saliency import Saliency
from dem.features.crystal import CrystalLines, CrystalRegions, working_image
from dem.imaging.picture import reduced, to_grey
from dem.report.label_style import LabelStyle
from dem.report.plots import as_tile, contact_sheet, outlined
from dem.report.style import OUTLINE, panels, show_image, wrapped
from dem.runs.threads import thread_map
from dem.studies.classification.occlusion import window_around

_MOST_SHOWN = 18
_SUPPORT = LinearSegmentedColormap.from_list("support", [(0, 1, 1, 0.45), (0, 1, 1, 0), (1, 0, 0, 0), (1, 0, 0, 0.65)])


def crops(specimens: Specimens, label_style: LabelStyle) -> Figure:
    """A contact sheet of images from every class, with the measured boxes outlined."""

    def tile(image: int) -> np.ndarray:
        pixels = specimens.picture(image).shown
        small = as_tile(pixels)
        for box in (specimens.boxes[image] * len(small) // len(pixels)).tolist():
            outlined(small, cv2.rectangle(np.zeros(small.shape[:2], np.uint8), box, 1, cv2.FILLED))
        return small

    shown = _examples(specimens, label_style, _MOST_SHOWN)
    captions = [label_style.name(label) for label in specimens.images.table.label[shown]]
    return contact_sheet(thread_map(tile, shown), captions)


def mistakes(specimens: Specimens, wrong: pd.DataFrame, label_style: LabelStyle) -> Figure:
    """A contact sheet of the worst mistakes of each class. `wrong` is indexed by specimen, the worst first."""
    shown = label_style.arranged(wrong.loc[interleave_labels(wrong.label)[:_MOST_SHOWN], ["label", "prediction"]])
    tiles = thread_map(lambda specimen: as_tile(_pixels(specimens, specimen)), shown.index.tolist())
    return contact_sheet(tiles, [_verdict(row.label, row.prediction, label_style) for row in shown.itertuples()])


def saliencies(specimens: Specimens, found: list[Saliency], labels: Sequence[str], label_style: LabelStyle) -> Figure:
    """Show specimens in grey, tinted red where a part spoke for the predicted class, and cyan where against it."""
    pictures = [reduced(_pixels(specimens, saliency.specimen), 500) for saliency in found]
    columns = min(len(found), 4)
    tallest = max(picture.shape[0] / picture.shape[1] for picture in pictures)
    figure, axes = panels(len(found), columns, 0.5 + min(6.2 / columns * tallest, 3))
    for panel, picture, saliency in zip(axes, pictures, found, strict=True):
        verdict = _verdict(specimens.table.label[saliency.specimen], labels[saliency.named], label_style)
        show_image(panel, to_grey(picture), "\n".join(wrapped(line, 80 // columns) for line in verdict.split("\n")))
        losses = cv2.resize(saliency.losses, picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        panel.imshow(losses, cmap=_SUPPORT, vmin=-1, vmax=1)
    scale = ScalarMappable(Normalize(-1, 1), _SUPPORT)
    bar = figure.colorbar(scale, ax=axes, label="Relative weight", shrink=0.7, pad=0.015)
    bar.set_ticks([-1, 0, 1], labels=["against", "0", "for"])
    return figure


def geometry(specimens: Specimens, regions: CrystalRegions, lines: CrystalLines, label_style: LabelStyle) -> Figure:
    """Show the masks, lines and corners that the crystal features count, with a row for each example."""
    shown = _examples(specimens, label_style, 4)
    figure, axes = panels(4 * len(shown), 4, 1.5)
    for row, index in enumerate(shown):
        original, masks, linked, straight = axes[4 * row : 4 * row + 4]
        image = working_image(specimens.crops(index)[0])
        graphs, corners, hough = lines.find(image)
        show_image(original, image, wrapped(label_style.name(specimens.images.table.label[index]), 26))
        percentiles = np.sum(regions.masks(image, specimens.images.polarity), axis=0)
        show_image(masks, 127 * percentiles, "95th and 99th percentile")
        show_image(linked, image // 2, "Linked edges")
        show_image(straight, image // 2, "Hough lines and corners")
        for panel, segments in ((linked, graphs.lines), (straight, hough)):
            panel.add_collection(LineCollection(list(segments), color=OUTLINE, linewidth=0.6))
        straight.plot(*corners.T, "+", color="white", markersize=3, markeredgewidth=0.5, scalex=False, scaley=False)
    return figure


def _verdict(label: str, predicted: str, label_style: LabelStyle) -> str:
    outcome = "named rightly" if predicted == label else f"taken for {label_style.name(predicted)}"
    return f"{label_style.name(label)},\n{outcome}"


def _pixels(specimens: Specimens, specimen: int) -> np.ndarray:
    return specimens.picture(specimens.table.image[specimen]).shown[window_around(specimens.boxes_of(specimen))]


def _examples(specimens: Specimens, label_style: LabelStyle, count: int) -> list[int]:
    """Choose `count` images, with the classes taking turns, and sort them by class."""
    table = specimens.images.table
    chosen = interleave_labels(table.label)[:count].sort_values()
    return label_style.arranged(table.loc[chosen, ["label"]]).index.tolist()
