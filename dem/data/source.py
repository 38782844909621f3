"""Where a study's images come from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, field_validator

from dem.data.copies import without_copies
from dem.data.images import SKIPPED, Conventions, ImageSet
from dem.data.levels import BitDepth, Scale
from dem.data.listing import list_folder, list_manifest
from dem.data.manifest import tidy
from dem.data.masks import read_mask
from dem.data.pattern import factor_names
from dem.data.pixel_size import common_pixel_size, resample, shared_frame
from dem.data.simulators.arrays import ArraySimulator
from dem.data.simulators.base import Simulator
from dem.data.simulators.crystals import CrystalSimulator
from dem.data.simulators.doses import DoseSimulator
from dem.data.simulators.droplets import DropletSimulator
from dem.data.simulators.stains import StainSimulator
from dem.data.survey import Survey
from dem.imaging.picture import Polarity
from dem.imaging.regions import OUTLINED, Regions
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.settings import UserPath

AnySimulator = DropletSimulator | DoseSimulator | StainSimulator | ArraySimulator | CrystalSimulator


class ImageSource(Regions):
    """A folder with a subfolder a label, a manifest, or, with neither, a simulator.

    Attributes:
        label: The manifest's column that is the label, or two of them for two factors.
        control: The label that the others are compared with.
        pattern: Where paths hold the label, day and group.
        plane: Of a stack, from 0.
        polarity: Whether deposits are "bright" or "dark".
        bit_depth: Fixes the grey scale.
        pixel_size_um, resample_um: The size of a pixel in all files, and the size to bring all to.
        mask: An image that is white where to keep.
    """

    root: UserPath | None = None
    manifest: UserPath | None = None
    label: str | tuple[str, ...] = "label"
    control: Annotated[str, AfterValidator(tidy)] | None = None
    pattern: str | None = None
    plane: NonNegativeInt | None = None
    skip_unreadable: bool = False
    polarity: Polarity | Literal["auto"] = "auto"
    bit_depth: BitDepth | None = None
    pixel_size_um: PositiveFloat | None = None
    resample_um: PositiveFloat | None = None
    mask: UserPath | None = None
    simulator: AnySimulator = DropletSimulator()

    @field_validator("simulator", mode="before")
    @classmethod
    def _of_its_kind(cls, given: object) -> object:
        """Without a `kind`, it is the first that has the given keys."""
        return Simulator.named(given) if isinstance(given, Mapping) and "kind" in given else given

    @property
    def simulated(self) -> bool:
        return self.root is None and self.manifest is None

    @property
    def factors(self) -> tuple[str, ...]:
        return self.simulator.factors if self.simulated else factor_names(self.label, self.pattern)

    def files(self, cache: Cache, unknowns: bool = False) -> pd.DataFrame:
        """A row a file: `path`, `file`, `label`, `group`, `day`, its `own_mask`, the reason to `skip` it, its
        other `cells`, and the `stem` that a microscope's file shares with its export."""
        if self.manifest:
            listed = list_manifest(self.manifest, self.root, self.factors, self.pattern, unknowns)
        else:
            listed = list_folder(self.root, self.factors, self.pattern) if self.root else self.simulator.files(cache)
        absent: dict[str, object] = {"own_mask": None, "skip": "", "stem": "", "cells": [{}] * len(listed)}
        return listed.assign(**{column: value for column, value in absent.items() if column not in listed})

    def folders(self, files: pd.DataFrame) -> set[Path]:
        """Where the data lies, and so nothing may be written."""
        folders = {file.parent for file in files.file.dropna()} if self.manifest else set()
        # A manifest's images may lie beside it, in the very folder that the user works in.
        listed = {folder.resolve() for folder in folders} - {Path.cwd().resolve()}
        return listed | ({self.root.resolve()} if self.root else set())

    def load(
        self, files: pd.DataFrame, cache: Cache, like: Conventions | None = None, keep_inside: bool = True
    ) -> ImageSet:
        """Check all `files`, and decide their scale, polarity, pixel size and region.

        Args:
            like: Those of a model's training images, to which these are then held.
            keep_inside: The region "auto" is the deposit, if the images show its outline.
        """
        given = self.model_dump(include=set(Regions.model_fields), exclude_defaults=True)
        regions = (like.regions if like else Regions()).model_copy(update=given)
        format_1 = like is not None and like.format_1
        mask = read_mask(self.mask) if self.mask else (like.mask if like else None)
        skipped, files = files[files.skip != ""], files[files.skip == ""]
        survey = Survey(self.plane, regions, mask, finds_bars=regions.region != "image" and not format_1)
        if regions.region == "auto":
            outlined = keep_inside and survey.shows_outlines(files, cache)
            regions = regions.model_copy(update={"region": "deposit" if outlined else "field"})
        survey = replace(survey, finds_outlines=regions.region in OUTLINED and not format_1)

        table, left_out = survey.of(files, self.skip_unreadable, cache)
        left_out |= dict(zip(skipped.path, SKIPPED + skipped.skip, strict=True))
        _check_regions(table, regions, mask)
        if like is None:
            table, copies = without_copies(table)
            left_out |= copies
        _check_one_scale(table)
        if self.control and self.control not in set(table.label):
            raise DemError(f"data.control={self.control} is not among the labels: {', '.join(table.label.unique())}.")

        pixel_size = self._bring_to_one_pixel_size(table, like.pixel_size_um if like else None)
        polarity: Polarity = "bright" if table.deposit_brightness.mean() >= 0 else "dark"
        frame = shared_frame(table) if pixel_size else None
        one_channel = _are_one_channel(table)
        if like:
            polarity, frame, one_channel = like.polarity, like.frame, like.one_channel and one_channel
        return ImageSet(
            table=table.drop(columns="thumbnail"),
            scale=like.scale.or_own(table) if like and not self.bit_depth else Scale.of(table, self.bit_depth),
            polarity=polarity if self.polarity == "auto" else self.polarity,
            plane=self.plane,
            pixel_size_um=pixel_size,
            frame=frame,
            regions=regions,
            mask=mask,
            simulated=self.simulated,
            left_out=left_out,
            one_channel=one_channel,
            format_1=format_1,
            factor_names=self.factors,
        )

    def _bring_to_one_pixel_size(self, table: pd.DataFrame, of_training: float | None) -> float | None:
        """Give `table` each image's own pixel size, and its height and width at the size that is returned."""
        given = pd.Series(self.pixel_size_um or table.get("pixel_size_um", np.nan), table.index)
        table["pixel_size_um"] = given.fillna(table.stated_um)
        table["pixel_aspect"] = table.stated_aspect.where(given.isna()).fillna(1)
        of_training = of_training if table.pixel_size_um.notna().any() else None
        assumed = table.fillna({"pixel_size_um": of_training or np.nan})
        pixel_size = common_pixel_size(assumed, of_training or self.resample_um)
        resample(table, pixel_size)
        return pixel_size


