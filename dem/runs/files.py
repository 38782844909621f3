"""Digests, and writes that either finish or leave nothing behind."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic_core import to_jsonable_python

from dem.runs.errors import DemError

PARTIAL = ".partial-"


def digest(*parts: object) -> str:
    """A key for plain values, settings and arrays."""

    def describe(value: object) -> object:
        array = np.asarray(value, order="C")
        if array.dtype.hasobject:
            return array.tolist()
        return str(array.dtype), array.shape, hashlib.sha256(array.data).hexdigest()

    text = json.dumps(to_jsonable_python(parts, fallback=describe), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@contextmanager
def atomic(path: Path, durable: bool) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once it is whole."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if durable:  # or a power cut could leave the new name on an empty file
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DemError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose another "
            "output_dir or cache_dir. The same command then goes on from its last finished step."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def write(path: Path, content: str | bytes, durable: bool = True) -> None:
    with atomic(path, durable) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
