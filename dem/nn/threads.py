"""Many small pieces of torch's work on a CPU. Each gets one core, which is faster than sharing each over all."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dem.runs.threads import thread_map


def map_over_cores[R](work: Callable[..., R], jobs: Sequence[tuple[Any, ...]], side_by_side: bool) -> list[R]:
    """Call `work` with the arguments of each job. Jobs that run `side_by_side` record no gradients."""
    threads = torch.get_num_threads()
    if not side_by_side or threads == 1 or len(jobs) == 1:
        return [work(*job) for job in jobs]

    # torch keeps these modes for each thread, so the workers must be told the caller's.
    inference = torch.is_inference_mode_enabled()
    precision, is_mixed = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def on_one_core(job: tuple[Any, ...]) -> R:
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)
        with torch.inference_mode(inference), torch.no_grad(), torch.autocast("cpu", precision, is_mixed):
            return work(*job)

    try:
        return thread_map(on_one_core, jobs)
    finally:
        torch.set_num_threads(threads)  # or threads that start later would take the workers' count
