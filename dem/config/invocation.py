"""A command line, and how Hydra composes and runs it."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from dem.config.defaults import GROUPS
from dem.config.text import quote_text
from dem.config.user_file import primary_config
from dem.runs.lazy_config import literal

# After `pip install .`, a command run in the checkout imports the checkout's `dem`, which has `conf` beside it.
_CONFIGS = "dem.conf" if find_spec("dem.conf") else "conf"
_PRIMARY = "dem_primary"


@dataclass(frozen=True)
class Invocation:
    """What the user typed.

    Attributes:
        command: train, measure or predict.
        overrides: With their text quoted.
        file: A user's config, or a run's.
        folders: Hold further configs.
        flags: The other options of Hydra's, such as --help.
    """

    command: str
    overrides: tuple[str, ...] = ()
    file: Path | None = None
    folders: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    sweeps: bool = False

    @classmethod
    def parse(cls, command: str, words: list[str]) -> "Invocation":
        parser = argparse.ArgumentParser(f"python -m dem.{command}", add_help=False, allow_abbrev=False)
        parser.add_argument("--multirun", "-m", action="store_true")
        parser.add_argument("--config-path", "-cp", type=_folder)
        parser.add_argument("--config-dir", "-cd", type=_folder)
        parser.add_argument("--config-name", "-cn")
        parser.add_argument("--cfg", "-c")
        options, rest = parser.parse_known_args(words)
        flags = [word for word in rest if word.startswith("-") or (rest[0].startswith("-") and "=" not in word)]
        overrides = [_as_meant(word) for word in rest if word not in flags]
        flags += ["--cfg", options.cfg] if options.cfg else []

        folders = tuple(filter(None, (options.config_path, options.config_dir)))
        file = None
        if options.config_name or options.config_path:
            name = (options.config_name or "config").removesuffix(".yaml")
            file = (folders[0] if folders else Path.cwd()) / (name if name.endswith(".yml") else f"{name}.yaml")
            file = None if name == command and not file.exists() else file
        typed = cls(command, tuple(map(quote_text, overrides)), file, folders, tuple(flags))
        if "hydra.mode=RUN" in overrides or not (options.multirun or typed._implies_a_sweep()):
            return typed
        return replace(typed, overrides=tuple(quote_text(word, sweeping=True) for word in overrides), sweeps=True)

    def _implies_a_sweep(self) -> bool:
        """A launcher only acts in a sweep, so asking for one starts a sweep."""
        if any(re.fullmatch(r"launcher=(?!none)\w+|hydra\.mode=MULTIRUN", word) for word in self.overrides):
            return True
        if not (self.file or self.folders):
            return False
        config = self.first_config()
        return bool(config.get("launcher")) or config.hydra.mode == RunMode.MULTIRUN

    def with_overrides(self, *overrides: str) -> "Invocation":
        return replace(self, overrides=overrides)

    def words(self) -> list[str]:
        """A command line for one job with these overrides."""
        file = [f"--config-name={self.file}"] if self.file else []
        folders = [
            f"{flag}={folder}"
            for flag, folder in zip(("--config-dir", "--config-path"), self.folders[::-1], strict=False)
        ]
        return [*file, *folders, *self.overrides, "hydra.mode=RUN"]

    def compose(self) -> DictConfig:
        """With Hydra's own settings under `hydra`."""
        with hydra.initialize_config_module(_CONFIGS):
            return hydra.compose(self._config_name(), list(self.overrides), return_hydra_config=True)

    def first_config(self) -> DictConfig:
        """Of a sweep: with the first value of each key that lists its values."""
        choices = (values_of(override) for override in parse_overrides(self.overrides))
        return self.with_overrides(*(values[0] for values in choices if values)).compose()

    def run(self, job: Callable[[DictConfig], Any]) -> None:
        """Let Hydra call `job`, once or for each job of the sweep."""
        os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves the reporting to us
        multirun = ["--multirun"] if self.sweeps and not self.flags else []
        sys.argv[1:] = [*self.overrides, *multirun, *self.flags]

        def task(config: DictConfig) -> Any:
            own = HydraConfig.get().overrides.task
            sys.argv[1:] = self.with_overrides(*own).words()  # DDP starts its other ranks from these
            return job(config)

        hydra.main(f"pkg://{_CONFIGS}", self._config_name())(task)()

    def _config_name(self) -> str:
        if not (self.file or self.folders):
            return self.command
        config: dict[str, Any] = {"defaults": [self.command, "_self_"]}
        if self.file:
            keys = [word.partition("=")[0] for word in self.overrides]
            config = primary_config(self.command, self.file, [key for key in keys if key in GROUPS])
        folders = [self.file.parent, *self.folders] if self.file else self.folders
        own = config.setdefault("hydra", {})
        own["searchpath"] = [*own.get("searchpath", []), *(literal(f"file://{folder}") for folder in folders)]
        ConfigStore.instance().store(_PRIMARY, config, replace=True)
        return _PRIMARY


def parse_overrides(words: tuple[str, ...] | list[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(words))


def values_of(override: Override) -> list[str]:
    """As `key=value`, for each that it sweeps. There are none where only a sweeper can list them."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not (override.is_choice_sweep() or override.is_range_sweep()) or "glob(" in str(override.input_line):
        return []
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _as_meant(word: str) -> str:
    """Habits from other Hydra projects."""
    word = re.sub(r"^\+(?=(experiment|protocol)=)", "", word)
    return re.sub(r"^(logger|callbacks)=(null|false|False)$", r"\1=none", word)


def _folder(typed: str) -> Path:
    folder = Path(typed).expanduser().absolute()
    if not folder.is_dir():
        raise argparse.ArgumentTypeError(f"{typed} is not a folder; a file's name goes in --config-name")
    return folder
