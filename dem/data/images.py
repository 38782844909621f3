"""The images of a study: checked, counted once each, and on one scale."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import pandas as pd

from dem.data.levels import Scale
from dem.data.reader import read_image
from dem.imaging.picture import FlatImage, Picture, Polarity, Preparation
from dem.imaging.regions import Regions, fill_in
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest, unchanged

IDENTITY = ["path", "label", "group", "day"]


@dataclass(frozen=True)
class ImageSet:
    """Images that are ready to be measured.

    Attributes:
        table: A row an image: `path` as the user knows it, `file`, `label`, `group` and `day` (empty where not given),
            `digest`, its own `pixel_size_um` (NaN if unknown), and `height` and `width` after any resampling.
        pixel_size_um: At which all are analysed.
        frame: Where that is known, the height and width that the images have in common. See `Picture`.
        mask: False where every image is left out.
        left_out: The reason, for the path of each file that is not in the table.
    """

    table: pd.DataFrame
    scale: Scale
    polarity: Polarity
    plane: int | None
    pixel_size_um: float | None
    frame: tuple[int, int] | None
    regions: Regions
    mask: np.ndarray | None
    simulated: bool
    left_out: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def labels(self) -> list[str]:
        """The distinct labels, in the order in which they are listed."""
        return [label for label in self.table.label.unique() if label]

    def key(self, index: int) -> tuple[object, ...]:
        """All that the pixels of an image depend on."""
        return self._shared_key, self.table.digest.iat[index], self.table.width.iat[index]

    def digest(self) -> str:
        rows = self.table[[*IDENTITY, "digest", "width"]].to_numpy().tolist()
        return digest(rows, self._shared_key, self.pixel_size_um, self.left_out)

    def conventions(self) -> dict[str, object]:
        """What a model must remember, with `mask`, to read new images as it read these."""
        return {name: getattr(self, name) for name in ("scale", "polarity", "pixel_size_um", "frame", "regions")}

    @cached_property
    def _shared_key(self) -> str:
        return digest(self.plane, self.scale, self.polarity, self.regions, self.mask, self.frame)

    def picture(self, index: int, preparation: Preparation) -> Picture:
        file = self.table.file.iat[index]
        with unchanged(file, self.table.digest.iat[index]):
            pixels = self.scale(read_image(file, self.plane))
        usable = self.regions.usable(pixels.shape[0], pixels.shape[1], self.mask)
        if usable is not None:
            pixels = fill_in(pixels, usable)
        if (size := (self.table.width.iat[index], self.table.height.iat[index])) != pixels.shape[1::-1]:
            pixels = cv2.resize(
                pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_CUBIC
            )
            if usable is not None:
                usable = cv2.resize(usable.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(bool)
        return Picture(pixels, self.polarity, preparation, usable, self.regions.chosen(pixels, usable), self.frame)

    def flat(self, index: int, preparation: Preparation, cache: Cache) -> FlatImage:
        """`picture(index).flat`, as a step."""

        def compute() -> dict[str, object]:
            return {
                name: part for name, part in vars(self.picture(index, preparation).flat).items() if part is not None
            }

        step = cache.step("flat", (self.key(index), preparation), compute)
        return FlatImage(step["pixels"], int(step["threshold"]), step.get("usable"), step.get("region"))

    def require_size(self, side: int, key: str) -> None:
        table = self.table
        if len(small := table[table[["height", "width"]].min(axis=1) < side]):
            listed = bullets(f"{row.file} ({row.width} x {row.height})" for row in small[:10].itertuples())
            raise DemError(
                f"{len(small)} of {len(table)} images are smaller than a patch of {side} x {side} pixels:{listed}"
                f"Remove them, or lower {key}."
            )

    def require_labels(self, at_least: int, noun: str) -> None:
        """Refuse what cannot be compared: unlabelled images, one label, or too few images of a label."""
        table = self.table
        if len(unlabelled := table.path[table.label == ""]):
            raise DemError(
                f"{len(unlabelled)} of {len(table)} images have no label:{bullets(unlabelled[:5])}"
                f"Put each in the subfolder of its {noun}, or list the images in data.manifest."
            )
        if len(self.labels) < 2:
            raise DemError(
                f"All images belong to one {noun}, {self.labels[0]!r}, so there is nothing to compare. "
                f"data.root needs a subfolder for each {noun}, and data.manifest a label for each."
            )
        counts = table.label.value_counts(sort=False)
        if len(few := counts[counts < at_least]):
            copies = f" ({len(self.left_out)} files were left out as copies or unreadable.)" if self.left_out else ""
            raise DemError(
                f"Each {noun} needs at least {at_least} droplets, and these have fewer:"
                f"{bullets(f'{label}: {count}' for label, count in few.items())}"
                f"Add images, or leave them out.{copies}"
            )
