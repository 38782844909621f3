"""A checked set of images, and the conventions by which all of them are read."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
from pydantic import ConfigDict

from dem.data.guesses import Guess
from dem.data.guesses.copies import COPY
from dem.data.inspection import cut_out
from dem.data.levels import Scale, as_one_channel
from dem.data.reading import Reading
from dem.imaging.borders import inside_polygon
from dem.imaging.deposit import edge_hull
from dem.imaging.outline import filled, whole_frame
from dem.imaging.picture import OutlineMethod, Picture, Polarity, Preparation, intersect_masks
from dem.imaging.regions import OUTLINED_REGIONS, Regions, fill_boxes, outside_boxes, paint_over
from dem.io.listing import SKIPPED, UNKNOWN_FILE
from dem.labels.factors import Factor, factors_of, require_all_combinations, require_variation, sorted_labels
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest
from dem.runs.settings import Settings

IDENTITY = ["path", "label", "group", "day", "droplet"]


class Conventions(Settings):
    """How the images of a set are read. A model remembers it, to read new images as it read its own.

    Attributes:
        pixel_size_um: The pixel size at which all images are analysed; None if unknown.
        frame: The height and width that the images have in common, if the pixel size is known. See `Picture`.
        mask: `data.mask`, which is false at the pixels that are left out of every image.
        one_channel: Colour images are measured as their strongest channel.
        frame_background: The background is estimated from the whole frame, also from what is left out.
        array_margin: The margin around each drop, if the images are slides that are cut into single drops.
        guesses: How all this was decided.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    scale: Scale
    polarity: Polarity
    pixel_size_um: float | None
    frame: tuple[int, int] | None = None
    regions: Regions
    mask: np.ndarray | None = None
    one_channel: bool = False
    reading: Reading = Reading()
    outline_method: OutlineMethod = "rim"
    frame_background: bool = False
    array_margin: float | None = None
    guesses: tuple[Guess, ...] = ()


