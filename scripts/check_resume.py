"""Kill a small study at random moments, run it again each time, and compare its tables with an unbroken run's."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = [
    "data.simulator.droplets=16",
    "data.simulator.width=160",
    "data.simulator.height=128",
    "sampling.size=48",
    "sampling.max_skewness_slope=2",
    "model.backbone.name=test_resnet.r160_in1k",
]
TABLES = ["patches.csv", "droplets.csv", "metrics.json"]


def run(folder: Path, kill_after: float | None = None) -> list[bytes] | None:
    """The tables; None if the run was killed."""
    command = [sys.executable, "-m", "dem.train", *SETTINGS, f"output_dir={folder}/run", f"cache_dir={folder}/cache"]
    try:
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=kill_after)
    except subprocess.TimeoutExpired:  # it got SIGKILL
        return None
    return [(folder / "run" / name).read_bytes() for name in TABLES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, rng, done, same = parser.parse_args().kills, random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        expected = run(Path(scratch, "unbroken"))
        duration = time.perf_counter() - start
        while done < kills:
            folder, moment = Path(tempfile.mkdtemp(dir=scratch)), rng.uniform(0.05, 1) * duration
            if run(folder, moment) is None:
                matches = run(folder) == expected
                done, same = done + 1, same + matches
                print(
                    f"killed after {moment:4.1f} s of {duration:.1f}: {'same' if matches else 'DIFFERENT'}", flush=True
                )
    print(f"{same} of {kills} resumed runs gave the tables of the unbroken run")
    sys.exit(same != kills)


if __name__ == "__main__":
    main()
