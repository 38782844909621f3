"""Paths and labels as the shell passes them, which Hydra's grammar must not interpret."""

import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from dem.data.scan import ScanSource
from dem.data.source import ImageSource
from dem.runs.settings import fields_of_type

DATA_PATHS = fields_of_type(Path, ImageSource, ScanSource)
_DATA_TEXT = DATA_PATHS | fields_of_type(str, ImageSource, ScanSource)
_TEXT_KEY = re.compile(
    rf"\+*(data\.({'|'.join(_DATA_TEXT)})|[\w.]*backbone\.weights|launcher\.(account|partition)"
    r"|run|output_dir|cache_dir|hydra\.sweep\.dir)"
)
_LISTS = re.compile(r"\[[^\[\]]+\](,\[[^\[\]]+\])*")  # one, or those of a sweep


def quote_text(argument: str, sweeping: bool = False) -> str:
    """Quote the value of a path or label key. Quoting twice changes nothing.

    In a sweep a comma separates values, unless the whole is a path that exists.
    """
    key, _, value = argument.partition("=")
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if not _TEXT_KEY.fullmatch(key) or value == "null" or is_quoted or argument == key:
        return argument
    if key.lstrip("+") == "data.label" and _LISTS.fullmatch(value):
        return f"{key}=" + re.sub(r"[^\[\],]+", lambda name: _quoted(name[0].strip().strip("'\"")), value)
    several = sweeping and not key.endswith("_dir") and not Path(value).expanduser().exists()
    values = value.split(",") if several else [value]
    return f"{key}=" + ",".join(map(_quoted, values))


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
