"""Measure pictures with a feature family, and check what a user's own family returns."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from dem.features.family import Family
from dem.imaging.picture import Picture


def measure(family: Family, pictures: Sequence[Picture]) -> tuple[np.ndarray, list[str]]:
    """Return a row of values for each picture, and the column names. A user's infinite value counts as missing."""
    results = [family.measure(picture) for picture in pictures]
    if not family.is_users:
        return np.array(results), family.columns()
    rows = [_named(result, family.columns()) for result in results]
    names = list(rows[0])
    values = np.array([reorder_columns(list(row.values()), list(row), names) for row in rows], float)
    return np.where(np.isfinite(values), values, np.nan), [str(name) for name in names]


def reorder_columns(values: Sequence[float] | np.ndarray, names: list[str], wanted: list[str]) -> np.ndarray:
    """Reorder the last axis of `values`, whose columns have these `names`, to the order `wanted`."""
    if names == wanted:
        return np.asarray(values)
    if unshared := set(names) ^ set(wanted):
        raise ValueError(
            f"only some images have the column {min(unshared)!r}. Return the same keys each time, NaN if need be"
        )
    return np.asarray(values)[..., [names.index(name) for name in wanted]]


def _named(result: object, columns: list[str]) -> Mapping[str, float]:
    if columns and not hasattr(result, "items"):
        values = np.ravel(np.asarray(result))
        if len(values) != len(columns):
            raise ValueError(f"it gave {len(values)} values for its {len(columns)} columns")
        result = dict(zip(columns, values, strict=True))
    if not hasattr(result, "items") or not (row := dict(result.items())):
        raise ValueError(f"it must return a dict of numbers, such as {{'mean': 1.5}}, not {result!r:.60}")
    for name, value in row.items():
        if not (value is None or isinstance(value, Real | np.bool_) or getattr(value, "shape", None) == ()):
            raise ValueError(f"its {name!r} must be one number, not {value!r:.60}")
    return row
