"""Reading labels, days, groups and droplets from file paths, by a `data.pattern` such as `{day}/{label}_*`."""

import difflib
import re

import pandas as pd

from dem.io.manifest import column_name
from dem.runs.errors import DemError, bullets

_PART = re.compile(r"(\{\w*\}|\*)")
GROUPINGS = "group", "day", "droplet"  # what images may share besides their label


def factor_names(label: str | tuple[str, ...], pattern: str | None) -> tuple[str, ...]:
    """Return the factors that `data.label` names or, if it has its default, those in the `pattern`."""
    asked = tuple(map(column_name, [label] if isinstance(label, str) else label))
    if len(set(asked)) != len(asked) or not 1 <= len(asked) <= 2:
        raise DemError(f"data.label takes one name or two different ones, not {list(asked)}.")
    in_pattern = tuple(name for name in _fields(pattern) if name not in GROUPINGS) if pattern else ()
    if asked != ("label",) or not in_pattern:
        return ("label",) if len(asked) == 1 and in_pattern == ("label",) else asked
    for name in set(in_pattern) - {"label"}:
        if alike := difflib.get_close_matches(name, ["label", *GROUPINGS], 1, cutoff=0.55):
            raise DemError(f"data.pattern: is {{{name}}} meant as {{{alike[0]}}}? If not, name it in data.label too.")
    if len(in_pattern) > 2:
        raise DemError(f"data.pattern names {len(in_pattern)} factors. Choose one or two of them with data.label.")
    return in_pattern


def match(paths: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column for each `{name}` in the pattern. `*` matches any text within one file or folder name."""
    fields, expression = _fields(pattern), ""
    for number, part in enumerate(_PART.split(pattern.replace("\\", "/"))):
        if number % 2 == 0:
            expression += re.escape(part)
        else:
            expression += "[^/]*?" if part == "*" else "([^/]+?)"
    # Only a letter starts a suffix, or a dose of 2.5 would be read as 2.
    found = paths.str.extract(rf"^{expression}(?:\.[a-z]\w*|/.*)?$", flags=re.IGNORECASE).set_axis(fields, axis=1)
    if len(unmatched := paths[found.isna().any(axis=1)]):
        raise DemError(
            f"{len(unmatched)} paths do not fit data.pattern={pattern}:{bullets(unmatched[:10])}"
            "Change the pattern, or move these images."
        )
    if "droplet" in found:  # its name includes all earlier fields: A_1_left and B_1_left are two droplets
        found["droplet"] = found[fields[: fields.index("droplet") + 1]].agg("/".join, axis=1)
    if "group" in found:  # its name includes the folders above it: A/slide1 and B/slide1 are two slides
        outer = _names(pattern[: pattern.casefold().index("{group}")].rpartition("/")[0])
        found["group"] = found[[*outer, "group"]].agg("/".join, axis=1)
    return found


def _fields(pattern: str) -> list[str]:
    fields = _names(pattern)
    if not fields or not all(fields) or len(set(fields)) < len(fields):
        raise DemError(
            f"data.pattern={pattern} must name {{label}}, {{day}}, {{group}}, {{droplet}} or a factor, each once."
        )
    return fields


def _names(pattern: str) -> list[str]:
    return [column_name(part[1:-1]) for part in _PART.findall(pattern) if part != "*"]
