"""False alarms, coverage and power by simulation: `python scripts/calibrate.py [PART ...]`.

`tests`, `intervals`, `accuracy` and `regression` run the statistics on each design of tests/designs.py, and `factors`
on those of tests/factorial_designs.py. They print a table in percent. They take the real features from one class of
the urine droplets in DEM_TEST_DATA, and leave those columns out without it.
`power` compares the test with the classical one.
`study` runs the whole texture analysis on simulated droplets, with a small network and small images.
"""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import dem
from dem.data.patches import Patches
from dem.runs import progress
from dem.training.fine_tuner import FineTuner
from dem.training.runner import Runner

CHECKOUT = Path(__file__).parents[1]
sys.path.insert(0, str(CHECKOUT))

from tests import designs, factorial_designs  # noqa: E402
from tests.helpers import analyse  # noqa: E402

SCENARIOS = {
    "equal variants, independent droplets": {"effect": 0, "days": 0},
    "equal variants, day and flask effects": {"effect": 0, "day_effect": 0.5, "flask_effect": 0.5},
    "weak difference, independent droplets": {"effect": 0.25, "days": 0},
    "strong difference, day and flask effects": {"effect": 1, "day_effect": 0.5, "flask_effect": 0.5},
}
TESTS = ["variants_differ_p", "holdout_accuracy_p", "composition_p"]
Real = dict[str, np.ndarray]


def real_features() -> Real:
    """The routine measurements and the mean patch embeddings of 60 droplets of one class."""
    root = Path(os.environ.get("DEM_TEST_DATA", CHECKOUT.parent / "shared" / "data")) / "urine-droplets" / "class0"
    if not root.is_dir():
        return {}
    cache, source = dem.Cache(), dem.ImageSource(root=root)
    with tempfile.TemporaryDirectory() as folder:
        dem.MeasurementStudy(data=source, report=False).run(folder, cache)
        measurements = pd.read_csv(Path(folder, "features.csv")).loc[:, "grey_mean":"lacunarity"].dropna()
    data = Patches(source.load(source.files(cache), cache), dem.Preparation(), dem.PatchSampler(), cache)
    tuner = FineTuner(dem.PseudoLabelClustering(views=1), data.pixels, Runner(dem.TrainerConfig(), cache))
    embeddings = pd.DataFrame(tuner.embeddings).groupby(data.table.image).mean().to_numpy(float)
    axes, lengths, _ = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)  # the same distances
    return {"measurements": (measurements / measurements.std()).to_numpy(), "embeddings": axes * lengths}


def one_column(values: np.ndarray, rng: np.random.Generator) -> Callable:
    return designs.resampled(values[:, [rng.integers(values.shape[1])]])


def tests(experiment: designs.Experiment, real: Real, rng: np.random.Generator) -> dict:
    row = {
        "1 normal": designs.alarm(experiment, designs.normal(1), rng),
        "64 normal": designs.alarm(experiment, designs.normal(64), rng),
        "14 normal, adjusted": designs.measure_alarm(experiment, designs.normal(14), rng),
    }
    # A classifier can rightly tell labels apart by their spread, and vaq gives no p where its split shares groups.
    if experiment.spread == 1 and not experiment.design.over_groups:
        row["accuracy"] = designs.patch_accuracy(experiment, rng, skill=0)[1]
    if real:
        row["1 real"] = designs.alarm(experiment, one_column(real["measurements"], rng), rng)
        row["real embedding"] = designs.alarm(experiment, designs.resampled(real["embeddings"]), rng)
        row["14 real, adjusted"] = designs.measure_alarm(experiment, designs.resampled(real["measurements"]), rng)
    return row


def intervals(experiment: designs.Experiment, real: Real, rng: np.random.Generator) -> dict:
    lcfd = designs.resampled(real["measurements"][:, [9]]) if real else designs.normal(1)
    mean, distance = designs.lcfd_covers(experiment, lcfd, rng)
    row = {"contrast": designs.contrast_covers(experiment, designs.normal(1), rng)}
    if real:
        row["real contrast"] = designs.contrast_covers(experiment, one_column(real["measurements"], rng), rng)
    return row | {
        "mean LCFD": mean,
        "K-S D": distance,
        "share": designs.share_covers(experiment, rng),
        "patch accuracy": designs.patch_accuracy(experiment, rng, skill=rng.choice([1, 4]))[0],
    }


def accuracy(experiment: designs.Experiment, real: Real, rng: np.random.Generator) -> dict:
    population = designs.resampled(real["embeddings"]) if real and rng.random() < 0.5 else designs.normal(120)
    bias, covers, above, single, apart = designs.classification(experiment, population, rng)
    row = {"bias": bias, "above chance": above, "pairs": apart, "best covers": covers, "one covers": single}
    if experiment.spread != 1:  # the labels then really differ
        del row["above chance"], row["pairs"]
    bias, covers, _, single, _ = designs.classification(experiment, designs.normal(120), rng, effect=0.5)
    return row | {"bias with an effect": bias, "best covers it": covers, "one covers it": single}


