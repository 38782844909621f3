"""A command line, and how Hydra composes and runs it."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.main import get_args_parser
from hydra.types import RunMode
from omegaconf import DictConfig

from dem.config.defaults import GROUPS, register
from dem.config.text import quote_text
from dem.config.user_file import primary_config
from dem.runs.errors import DemError
from dem.runs.lazy_config import literal
from dem.runs.shipped import CONFIGS
from dem.training.config import TrainerConfig

_PRIMARY = "dem_primary"
_FULL_ERROR = "HYDRA_FULL_ERROR"
_OUR_OPTIONS = "overrides", "run", "multirun", "config_path", "config_dir", "config_name"  # Hydra gets the others

register()


@dataclass(frozen=True)
class Invocation:
    """What the user typed.

    Attributes:
        command: train, measure or predict.
        overrides: The words of the form key=value, with paths and labels quoted.
        file: A user's config, or a run's.
        folders: The folders that hold further configs.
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
        parser = get_args_parser()
        parser.prog = f"python -m dem.{command}"
        options = parser.parse_intermixed_args(words)
        overrides = [_as_meant(word) for word in options.overrides]
        others = {name: value for name, value in vars(options).items() if value and name not in _OUR_OPTIONS}
        flags = [f"--{name.replace('_', '-')}={value}".removesuffix("=True") for name, value in others.items()]

        folders = tuple(_folder(typed) for typed in (options.config_path, options.config_dir) if typed)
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
        """The whole config, with Hydra's own settings under `hydra`."""
        with hydra.initialize_config_dir(str(CONFIGS)):
            return hydra.compose(self._config_name(), list(self.overrides), return_hydra_config=True)

    def first_config(self) -> DictConfig:
        """The config of a sweep's first job, which takes the first value of each swept key."""
        choices = (values_of(override) for override in parse_overrides(self.overrides))
        return self.with_overrides(*(values[0] for values in choices if values)).compose()

    def run(self, job: Callable[[DictConfig], Any]) -> None:
        """Let Hydra call `job`, once or for each job of the sweep."""
        multirun = ["--multirun"] if self.sweeps and not self.flags else []
        sys.argv[1:] = [*self.overrides, *multirun, *self.flags]
        asked = wants_tracebacks()

        def task(config: DictConfig) -> Any:
            overrides = HydraConfig.get().overrides.task
            sys.argv[1:] = self.with_overrides(*overrides).words()  # DDP starts its other processes from these
            with _full_errors(asked):
                return job(config)

        with _full_errors(True):  # Hydra then raises its own errors, and leaves the reporting to us
            hydra.main(str(CONFIGS), self._config_name())(task)()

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


def wants_tracebacks() -> bool:
    return os.environ.get(_FULL_ERROR) == "1"


@contextmanager
def _full_errors(wanted: bool) -> Iterator[None]:
    before = wants_tracebacks()
    os.environ[_FULL_ERROR] = str(int(wanted))
    try:
        yield
    finally:
        os.environ[_FULL_ERROR] = str(int(before))


def parse_overrides(words: tuple[str, ...] | list[str]) -> list[Override]:
    return OverridesParser.create().parse_overrides(list(words))


def values_of(override: Override) -> list[str]:
    """`key=value` for each value that it sweeps. The list is empty where only a sweeper can tell them."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not (override.is_choice_sweep() or override.is_range_sweep()) or "glob(" in str(override.input_line):
        return []
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _as_meant(word: str) -> str:
    """Accept the habits of other Hydra projects, and any option of the Trainer with or without a plus."""
    if option := re.match(r"\+?trainer\.(\w+)", word):
        word = ("" if option[1] in TrainerConfig.model_fields else "++") + word.lstrip("+")
    word = re.sub(r"^\+(?=(experiment|protocol)=)", "", word)
    return re.sub(r"^(logger|callbacks)=(null|false|False)$", r"\1=none", word)


def _folder(typed: str) -> Path:
    folder = Path(typed).expanduser().absolute()
    if not folder.is_dir():
        raise DemError(f"{typed} is not a folder. A file's name goes in --config-name.")
    return folder
