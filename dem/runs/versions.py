"""Which releases of Python and of the libraries a result was made with."""

import platform
import re
import tomllib
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path

from dem import __version__


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "dem": __version__}
    for requirement in _requirements():
        name = re.split(r"[^\w-]", requirement)[0]
        with suppress(PackageNotFoundError):  # of an extra
            found[name] = version(name)
    return found


def _requirements() -> list[str]:
    """Without the tools for development."""
    try:
        return [line for line in requires("dem") or [] if '"dev"' not in line]
    except PackageNotFoundError:  # a checkout that runs without being installed
        project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
        return [*project["dependencies"], *project["optional-dependencies"]["formats"]]
