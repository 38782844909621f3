"""Keyed steps: the one mechanism behind both caching and resuming."""

import json
import os
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.numpy import load, save

from dem.runs.errors import DemError
from dem.runs.files import digest, file_digest, write
from dem.runs.locks import acquire
from dem.runs.versions import versions

Arrays = dict[str, np.ndarray]
_ARRAYS = ".safetensors"
_CHECKSUM = "(checksum)"
_PATIENCE = 300  # seconds to wait for another run's step


class Cache:
    """A folder of finished steps, which any number of runs can share.

    Args:
        folder: By default the user's cache folder, such as `~/.cache/dem`.
        limit_gb: `prune` removes the least recently used steps above this size.
    """

    def __init__(self, folder: str | Path | None = None, limit_gb: float = 20) -> None:
        if not isinstance(limit_gb, int | float) or limit_gb < 0:
            raise DemError(f"cache_limit_gb must be a number of gigabytes, such as 20, not {limit_gb!r}.")
        self.folder = Path(folder).expanduser().absolute() if folder else user_cache_path("dem")
        self.limit_gb = limit_gb
        self._steps = self.folder / "dem-steps"  # all that `prune` may touch

    def path(self, name: str, key: object, suffix: str) -> Path:
        """Where the step `name` keeps what it makes from the inputs and parameters in `key`."""
        return self._steps / name / f"{digest(code_digest(), key)}{suffix}"

    def file(self, name: str, key: object, suffix: str, make: Callable[[], bytes]) -> Path:
        """The file of a step, made now unless a run has made it, or is making it."""
        path = self.path(name, key, suffix)
        if not _mark_used(path):
            lock = path.with_suffix(".lock")
            with self._holding(lock):
                if not path.exists():
                    write(path, make(), durable=suffix != _ARRAYS)  # a step that was cut short shows it
            with suppress(OSError):
                lock.unlink()
        return path

    def _holding(self, lock: Path) -> AbstractContextManager[object]:
        try:
            return acquire(lock, _PATIENCE)
        except TimeoutError:  # a server may keep the lock of a dead node
            return nullcontext()
        except OSError as error:
            raise DemError(
                f"Cannot write to the cache in {self.folder} ({error.strerror}). Set cache_dir to a folder of your own."
            ) from error

    def step(self, name: str, key: object, compute: Callable[[], Mapping[str, Any]]) -> Arrays:
        """The arrays that `compute` returns, computed once for each `key`."""
        while (arrays := self.finished(name, key)) is None:  # another run may prune it at any time
            self.file(name, key, _ARRAYS, lambda: _sealed(_as_arrays(compute())))
        return arrays

    def quick_step(self, name: str, key: object, compute: Callable[[], Mapping[str, Any]]) -> Arrays:
        """Like `step`, for milliseconds of work: taking a lock would cost more than two runs could save."""
        return self.finished(name, key) or self.keep(name, key, compute())

    def keep(self, name: str, key: object, values: Mapping[str, Any]) -> Arrays:
        """Store a step that has been computed, and return its values as arrays."""
        arrays = _as_arrays(values)
        write(self.path(name, key, _ARRAYS), _sealed(arrays), durable=False)
        return arrays

    def finished(self, name: str, key: object) -> Arrays | None:
        """The arrays of a step, if it is in the cache."""
        return _read(self.path(name, key, _ARRAYS))

    def prune(self) -> None:
        files = []
        for path in self._steps.glob("*/*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        kept = 0
        for _, size, path in sorted(files, reverse=True):
            kept += size
            if kept > self.limit_gb * 1e9:
                with suppress(OSError):
                    path.unlink()


def as_array(plain: object) -> np.ndarray:
    """Plain values as JSON, which a step can hold."""
    return np.frombuffer(json.dumps(plain).encode(), np.uint8)


def from_array(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def _as_arrays(values: Mapping[str, Any]) -> Arrays:
    return {field: np.asarray(value, order="C") for field, value in values.items()}


def _sealed(arrays: Arrays) -> bytes:
    return save(arrays | {_CHECKSUM: np.array(checksum(arrays))})


def _read(path: Path) -> Arrays | None:
    if not _mark_used(path):
        return None
    with suppress(FileNotFoundError, SafetensorError):
        arrays = load(path.read_bytes())
        if arrays.pop(_CHECKSUM, None) == checksum(arrays):
            return arrays
    path.unlink(missing_ok=True)  # damaged from outside, so it is made again
    return None


def checksum(arrays: Arrays) -> int:
    """A number that shows accidental damage. It is much faster to compute than a digest."""
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].ravel().data, zlib.crc32(name.encode(), total))
    return total


def _mark_used(path: Path) -> bool:
    """Note that the step was used now, and return whether it exists."""
    try:
        os.utime(path)
    except OSError:  # it may be a colleague's, or lie in a cache that is read-only
        return os.path.exists(path)  # noqa: PTH110  (on Python 3.12, Path.exists raises where the folder is closed)
    return True


@cache
def code_digest() -> str:
    """Part of every key, so that a step made by other code, ours or a library's, is never trusted."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.rglob("*.py"), *package.rglob("*.html")])
    return digest([file_digest(file) for file in sources], versions())