def _are_one_channel(table: pd.DataFrame) -> bool:
    return bool(table.one_channel.sum() > table.coloured.sum() / 2)


def _check_one_scale(table: pd.DataFrame) -> None:
    fractions, counts = table[~table.whole & (table.high <= 1)], table[table.deep & table.whole & (table.high > 100)]
    if len(fractions) and len(counts):
        raise DemError(
            f"{fractions.path.iloc[0]} holds values from 0 to 1, and {counts.path.iloc[0]} up to "
            f"{counts.high.iloc[0]:.0f}. They cannot be put on one grey scale; save all images in the same way."
        )


def _check_regions(table: pd.DataFrame, regions: Regions, mask: np.ndarray | None) -> None:
    for row in table.drop_duplicates(["height", "width"]).itertuples():
        size = f"{row.file} ({row.width} x {row.height})"
        if mask is not None and mask.shape != (row.height, row.width):
            raise DemError(f"data.mask is {mask.shape[1]} x {mask.shape[0]}, unlike {size}. Draw one of that size.")
        usable = regions.usable((row.height, row.width), mask)
        if usable is not None and not usable.any():
            raise DemError(f"data.exclude and data.mask leave nothing of {size}. In a mask, white is what is kept.")
        if regions.exclude and usable is not None and usable.all():
            raise DemError(f"data.exclude lies outside {size}. Each rectangle is [x, y, width, height].")
