"""Many small pieces of torch's work on a CPU: a core each, so that no core waits for another."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dem.runs.progress import track
from dem.runs.threads import thread_map


def run_jobs[R](
    work: Callable[..., R], jobs: Sequence[tuple[Any, ...]], side_by_side: bool, title: str | None = None
) -> list[R]:
    """Call `work` with the arguments of each job. Side by side, nothing may need a gradient."""
    threads, inference = torch.get_num_threads(), torch.is_inference_mode_enabled()
    if not side_by_side or threads == 1 or len(jobs) == 1:
        return [work(*job) for job in (track(jobs, title, len(jobs)) if title else jobs)]

    def alone(job: tuple[Any, ...]) -> R:
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)  # for this worker
        with torch.inference_mode(inference):
            return work(*job)

    try:
        return thread_map(alone, jobs, title)
    finally:
        torch.set_num_threads(threads)  # or threads that start later would take the workers' count
