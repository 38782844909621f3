"""Listing the images of a folder or a manifest, with the label, group, day and droplet of each."""

import re
from pathlib import Path

import pandas as pd

from dem.io.formats.units import micrometres
from dem.io.manifest import MAX_ROWS, column_name, normalise_text, read_manifest
from dem.io.masks import ROI_SUFFIXES
from dem.io.paths import FileFinder, as_text, walk
from dem.io.pattern import GROUPINGS, match
from dem.io.reader import COMMON_SUFFIXES, NATIVE_READERS, SUFFIXES, UNSUPPORTED_SUFFIXES
from dem.labels.factors import JOINT
from dem.labels.spellings import refuse_two_spellings
from dem.runs.errors import DemError, bullets
from dem.runs.progress import console

SKIPPED = "skipped: "  # precedes a manifest's reason for skipping an image
UNKNOWN_FILE = "no image of a format that dem knows"
_NON_IMAGE_ENDINGS = (
    *(".csv", ".doc", ".docx", ".json", ".log", ".md", ".ods", ".odt", ".rtf", ".tsv", ".txt", ".xls", ".xlsx", ".xml"),
    *(".db", ".hdr", ".html", ".ijm", ".ini", ".ipynb", ".py", ".r", ".roi", ".yaml", ".yml", "license", "readme"),
)
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_PER_PIXEL = "(?:_per)?_(?:px|pixel)"
_PIXEL_SIZE = re.compile(
    rf"(?:pixel|px)_?(?:size|width)(?:_in)?_?(.*?)(?:{_PER_PIXEL})?$|([nmu]m|microns?){_PER_PIXEL}"
)
_ALIASES = {f"{kind}_{end}": "mask" for kind in ("mask", "roi") for end in ("file", "path")} | {"skip_reason": "skip"}


def list_folder(root: Path, factors: tuple[str, ...], pattern: str | None = None) -> pd.DataFrame:
    """List the images under `root`. Factors that the `pattern` does not give are read from the subfolder names."""
    if not root.is_dir():
        raise DemError(f"data.root={root} is not a folder. Check the path; a table goes in data.manifest.")
    files, unknown = _files_under(root)
    paths = sorted(files, key=_natural_order)
    rows = pd.DataFrame({"path": paths, **dict.fromkeys(GROUPINGS, "")})
    rows = rows.assign(**match(rows.path, pattern)) if pattern else rows
    for depth, name in enumerate(name for name in factors if name not in rows):
        rows[name] = [path.split("/")[depth] if path.count("/") > depth else "" for path in paths]
        if depth and not rows[name].any():
            raise DemError(f"{root} has no second level of subfolders for {name}. Say where it is with data.pattern.")
    table = _identities(rows, factors, places=rows.path)
    if not pattern and len(labels := set(table.label.str.lower()) - {""}) > 1 and labels <= _SPLITS:
        raise DemError(
            f"The subfolders of {root} are a split ({', '.join(sorted(labels))}), not variants or classes. "
            'If those lie one level down, give data.pattern="*/{label}"; to compare these, data.pattern="{label}".'
        )
    table = table.assign(file=[files[path] for path in paths], stem=_shared_stems(table.path), skip="")
    return pd.concat([table, pd.DataFrame({"path": unknown, "skip": UNKNOWN_FILE})], ignore_index=True)


def _files_under(root: Path) -> tuple[dict[str, Path], list[str]]:
    """Return the image files by relative path, and the paths of files that are neither images nor documents.

    An image in an unsupported format is listed too, so that it is reported, unless an export of it lies beside it.
    """
    files, unknown = {}, []
    for folder, names in walk(root):
        readable = {name for name in names if name.lower().endswith(SUFFIXES)}
        exported = {_stem(name) for name in readable}
        for name in names:
            path = as_text((folder / name).relative_to(root).as_posix())
            is_unsupported = name.lower().endswith(UNSUPPORTED_SUFFIXES) or (
                name not in readable and (folder / name).is_dir()
            )
            if name in readable or (is_unsupported and _stem(name) not in exported):
                files[path] = folder / name
            elif not is_unsupported and not name.lower().endswith(_NON_IMAGE_ENDINGS):
                unknown.append(path)
        if len(files) + len(unknown) > MAX_ROWS:
            raise DemError(f"{root} is above the limit of {MAX_ROWS:,} images. Is it the right folder?")
    if not files:
        raise DemError(f"{root} holds no images ({', '.join(SUFFIXES)}). Set data.root to the folder that does.")
    return files, sorted(unknown)


