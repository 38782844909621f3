"""Digests, and writes that either finish or leave nothing behind."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from dem.runs.errors import DemError

PARTIAL = ".partial-"


def digest(*parts: object) -> str:
    """A key for plain values, arrays, and settings with their class."""

    def describe(value: object) -> object:
        array = np.asarray(value, order="C")
        if array.dtype.hasobject:
            return array.tolist()
        return str(array.dtype), array.shape, hashlib.sha256(array.data).hexdigest()

    text = json.dumps(to_jsonable_python(_with_classes(parts), fallback=describe), sort_keys=True)
    return content_digest(text.encode())


def _with_classes(value: object) -> object:
    if isinstance(value, BaseModel):
        return type(value).__module__, type(value).__qualname__, _with_classes(dict(value))
    if isinstance(value, dict):
        return {name: _with_classes(item) for name, item in value.items()}
    return [_with_classes(item) for item in value] if isinstance(value, list | tuple) else value


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@contextmanager
def unchanged(path: Path | None, expected: str) -> Iterator[None]:
    """Around reading a file, so that nothing made from new content is kept under the digest of the old."""
    try:
        yield
    finally:
        if path and (not path.is_file() or file_digest(path) != expected):
            raise DemError(f"{path} was changed or removed during the run. Run the same command again.")


@contextmanager
def atomic(path: Path, durable: bool) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once it is whole."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        if durable:  # or a power cut could leave the new name on an empty file
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DemError(
            f"Cannot write to {path} ({error.strerror or error}). Set cache_dir or output_dir to a folder of your own "
            "with enough space. The same command then goes on from its last finished step."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write(path: Path, content: str | bytes, durable: bool = True) -> None:
    with atomic(path, durable) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
