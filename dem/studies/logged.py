"""Where a study's settings become Lightning's loggers and callbacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from dem.models.training import Training
from dem.report.board import Board
from dem.runs.folder import Run
from dem.studies.trains import Trains


@contextmanager
def logged(study: Trains, run: Run) -> Iterator[tuple[Board, Training]]:
    """The run's loggers, and what its trainings share. Only the first rank logs."""
    with Board(run, {} if study.trainer.rank else study.logger) as board:
        yield board, Training(study.trainer, run.cache, study.seed, study.callbacks, board.loggers, run.folder)
