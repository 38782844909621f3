"""The one error that users are meant to read."""

import os
import re
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_NOT_THE_USERS = sysconfig.get_path("stdlib"), f"{Path(__file__).parents[1]}{os.sep}", "<frozen"


class DemError(ValueError):
    """Input that cannot be used. The message names the cause and the way out."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn an error in code that a user chose or wrote into a message, which names `what` and the user's line."""
    try:
        yield
    except DemError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users_file(frame.filename)]
        place = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise DemError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def _is_users_file(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and not re.search(r"[\\/](site|dist)-packages[\\/]", file)


def changed_since_training(what: str) -> DemError:
    return DemError(f"{what} gives other numbers than when the model was trained. Restore its code, or train again.")


def bullets(lines: Iterable[object]) -> str:
    """An indented list, to follow a colon in a message."""
    return "".join(f"\n  - {line}" for line in lines) + "\n"
