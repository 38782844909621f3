"""The logger of one training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.loggers.logger import DummyLogger

Point = tuple[int, int | None, dict[str, float]]  # the epoch, the step, and what was logged


class Curves(Logger):
    """Passes all on to the run's loggers under the training's title, and keeps it for when the training is cached."""

    def __init__(self, title: str, loggers: Sequence[Logger], folder: Path | None) -> None:
        super().__init__()
        self.title, self.loggers, self.folder = title, loggers, folder
        self.points: list[Point] = []

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items()}
        self.replay([(int(values.pop("epoch", 0)), step, values)])

    def replay(self, points: Sequence[Point]) -> None:
        self.points += points
        for _, step, values in points:
            for logger in self.loggers:
                logger.log_metrics({f"{self.title}/{name}": value for name, value in values.items()}, step)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The run logs its own settings, once."""

    @property
    def experiment(self) -> Any:
        """That of the run's first logger, for a module or a callback that logs pictures."""
        return getattr(self.loggers[0] if self.loggers else DummyLogger(), "experiment", None)

    # A ModelCheckpoint writes to save_dir/name/version.
    @property
    def save_dir(self) -> str | None:
        return str(self.folder) if self.folder else None

    @property
    def name(self) -> str:
        return "trainings"

    @property
    def version(self) -> str:
        return self.title