def _stem(name: str) -> str:
    """Strip all suffixes. Only a letter starts a suffix, so `2.5mM.ome.zarr` keeps its dose."""
    return re.sub(r"(\.[a-zA-Z]\w*)+$", "", name)


def _shared_stems(paths: pd.Series) -> pd.Series:
    """Give a native file and its export (`a.czi`, `a.tif`) their common stem. Other paths get an empty one."""
    stems = paths.str.replace(r"(\.ome|\.nd2|\.czi|\.lif|\.hei[cf])?\.\w+$", "", regex=True, case=False)
    originals, exports = (
        stems[paths.str.lower().str.endswith(tuple(ends))] for ends in (NATIVE_READERS, COMMON_SUFFIXES)
    )
    return stems.where(stems.isin(set(originals) & set(exports)), "")


def list_manifest(
    manifest: Path, root: Path | None, factors: tuple[str, ...], pattern: str | None = None, unknowns: bool = False
) -> pd.DataFrame:
    """The images of a manifest, whose paths are relative to `root`, or else to the manifest itself.

    With `unknowns`, as for a prediction, labels may be missing.
    """
    rows = read_manifest(manifest)
    for alias, name in _ALIASES.items():
        rows = rows if name in rows else rows.rename(columns={alias: name})
    header, sizes = list(rows), [name for name in rows if _PIXEL_SIZE.fullmatch(name)]
    others = [name for name in rows if name not in ("path", *GROUPINGS, "mask", "skip", *sizes)]
    rows = rows.assign(**{name: "" for name in (*GROUPINGS, "mask", "skip") if name not in rows})
    rows[["path", "mask"]] = rows[["path", "mask"]].replace(r"\\", "/", regex=True)
    rows["skip"] = _reasons_to_skip(rows.skip, manifest)
    skipped, rows = rows[rows.skip != ""], rows[rows.skip == ""]
    _require_cells(rows.path, manifest)
    rows = rows.assign(**match(rows.path, pattern)) if pattern else rows
    if factors == ("label",) and "label" not in rows and (unknowns or pattern or not others):
        rows = rows.assign(label="")
    for name in factors:
        if name not in rows:
            raise DemError(f"{manifest} has no column {name!r}. Set data.label to one of: {', '.join(header)}.")
    for name in (*factors, "group", "day"):
        if not unknowns and (rows[name].any() or name in factors[1:]):
            _require_cells(rows[name], manifest)

    places = rows.index.to_series().map(lambda row: f"{manifest}, row {row}")
    table = _identities(rows.drop(columns=list({"mask", "skip", *sizes} - set(factors))), factors, places)
    base = root or manifest.parent
    table["file"] = _find_files(table.path, FileFinder(base, SUFFIXES), manifest, "images")
    table["own_mask"] = _find_files(rows["mask"], FileFinder(base, (*SUFFIXES, *ROI_SUFFIXES)), manifest, "masks")
    if unused := [name for name in others if name not in factors]:
        console.print(f"Columns of {manifest.name} that are not used: {', '.join(unused)}.", markup=False)
    for name in sizes:
        table["pixel_size_um"] = _pixel_sizes(rows[name], manifest)
    skipped = skipped[["path"]].assign(skip=SKIPPED + skipped.skip)
    return pd.concat([table.assign(skip=""), skipped]).sort_index(ignore_index=True)


