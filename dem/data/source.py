"""Where a study's images come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import AfterValidator, PositiveFloat, field_validator

from dem.data.images import Conventions, ImageSet
from dem.data.levels import BitDepth
from dem.data.loading import Loading
from dem.data.simulators.arrays import ArraySimulator
from dem.data.simulators.base import Simulator
from dem.data.simulators.crystals import CrystalSimulator
from dem.data.simulators.doses import DoseSimulator
from dem.data.simulators.droplets import DropletSimulator
from dem.data.simulators.stains import StainSimulator
from dem.imaging.picture import Polarity
from dem.imaging.regions import Regions
from dem.io.focus import Plane
from dem.io.listing import list_folder, list_manifest
from dem.io.manifest import normalise_text
from dem.io.pattern import factor_names
from dem.runs.cache import Cache
from dem.runs.settings import UserPath

AnySimulator = DropletSimulator | DoseSimulator | StainSimulator | ArraySimulator | CrystalSimulator


def _rising(grey_range: tuple[float, float]) -> tuple[float, float]:
    if grey_range[0] >= grey_range[1]:
        raise ValueError("give the value of black first, and then a higher one for white")
    return grey_range


class ImageSource(Regions):
    """A folder with a subfolder a label, a manifest, or, with neither, a simulator.

    Attributes:
        label: The manifest's column that is the label, or two of them for two factors.
        control: The label that the others are compared with.
        pattern: Where paths hold the label, day, group and droplet.
        plane: Of a stack, from 0; or of each its "sharpest".
        polarity: Whether deposits are "bright" or "dark".
        bit_depth, grey_range: Each fixes the grey scale. The range is the values of black and of white.
        one_channel: Colour images are measured as their strongest channel.
        copies: "skip" leaves out copies, and ties repeated photographs into a droplet. "keep" does neither.
        pixel_size_um, resample_um: The size of a pixel in all files, and the size to bring all to.
        mask: An image that is white where to keep.
    """

    root: UserPath | None = None
    manifest: UserPath | None = None
    label: str | tuple[str, ...] = "label"
    control: Annotated[str, AfterValidator(normalise_text)] | None = None
    pattern: str | None = None
    plane: Plane = None
    skip_unreadable: bool = False
    polarity: Polarity | Literal["auto"] = "auto"
    bit_depth: BitDepth | None = None
    grey_range: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None
    one_channel: bool | Literal["auto"] = "auto"
    copies: Literal["skip", "keep"] = "skip"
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
        """A row a file: `path`, `file`, `label`, `group`, `day`, `droplet`, `own_mask`, the reason to `skip` it, its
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
        self,
        files: pd.DataFrame,
        cache: Cache,
        like: Conventions | None = None,
        keep_inside: bool = True,
        asks_polarity: bool = True,
        array_margin: float | None = None,
    ) -> ImageSet:
        """Check all `files`, and decide their scale, polarity, pixel size and region.

        Args:
            like: Those of a model's training images, to which these are then held.
            keep_inside: The region "auto" is the deposit, if the images show its outline.
            asks_polarity: Stop where the images do not show it. Otherwise it is only stated as doubtful.
            array_margin: The images are slides, and each drop is cut out with this margin.
        """
        return Loading(self, cache, like, keep_inside, asks_polarity, like.array_margin if like else array_margin)(
            files
        )
