"""The config files that ship with dem. A default that stands in one of them is read from there by Python too."""

from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def shipped(name: str) -> dict[str, Any]:
    """The content of a file such as "backbone/densenet"."""
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_text("utf-8"))


VAQ = shipped("experiment/vaq")
