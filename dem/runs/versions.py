"""Which releases of Python and of the libraries a result was made with."""

import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version


@cache
def versions() -> dict[str, str]:
    needed = [re.split(r"[^\w-]", line)[0] for line in requires("dem") or [] if '"dev"' not in line]
    found = {"python": platform.python_version()}
    for name in ("dem", *needed):
        with suppress(PackageNotFoundError):  # of an extra
            found[name] = version(name)
    return found
