"""False alarms and power of the texture study, on simulated droplets: `python scripts/calibrate.py`.

Every run is the whole analysis, with a small network and small images.
"""

import argparse
import tempfile

import pandas as pd

import dem
from dem.runs.progress import console

SCENARIOS = {
    "equal variants, independent droplets": {"effect": 0, "days": 0},
    "equal variants, day and flask effects": {"effect": 0, "day_effect": 0.5, "flask_effect": 0.5},
    "weak difference, independent droplets": {"effect": 0.25, "days": 0},
    "strong difference, day and flask effects": {"effect": 1, "day_effect": 0.5, "flask_effect": 0.5},
}
TESTS = ["variants_differ_p", "holdout_accuracy_p", "composition_p"]


def metrics_of_run(scenario: dict, seed: int, backbone: str) -> dict:
    study = dem.TextureStudy(
        seed=seed,
        data={"simulator": {"droplets": 16, "width": 160, "height": 128, "seed": seed, **scenario}},
        sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
        model={"backbone": {"name": backbone}, "epochs": 3, "views": 1},
        evaluator={"permutations": 999, "resamples": 50},
    )
    with tempfile.TemporaryDirectory() as folder:
        cache = dem.Cache(folder)
        return study.analyse(study.data.load(study.data.files(cache), cache), cache).metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--backbone", default="test_resnet.r160_in1k")
    options = parser.parse_args()
    console.quiet = True
    print(f"Runs of {options.runs} with p < 0.05, and the mean held-out accuracy (chance is 0.333):")
    for name, scenario in SCENARIOS.items():
        runs = pd.DataFrame(metrics_of_run(scenario, seed, options.backbone) for seed in range(options.runs))
        alarms = ", ".join(f"{test} {(runs[test] < 0.05).sum()}" for test in TESTS)
        print(f"{name}: {alarms}, accuracy {runs.holdout_accuracy.mean():.3f}", flush=True)


if __name__ == "__main__":
    main()
