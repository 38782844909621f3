"""Which files a folder or a manifest names, and what it says about them."""

import os
import re
from pathlib import Path

import pandas as pd

from dem.data.manifest import MAX_ROWS, read_manifest, tidy
from dem.data.reader import SUFFIXES
from dem.runs.errors import DemError, bullets

FACTORS = ["label", "group", "day"]
_FOREIGN = ".arw", ".cr2", ".cr3", ".czi", ".dng", ".heic", ".jp2", ".lif", ".lsm", ".nd2", ".nef", ".oir", ".zvi"


def list_folder(root: Path, pattern: str | None = None) -> pd.DataFrame:
    """The images under `root`. The first subfolder is the label, unless `pattern` says otherwise."""
    if not root.is_dir():
        raise DemError(f"data.root={root} is not a folder. Check the path; a table goes in data.manifest.")
    paths: list[str] = []
    for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        subfolders[:] = [name for name in subfolders if not _is_clutter(name)]
        images = [name for name in names if name.lower().endswith(SUFFIXES)]
        # These are reported as unreadable rather than passed over, unless an export lies beside them.
        exported = {name.split(".")[0] for name in images}
        images += [name for name in names if name.lower().endswith(_FOREIGN) and name.split(".")[0] not in exported]
        paths += [Path(folder, name).relative_to(root).as_posix() for name in images if not _is_clutter(name)]
        if len(paths) > MAX_ROWS:
            raise DemError(f"{root} is above the limit of {MAX_ROWS:,} images. Is it the right folder?")
    if not paths:
        raise DemError(f"{root} holds no images ({', '.join(SUFFIXES)}). Set data.root to the folder that does.")
    paths.sort(key=_natural_order)
    table = pd.DataFrame({"path": paths, "file": [root / path for path in paths], "group": "", "day": ""})
    table["label"] = [path.split("/")[0] if "/" in path else "" for path in paths]
    return _finish(table, pattern)


def list_manifest(
    manifest: Path, root: Path | None, label: str, pattern: str | None = None, unknowns: bool = False
) -> pd.DataFrame:
    """The images of a manifest, whose paths are relative to `root`, or else to the manifest itself.

    With `unknowns`, as for a prediction, labels may be missing.
    """
    rows = read_manifest(manifest)
    label = tidy(label).lower()
    may_be_misnamed = set(rows) - {"path", "group", "day", "pixel_size_um"} and not (pattern or unknowns)
    if label not in rows and (label != "label" or may_be_misnamed):
        raise DemError(f"{manifest} has no column {label!r}. Set data.label to one of: {', '.join(rows)}.")
    table = rows.reindex(columns=["path", label, "group", "day"], fill_value="").set_axis(["path", *FACTORS], axis=1)
    for column, cells in table.items():
        if (cells == "").any() and (column == "path" or (cells.any() and not unknowns)):
            numbers = ", ".join(map(str, cells.index[cells == ""][:10]))
            raise DemError(f"{manifest} gives no {column} in row {numbers}. Fill in every row, or remove it.")
    for column in ("group", "day"):
        _refuse_two_spellings(table[column], manifest)
    table["path"] = table.path.str.replace("\\", "/")
    table["file"] = [(root or manifest.parent) / path for path in table.path]
    if "pixel_size_um" in rows:
        table["pixel_size_um"] = _pixel_sizes(rows.pixel_size_um, manifest)
    if missing := [f"row {row}: {file}" for row, file in table.file.items() if not file.is_file()]:
        raise DemError(
            f"{len(missing)} of the {len(table)} images in {manifest} do not exist:{bullets(missing[:20])}"
            "Paths are relative to the manifest, or to data.root if that is given too."
        )
    return _finish(table.reset_index(drop=True), pattern)


def _refuse_two_spellings(cells: pd.Series, manifest: Path) -> None:
    """Taken for two, `Flask 1` and `flask1` would put one flask in both training and test."""
    names = cells.map(tidy)
    first = names.groupby(names.str.casefold().str.replace(" ", "")).transform("first")
    for row, name in names[names != first].items():
        raise DemError(
            f"{manifest}, row {row}: is the {cells.name} {name!r} the same as {first[row]!r}? "
            "Spell them alike if so, and more differently if not."
        )


def _pixel_sizes(cells: pd.Series, manifest: Path) -> pd.Series:
    sizes = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")  # no pixel is thousands of micrometres wide
    if len(wrong := cells[(cells != "") & ~sizes.between(0, float("inf"), "neither")]):
        raise DemError(
            f"{manifest}, row {wrong.index[0]}: pixel_size_um is {wrong.iloc[0]!r}. Give a bare positive number."
        )
    return sizes


def _finish(table: pd.DataFrame, pattern: str | None) -> pd.DataFrame:
    if pattern:
        fields = _match(table.path, pattern)
        table[fields.columns] = fields
    table[FACTORS] = table[FACTORS].map(tidy)
    return table


def _match(paths: pd.Series, pattern: str) -> pd.DataFrame:
    """`{label}`, `{day}` and `{group}` take a part of the path, and `*` skips a part of one name."""
    parts = re.split(r"(\{\w*\}|\*)", pattern.replace("\\", "/"))
    fields = [part[1:-1] for part in parts[1::2] if part != "*"]
    if not fields or not set(fields) <= set(FACTORS) or len(set(fields)) < len(fields):
        raise DemError(f"data.pattern={pattern} must name {{label}}, {{day}} or {{group}}, each at most once.")
    wildcards = {"*": "[^/]*?"} | {f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in fields}
    expression = "".join(wildcards.get(part) or re.escape(part) for part in parts)
    found = paths.str.extract(rf"^{expression}(?:\.\w+|/.*)?$", flags=re.IGNORECASE)
    if len(unmatched := paths[found.isna().any(axis=1)]):
        raise DemError(
            f"{len(unmatched)} paths do not fit data.pattern={pattern}:{bullets(unmatched[:10])}"
            "Change the pattern, or move these images."
        )
    if "group" in found:
        found["group"] = _qualified(found, fields, pattern)
    return found


def _qualified(found: pd.DataFrame, fields: list[str], pattern: str) -> pd.Series:
    """A group inside other folders is named with them: A/slide1 and B/slide1 are two slides."""
    outer = pattern[: pattern.index("{group}")].rpartition("/")[0]
    return found[[name for name in fields if f"{{{name}}}" in outer] + ["group"]].agg("/".join, axis=1)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """2 mM before 10 mM."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path)], path


def _refuse(error: OSError) -> None:
    raise DemError(f"{error.filename} cannot be listed ({error.strerror}). Check its permissions.")
