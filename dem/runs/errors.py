"""The one error that users are meant to read."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dem.runs.fingerprint import is_users_file


class DemError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Around code that a user chose or wrote: its error becomes a message, with the user's line that it came from."""
    try:
        yield
    except DemError:
        raise
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
        place = f" in {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise DemError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def changed_since_training(what: str) -> DemError:
    return DemError(f"{what} gives other numbers than when the model was trained. Restore its code, or train again.")


def bullets(lines: Iterable[object]) -> str:
    """An indented list, to follow a colon in a message."""
    return "".join(f"\n  - {line}" for line in lines) + "\n"
