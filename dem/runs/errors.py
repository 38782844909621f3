"""The one error that users are meant to read."""

from collections.abc import Iterable


class DemError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


def bullets(lines: Iterable[object]) -> str:
    """An indented list, to follow a colon in a message."""
    return "".join(f"\n  - {line}" for line in lines) + "\n"
