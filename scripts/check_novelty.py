"""How well `unlike_training` finds a class that was left out of training: `python scripts/check_novelty.py`.

Each class of a set is left out in turn, with each quarter of the known classes. The real sets are in DEM_TEST_DATA.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import dem
from dem.data.patches import Patches
from dem.data.specimens import Cropping, Specimens
from dem.data.splits import hold_out
from dem.estimators.novelty import Novelty
from dem.runs.progress import console
from dem.studies.classification.inputs import Inputs
from dem.studies.texture.model import droplet_values
from dem.training.extraction import extract
from dem.training.fine_tuner import FineTuner
from dem.training.runner import Runner

DATA = Path(os.environ.get("DEM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SETS = {
    "salts, 4 mixtures": {"root": DATA / "coffee-ring-salts"},
    "salts, 12 classes": {"manifest": DATA / "coffee-ring-salts-12.csv"},
    "urine": {"root": DATA / "urine-droplets"},
    "simulated droplets": {},
}


def flagged(values: np.ndarray, family: np.ndarray, labels: np.ndarray) -> str:
    rates, rng = [], np.random.default_rng(0)
    for unknown in np.unique(labels):
        known = np.flatnonzero(labels != unknown)
        for test in hold_out(labels[known], known, 0.25, rng, first_has_all=False):
            rows = known[~test]
            novelty = Novelty.fit(values[rows], family, labels[rows], rows, seed=0)
            rates.append([(novelty(values[new]) > 1).mean() for new in (labels == unknown, known[test])])
    return "{:.0%} of the unknown class and {:.0%} of the known".format(*np.mean(rates, axis=0))


def main() -> None:
    console.quiet, cache, hardware = True, dem.Cache(), dem.TrainerConfig()
    for name, settings in SETS.items():
        source, preparation = dem.ImageSource(**settings), dem.Preparation()
        images = source.load(source.files(cache), cache, keep_inside=dem.ClassificationStudy().keeps_inside)
        labels = pd.factorize(images.table.label)[0]
        specimens = Specimens.of(images, preparation, Cropping(), cache)
        features = extract(specimens, dem.ClassificationStudy().features, Runner(hardware, cache))
        inputs = Inputs.of_features(features.values())
        print(f"{name}, classify: {flagged(inputs.values, inputs.family, labels)}")
        data = Patches(source.load(source.files(cache), cache), preparation, dem.PatchSampler(), cache)
        tuner = FineTuner(dem.PseudoLabelClustering(views=1), data.pixels, Runner(hardware, cache))
        print(f"{name}, vaq: {flagged(*droplet_values(data, tuner), labels[data.counts > 0])}", flush=True)


if __name__ == "__main__":
    main()
