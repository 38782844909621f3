"""Where a study's images come from."""

from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import NonNegativeInt, field_validator

from dem.data.images import ImageSet, survey
from dem.data.levels import BitDepth, Polarity, Scale
from dem.data.listing import list_folder, list_manifest
from dem.data.simulator import DropletSimulator
from dem.runs.cache import Cache
from dem.runs.settings import Settings


class ImageSource(Settings):
    """A folder with a subfolder a label, a manifest, or, with neither, the simulator."""

    root: Path | None = None
    manifest: Path | None = None
    label: str = "label"
    pattern: str | None = None
    plane: NonNegativeInt | None = None
    skip_unreadable: bool = False
    polarity: Polarity | Literal["auto"] = "auto"
    bit_depth: BitDepth | None = None
    simulator: DropletSimulator = DropletSimulator()

    @field_validator("root", "manifest", mode="before")
    @classmethod
    def _expand(cls, path: object) -> Path | None:
        if path == "":  # an unset shell variable must not mean the current folder
            raise ValueError("the path is empty")
        return None if path is None else Path(str(path)).expanduser()

    @property
    def simulated(self) -> bool:
        return self.root is None and self.manifest is None

    def files(self, cache: Cache) -> pd.DataFrame:
        """A row a file: `path`, `file`, `label`, `group` and `day`."""
        if self.manifest:
            return list_manifest(self.manifest, self.root, self.label, self.pattern)
        return list_folder(self.root, self.pattern) if self.root else self.simulator.files(cache)

    def load(self, files: pd.DataFrame, cache: Cache) -> ImageSet:
        """Check all `files`, and decide their scale and polarity."""
        table, left_out = survey(files, self.plane, self.skip_unreadable, cache)
        found: Polarity = "bright" if table.deposit_brightness.mean() >= 0 else "dark"
        polarity = found if self.polarity == "auto" else self.polarity
        return ImageSet(table, Scale.of(table, self.bit_depth), polarity, self.plane, self.simulated, left_out)