def regression(experiment: designs.Experiment, real: Real, rng: np.random.Generator) -> dict:
    population = designs.resampled(real["embeddings"]) if real and rng.random() < 0.5 else designs.normal(120)
    error, covered, _ = designs.regression(experiment, population, rng, effect=rng.choice([1, 3]))
    row = {"the error's interval covers": error, "prediction intervals cover": covered}
    if experiment.spread == 1:
        row["better than guessing"] = designs.regression(experiment, population, rng, effect=0)[2]
    return row


def factors(experiment: factorial_designs.TwoFactors, real: Real, rng: np.random.Generator) -> dict:
    """Each draw takes one kind of numbers."""
    kinds = [(designs.normal(1), True), (designs.normal(64), True)]
    if real:
        kinds += [(one_column(real["measurements"], rng), True), (designs.resampled(real["embeddings"]), True)]
        kinds += [(designs.resampled(real["measurements"]), False)]
    population, together = kinds[rng.integers(len(kinds))]
    return factorial_designs.alarms(experiment, population, rng, together)


def grid(part: Callable, draws: int, only: str) -> pd.DataFrame:
    experiments = factorial_designs.EXPERIMENTS if part is factors else designs.EXPERIMENTS

    def rates(name: str, real: Real) -> pd.Series:
        rng = np.random.default_rng(0)
        return 100 * pd.DataFrame(part(experiments[name], real, rng) for _ in range(draws)).astype(float).mean()

    names, real = [name for name in experiments if re.search(only, name)], real_features()
    return pd.DataFrame(Parallel(-1)(delayed(rates)(name, real) for name in names), names)


def power(draws: int, only: str) -> pd.DataFrame:
    """With normal numbers, and an effect in the first or the last label. Crossed designs have no classical test."""
    rows = {}
    for name, experiment in designs.EXPERIMENTS.items():
        design = experiment.design
        if re.search(only, name) and design.can_tell and design.across is None:
            ends = (0, design.label.max())
            first, last = (designs.powers(experiment, label, 5 * draws, np.random.default_rng(0)) for label in ends)
            rows[name] = *first, *last[1:]
    columns = ["its false alarms", "classical, first", "ours, first", "classical, last", "ours, last"]
    return 100 * pd.DataFrame.from_dict(rows, "index", columns=columns)


def metrics_of_run(scenario: dict, seed: int, backbone: str) -> dict:
    progress.console.quiet = True
    study = dem.TextureStudy(
        seed=seed,
        data={"simulator": {"droplets": 16, "width": 160, "height": 128, "seed": seed, **scenario}},
        sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
        model={"backbone": {"name": backbone}, "epochs": 3, "views": 1},
        evaluator={"permutations": 999, "resamples": 50},
    )
    with tempfile.TemporaryDirectory() as folder:
        cache = dem.Cache(folder)
        return analyse(study, cache).metrics


def study(runs: int, backbone: str, only: str) -> pd.DataFrame:
    rows = {}
    for name in (name for name in SCENARIOS if re.search(only, name)):
        jobs = (delayed(metrics_of_run)(SCENARIOS[name], seed, backbone) for seed in range(runs))
        table = pd.DataFrame(Parallel(-1)(jobs))
        rows[name] = dict(100 * (table[TESTS] < 0.05).mean(), holdout_accuracy=100 * table.holdout_accuracy.mean())
    return pd.DataFrame(rows).T


def main() -> None:
    parts = {"tests": tests, "intervals": intervals, "accuracy": accuracy, "regression": regression, "factors": factors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts, "power", "study"])
    parser.add_argument("--draws", type=int, default=1000, help="of each design")
    parser.add_argument("--runs", type=int, default=100, help="of each row of `study`")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--backbone", default="test_resnet.r160_in1k")
    options = parser.parse_args()
    progress.console.quiet = True
    for part in options.parts:
        if part == "study":
            table = study(options.runs, options.backbone, options.only)
        elif part == "power":
            table = power(options.draws, options.only)
        else:
            table = grid(parts[part], options.draws, options.only)
        print(f"\n| {part} | {' | '.join(table.columns)} |\n{'|---' * (1 + table.shape[1])}|")
        for name, row in table.iterrows():
            print(f"| {name} | {' | '.join('–' if np.isnan(rate) else f'{rate:.1f}' for rate in row)} |", flush=True)


if __name__ == "__main__":
    main()
