"""Finding the files of a folder, and the file that a typed path means."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from dem.runs.errors import DemError, bullets


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder under `root` with its file names, less hidden files. Links are followed, but not in circles.

    A folder that is one image, as in OME-Zarr, counts as a file.
    """
    real_root = Path(os.path.realpath(root))
    followed = {real_root}
    for folder, subfolders, names in os.walk(root, onerror=_raise_unlistable, followlinks=True):
        real_folder, kept = Path(os.path.realpath(folder)), []
        stores = [name for name in subfolders if _is_one_image(Path(folder, name))]
        for name in sorted(name for name in subfolders if not _is_clutter(name) and name not in stores):
            target = Path(os.path.realpath(Path(folder, name)))
            leads_back = real_folder.is_relative_to(target) or real_root.is_relative_to(target)
            is_listed_elsewhere = any(target.is_relative_to(other) for other in followed)
            if not Path(folder, name).is_symlink():
                kept.append(name)
            elif not leads_back and not is_listed_elsewhere:
                kept.append(name)
                followed.add(target)
        subfolders[:] = kept
        yield Path(folder), [name for name in (*names, *stores) if not _is_clutter(name)]


def as_text(path: str) -> str:
    """Escape the bytes of a name that are not UTF-8, so that it can be printed and stored."""
    return os.fsencode(path).decode(errors="backslashreplace")


class FileFinder:
    """Resolves typed paths as Windows and macOS would, which ignore case and how accents are stored.

    Paths are relative to `base`, and may omit any of the suffixes in `endings`.
    """

    def __init__(self, base: Path, endings: tuple[str, ...]) -> None:
        self.base, self.endings = base, endings
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, typed: str) -> Path | None:
        if (exact := self.base / typed).is_file():
            return exact
        *folders, name = Path(typed).parts or ("",)
        places = [self.base]
        for folder in folders:
            places = [found for place in places for found in self._matches(place, folder) if found.is_dir()]
        for endings in (("",), self.endings):
            files = [f for place in places for end in endings for f in self._matches(place, name + end) if f.is_file()]
            if len(files) > 1:
                raise DemError(f"The path {typed!r} fits several files:{bullets(files)}Give its full name.")
            if files:
                return files[0]
        return None

    def _matches(self, folder: Path, name: str) -> list[Path]:
        if (folder / name).is_dir():
            return [folder / name]
        if folder not in self._listings:
            self._listings[folder] = {}
            for path in sorted(folder.glob("*")):
                self._listings[folder].setdefault(_folded(path.name), []).append(path)
        return self._listings[folder].get(_folded(name), [])


def _folded(name: str) -> str:
    """Drop case, and trailing dots and spaces, as Windows does. Bytes that are not UTF-8 are read as Latin-1."""
    letters = "".join(chr(ord(c) - 0xDC00) if "\udc80" <= c <= "\udcff" else c for c in name)
    return unicodedata.normalize("NFC", letters).casefold().rstrip(". ")


def _is_one_image(folder: Path) -> bool:
    marks = ".zarray", ".zgroup", "zarr.json"
    return folder.suffix.lower() in (".zarr", ".n5") or any(any(folder.glob(mark)) for mark in marks)


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def _raise_unlistable(error: OSError) -> None:
    raise DemError(f"{error.filename} cannot be listed ({error.strerror}). Check its permissions.")
