"""The cells of an xlsx workbook, as its sheets show them."""

import datetime
import io
import math
import re
import zipfile
from pathlib import Path
from typing import Any

from dem.runs.errors import DemError

_MAX_UNPACKED = 100e6  # bytes; 100,000 rows of a manifest take about half
# The parts of a number format: quoted text, an escaped letter, what shows nothing, the digits, and any other letter.
_PARTS = re.compile(
    r'"(?P<text>[^"]*)"|\\(?P<letter>.)|\[[^]]*]|[_*].|(?P<digits>General|[#0?.][#0?.,]*(?:E[-+]0+)?)|(?P<sign>.)'
)


def read_sheets(path: Path) -> list[list[list[str]]]:
    """The rows of each sheet. A merged cell has its text in all the rows that it spans."""
    from openpyxl import load_workbook

    content = io.BytesIO(path.read_bytes())
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > _MAX_UNPACKED:
            raise DemError(f"{path} is too large for a manifest. Save its table as CSV.")
        return [_rows(sheet) for sheet in load_workbook(content, data_only=True).worksheets]
    except DemError:
        raise
    except Exception as error:  # a workbook can fail in its zip, its XML or its schema
        raise DemError(f"{path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from error


def _rows(sheet: Any) -> list[list[str]]:
    # Only the cells that exist: a stray format in the last row would make the sheet a million rows long.
    filled = {place: cell for place, cell in sheet._cells.items() if cell.value is not None}
    texts = {place: shown(cell.value, cell.number_format) for place, cell in filled.items()}
    height, width = (max((place[axis] for place in texts), default=0) for axis in (0, 1))
    for merged in sheet.merged_cells.ranges:
        text = texts.get((merged.min_row, merged.min_col), "")
        texts |= {(row, merged.min_col): text for row in range(merged.min_row, min(merged.max_row, height) + 1)}
    return [[texts.get((row, column), "") for column in range(1, width + 1)] for row in range(1, height + 1)]


def shown(value: object, number_format: str) -> str:
    """Format a cell as the sheet shows it, but with no digit hidden, no thousands separator, and ISO dates.

    >>> shown(0.009, "0.0%"), shown(1, "00"), shown(2.5, '0.0" mM"'), shown(0.125, "0.0"), shown(0.1 + 0.2, "General")
    ('0.9%', '01', '2.5 mM', '0.125', '0.3')
    """
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds or "s" in number_format else "")
    if isinstance(value, datetime.time) and not value.second and "s" not in number_format:
        return f"{value.hour:0{number_format.count('h')}}:{value.minute:02}"
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return str(value)
    sections = number_format.split(";")  # for positive numbers, negative ones and zero
    section = 1 if value < 0 else 2 if value == 0 else 0
    has_own_section = section < len(sections) and bool(sections[section])
    parts = list(_PARTS.finditer(sections[section if has_own_section else 0]))
    value = abs(value) if has_own_section else value
    value *= 100 ** sum(part["sign"] == "%" for part in parts)
    is_plain = sum(bool(part["digits"]) for part in parts) <= 1 and all(part["sign"] != "@" for part in parts)
    if not is_plain:  # such as a fraction
        return f"{value:.15g}"
    texts = (_digits(value, p["digits"]) if p["digits"] else p["text"] or p["letter"] or p["sign"] or "" for p in parts)
    return "".join(texts)


def _digits(value: float, pattern: str) -> str:
    value /= 1000 ** (len(pattern) - len(pattern.rstrip(",")))  # a comma at the end stands for thousands
    if pattern != "General":
        mantissa, _, exponent = pattern.partition("E")
        whole, _, fraction = mantissa.replace(",", "").partition(".")
        for decimals in range(fraction.count("0"), len(fraction) + 1):
            width = whole.count("0") + (decimals and decimals + 1)
            text = f"{value:.{decimals}E}" if exponent else f"{value:0{width}.{decimals}f}"
            if math.isclose(float(text), value):
                return text
    return f"{value:.15g}"
