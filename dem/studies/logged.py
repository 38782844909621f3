"""Where a study's settings become Lightning's loggers and callbacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from dem.report.loggers import RunLoggers
from dem.runs.folder import Run
from dem.studies.lightning_settings import LightningSettings
from dem.training.runner import Runner


@contextmanager
def logged(study: LightningSettings, run: Run) -> Iterator[tuple[RunLoggers, Runner]]:
    """The run's loggers, and what its trainings share. Only the first rank logs."""
    with RunLoggers(run, {} if study.trainer.rank else study.logger) as board:
        yield board, Runner(study.trainer, run.cache, study.seed, study.callbacks, board.loggers, run.folder)
