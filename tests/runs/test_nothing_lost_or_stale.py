"""Running a command again deletes nothing of a user's, and reuses no result of a user's code."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.profilers import SimpleProfiler
from sklearn.dummy import DummyClassifier
from torch import nn

import dem
from tests.helpers import tiny_study

pytestmark = pytest.mark.usefixtures("blank_figures")

OWN_FILES = ["csv/mine.csv", "csv/old/metrics.csv", "tensorboard/notes.txt", "tensorboard/events.out.tfevents.1.lab"]


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_users_files_among_the_logs_stay(was_killed, droplets, tmp_path, cache, recwarn):
    study = dem.ClassificationStudy(data={"root": droplets}, features={"lbp": "lbp"}, logger=["tensorboard", "csv"])
    run = study.run(tmp_path, cache).folder
    for name in OWN_FILES:
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text("mine")
    for _ in range(2):
        (run / "report.html").unlink()
        study.run(tmp_path, cache)
        if was_killed:  # it then knows only what was there when it started
            marker = json.loads((run / "run.json").read_text())
            del marker["logs"]
            (run / "run.json").write_text(json.dumps(marker | {"other_logs": OWN_FILES[-1:]}))
    assert [(run / name).read_text() for name in OWN_FILES] == ["mine"] * 4
    assert len(list(run.glob("tensorboard/events*"))) == 2
    assert not [warning for warning in recwarn if "deleted" in str(warning.message)]


def setting():
    """Read in a way that no key could follow."""
    return float(Path("setting.txt").read_text())


def level(image):
    return {"level": setting()}


class Constant(dem.NetworkFamily):
    def columns(self):
        return ["level"]

    def measure(self, picture):
        return np.float32([setting()])

    def network(self):
        return nn.Identity()


class Stubborn(DummyClassifier):
    def predict(self, X):
        return np.full(len(X), int(setting()))


class Smoothed(dem.PatchClassifier):
    def loss(self, logits, labels):
        return nn.functional.cross_entropy(logits, labels * int(setting()))


@pytest.fixture
def before_and_after(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def tables(study, name):
        for value in "01":
            Path("setting.txt").write_text(value)
            yield pd.read_csv(study.run("run", cache).folder / name)

    return lambda study, name: list(tables(study, name))


@pytest.mark.parametrize("family", [level, Constant], ids=["function", "network"])
def test_a_users_family_is_measured_again(family, droplets, before_and_after):
    study = dem.MeasurementStudy(data={"root": droplets}, features={"mine": family}, report=False)
    assert [set(table.level) for table in before_and_after(study, "features.csv")] == [{0}, {1}]


def test_a_users_estimator_is_fitted_again(droplets, before_and_after):
    settings = {"features": {"lbp": "lbp"}, "classifier": {"own": Stubborn()}, "pipelines": ["all/own"]}
    study = dem.ClassificationStudy(data={"root": droplets}, **settings)
    assert [set(table.prediction) for table in before_and_after(study, "held_out.csv")] == [{"A"}, {"B"}]


def test_a_users_module_is_trained_again(droplets, before_and_after):
    study = tiny_study(data={"root": droplets}, model={"module": Smoothed}, features={})
    before, after = before_and_after(study, "patches.csv")
    assert (before.cluster != after.cluster).mean() > 0.2


def test_a_run_with_a_users_code_leaves_the_last_ones_results_alone(droplets, tmp_path, cache):
    def run(value):
        features = {"mine": lambda image: {"level": value}}
        study = dem.MeasurementStudy(data={"root": droplets}, features=features, report=False)
        return study.run(cache=cache, parent=tmp_path).folder

    folders = [run(value) for value in (1, 2, 3)]
    assert [set(pd.read_csv(folder / "features.csv").level) for folder in folders] == [{1}, {2}, {3}]


@pytest.mark.parametrize(
    ("settings", "is_users"),
    [
        ({}, False),
        ({"model": {"optimizer": torch.optim.SGD}, "trainer": {"max_epochs": 2}}, False),
        ({"model": {"module": Smoothed}}, True),
        ({"model": {"module": f"{__name__}.Smoothed"}}, True),
        ({"model": {"optimizer": partial(torch.optim.SGD, momentum=0.5)}}, True),
        ({"trainer": {"profiler": SimpleProfiler()}}, True),
        ({"features": {"mine": level}}, True),
        ({"features": {"mine": Constant}}, True),
    ],
)
def test_code_and_objects_of_a_users_are_noticed_in_any_place(settings, is_users):
    assert dem.TextureStudy(**settings).runs_users_code == is_users
