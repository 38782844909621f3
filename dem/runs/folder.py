"""The run folder: whose it is, and how results get into it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from omegaconf import OmegaConf
from pydantic_core import to_json

from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.files import PARTIAL, atomic, write
from dem.runs.lazy_config import literal
from dem.runs.locks import acquire
from dem.runs.versions import versions

FORMAT = 3
MARKER = "run.json"
TENSORBOARD, CSV = "tensorboard", "csv"  # the folders of our two loggers
_LOCK = ".lock"
_LOG_FILES = (
    *(f"{CSV}/{name}" for name in ("metrics.csv", "hparams.yaml")),
    *(f"{TENSORBOARD}/{name}" for name in ("events.out.tfevents.*", "hparams.yaml", "projector_config.pbtxt")),
    *(f"{TENSORBOARD}/00000/patches/{name}" for name in ("metadata.tsv", "sprite.png", "tensors.tsv")),
)
_SCAFFOLD = {MARKER, _LOCK, "config.yaml", TENSORBOARD, CSV}  # all that a run without results has written


@dataclass(frozen=True)
class Run:
    """Where a study writes, with the settings and the name of the device that its report shows."""

    folder: Path
    cache: Cache
    config: dict[str, Any]
    device: str = ""

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """A CSV file in which no text is a formula to a spreadsheet."""
        text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
        content = table.assign(**dict(text.items())).rename(columns=_inert).to_csv(index=False)
        # Without the mark, Excel reads the file in a Windows code page.
        write(self.folder / name, content.encode("ascii" if content.isascii() else "utf-8-sig"))

    def write_tables(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Each as NAME.csv."""
        for name, table in tables.items():
            self.write_table(f"{name}.csv", table.reset_index(drop=True))

    def write_picture(self, kind: str, number: int, source: str, pixels: np.ndarray) -> Path:
        """A PNG file of grey or RGB `pixels` under `images/`, named after the path of its `source`."""
        # The number keeps names apart that differ only in what is replaced or cut off.
        stem = re.sub(r"[^\w.-]+", "_", source.rpartition(".")[0])[-60:]
        path = Path("images", kind, f"{number:04}_{stem}.png")
        write(self.folder / path, cv2.imencode(".png", np.atleast_3d(pixels)[..., ::-1])[1].tobytes())
        return path

    def write_array(self, name: str, array: np.ndarray) -> None:
        with atomic(self.folder / name, durable=True) as partial:
            np.save(partial, array)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        write(self.folder / name, to_json(content, indent=2, inf_nan_mode="null", fallback=lambda n: n.item()))


@contextmanager
def open_run(run: Run, digest: str, config: dict[str, Any]) -> Iterator[Run]:
    """Take the folder for the run with this `digest`, and write `config.yaml`. It must be new, empty, or that run's."""
    folder = run.folder
    _check_owner(folder, digest)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = acquire(folder / _LOCK, seconds=0)
    except TimeoutError as error:
        raise DemError(
            f"Another process is running in {folder}. Wait for it, or choose another output_dir. "
            f"If its machine has crashed, delete {_LOCK} there."
        ) from error
    except OSError as error:
        raise DemError(
            f"Cannot write to {folder} ({error.strerror}). Set output_dir to a folder of your own."
        ) from error
    with lock:
        _check_owner(folder, digest)  # a run may have come and gone in between
        _remove_own_logs(folder)  # finished steps log their curves again
        others = _logs(folder)
        marker = {"format": FORMAT, "digest": digest, "versions": versions(), "device": run.device}
        run.write_json(MARKER, marker | {"finished": False, "other_logs": sorted(others)})
        write(folder / "config.yaml", OmegaConf.to_yaml(literal(config)))
        for leftover in (
            path for own in ("", "figures", "weights", "images/*") for path in folder.glob(f"./{own}/{PARTIAL}*")
        ):
            leftover.unlink()
        is_finished = False
        try:
            yield run
            is_finished = True
        finally:
            run.write_json(MARKER, marker | {"finished": is_finished, "logs": sorted(_logs(folder) - others)})


def _logs(folder: Path) -> set[str]:
    """The files that are named as our loggers name theirs."""
    return {path.relative_to(folder).as_posix() for pattern in _LOG_FILES for path in folder.glob(pattern)}


def _remove_own_logs(folder: Path) -> None:
    """A run that was killed could not list its logs. They are then those that were not there when it started."""
    marker, logs = read_marker(folder), _logs(folder)
    for name in logs.intersection(marker.get("logs", logs)).difference(marker.get("other_logs", ())):
        (folder / name).unlink()


def keep_finding(folder: Path, key: str, finding: list[str]) -> None:
    """Note in a finished run's marker what it found, and what its files were when it did."""
    marker = read_marker(folder) | {"key": key, "finding": finding, "files": _files(folder)}
    write(folder / MARKER, to_json(marker, indent=2))


def kept_finding(folder: Path, key: str) -> list[str] | None:
    """The finding of a run that finished with this `key`, unless one of its files has since been changed or removed."""
    marker = read_marker(folder)
    is_whole = marker.get("key") == key and marker["files"].items() <= _files(folder).items()
    return marker["finding"] if is_whole else None


def _files(folder: Path) -> dict[str, list[int]]:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in (MARKER, _LOCK))
    return {path.relative_to(folder).as_posix(): [path.stat().st_size, path.stat().st_mtime_ns] for path in paths}


def read_marker(folder: Path) -> dict[str, Any]:
    """The contents of `run.json`; empty if this is no run folder."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
    except (OSError, ValueError):
        return {}
    return marker if isinstance(marker, dict) and {"format", "digest"} <= marker.keys() else {}


def _check_owner(folder: Path, digest: str) -> None:
    if folder.is_file():
        raise DemError(f"output_dir={folder} is a file. Choose a new or empty folder.")
    names = {path.name for path in folder.glob("*") if not path.name.startswith(PARTIAL)} - {
        _LOCK,
        ".DS_Store",
    }
    marker = read_marker(folder)
    if names and not marker:
        raise DemError(f"output_dir={folder} holds files that no run wrote. Choose a new or empty folder.")
    if names - _SCAFFOLD and marker["digest"] != digest:
        raise DemError(
            f"output_dir={folder} holds the results of a run with other data or settings. "
            "Choose another folder, or leave output_dir out to get one named after this run."
        )


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and re.match(r"\s*(?![+-][\d.]*$)[=+@-]", cell)
    return f"'{cell}" if is_formula else cell
