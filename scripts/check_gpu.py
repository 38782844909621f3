"""Check and time everything that uses a GPU: the tests on CUDA, the training benchmark, and the 606-image study.

Fetch the weights first (`python -m dem.fetch`) if the machine has no network.
"""

import subprocess
import sys
import time

import torch

TESTS = ["tests/training", "tests/features", "tests/studies", "tests/config/test_scaling_out.py"]
ON_DEVICE = "ctrl_c or direct_convolution or finds or same_seed or fast_settings or precision or are_cached or pooling"
BENCHMARK = ["scripts/benchmark_studies.py"]
STEPS = [
    (["-m", "pytest", "-q", "--numprocesses", "4", "--device", "cuda", *TESTS, "-k", ON_DEVICE], 110),
    ([*BENCHMARK, "scale", "--run", "train trainer.accelerator=cuda", "train trainer.precision=bf16-mixed"], 140),
    ([*BENCHMARK, "training", "--device", "cuda"], 220),
]  # with the seconds that each may take: under 8 minutes in all


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    failures = 0
    for arguments, limit in STEPS:
        start = time.perf_counter()
        try:
            verdict = "failed" if subprocess.run([sys.executable, "-u", *arguments], timeout=limit).returncode else "ok"
        except subprocess.TimeoutExpired:
            verdict = "ran out of time"
        failures += verdict != "ok"
        print(f"{verdict} after {time.perf_counter() - start:.0f} s: {' '.join(arguments)}", flush=True)
    sys.exit(failures)


if __name__ == "__main__":
    main()
