"""Where a study's images come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, NonNegativeInt, PositiveFloat

from dem.data.images import ImageSet
from dem.data.levels import BitDepth, Scale
from dem.data.listing import list_folder, list_manifest
from dem.data.manifest import tidy
from dem.data.pixel_size import TOLERANCE, common_pixel_size
from dem.data.reader import MAX_MEGAPIXELS, read_image
from dem.data.simulators.arrays import ArraySimulator
from dem.data.simulators.crystals import CrystalSimulator
from dem.data.simulators.droplets import DropletSimulator
from dem.data.simulators.stains import StainSimulator
from dem.data.survey import survey, without_copies
from dem.imaging.picture import Polarity
from dem.imaging.regions import Regions
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.settings import UserPath


class ImageSource(Regions):
    """A folder with a subfolder a label, a manifest, or, with neither, a simulator."""

    root: UserPath | None = None
    manifest: UserPath | None = None
    label: str = "label"
    control: Annotated[str, AfterValidator(tidy)] | None = None
    pattern: str | None = None
    plane: NonNegativeInt | None = None
    skip_unreadable: bool = False
    polarity: Polarity | Literal["auto"] = "auto"
    bit_depth: BitDepth | None = None
    pixel_size_um: PositiveFloat | None = None
    resample_um: PositiveFloat | None = None
    mask: UserPath | None = None
    simulator: DropletSimulator | StainSimulator | ArraySimulator | CrystalSimulator = DropletSimulator()

    @property
    def simulated(self) -> bool:
        return self.root is None and self.manifest is None

    def files(self, cache: Cache, unknowns: bool = False) -> pd.DataFrame:
        """A row a file: `path`, `file`, `label`, `group` and `day`."""
        if self.manifest:
            return list_manifest(self.manifest, self.root, self.label, self.pattern, unknowns)
        return list_folder(self.root, self.pattern) if self.root else self.simulator.files(cache)

    def folders(self, files: pd.DataFrame) -> set[Path]:
        """Where the data lies, and so nothing may be written."""
        folders = {file.parent for file in files.file} if self.manifest else set()
        # A manifest's images may lie beside it, in the very folder that the user works in.
        listed = {folder.resolve() for folder in folders} - {Path.cwd().resolve()}
        return listed | ({self.root.resolve()} if self.root else set())

    def load(self, files: pd.DataFrame, cache: Cache, like: Mapping[str, Any] | None = None) -> ImageSet:
        """Check all `files`, and decide their scale, polarity and pixel size.

        Args:
            like: The `ImageSet.conventions` of a model's training images, to which these are then held.
        """
        known = like or {}
        given = self.model_dump(include=set(Regions.model_fields), exclude_defaults=True)
        regions = Regions(**known.get("regions", {}) | given)
        mask = self._read_mask() if self.mask else known.get("mask")
        table, left_out = survey(files, self.plane, regions, mask, self.skip_unreadable, cache)
        _check_regions(table, regions, mask)
        if like is None:
            table, copies = without_copies(table)
            left_out |= copies
        if self.control and self.control not in set(table.label):
            raise DemError(f"data.control={self.control} is not among the labels: {', '.join(table.label.unique())}.")

        listed = table.get("pixel_size_um", table.stated_um)
        table["pixel_size_um"] = self.pixel_size_um or listed.fillna(table.stated_um)
        trained_at = known.get("pixel_size_um") if table.pixel_size_um.notna().any() else None
        sizes = table.fillna({"pixel_size_um": trained_at or np.nan})
        pixel_size = common_pixel_size(sizes, trained_at or self.resample_um)
        _resample(table, pixel_size)
        frame = known.get("frame") if like or not pixel_size else _shared_frame(table)

        found: Polarity = known.get("polarity") or ("bright" if table.deposit_brightness.mean() >= 0 else "dark")
        polarity = found if self.polarity == "auto" else self.polarity
        scale = Scale.of(table, self.bit_depth) if self.bit_depth else Scale(**known.get("scale", {})).or_own(table)
        return ImageSet(table, scale, polarity, self.plane, pixel_size, frame, regions, mask, self.simulated, left_out)

    def _read_mask(self) -> np.ndarray:
        assert self.mask
        levels = np.atleast_3d(read_image(self.mask)).max(axis=2)
        return levels > levels.max() / 2


def _check_regions(table: pd.DataFrame, regions: Regions, mask: np.ndarray | None) -> None:
    for row in table.drop_duplicates(["height", "width"]).itertuples():
        size = f"{row.file} ({row.width} x {row.height})"
        if mask is not None and mask.shape != (row.height, row.width):
            raise DemError(f"data.mask is {mask.shape[1]} x {mask.shape[0]}, unlike {size}. Draw one of that size.")
        usable = regions.usable(row.height, row.width, mask)
        if usable is not None and not usable.any():
            raise DemError(f"data.exclude and data.mask leave nothing of {size}. In a mask, white is what is kept.")
        if regions.exclude and usable is not None and usable.all():
            raise DemError(f"data.exclude lies outside {size}. Each rectangle is [x, y, width, height].")


def _shared_frame(table: pd.DataFrame) -> tuple[int, int]:
    """The smallest field of view that is usual for a label. One odd image does not crop all the others."""
    labelled = table[table.label != ""] if table.label.any() else table
    height, width = labelled.groupby("label")[["height", "width"]].quantile(0.5, interpolation="lower").min()
    return int(height), int(width)


def _resample(table: pd.DataFrame, pixel_size: float | None) -> None:
    """Give the images that are not at `pixel_size` the height and width that bring them there."""
    zoom = table.pixel_size_um / (pixel_size or np.nan)
    zoom = zoom.where((zoom - 1).abs() > TOLERANCE, 1)
    table[["height", "width"]] = table[["height", "width"]].mul(zoom, axis=0).round().clip(lower=1).astype(int)
    if len(large := table.path[table.height * table.width > MAX_MEGAPIXELS * 1e6]):
        raise DemError(
            f"At {pixel_size:g} µm a pixel, these images are above the limit of {MAX_MEGAPIXELS} megapixels:"
            f"{bullets(large[:10])}Raise data.resample_um."
        )
