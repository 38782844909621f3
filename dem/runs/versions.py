"""Which releases of Python and of the libraries a result was made with."""

import platform
import re
from functools import cache
from importlib.metadata import requires, version


@cache
def versions() -> dict[str, str]:
    needed = [re.split(r"[^\w-]", line)[0] for line in requires("dem") or [] if "extra" not in line]
    return {"python": platform.python_version()} | {name: version(name) for name in ["dem", *needed]}
