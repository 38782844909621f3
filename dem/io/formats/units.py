"""Lengths as files state them, in micrometres."""

import re
import unicodedata

import numpy as np

UNKNOWN = np.nan, np.nan  # the width and height of a pixel
_MICROMETRES = {"pm": 1e-6, "å": 1e-4, "angstrom": 1e-4, "nm": 1e-3, "um": 1, "μm": 1, "micron": 1}
_MICROMETRES |= {"mm": 1e3, "cm": 1e4, "in": 25_400, "inch": 25_400, "inche": 25_400, "m": 1e6}
_PREFIXES = {"pico": "p", "nano": "n", "micro": "u", "milli": "m", "centi": "c", "": ""}
_PRINT_DPI = np.array([72, 96, 144, 150, 180, 240, 300, 600])
_COARSEST_TAG = 20  # micrometres; above it, a bare resolution tag is meant for printing


def micrometres(length: float, unit: str) -> float:
    """Convert a pixel's size. It is NaN for an unknown unit, or for a usual print resolution such as 300 dpi."""
    name = unicodedata.normalize("NFKC", unit.encode("latin-1", "backslashreplace").decode("unicode_escape"))
    name = name.strip().lower().removesuffix("s")
    if spelt_out := re.fullmatch(f"({'|'.join(_PREFIXES)})met(?:er|re)", name):
        name = _PREFIXES[spelt_out[1]] + "m"
    size = length * _MICROMETRES.get(name, np.nan)
    return size if size > 0 and not np.isclose(25_400 / size, _PRINT_DPI, rtol=5e-4).any() else np.nan


def from_resolution(dots: float, unit: str) -> float:
    """Convert a resolution in `dots` per `unit` to the size of a pixel; NaN if it is too coarse for a microscope."""
    size = micrometres(1 / dots, unit) if dots else np.nan
    return size if size < _COARSEST_TAG else np.nan
