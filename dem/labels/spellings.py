"""Catching a label, group or day that is spelt in two ways, which would split one variant or one flask in two."""

import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, timedelta

import pandas as pd
from dateutil import parser

from dem.runs.errors import DemError

_DATE = re.compile(r"\d{1,4}([-./_ ])\s*\d{1,2}\1\s*\d{1,4}|\d{8}|\d{6}|(?=.*\d).*\b[a-z]{3,9}\b.*\d{2}.*")
_NUMBER = re.compile(r"-?(?!0\d)(\d*\.)?\d+(e[-+]?\d+)?")
_EXCEL_EPOCH = date(1899, 12, 30)


def refuse_two_spellings(names: pd.Series, places: pd.Series, is_label: bool = False) -> None:
    """`names` is a column of labels, groups or days, and `places` says where each row stands."""
    earlier: dict[Hashable, list[str]] = {}
    for row, name in names[names != ""].drop_duplicates().items():
        for form in _normal_forms(name, is_label, is_day=names.name == "day"):
            for other in earlier.setdefault(form, []):
                if not _differ_in_order(name, other):
                    raise DemError(
                        f"{places[row]}: is the {names.name} {name!r} the same as {other!r}? "
                        "Spell them alike if so, and more differently if not."
                    )
            earlier[form].append(name)


def _normal_forms(name: str, is_label: bool, is_day: bool) -> set[Hashable]:
    """Two names that share one of these forms are probably the same: `2,50 mM` and `2.5mM`, or `d01` and `D1`."""
    text = re.sub(r"(?<=[^\W\d_])[-_](?=\w)|(?<=\d)[-_](?=[^\W\d_])| ", "", name.casefold()).replace("μ", "u")
    text = re.sub("[\u2010-\u2014\u2212]", "-", text)
    number = re.sub(r"(?<=[^\W\d_])(\d+)\.0+$", r"\1", re.sub(r"(?<=\d),(?=\d)", ".", text))
    forms: set[Hashable] = {re.sub(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0*)(?=[^\d.]*$)", r"\1\2", number)}
    if _NUMBER.fullmatch(typed := name.casefold()):
        forms.add(float(typed))
    if not is_label:  # labels such as 01 are codes, and stay as typed
        forms.add(re.sub(r"(?<![\d.,])0+(?=\d)", "", text))
    return forms | _dates(name.casefold()) if is_day else forms


def _dates(text: str) -> set[date]:
    """Each date that the text may stand for."""
    if re.fullmatch(r"[345]\d{4}", text):  # a spreadsheet's date that has lost its format
        return {_EXCEL_EPOCH + timedelta(int(text))}
    text, dates = re.sub(r"[ t]\d\d?:\d\d.*", "", text), set()
    if _DATE.fullmatch(text):
        orders = parser.parserinfo(), parser.parserinfo(dayfirst=True), parser.parserinfo(yearfirst=True)
        for order in orders[:1] if re.match(r"\d{4}\D|\d{8}", text) else orders:
            with suppress(ValueError, OverflowError):
                dates.add(parser.parse(text.replace("_", "-"), order, default=pd.Timestamp("2000-01-01")).date())
    return dates


def _differ_in_order(a: str, b: str) -> bool:
    """01/02/2024 and 02/01/2024 are two days, whichever way the writer meant them."""
    first, second = ([int(number) for number in re.findall(r"\d\d?", text)] for text in (a, b))
    same_form = re.sub(r"\d+", "", a) == re.sub(r"\d+", "", b) and len(first) >= 3
    return same_form and first[:3] != second[:3] and sorted(first[:3]) == sorted(second[:3])
