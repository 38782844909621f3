"""The processes of a run share its images."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pandas as pd
import pytest

import dem
from dem.runs.sharing import Processes, shared_map, sharing_among

NOTING = """
import os

def note(image):
    print(int(image.sum()), file=open(f"rank{os.environ['LOCAL_RANK']}.txt", "a"), flush=True)
    return {"sum": image.sum()}
"""


def in_three_ranks(function, items):
    """Threads stand in for the processes. Returns the future of each."""
    values, barrier = [None] * 3, Barrier(3, timeout=20)

    def work(rank):
        def gather(value):
            values[rank] = value
            barrier.wait()
            return list(values)

        with sharing_among(Processes(rank, 3, gather)):
            return shared_map(function, items, "")

    with ThreadPoolExecutor(3) as pool:
        return [pool.submit(work, rank) for rank in range(3)]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 10])
def test_each_item_is_done_once_and_all_get_every_result_in_order(count):
    done = []
    futures = in_three_ranks(lambda item: done.append(item) or -item, range(count))
    assert [future.result() for future in futures] == [[-item for item in range(count)]] * 3
    assert sorted(done) == list(range(count))


def test_an_error_in_one_process_stops_all():
    futures = in_three_ranks(lambda item: 1 / (item - 4), range(10))
    assert [type(future.exception()) for future in futures] == [ZeroDivisionError] * 3


def test_under_torchrun_each_image_is_measured_once_and_the_table_is_that_of_one_process(droplets, tmp_path, cache):
    (tmp_path / "noting.py").write_text(NOTING)
    torchrun = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
        "-m",
    )
    settings = f"data.root={droplets}", "report=false", "+features.own.function=noting.note", "cache_dir=cache"
    line = [*torchrun, "dem.measure", *settings, "trainer.devices=2", "trainer.accelerator=cpu", "output_dir=two"]
    done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, timeout=200)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "two/features.csv")
    shares = [[int(word) for word in (tmp_path / f"rank{rank}.txt").read_text().split()] for rank in (0, 1)]
    assert [sorted(share) for share in shares] == [sorted(table["sum"][rank::2]) for rank in (0, 1)]
    alone = dem.MeasurementStudy(data={"root": droplets}, report=False).run(tmp_path / "one", cache).folder
    pd.testing.assert_frame_equal(table.drop(columns="sum"), pd.read_csv(alone / "features.csv"))
