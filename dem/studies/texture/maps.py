"""Which droplets are painted, and the files of their maps."""

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY
from dem.data.splits import evenly_spaced
from dem.report.label_style import LabelStyle
from dem.runs.folder import Run
from dem.runs.progress import track
from dem.statistics.intervals import ratio
from dem.studies.texture.out_of_fold import OutOfFoldModels
from dem.studies.texture.painter import Painter
from dem.studies.texture.pictures import painted

_MOST_SHOWN = 4


def choose_shown(droplets: pd.DataFrame, networks: OutOfFoldModels, label_style: LabelStyle) -> list[int]:
    """The held-out images whose maps the report shows: each variant's median in LCFD, or else its whole range."""
    ranked = droplets[(droplets.n_patches > 0) & ~droplets.index.isin(networks.seen_by(0))].sort_values("lcfd_mean")
    if len(label_style.labels) < 2:
        return evenly_spaced(ranked.index.tolist(), 3)
    of_labels = (ranked.index[ranked.label == label] for label in label_style.labels)
    return evenly_spaced([int(own[len(own) // 2]) for own in of_labels if len(own)], _MOST_SHOWN)


def save_maps(painter: Painter, run: Run) -> None:
    """A picture of each image, and a table of its `map` and the clusters' shares of its painted area."""
    table, count, rows = painter.data.images.table, len(painter.cluster_of_output), {}
    for split in range(len(painter.networks.trained_on)):  # first, since a training has a bar of its own
        painter.networks.of_split(split)
    for image, clusters in track(painter.paint(table.index), "Painting maps", len(table)):
        file = run.write_picture("maps", image + 1, table.path[image], painted(painter.data, image, clusters, count))
        areas = np.bincount(clusters.ravel(), minlength=count + 1)[1:]
        shares = {f"cluster_{number}": share for number, share in enumerate(ratio(areas, areas.sum(keepdims=True)), 1)}
        rows[image] = {"map": file.as_posix(), "painted_pixels": areas.sum(), **shares}
    run.write_table("maps.csv", table[IDENTITY].join(pd.DataFrame.from_dict(rows, orient="index")))
