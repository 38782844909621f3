"""Which files a folder or a manifest names, and what it says about them."""

import re
from pathlib import Path

import pandas as pd

from dem.data.formats.units import micrometres
from dem.data.manifest import MAX_ROWS, column_name, read_manifest, tidy
from dem.data.paths import Finder, as_text, walk
from dem.data.reader import EVERYDAY, ORIGINALS, SUFFIXES
from dem.data.spellings import refuse_two_spellings
from dem.runs.errors import DemError, bullets
from dem.runs.progress import console

FACTORS = ["label", "group", "day"]
_FOREIGN = ".arw", ".cr2", ".cr3", ".dng", ".jp2", ".lsm", ".nef", ".oir", ".zvi"
_A_PIXEL = "(?:_per)?_(?:px|pixel)"
_PIXEL_SIZE = re.compile(rf"(?:pixel|px)_?(?:size|width)(?:_in)?_?(.*?)(?:{_A_PIXEL})?|([nmu]m|microns?){_A_PIXEL}")
_ALIASES = {f"{kind}_{end}": "mask" for kind in ("mask", "roi") for end in ("file", "path")} | {"skip_reason": "skip"}


def list_folder(root: Path, pattern: str | None = None) -> pd.DataFrame:
    """The images under `root`. The first subfolder is the label, unless `pattern` says otherwise."""
    if not root.is_dir():
        raise DemError(f"data.root={root} is not a folder. Check the path; a table goes in data.manifest.")
    files: dict[str, Path] = {}
    for folder, names in walk(root):
        images = [name for name in names if name.lower().endswith(SUFFIXES)]
        # These are reported as unreadable rather than passed over, unless an export lies beside them.
        exported = {name.split(".")[0] for name in images}
        images += [name for name in names if name.lower().endswith(_FOREIGN) and name.split(".")[0] not in exported]
        files |= {as_text((folder / name).relative_to(root).as_posix()): folder / name for name in images}
        if len(files) > MAX_ROWS:
            raise DemError(f"{root} is above the limit of {MAX_ROWS:,} images. Is it the right folder?")
    if not files:
        raise DemError(f"{root} holds no images ({', '.join(SUFFIXES)}). Set data.root to the folder that does.")
    paths = sorted(files, key=_natural_order)
    table = pd.DataFrame({"path": paths, "file": [files[path] for path in paths], "group": "", "day": ""})
    table["label"] = [path.split("/")[0] if "/" in path else "" for path in paths]
    table = _with_factors(table, pattern, places=table.path)
    return table.assign(stem=_shared_stems(table.path))


def _shared_stems(paths: pd.Series) -> pd.Series:
    """The path without its ending, where a microscope's or phone's file and an export share it; else empty."""
    stems = paths.str.replace(r"(\.ome|\.nd2|\.czi|\.lif|\.hei[cf])?\.\w+$", "", regex=True, case=False)
    originals, exports = (stems[paths.str.lower().str.endswith(tuple(ends))] for ends in (ORIGINALS, EVERYDAY))
    return stems.where(stems.isin(set(originals) & set(exports)), "")


def list_manifest(
    manifest: Path, root: Path | None, label: str, pattern: str | None = None, unknowns: bool = False
) -> pd.DataFrame:
    """The images of a manifest, whose paths are relative to `root`, or else to the manifest itself.

    With `unknowns`, as for a prediction, labels may be missing.
    """
    rows, label = read_manifest(manifest), column_name(label)
    for alias, name in _ALIASES.items():
        rows = rows if name in rows else rows.rename(columns={alias: name})
    others = [name for name in rows if name not in ("path", "group", "day", "mask", "skip")]
    may_be_misnamed = not all(map(_PIXEL_SIZE.fullmatch, others)) and not (pattern or unknowns)
    if label not in rows and (label != "label" or may_be_misnamed):
        raise DemError(f"{manifest} has no column {label!r}. Set data.label to one of: {', '.join(rows)}.")
    listed = rows.reindex(columns=["path", label, "group", "day", "mask", "skip"], fill_value="")
    listed = listed.set_axis(["path", *FACTORS, "own_mask", "skip"], axis=1)
    listed[["path", "own_mask"]] = listed[["path", "own_mask"]].replace(r"\\", "/", regex=True)
    listed["skip"] = _reasons_to_skip(listed.skip, manifest)
    table = listed[listed.skip == ""].copy()
    for column, cells in table[["path", *FACTORS]].items():
        if (cells == "").any() and (column == "path" or (cells.any() and not unknowns)):
            numbers = ", ".join(map(str, cells.index[cells == ""][:10]))
            raise DemError(f"{manifest} gives no {column} in row {numbers}. Fill in every row, or remove it.")
    table = _with_factors(table, pattern, places=table.index.to_series().map(lambda row: f"{manifest}, row {row}"))
    finder = Finder(root or manifest.parent, (*SUFFIXES, ".roi", ".zip"))
    table["file"] = _find(table.path, Finder(finder.base, SUFFIXES), manifest, "images")
    table["own_mask"] = _find(table.own_mask, finder, manifest, "masks")
    if unused := [name for name in others if name != label and not _PIXEL_SIZE.fullmatch(name)]:
        console.print(f"Columns of {manifest.name} that are not used: {', '.join(unused)}.", markup=False)
    for name in others:
        if named := _PIXEL_SIZE.fullmatch(name):
            table["pixel_size_um"] = _pixel_sizes(rows[name][table.index], named[1] or named[2] or "", manifest)
    return pd.concat([table, listed[listed.skip != ""]]).sort_index().reset_index(drop=True)


def _find(typed: pd.Series, finder: Finder, manifest: Path, noun: str) -> pd.Series:
    files = pd.Series([finder(path) if path else None for path in typed], typed.index, object)
    if missing := [f"row {row}: {finder.base / path}" for row, path in typed.items() if path and not files[row]]:
        raise DemError(
            f"{len(missing)} of the {(typed != '').sum()} {noun} in {manifest} do not exist:{bullets(missing[:20])}"
            "Paths are relative to the manifest, or to data.root if that is given too."
        )
    return files


def _reasons_to_skip(cells: pd.Series, manifest: Path) -> pd.Series:
    reasons = cells.map(tidy)
    for row, reason in reasons[reasons.str.casefold().isin(["no", "n", "false", "0"])].items():
        raise DemError(
            f"{manifest}, row {row}: skip is {reason!r}, but any text skips an image. Empty the cell to keep it."
        )
    if (reasons != "").all():
        raise DemError(f"{manifest} skips every image. Empty the skip cell of those to keep.")
    return reasons


def _pixel_sizes(cells: pd.Series, unit: str, manifest: Path) -> pd.Series:
    if not (factor := micrometres(1, unit)) > 0:
        raise DemError(f"{manifest}: the column {cells.name} names no known unit. Call it pixel_size_um.")
    sizes = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")  # no pixel is thousands of micrometres wide
    if len(wrong := cells[(cells != "") & ~sizes.between(0, float("inf"), "neither")]):
        raise DemError(
            f"{manifest}, row {wrong.index[0]}: {cells.name} is {wrong.iloc[0]!r}. Give a bare positive number."
        )
    return sizes * factor


def _with_factors(table: pd.DataFrame, pattern: str | None, places: pd.Series) -> pd.DataFrame:
    if pattern:
        fields = _match(table.path, pattern)
        table[fields.columns] = fields
    table[FACTORS] = table[FACTORS].map(tidy)
    for factor in FACTORS:
        refuse_two_spellings(table[factor], places)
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


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """2 mM before 10 mM."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path)], path
