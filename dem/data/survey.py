"""The first look at every file: can it be read, is it a copy, and what does it hold?"""

from pathlib import Path

import numpy as np
import pandas as pd

from dem.data.jpeg import read_jpeg_quality
from dem.data.levels import Scale, brightness_of_deposit, pixel_range
from dem.data.pixel_size import read_pixel_size
from dem.data.reader import UnreadableImage, UnusableImage, read_image
from dem.imaging.picture import to_grey
from dem.imaging.regions import Regions, fill_in
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import digest, file_digest, unchanged
from dem.runs.threads import thread_map


def survey(
    files: pd.DataFrame,
    plane: int | None,
    regions: Regions,
    mask: np.ndarray | None,
    skip_unreadable: bool,
    cache: Cache,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """`files` with what was learnt of each, and those that were left out as unreadable."""

    shared = digest(plane, regions.exclude, mask)

    def inspect(file: Path) -> dict[str, object] | UnusableImage:
        try:
            content = file_digest(file)
        except OSError as error:
            return UnreadableImage(f"{file} cannot be read ({error.strerror})")

        def describe() -> dict[str, object]:
            with unchanged(file, content):
                return _describe(file, plane, regions, mask)

        try:
            facts = cache.step("survey", (content, shared), describe)
        except UnusableImage as error:
            return error
        return {"digest": content, "picture": facts.pop("picture").tobytes()} | {k: v[()] for k, v in facts.items()}

    found = dict(zip(files.index, thread_map(inspect, list(files.file), "Checking images"), strict=True))
    faults = {row: fault for row, fault in found.items() if isinstance(fault, UnusableImage)}
    damaged = [isinstance(fault, UnreadableImage) for fault in faults.values()]
    if faults and not (skip_unreadable and all(damaged) and len(faults) < len(files)):
        can_skip = any(damaged) and not skip_unreadable
        way_out = "Replace what is damaged, or go on without it: data.skip_unreadable=true." if can_skip else ""
        raise DemError(f"{len(faults)} of {len(files)} images cannot be used:{bullets(faults.values())}{way_out}")
    facts = pd.DataFrame.from_dict({row: found[row] for row in found if row not in faults}, orient="index")
    table = files.join(facts, how="inner").reset_index(drop=True)
    return table, {files.path[row]: "unreadable" for row in faults}


def without_copies(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """A picture saved twice would land in training and test, so it counts once."""
    first = table.groupby("picture")[["path", "label"]].transform("first")
    if (clash := table.label != first.label).any():
        pairs = zip(first.path[clash], first.label[clash], table.path[clash], table.label[clash], strict=True)
        raise DemError(
            "The same picture stands under two labels:"
            f"{bullets(f'{a} ({one}) and {b} ({other})' for a, one, b, other in pairs)}Remove the wrong one."
        )
    copy = table.picture.duplicated()
    reasons = dict(zip(table.path[copy], "a copy of " + first.path[copy], strict=True))
    return table[~copy].reset_index(drop=True), reasons


def _describe(file: Path, plane: int | None, regions: Regions, mask: np.ndarray | None) -> dict[str, object]:
    """What is left out, such as a white scale bar, has no say in the bit depth or the polarity."""
    pixels = read_image(file, plane)
    usable = (
        regions.usable(pixels.shape[0], pixels.shape[1], mask)
        if mask is None or mask.shape == pixels.shape[:2]
        else None
    )
    usable = usable if usable is not None and usable.any() else None  # both faults get their message later
    extent = pixel_range(pixels if usable is None else pixels[usable])
    if not np.isfinite([extent["low"], extent["high"]]).all():
        raise UnreadableImage(f"{file} holds NaN or infinite pixels")
    shown = Scale.of(pd.DataFrame([extent]))(pixels) if extent["deep"] else pixels
    grey = to_grey(shown)
    # The first row settles it for nearly every colour image.
    colourless = shown.ndim == 2 or all((shown[rows] == grey[rows, :, None]).all() for rows in np.s_[:1, :])
    return extent | {
        "picture": np.frombuffer(bytes.fromhex(digest(grey if colourless else shown)), np.uint8),
        "height": grey.shape[0],
        "width": grey.shape[1],
        "file_pixels": grey.size,
        "jpeg_quality": read_jpeg_quality(file),
        "stated_um": read_pixel_size(file),
        "deposit_brightness": brightness_of_deposit(grey if usable is None else fill_in(grey, usable)),
    }
