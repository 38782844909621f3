"""The order, name, colour and marker of each label, which are the same throughout a report."""

import math
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dem.data.images import ImageSet
from dem.labels.factors import JOINT, Factor, axis_factor
from dem.report.labels import Labels
from dem.report.names import measurement_title
from dem.report.style import DASHES, HUES, MARKERS, wrapped

_CHARACTERS_ACROSS = 120  # that fit across a figure


class LabelStyle:
    """How a report shows each label. With two factors, one sets the hue, and the other the shade and the marker.

    Attributes:
        labels: All labels, in the order in which they are shown.
        along: The factor that goes on an axis: a numeric one, or else the second.
        across: The other factor, if there are two.
        length: The unit of lengths.
    """

    def __init__(self, settings: Labels, factors: Sequence[Factor], labels: Sequence[str], length: str = "px") -> None:
        self._settings, self._factors, self.length = settings, list(factors), length
        self._colours = settings.by_label(settings.colours)
        self.along = axis_factor(factors)
        self.across = next((factor for factor in factors if factor is not self.along), None)
        by_levels = sorted(labels, key=self._level_ranks) if self.across else labels
        self.labels = self._given_first(by_levels)
        taken = {to_hex(colour) for colour in self._colours.values()}
        free = cycle([hue for hue in HUES if to_hex(hue) not in taken] or HUES)
        levels_with_a_hue = self.levels(self.across or self.along)
        self._hues = {level: self._colours.get(level) or next(free) for level in levels_with_a_hue}

    @classmethod
    def of(cls, config: dict[str, Any], images: ImageSet) -> "LabelStyle":
        length = "µm" if images.pixel_size_um else "px"
        return cls(Labels(**config.get("labels", {})), images.factors, images.labels, length)

    def name(self, label: str) -> str:
        return self._settings.name(label)

    def wrapped_names(self, labels: Iterable[str], width: int) -> list[str]:
        return [wrapped(self.name(label), width) for label in labels]

    def title(self, measurement: str) -> str:
        """The plain name of a measurement, with its unit."""
        return measurement_title(measurement, self.length)

    def levels(self, factor: Factor) -> list[str]:
        return self._given_first(factor.levels)

    def label_of(self, along: str, across: str) -> str:
        """The label that combines a level of `along` with a level of `across`."""
        return JOINT.join((along, across) if self.along is self._factors[0] else (across, along))

    def line_options(self, label: str) -> dict[str, Any]:
        """The colour, marker and dashes of a label, or of a level of `across`. An image without a label is black."""
        if label in self._hues:
            turn, hue = divmod(list(self._hues).index(label), len(HUES))
            marker = "o" if self.across else MARKERS[(hue + turn) % len(MARKERS)]
            return {"color": self._hues[label], "marker": marker, "linestyle": DASHES[turn % len(DASHES)]}
        if not self.across or label not in self.labels:
            return {"color": "black", "marker": "o", "linestyle": "-"}
        levels = dict(zip((factor.name for factor in self._factors), label.split(JOINT, 1), strict=True))
        depths = self.along.levels if self.along.numbers else self.levels(self.along)
        place, count = depths.index(levels[self.along.name]), len(depths)
        shade = _shaded(self._hues[levels[self.across.name]], place / max(count - 1, 1))
        return {"color": self._colours.get(label, shade), "marker": MARKERS[place % len(MARKERS)], "linestyle": "-"}

    def colour(self, label: str) -> Any:
        return self.line_options(label)["color"]

    def add_legend(self, figure: Figure, labels: Sequence[str] | None = None, title: str | None = None) -> None:
        """Put a legend of the labels above the figure, and make the figure taller to hold it."""
        labels = self.labels if labels is None else labels
        names = self.wrapped_names(labels, 50)
        columns = max(_CHARACTERS_ACROSS // (9 + min(max(map(len, names)), 50)), 1)
        rows = math.ceil(len(labels) / columns)
        handles = [Line2D([], [], markersize=4, linewidth=1, **self.line_options(label)) for label in labels]
        figure.legend(handles, names, title=title, loc="outside upper center", ncols=math.ceil(len(labels) / rows))
        figure.set_figheight(figure.get_figheight() + 0.17 * rows)

    def arranged(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort the rows by label within each measurement. A table of images, or of other names, keeps its order."""
        column = next((name for name in ("label", "name") if name in table), None)
        if column is None or "path" in table or not table[column].isin(self.labels).all():
            return table
        within = pd.factorize(table.get("measurement", np.zeros(len(table))))[0]
        return table.iloc[np.lexsort([pd.Index(self.labels).get_indexer(table[column]), within])]

    def _given_first(self, labels: Iterable[str]) -> list[str]:
        """Move the labels that `labels.order` names to the front."""
        first = self._settings.first
        return sorted(labels, key=lambda label: first.index(label) if label in first else len(first))

    def _level_ranks(self, label: str) -> list[int]:
        levels = zip(self._factors, label.split(JOINT, 1), strict=True)
        return [self.levels(factor).index(level) for factor, level in levels]


def _shaded(hue: str, depth: float) -> tuple[float, ...]:
    """A shade of `hue`: pale at a `depth` of 0, the hue itself at 0.5, and dark at 1."""
    towards, share = (1, 0.5 - depth) if depth < 0.5 else (0, 0.8 * (depth - 0.5))
    return tuple((1 - share) * channel + share * towards for channel in to_rgb(hue))
