"""Digests, and writes that either finish or leave nothing behind."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dem.runs.errors import DemError
from dem.runs.fingerprint import fingerprint

PARTIAL = ".partial-"


def digest(*parts: object) -> str:
    """A key for any values: arrays by their content, settings with their class, and a user's code by what it does."""
    return content_digest(json.dumps(fingerprint(parts)).encode())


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
