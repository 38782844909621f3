"""Digests, and writes that either finish or leave nothing behind."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from dem.runs.errors import DemError

PARTIAL = ".partial-"


def digest(*parts: object) -> str:
    """A key for plain values, arrays, tables and settings. It is equal for equal content."""
    return content_digest(json.dumps(parts, default=_as_plain).encode())


def _as_plain(value: object) -> object:
    match value:
        case np.ndarray() if value.dtype.hasobject:
            return value.tolist()
        case np.ndarray():
            return str(value.dtype), value.shape, hashlib.sha256(np.asarray(value, order="C").data).hexdigest()
        case np.generic():
            return value.item()
        case pd.DataFrame():
            return value.to_dict("list")
        case Path():
            return str(value)
        case BaseModel():
            return type(value).__qualname__, value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    raise TypeError(f"A {type(value).__name__} cannot be part of a key.")


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def check_file(path: Path, expected: str) -> Path:
    """A part of a stored model, whose digest is known."""
    if not path.is_file():
        raise DemError(f"{path} is missing. Copy the whole run folder, or train again.")
    if file_digest(path) != expected:
        raise DemError(f"{path} is damaged: its checksum does not fit. Copy the run folder again, or train again.")
    return path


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
