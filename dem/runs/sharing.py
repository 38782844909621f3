"""Sharing the work on single images among the processes of a run. Each of them runs the whole study."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from dem.runs.threads import thread_map


@dataclass(frozen=True)
class Processes:
    """This process is number `rank` of `count`. `gather` takes a value from each, and gives all of them to each."""

    rank: int
    count: int
    gather: Callable[[Any], list[Any]]


_processes: ContextVar[Processes | None] = ContextVar("processes", default=None)


@contextmanager
def sharing_among(processes: Processes) -> Iterator[None]:
    token = _processes.set(processes)
    try:
        yield
    finally:
        _processes.reset(token)


def shared_map[T, R](function: Callable[[T], R], items: Sequence[T], description: str) -> list[R]:
    """Like `thread_map`. Within `sharing_among`, each item goes to one process, and all get every result.

    All processes must call it at the same point, with the same items. An error in one is raised in all.
    """
    if (processes := _processes.get()) is None:
        return thread_map(function, items, description)
    try:
        own_share = thread_map(function, items[processes.rank :: processes.count], description)
    except Exception as error:
        processes.gather(error)  # or the others would wait for ever
        raise
    results: list[Any] = [None] * len(items)
    for rank, share in enumerate(processes.gather(own_share)):
        if isinstance(share, Exception):
            raise share
        results[rank :: processes.count] = share
    return results
