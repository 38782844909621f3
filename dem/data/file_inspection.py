"""The first look at every file of a set: can it be read, and what does it hold?"""

from pathlib import Path
from typing import Any

import pandas as pd

from dem.data.inspection import Inspection
from dem.data.splits import spread_over
from dem.io.formats.base import UnreadableImage, UnusableImage
from dem.io.reader import refuse_foreign
from dem.runs.cache import Cache
from dem.runs.errors import DemError, bullets
from dem.runs.files import file_digest, unchanged
from dem.runs.threads import thread_map

Facts = dict[str, Any]
_SAMPLE = 24  # images that are searched first, to see whether any shows an outline
_MOST_OVERVIEWS = 1000


def survey(
    files: pd.DataFrame, inspection: Inspection, skip_unreadable: bool, cache: Cache
) -> tuple[pd.DataFrame, dict[str, str]]:
    """`files` with what was learnt of each, and the reason for each that was left out."""
    found = _inspect(files, inspection, cache, "Checking images")
    faults = {row: fault for row, fault in found.items() if isinstance(fault, UnusableImage)}
    exported = set(files.stem.drop(list(faults))) - {""}
    spare = {row: "its export is used" for row in faults if files.stem[row] in exported}
    _refuse([fault for row, fault in faults.items() if row not in spare], len(files), skip_unreadable)
    sound = [row for row in found if row not in faults]
    table = files.join(pd.DataFrame([found[row] for row in sound], sound), how="inner").reset_index(drop=True)
    return table, {files.path[row]: spare.get(row, "unreadable") for row in faults}


def any_shows_an_outline(files: pd.DataFrame, inspection: Inspection, cache: Cache) -> bool:
    """In an even sample, so that a set of close-ups is spared the search."""
    sample = files.loc[_even_sample(files[files.own_mask.isna()], _SAMPLE)]
    found = _inspect(sample, inspection, cache, "Looking for outlines").values()
    return any(facts["shows_outline"] for facts in found if isinstance(facts, dict))


def _even_sample(files: pd.DataFrame, most: int) -> list[int]:
    return spread_over(files.sort_values(["label", "path"]).index.tolist(), most)


def _inspect(files: pd.DataFrame, inspection: Inspection, cache: Cache, title: str) -> dict[int, Facts | UnusableImage]:
    shared, with_overview = inspection.key(), set(_even_sample(files, _MOST_OVERVIEWS))

    def inspect(row: Any) -> Facts | UnusableImage:
        try:
            refuse_foreign(row.file)
            facts = _facts(row.file, row.own_mask, inspection, shared, cache)
        except UnusableImage as error:
            return error
        return facts if row.Index in with_overview else facts | {"overview": None}

    return dict(zip(files.index, thread_map(inspect, list(files.itertuples()), title), strict=True))


def _facts(file: Path, own_mask: Path | None, inspection: Inspection, shared_key: str, cache: Cache) -> Facts:
    try:
        content, of_mask = file_digest(file), file_digest(own_mask) if own_mask else ""
        sidecar = file.with_suffix(".txt")  # it may hold the pixel size
        of_sidecar = file_digest(sidecar) if sidecar.is_file() else ""
    except OSError as error:
        raise UnreadableImage(f"{error.filename} cannot be read ({error.strerror})") from error

    def describe() -> dict[str, object]:
        with unchanged(file, content), unchanged(own_mask, of_mask):
            return inspection(file, own_mask)

    facts = cache.quick_step("survey", (content, of_mask, of_sidecar, shared_key), describe)
    digests = {"digest": content, "mask_digest": of_mask, "picture": facts.pop("picture").tobytes()}
    return digests | {name: value[()] for name, value in facts.items()}


def _refuse(faults: list[UnusableImage], count: int, skip_unreadable: bool) -> None:
    unreadable = [isinstance(fault, UnreadableImage) for fault in faults]
    if faults and not (skip_unreadable and all(unreadable) and len(faults) < count):
        can_skip = any(unreadable) and not skip_unreadable
        way_out = "Replace what cannot be read, or go on without it: data.skip_unreadable=true." if can_skip else ""
        raise DemError(f"{len(faults)} of {count} images cannot be used:{bullets(faults)}{way_out}")
