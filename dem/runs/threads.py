"""The one level of parallelism: kernels that release the GIL, in a pool of threads."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from threadpoolctl import threadpool_limits

from dem.runs.progress import track

_POOL_NAME = "dem-worker"


@cache
def core_count() -> int:
    """The cores that this process may use. Launchers share out a machine through `OMP_NUM_THREADS`."""
    from joblib import cpu_count

    return int(os.environ.get("OMP_NUM_THREADS") or cpu_count())


def share_cores(processes: int) -> int:
    """Keep this process, and those that it starts, to an equal share of the cores. A user's own limit stays."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(core_count() // processes, 1)))
    core_count.cache_clear()
    return core_count()


def describe_cpu() -> str:
    return f"CPU, {core_count()} {'core' if core_count() == 1 else 'cores'}"


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: starting threads costs more than a small batch, and a fork inherits none."""
    return ThreadPoolExecutor(core_count(), _POOL_NAME)


def in_background[R](function: Callable[..., R], *arguments: object) -> Future[R]:
    return _pool(os.getpid()).submit(function, *arguments)


def _in_worker() -> bool:
    return threading.current_thread().name.startswith(_POOL_NAME)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], description: str | None = None) -> list[R]:
    """`function` of each item, in order. Called from one of its own workers, it runs serially.

    Long work has a `description`, and gets a progress bar.
    """
    if description is None:
        return list(_results(function, items))
    with threadpool_limits(1, "blas"):  # its idle threads spin, on the cores that the workers need
        return list(track(_results(function, items), description, len(items)))


def _results[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    if len(items) == 1 or _in_worker():
        yield from map(function, items)
        return
    futures = [in_background(function, item) for item in items]
    try:
        yield from (future.result() for future in futures)
    except Exception:
        wait([future for future in futures if not future.cancel()])  # none may still write once the error is out
        raise
    except BaseException:  # Ctrl-C does not wait
        for future in futures:
            future.cancel()
        raise


def in_slices(function: Callable[[slice], object], length: int) -> None:
    """Cut `range(length)` into one slice a core, and work on them side by side."""
    if length and _in_worker():
        function(slice(0, length))
        return
    step = max(1, -(-length // core_count()))
    thread_map(function, [slice(start, start + step) for start in range(0, length, step)])


def keep_freed_memory() -> None:
    """Tell glibc to keep large blocks, which it would give back and then fault in anew for each batch.

    That lasts for the whole process, so only the commands do it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 128), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def return_freed_memory() -> None:
    """Give the system what the workers have freed. It would stay theirs, and be of no use to the next step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