@dataclass(frozen=True)
class ImageSet:
    """Images that are ready to be measured. `Conventions` explains the attributes that the two share.

    Attributes:
        table: One row per image: `path` as the user knows it, `file`, `label`, `group`, `day` and `droplet` (or empty),
            `digest`, its own `pixel_size_um` (NaN if unknown), its other `cells` as a dict, and its `own_mask` (a file
            or None). The picture is the `window` of the file's `plane`, less any `fill`, and has this `height` and
            `width` after any resampling. The scale `bars` and the `outline` are in the window's pixels.
        left_out: Why each file that is not in the table was left out, by its path.
        factor_names: The names of the one or two factors that make up a label.
        drops: For slides, every drop that was found, with any reason why it is `left_out` of `table`.
    """

    table: pd.DataFrame
    scale: Scale
    polarity: Polarity
    pixel_size_um: float | None
    frame: tuple[int, int] | None
    regions: Regions
    mask: np.ndarray | None
    simulated: bool
    left_out: dict[str, str]
    one_channel: bool
    reading: Reading
    outline_method: OutlineMethod
    frame_background: bool
    guesses: tuple[Guess, ...]
    factor_names: tuple[str, ...]
    array_margin: float | None = None
    drops: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def photographs(self) -> int:
        """The number of photographs. A slide counts once, however many drops it has."""
        return len(self) if self.drops is None else self.drops.path.nunique()

    @property
    def labels(self) -> list[str]:
        """The distinct labels, numbers by value and names as they are listed."""
        return sorted_labels(label for label in self.table.label.unique() if label)

    @property
    def factors(self) -> list[Factor]:
        return factors_of(self.table.label, self.factor_names)

    def with_cells(self, table: pd.DataFrame, images: Any = slice(None)) -> pd.DataFrame:
        """Append the factors and other manifest columns to `table`, which has a row for each of these `images`."""
        cells = pd.DataFrame(self.table.cells.tolist()).iloc[images].set_axis(table.index)
        return table.join(cells.rename(columns={name: f"given_{name}" for name in table}))

    @property
    def outlined(self) -> bool:
        return self.regions.region in OUTLINED_REGIONS

    @property
    def skipped(self) -> Counter[str]:
        """How many images a manifest skips for each of its reasons."""
        return Counter(reason.removeprefix(SKIPPED) for reason in self.left_out.values() if reason.startswith(SKIPPED))

    @property
    def copies(self) -> int:
        return sum(reason.startswith(COPY) for reason in self.left_out.values())

    def key(self, index: int) -> tuple[object, ...]:
        """A cache key of everything that the image's pixels depend on."""
        row = self._rows[index]
        return self._shared_key, row.digest, row.plane, row.mask_digest, row.width, row.height

    def digest(self) -> str:
        rows = self.table[[*IDENTITY, "cells", "digest", "plane", "mask_digest", "width", "height"]].to_numpy().tolist()
        left_out = {path: reason for path, reason in self.left_out.items() if reason != UNKNOWN_FILE}
        return digest(rows, self._shared_key, self.pixel_size_um, left_out)

    def conventions(self) -> Conventions:
        return Conventions(**{name: getattr(self, name) for name in Conventions.model_fields})

    @cached_property
    def _rows(self) -> list[Any]:
        return list(self.table.itertuples())

    @cached_property
    def _shared_key(self) -> str:
        return digest(self.conventions().model_copy(update={"guesses": ()}))

    def picture(self, index: int, preparation: Preparation) -> Picture:
        """Read an image, bring it to the grey scale and pixel size of the set, and mark the region to measure."""
        row = self._rows[index]
        stored, known, selection = self.reading.read_again(row)
        is_cut_out = self.array_margin is not None  # a drop's own mask already includes data.mask and data.exclude
        usable = (
            selection if is_cut_out else intersect_masks(self.regions.usable(stored.shape[:2], self.mask), selection)
        )
        stored, known = cut_out(stored, row.window), cut_out(known, row.window)
        usable, selection = cut_out(usable, row.window), cut_out(selection, row.window)
        shape = stored.shape[:2]
        usable = intersect_masks(
            intersect_masks(usable, inside_polygon(row.fill, shape)), None if known is None or known.all() else known
        )
        pixels = self.scale(as_one_channel(stored) if self.one_channel else stored)
        pixels = fill_boxes(pixels if usable is None else paint_over(pixels, usable), row.bars)
        usable = intersect_masks(usable, outside_boxes(row.bars, shape))
        if (size := (row.width, row.height)) != shape[::-1]:
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < shape[1] else cv2.INTER_CUBIC)
            usable, selection = _resized(usable, size), _resized(selection, size)
        picture = Picture(
            pixels,
            self.polarity,
            preparation,
            usable=usable,
            region=usable,
            frame=self.frame,
            outline_method=self.outline_method,
            frame_background=self.frame_background,
            pixel_size_um=self.pixel_size_um,
            drawn=selection,
        )
        if not self.outlined:
            return picture
        outline = (row.outline * np.divide(size, shape[::-1])).astype(np.int32)
        deposit = filled(outline, pixels.shape) if len(outline) else None
        if deposit is None:
            outline = edge_hull(pixels) if self.outline_method == "edges" else whole_frame(pixels.shape)
        region = intersect_masks(self.regions.part(outline, pixels.shape), usable)
        return replace(picture, region=region, deposit=deposit)

    def require_size(self, side: int, key: str) -> None:
        table = self.table
        if len(small := table[table[["height", "width"]].min(axis=1) < side]):
            listed = bullets(f"{row.file} ({row.width} x {row.height})" for row in small[:10].itertuples())
            raise DemError(
                f"{len(small)} of {len(table)} images are smaller than a patch of {side} x {side} pixels:{listed}"
                f"Remove them, or lower {key}."
            )

    def require_crossed_factors(self) -> None:
        """Refuse two factors whose effects cannot be told apart."""
        if len(factors := self.factors) == 2:
            require_variation(factors)
            require_all_combinations(*factors)

    def require_labels(self, at_least: int, noun: str) -> None:
        """Refuse what cannot be compared: unlabelled images, one label, or too few images of a label."""
        table = self.table
        if len(unlabelled := table.path[table.label == ""]):
            raise DemError(
                f"{len(unlabelled)} of {len(table)} images have no label:{bullets(unlabelled[:5])}"
                f"Put each in the subfolder of its {noun}, or list the images in data.manifest."
            )
        if len(self.factor_names) == 2:
            require_variation(self.factors)
        if len(self.labels) < 2:
            raise DemError(
                f"All images belong to one {noun}, {self.labels[0]!r}, so there is nothing to compare. "
                f"data.root needs a subfolder for each {noun}, and data.manifest a label for each."
            )
        counts = table.label.value_counts(sort=False)
        if len(few := counts[counts < at_least]):
            note = f" ({len(self.left_out)} files were left out as copies, skipped or unreadable.)"
            raise DemError(
                f"Each {noun} needs at least {at_least} droplets, and these have fewer:"
                f"{bullets(f'{label}: {count}' for label, count in few.items())}"
                f"Add images, or leave them out.{note if self.left_out else ''}"
            )


def _resized(mask: np.ndarray | None, size: tuple[int, int]) -> np.ndarray | None:
    return None if mask is None else cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(bool)
