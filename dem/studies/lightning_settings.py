"""The settings of a study that trains: Lightning's callbacks and loggers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator, model_validator

from dem.runs.folder import CSV, TENSORBOARD, Run
from dem.runs.lazy_config import TARGET, LazyConfig
from dem.runs.settings import Settings
from dem.training.config import TrainerConfig
from dem.training.runner import Runner

if TYPE_CHECKING:
    from dem.report.loggers import RunLoggers

_LIGHTNING = "pytorch_lightning.loggers"
LOGGERS = {
    TENSORBOARD: LazyConfig(
        {TARGET: f"{_LIGHTNING}.TensorBoardLogger", "name": "", "version": TENSORBOARD, "default_hp_metric": False}
    ),
    CSV: LazyConfig({TARGET: f"{_LIGHTNING}.CSVLogger", "name": "", "version": CSV}),
}


class LightningSettings(Settings):
    """What a study that trains passes on to Lightning.

    Attributes:
        callbacks, logger: By name, each a `LazyConfig`. From Python also a list, a single one, or a name in `LOGGERS`.
    """

    callbacks: dict[str, LazyConfig] = Field(default={})
    logger: dict[str, LazyConfig] = Field(default={TENSORBOARD: LOGGERS[TENSORBOARD]})

    if TYPE_CHECKING:  # a `Study` has them
        seed: int = 0
        trainer: TrainerConfig = TrainerConfig()

    @model_validator(mode="before")
    @classmethod
    def _out_of_the_trainer(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Lightning's users know callbacks and loggers as options of the Trainer, so they may be given there too."""
        if not isinstance(given.get("trainer", {}), Mapping | TrainerConfig):
            raise ValueError("`trainer` takes a dict of the Trainer's options, since each training needs a new one")
        trainer = dict(given.get("trainer", {}))
        if "callbacks" in trainer:
            callbacks = _by_name(given.get("callbacks")) | _by_name(trainer.pop("callbacks"), "trainer_")
            given = given | {"trainer": trainer, "callbacks": callbacks}
        if "logger" in trainer:
            given = given | {"trainer": trainer, "logger": trainer.pop("logger")}
        return given

    @field_validator("callbacks", "logger", mode="before")
    @classmethod
    def _named(cls, given: object) -> object:
        return _by_name(TENSORBOARD if given is True else given)

    @contextmanager
    def logged(self, run: Run) -> Iterator[tuple["RunLoggers", Runner]]:
        """Open the run's loggers, and yield them with a runner that uses them. Only the first process logs."""
        from dem.report.loggers import RunLoggers  # imported late, since it loads torch

        runner = Runner(self.trainer, run.cache, self.seed, self.callbacks, folder=run.folder)
        with RunLoggers(run, {} if runner.rank else self.logger) as loggers:
            yield loggers, replace(runner, loggers=loggers.all)


def _by_name(given: Any, prefix: str = "") -> dict[str, Any]:
    if isinstance(given, Mapping) and TARGET not in given:
        return {name: part for name, part in given.items() if part is not None}
    named: dict[str, Any] = {}
    parts = given if isinstance(given, list | tuple) else [given]
    for number, part in enumerate(filter(None, parts), 1):
        is_preset = isinstance(part, str) and part in LOGGERS
        named |= {part: LOGGERS[part]} if is_preset else {f"{prefix}{number}": part}
    return named
