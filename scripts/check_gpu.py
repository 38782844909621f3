"""Check and time everything that uses a GPU: the tests on CUDA, the training benchmark, and the 606-image study.

Fetch the weights first (`python -m dem.fetch`) if the machine has no network.
"""

import subprocess
import sys
import time

import torch

TESTS = ["training", "features", "texture_study", "recognition", "scaling_out"]
ON_DEVICE = "ctrl_c or direct_convolution or finds or same_seed or fast_settings"
BENCHMARK = ["scripts/benchmark_studies.py"]
STEPS = [
    (["-m", "pytest", "-q", "--device", "cuda", *(f"tests/test_{name}.py" for name in TESTS), "-k", ON_DEVICE], 130),
    ([*BENCHMARK, "scale", "--run", "train trainer.accelerator=cuda"], 90),
    ([*BENCHMARK, "scale", "--run", "train trainer=fast_gpu trainer.compile=false"], 70),
    ([*BENCHMARK, "training", "--device", "cuda"], 180),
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
