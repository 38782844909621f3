"""The images of a study: checked, counted once each, and on one scale."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dem.data.levels import Polarity, Scale, brightness_of_deposit, pixel_range, to_grey
from dem.data.reader import UnreadableImage, read_image
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest, file_digest
from dem.runs.threads import thread_map

IDENTITY = ["path", "label", "group", "day"]


@dataclass(frozen=True)
class ImageSet:
    """Attributes:
    table: A row an image: `path` as the user knows it, `file`, `label`, `group` and `day` (empty where
        not given), `digest`, `height` and `width`.
    left_out: The reason, for the path of each file that is not in the table.
    """

    table: pd.DataFrame
    scale: Scale
    polarity: Polarity
    plane: int | None = None
    simulated: bool = False
    left_out: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def labels(self) -> list[str]:
        """The distinct labels, in the order in which they are listed."""
        return [label for label in self.table.label.unique() if label]

    def key(self, index: int) -> tuple[object, ...]:
        """All that the pixels of an image depend on."""
        return self.table.digest.iat[index], self.plane, self.scale, self.polarity

    def digest(self) -> str:
        rows = self.table[[*IDENTITY, "digest"]].to_numpy().tolist()
        return digest(rows, self.plane, self.scale, self.polarity, self.left_out)

    def pixels(self, index: int) -> np.ndarray:
        """uint8, grey or RGB."""
        return self.scale(read_image(self.table.file.iat[index], self.plane))

    def grey(self, index: int) -> np.ndarray:
        """uint8, with the deposit bright."""
        grey = to_grey(self.pixels(index))
        return grey if self.polarity == "bright" else 255 - grey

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


def survey(
    files: pd.DataFrame, plane: int | None, skip_unreadable: bool, cache: Cache
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Read every file once. Returns the table with what was learnt, and the files left out with the reason."""

    def inspect(file: Path) -> dict[str, object] | DemError:
        try:
            content = file_digest(file)
        except OSError as error:
            return UnreadableImage(f"{file} cannot be read ({error.strerror})")
        try:
            facts = cache.step("survey", (content, plane), lambda: _describe(file, plane))
        except _Refused as refusal:
            return refusal.args[0]
        return {"digest": content, "picture": facts.pop("picture").tobytes()} | {k: v[()] for k, v in facts.items()}

    found = dict(zip(files.index, thread_map(inspect, list(files.file), "Checking images"), strict=True))
    faults = {row: fault for row, fault in found.items() if isinstance(fault, DemError)}
    damaged = [isinstance(fault, UnreadableImage) for fault in faults.values()]
    if faults and not (skip_unreadable and all(damaged) and len(faults) < len(files)):
        way_out = "Replace what is damaged, or go on without it: data.skip_unreadable=true." if any(damaged) else ""
        raise DemError(f"{len(faults)} of {len(files)} images cannot be used:{bullets(faults.values())}{way_out}")
    facts = pd.DataFrame.from_dict({row: found[row] for row in found if row not in faults}, orient="index")
    table, copies = _without_copies(files.join(facts, how="inner"))
    return table, {files.path[row]: "unreadable" for row in faults} | copies


class _Refused(Exception):
    """Tells a fault of the image from a fault of the cache."""


def _describe(file: Path, plane: int | None) -> dict[str, object]:
    try:
        pixels = read_image(file, plane)
    except DemError as error:
        raise _Refused(error) from error
    extent = pixel_range(pixels)
    if not np.isfinite([extent["low"], extent["high"]]).all():
        raise _Refused(UnreadableImage(f"{file} holds NaN or infinite pixels"))
    shown = Scale.of(pd.DataFrame([extent]))(pixels) if extent["deep"] else pixels
    grey = to_grey(shown)
    colourless = shown.ndim == 2 or all(np.array_equal(shown[..., channel], grey) for channel in range(3))
    return extent | {
        "picture": np.frombuffer(bytes.fromhex(digest(grey if colourless else shown)), np.uint8),
        "height": grey.shape[0],
        "width": grey.shape[1],
        "deposit_brightness": brightness_of_deposit(grey),
    }


def _without_copies(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """A picture saved twice would land in training and test, so it counts once."""
    first = table.groupby("picture")[["path", "label"]].transform("first")
    if (clash := table.label != first.label).any():
        pairs = zip(first.path[clash], first.label[clash], table.path[clash], table.label[clash], strict=True)
        raise DemError(
            "The same picture stands under two labels:"
            f"{bullets(f'{a} ({one}) and {b} ({other})' for a, one, b, other in pairs)}Remove the wrong one."
        )
    copy = table.picture.duplicated()
    reasons = {path: f"a copy of {original}" for path, original in zip(table.path[copy], first.path[copy], strict=True)}
    return table[~copy].drop(columns="picture").reset_index(drop=True), reasons
