"""What the terminal shows while a run works."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Markup and emoji codes are off, since labels and paths are printed as they were typed.
console = Console(markup=False, emoji=False, highlight=False)


def say(text: str, style: str | None = None) -> None:
    """Print a line that is never broken, so that a path in it can be copied."""
    console.print(text, style=style, soft_wrap=True)


@contextmanager
def progress_bar(description: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield the function that advances it."""
    columns = (
        TextColumn("{task.description:<26}", markup=False),
        BarColumn(bar_width=28),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(
        *columns, console=console, refresh_per_second=4, disable=console.quiet or not description
    ) as progress:
        task = progress.add_task(description or "", total=total)
        yield lambda steps: progress.advance(task, steps)


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress_bar(description, total) as advance:
        for item in items:
            yield item
            advance(1)
