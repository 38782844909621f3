"""A manifest, as spreadsheets save it: CSV, TSV or xlsx. Every cell stays text."""

import csv
import io
import re
import unicodedata
from itertools import islice
from pathlib import Path

import pandas as pd

from dem.io.sheets import read_sheets
from dem.runs.errors import DemError

MAX_ROWS = 100_000
MAX_MEGABYTES = 50
_MAX_TITLE_ROWS = 200  # above the header
# Names for the column of paths, in order of preference.
_PATH_COLUMNS = (
    *("path", "file_path", "filepath", "image_path", "file", "filename", "file_name"),
    *("image_file", "image", "image_name", "picture", "photo"),
)

Rows = list[list[str]]


def read_manifest(path: Path) -> pd.DataFrame:
    """Read the table below the first row that names a path column. The index is the row number in the file."""
    if not path.is_file():
        raise DemError(f"data.manifest={path} is not a file. Check the path; a folder goes in data.root.")
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise DemError(f"{path} is above the limit of {MAX_MEGABYTES} MB for a manifest. Is it the right file?")
    tables = read_sheets(path) if path.suffix.lower() == ".xlsx" else _split_at_each_delimiter(path)
    if max(map(len, tables), default=0) > MAX_ROWS:
        raise DemError(f"{path} is above the limit of {MAX_ROWS:,} rows. Split the study.")
    for least_cells in (2, 1):  # a title above the header may be the single word "Image"
        for rows in tables:
            for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
                header = [column_name(cell) for cell in row]
                paths = [name for name in _PATH_COLUMNS if name in header]
                if paths and sum(map(bool, header)) >= least_cells:
                    return _table(path, header, rows, number + 1).rename(columns={paths[0]: "path"})
    raise DemError(f"{path} has no header row with the columns path and label. Add one above the images.")


def column_name(text: str) -> str:
    """Normalise a column name: `Pixel size (µm)` becomes `pixel_size_um`."""
    return re.sub(r"[\W_]+", "_", normalise_text(text).casefold().replace("μ", "u")).strip("_") or normalise_text(text)


def normalise_text(text: str) -> str:
    """Make texts that look the same equal: drop invisible characters and extra spaces, and compose accents."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\u200b", "").replace("\ufeff", "")).split())


def _table(path: Path, header: list[str], rows: Rows, start: int) -> pd.DataFrame:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise DemError(f"{path} has two columns named {twice[0]!r}. Rename or remove one.")
    width = max(index for index, name in enumerate(header) if name) + 1
    records = {}
    for number, row in enumerate(rows[start:], start + 1):
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise DemError(f"{path}, row {number}, has more cells than the header. Quote text that holds a comma.")
        if any(cells) and list(map(column_name, cells)) != header:
            records[number] = (cells + [""] * width)[:width]
    if not records:
        raise DemError(f"{path} lists no images. Add a row for each, under the header.")
    table = pd.DataFrame.from_dict(records, orient="index", columns=header[:width])
    return table.drop(columns="", errors="ignore")


def _split_at_each_delimiter(path: Path) -> list[Rows]:
    """Parse the file with commas, semicolons and tabs in turn. Only the right delimiter shows a `path` column."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        readers = (csv.reader(io.StringIO(text, newline=""), delimiter=d, skipinitialspace=True) for d in ",;\t")
        return [list(islice(reader, MAX_ROWS + 1)) for reader in readers]
    except UnicodeDecodeError as error:
        raise DemError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as xlsx.') from error
    except csv.Error as error:
        raise DemError(f"{path} is not a table ({error}). Look for a quotation mark that is left open.") from error
