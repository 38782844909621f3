"""Small configurations, and ways to run them."""

import runpy
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image

import dem
from dem.config.building import build
from dem.config.invocation import Invocation
from dem.studies.texture import analysis
from dem.training.runner import Runner

TINY_NETWORK = {"name": "test_resnet", "pretrained": False}
TINY_TEXTURE = {
    "sampling": {"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
    "model": {"backbone": TINY_NETWORK, "epochs": 6, "batch_size": 8, "head_learning_rate": 0.03},
    "evaluator": {"permutations": 999, "resamples": 100},
}


def overrides(settings, prefix=""):
    """Nested settings as command-line arguments."""
    return [
        argument
        for key, value in settings.items()
        for argument in (overrides(value, f"{prefix}{key}.") if isinstance(value, dict) else [f"{prefix}{key}={value}"])
    ]


def command(name, *arguments):
    """`python -m dem.NAME ...` in this process, which saves importing torch again. An error is a SystemExit."""
    with patch.object(sys, "argv", [name, *map(str, arguments)]):
        runpy.run_module(f"dem.{name}", run_name="__main__")


def tiny_study(**changes):
    settings = {
        key: TINY_TEXTURE.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }
    return dem.TextureStudy(**TINY_TEXTURE | settings)


def study_of(*words):
    return build(Invocation.parse("train", list(words)).compose())


def analyse(study, cache):
    images = study.data.load(study.data.files(cache), cache)
    return analysis.analyse(study, images, Runner(study.trainer, cache, study.seed))


def load(cache, **source):
    source = dem.ImageSource(**source)
    return source.load(source.files(cache), cache)


def noise(seed, shape=(64, 64)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def save_set(folder, images, ending=".png"):
    """The images take turns as the labels A and B."""
    for number, pixels in enumerate(images):
        save(folder / "AB"[number % 2] / f"{number:02}{ending}", pixels)
    return folder


def measure_table(cache, scratch, features=("intensity", "glcm", "fractal"), **data):
    """The table of `dem.measure`, indexed by each path without its ending."""
    study = dem.MeasurementStudy(data=data, features={name: name for name in features}, report=False)
    table = pd.read_csv(study.run(cache=cache, parent=scratch / "runs").folder / "features.csv", dtype={"label": str})
    return table.set_index(table.path.str.rpartition(".")[0]).sort_index()
