"""Locks that only save work. Writes are atomic, so a file system without locks does no harm."""

import errno
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from filelock import FileLock

_UNSUPPORTED = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


def acquire(path: Path, seconds: float) -> AbstractContextManager[object]:
    """Take the lock, or raise `TimeoutError`. It is always the system's own, which ends with its process."""
    try:
        return FileLock(path, fallback_to_soft=False).acquire(timeout=seconds)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return nullcontext()
        raise
