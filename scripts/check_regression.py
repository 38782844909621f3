"""`regress` beside scikit-learn's ridge on frozen networks, on the same folds; and its intervals on new data.

    python scripts/check_regression.py [--seeds 1 2]

The salts are taken from DEM_TEST_DATA. Their new data are a fifth that is left out in turn, and the simulator's come
from another seed.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dem
from dem.data.specimens import Specimens
from dem.features.presets import families
from dem.runs.progress import console
from dem.statistics.design import Design
from dem.training.extraction import extract
from dem.training.runner import Runner

SALTS = Path(os.environ.get("DEM_TEST_DATA", "../shared/data")).absolute() / "coffee-ring-salts"
PEERS = families("densenet", "dinov2", "convnext")
CACHE = dem.Cache()


def run(table: pd.DataFrame, folder: Path) -> tuple[dem.RegressionStudy, Path, dict]:
    folder = Path(tempfile.mkdtemp(dir=folder))
    table.to_csv(folder / "table.csv", index=False)
    study = dem.RegressionStudy(data={"manifest": folder / "table.csv"}, pipelines=["all/ridge"])
    return study, folder / "run", study.run(folder / "run", CACHE).metrics


def peer_errors(study: dem.RegressionStudy) -> dict[str, float]:
    images = study.data.load(study.data.files(CACHE), CACHE, keep_inside=False)
    truth, folds = images.table.label.astype(float).to_numpy(), study.evaluator.split(Design.of(images.table))
    errors = {}
    for name, features in extract(
        Specimens.whole(images, study.preparation), PEERS, Runner(study.trainer, CACHE)
    ).items():
        ridge, X = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 15))), features.values.astype(float)
        misses = [ridge.fit(X[f.training], truth[f.training]).predict(X[f.test]) - truth[f.test] for f in folds]
        errors[name] = np.abs(np.concatenate(misses)).mean()
    return errors


def applied(model: Path, table: pd.DataFrame) -> pd.DataFrame:
    table.to_csv(model.with_name("new.csv"), index=False)
    new = dem.predict_images(model, cache=CACHE, manifest=model.with_name("new.csv"))
    return new.assign(covered=new.label.astype(float).between(new.low, new.high))


def report(name: str, table: pd.DataFrame, new: pd.DataFrame | None, folder: Path) -> None:
    study, model, metrics = run(table, folder)
    if new is None:
        parts = [np.arange(len(table)) % 5 == part for part in range(5)]
        results = pd.concat(applied(run(table[~part], folder)[1], table[part]) for part in parts)
    else:
        results = applied(model, new)
    errors = [metrics["mae"], *peer_errors(study).values(), metrics["mae_of_mean"]]
    shares = f"{100 * results.covered.mean():.0f} | {100 * results.unlike_training.mean():.0f}"
    print(f"| {name} | {' | '.join(f'{error:.3g}' for error in errors)} | {shares} |", flush=True)


def simulated(seed: int) -> pd.DataFrame:
    files = dem.DoseSimulator(seed=seed).files(CACHE)
    return pd.DataFrame({"path": files.file, "label": files.label.str.removesuffix(" mM"), "day": files.day})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    seeds, console.quiet = parser.parse_args().seeds, True
    print(f"| data | `regress` | {' | '.join(PEERS)} | the mean | covered, % | flagged, % |\n{'|---' * 8}|")
    with tempfile.TemporaryDirectory() as scratch:
        if files := sorted(SALTS.glob("*/*.jpg")):
            millimolar = np.array([float(file.name.split("_")[-2].removesuffix("mM")) for file in files])
            for name, label in {"salts, mM": millimolar, "salts, log₂ mM": np.log2(millimolar)}.items():
                report(name, pd.DataFrame({"path": files, "label": label}), None, Path(scratch))
        for seed in seeds:
            new = pd.concat(simulated(other) for other in {*seeds, max(seeds) + 1} - {seed})
            report(f"simulated, seed {seed}, mM", simulated(seed), new, Path(scratch))


if __name__ == "__main__":
    main()