def label_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The `label`, `group`, `day` and `droplet` of a table from Python, which is read as a manifest is."""
    names = pd.Index([column_name(str(name)) for name in table])
    rows = table.set_axis(names, axis=1).reset_index(drop=True).loc[:, names.isin(["label", *GROUPINGS])]
    if "label" not in rows:
        raise DemError(f"`table` needs a column `label`, and has {list(table)}.")
    for name in rows.columns[rows.columns.duplicated()]:
        raise DemError(f"`table` has two columns named {name!r}. Rename or remove one.")
    rows = rows.astype(str).where(rows.notna(), "").reindex(columns=["label", *GROUPINGS], fill_value="")
    for name in ("group", "day"):
        if rows[name].any():
            _require_cells(rows[name], "`table`")
    if not rows[list(GROUPINGS)].any(axis=None) and (unused := list(table.columns[names != "label"])):
        console.print(f"No column is named group, day or droplet, so rows count as independent. Not used: {unused}.")
    return _identities(rows.assign(path=""), ("label",), rows.index.to_series().map("`table`, row {}".format))


def _require_cells(cells: pd.Series, manifest: Path | str) -> None:
    if len(empty := cells.index[cells == ""]):
        numbers = ", ".join(map(str, empty[:10]))
        raise DemError(f"{manifest} gives no {cells.name} in row {numbers}. Fill in every row, or remove it.")


def _find_files(typed: pd.Series, finder: FileFinder, manifest: Path, noun: str) -> pd.Series:
    files = pd.Series([finder(path) if path else None for path in typed], typed.index, object)
    if missing := [f"row {row}: {finder.base / path}" for row, path in typed.items() if path and not files[row]]:
        raise DemError(
            f"{len(missing)} of the {(typed != '').sum()} {noun} in {manifest} do not exist:{bullets(missing[:20])}"
            "Paths are relative to the manifest, or to data.root if that is given too."
        )
    return files


def _reasons_to_skip(cells: pd.Series, manifest: Path) -> pd.Series:
    reasons = cells.map(normalise_text)
    for row, reason in reasons[reasons.str.casefold().isin(["no", "n", "false", "0"])].items():
        raise DemError(
            f"{manifest}, row {row}: skip is {reason!r}, but any text skips an image. Empty the cell to keep it."
        )
    if (reasons != "").all():
        raise DemError(f"{manifest} skips every image. Empty the skip cell of those to keep.")
    return reasons


def _pixel_sizes(cells: pd.Series, manifest: Path) -> pd.Series:
    unit = _PIXEL_SIZE.sub(r"\1\2", str(cells.name))
    if not (factor := micrometres(1, unit)) > 0:
        raise DemError(f"{manifest}: the column {cells.name} names no known unit. Call it pixel_size_um.")
    # A cell may have a unit of its own.
    numbers, units = cells.str.extract(r"(.*?)\s*([^\W\d_]{2,})?$", expand=True).T.to_numpy()
    factors = [micrometres(1, cell_unit) if isinstance(cell_unit, str) else factor for cell_unit in units]
    sizes = factors * pd.to_numeric(pd.Series(numbers, cells.index).str.replace(",", "."), errors="coerce")
    if len(wrong := cells[(cells != "") & ~sizes.between(0, float("inf"), "neither")]):
        raise DemError(f"{manifest}, row {wrong.index[0]}: {cells.name} is {wrong.iloc[0]!r}. Give a positive number.")
    return sizes


def _identities(rows: pd.DataFrame, factors: tuple[str, ...], places: pd.Series) -> pd.DataFrame:
    """The `path`, `label`, `group`, `day` and `droplet` of each row, and its other `cells` as a dict.

    `places` says where each row comes from, for error messages.
    """
    rows = rows.assign(**{name: rows[name].map(normalise_text) for name in (*factors, *GROUPINGS)})
    for name in GROUPINGS:
        refuse_two_spellings(rows[name], places)
    for name in factors:
        refuse_two_spellings(rows[name], places, is_label=True)
    label = rows[factors[0]]
    if len(factors) == 2:
        for row, level in label[label.str.contains(JOINT, regex=False)].items():
            raise DemError(f"{places[row]}: {level!r} holds {JOINT!r}, which joins two factors. Spell it otherwise.")
        label = (label + JOINT + rows[factors[1]]).where(rows[list(factors)].all(axis=1), "")
    others = rows.drop(columns=["path", *GROUPINGS, *(["label"] if factors == ("label",) else [])])
    cells = [dict(zip(others, row, strict=True)) for row in others.to_numpy().tolist()]
    return rows[["path", *GROUPINGS]].assign(label=label, cells=cells)


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key that compares numbers by value, so that 2 mM comes before 10 mM."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", path)], path
