"""A user's features, classifiers and config files. test_commands.py runs the examples of docs/extending.md."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import dem
from dem.cli import run_study
from dem.config.invocation import Invocation
from dem.estimators.classifiers import ClassifierAdapter
from dem.features.border import Border
from dem.features.presets import FAMILIES
from dem.runs.folder import Run, open_run
from dem.storage.model_file import read_model, write_model
from dem.studies.model import Model
from tests.helpers import command, noise, save, study_of

pytestmark = pytest.mark.usefixtures("blank_figures")

FEATURES = """
from pathlib import Path
Path("imported").touch()

def level(image, above=60):
    return {"mean": image.mean(), "share": (image > above).mean() * 1}
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes the module `mine` into the working folder, as a new process would find it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source=FEATURES):
        (tmp_path / "mine.py").write_text(source)
        (tmp_path / "imported").unlink(missing_ok=True)
        sys.modules.pop("mine", None)

    write()
    yield write
    sys.modules.pop("mine", None)


def measured(root, folder, cache, **families):
    study = dem.MeasurementStudy(data={"root": root, "region": "image"}, features=families, report=False)
    return pd.read_csv(study.run(cache=cache, parent=folder).folder / "features.csv")


def test_a_function_gives_its_columns_and_an_edit_gives_new_numbers(mine, droplets, tmp_path, cache):
    own = {"function": "mine.level", "above": 80}
    table = measured(droplets / "A", tmp_path, cache, own=own)
    images = [dem.read_image(droplets / "A" / path) for path in table.path]
    np.testing.assert_allclose(table[["mean", "share"]], [(image.mean(), (image > 80).mean()) for image in images])
    mine(FEATURES.replace("* 1", "* 2"))
    np.testing.assert_allclose(measured(droplets / "A", tmp_path, cache, own=own).share, 2 * table.share)


def test_a_function_can_spoil_no_other_family_and_no_column(droplets, tmp_path, cache):
    def wipe(image):
        image[:] = 0
        return {"label": 1, "exposure": np.inf}

    table = measured(droplets / "A", tmp_path, cache, wipe=wipe, own=lambda image: {"top": image.max()})
    assert (table.top > 100).all()
    assert (table.wipe_label == 1).all()
    assert table.wipe_exposure.isna().all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: 1 / 0, r"features.own on \d.jpg failed in .*test_own_methods.py, line \d+: ZeroDivisionError"),
        (lambda image: image.mean(), "must return a dict of numbers"),
        (lambda image: {"rows": image.mean(axis=0)}, "'rows' must be one number"),
        (lambda image: {"kind": "round"}, "'kind' must be one number"),
        (lambda image: {f"sum {image.sum()}": 1}, "only some images have the column"),
    ],
)
def test_a_faulty_function_is_named(function, message, droplets, tmp_path, cache):
    with pytest.raises(dem.DemError, match=message):
        measured(droplets / "A", tmp_path, cache, own=function)


def test_a_model_imports_only_what_is_trusted_and_notices_an_edit(mine, droplets, tmp_path, cache):
    features = {"own": {"function": "mine.level"}, "glcm": "glcm"}
    study = dem.ClassificationStudy(
        data={"root": droplets}, features=features, classifier={"svm": SVC(C=10)}, pipelines=["all/svm"]
    )
    run = study.run(tmp_path / "run", cache).folder
    mine()
    with pytest.raises(dem.DemError, match=r"trust=\[mine\]"):
        dem.predict_images(run, droplets, cache)
    assert not (tmp_path / "imported").exists()
    table = dem.predict_images(run, droplets, cache, trust=["mine"])
    assert (table.prediction == table.label).mean() > 0.8

    mine(FEATURES.replace('"mean": image.mean(), ', "").replace("* 1}", '* 1, "mean": image.mean()}'))
    pd.testing.assert_frame_equal(dem.predict_images(run, droplets, cache, trust=["mine"]), table)
    mine(FEATURES.replace("60", "70"))
    with pytest.raises(dem.DemError, match="gives other numbers"):
        dem.predict_images(run, droplets, cache, trust=["mine"])


def test_a_regressor_is_no_classifier():
    with pytest.raises(dem.DemError, match="SVR is no classifier"):
        ClassifierAdapter(SVR()).fit(np.eye(4), np.arange(4) % 2)


def test_the_border_is_that_of_the_whole_image_in_prediction_too(tmp_path, cache):
    y, x = np.ogrid[-100:100, -100:100]
    for index in range(12):
        pixels = np.where(np.hypot(y, x) < 40, noise(index, (200, 200)) // 2 + 128, noise(index, (200, 200)) // 64)
        pixels[np.hypot(y, x) > 105] += 12 * (index % 2)
        save(tmp_path / "data" / "AB"[index % 2] / f"{index}.png", pixels)
    settings = {"crop": {"to": "deposit"}, "features": {"border": Border()}, "evaluator": {"repeats": 1}}
    run = dem.ClassificationStudy(data={"root": tmp_path / "data"}, **settings).run(tmp_path / "run", cache).folder
    assert Model.load(run).crop.to == "deposit"
    table = dem.predict_images(run, tmp_path / "data", cache)
    assert (table.prediction == table.label).all()


@pytest.mark.parametrize(
    "text",
    [
        "experiment: stains\nseed: 4\nfeatures: [colour, lbp]\n",
        "defaults:\n  - experiment: stains\n  - features: [colour, lbp]\nseed: 4\n",
        "defaults:\n  - train\n  - override /experiment: stains\n  - override /features: [colour, lbp]\nseed: 4\n",
        "defaults:\n  - /experiment/stains\n  - override /features: [colour, lbp]\nseed: 4\n",
    ],
)
def test_a_users_file_means_what_the_command_line_would(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Läufe (1)").mkdir()
    (tmp_path / "Läufe (1)/train.yaml" if "- train" not in text else tmp_path / "Läufe (1)/mine.yaml").write_text(text)
    name = next(tmp_path.glob("*/*.yaml")).name
    expected = study_of("experiment=stains", "seed=4", "features=[colour,lbp]", "crop.margin=0.2")
    assert study_of("--config-path", "Läufe (1)", "--config-name", name, "crop.margin=0.2") == expected
    words = Invocation.parse("train", ["-cp", "Läufe (1)", "-cn", name, "crop.margin=0.2"]).words()
    assert study_of(*words) == expected


def test_a_runs_config_runs_again_from_any_folder_and_returns_its_metric(droplets, tmp_path, cache, monkeypatch):
    monkeypatch.chdir(droplets.parent)
    pipeline = make_pipeline(SelectKBest(k=3), SVC(C=3))
    settings = {"features": {"lbp": "lbp"}, "classifier": {"svm": pipeline}, "pipelines": ["all/svm"]}
    first = dem.ClassificationStudy(data={"root": droplets.name}, **settings).run(tmp_path / "first", cache)
    monkeypatch.chdir(tmp_path)
    words = ["--config-path", "first", "--config-name", "config", "output_dir=again", f"cache_dir={cache.folder}"]
    assert run_study(Invocation.parse("train", words).compose()) == first.metrics["accuracy"]
    assert (tmp_path / "again/held_out.csv").read_text() == (first.folder / "held_out.csv").read_text()


@pytest.mark.parametrize("experiment", ["vaq", "compare", "stains", "lysozyme", "crystals", "spm"])
def test_the_config_of_each_experiment_holds_all_of_it(experiment, tmp_path, cache):
    text = "data.dataset" if experiment == "spm" else "data.control"
    study = study_of(f"experiment={experiment}", "seed=2", f"{text}=1e3")
    with open_run(Run(tmp_path, cache, {}), "", study.config()):
        pass
    assert study_of("--config-path", str(tmp_path)) == study


def test_a_sweep_over_a_users_file_names_each_jobs_pipeline(droplets, tmp_path, cache):
    lines = ["experiment: classify", "features: [lbp, glcm]", "pipelines: [each/ridge]", f"data: {{root: {droplets}}}"]
    sweep = "hydra: {mode: MULTIRUN, sweeper: {params: {keep: 'lbp/ridge,glcm/ridge'}}}"
    (tmp_path / "mine.yaml").write_text("\n".join([*lines, sweep]))
    command("train", "-cp", tmp_path, "-cn", "mine", f"output_dir={tmp_path / 'run'}", f"cache_dir={cache.folder}")
    for table in ("jobs", "sweep"):
        assert pd.read_csv(tmp_path / f"run/{table}.csv").pipeline.tolist() == ["lbp/ridge", "glcm/ridge"]
    assert "which kept glcm/ridge" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "part",
    [
        {"network": {"module": "mine.level"}},
        {"network": {"module": "builtins.print"}},
        {"features": {"own": {"function": {"_target_": "hydra.utils.get_object", "_args_": ["mine.level"]}}}},
        {"features": {"own": {"function": {"_target_": "hydra.utils.get_method", "path": "mine.level"}}}},
        {"features": {"own": {"_target_": "mine.level"}}},
    ],
)
def test_no_spelling_of_a_path_gets_past_trust(part, mine, tmp_path):
    kind, content = read_model(Path(__file__).parents[1] / "format1/ridge")
    write_model(tmp_path, kind, content | part)
    with pytest.raises(dem.DemError, match="trust="):
        Model.load(tmp_path)
    assert not (tmp_path / "imported").exists()


def test_the_groups_of_a_network_reach_the_fine_tuned_classifier():
    network = study_of("experiment=compare", "backbone=dinov2", "optimizer=sgd").classifier["fine_tuned"]
    assert (network.backbone, network.optimizer.name) == (study_of("backbone=dinov2").model.backbone, "torch.optim.SGD")
    assert study_of("optimizer=default", "trainer=default") == study_of()
    with pytest.raises(dem.DemError, match="trains no network"):
        study_of("experiment=classify", "backbone=dinov2")


def test_files_build_on_each_other_and_a_users_experiment_takes_the_protocol(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\ndefaults: [vaq, _self_]\nseed: 3")
    (tmp_path / "base.yaml").write_text(
        "experiment: mine\nmodel.epochs: 2\ncallbacks: [{_target_: pytorch_lightning.Callback}]"
    )
    (tmp_path / "more.yaml").write_text("defaults: [base, _self_]\nmodel: {batch_size: 4}")
    study = study_of("-cp", str(tmp_path), "-cn", "more", "protocol=paper", "logger=false")
    assert (study.seed, study.model.epochs, study.model.batch_size, study.model.split) == (3, 2, 4, "patch")
    assert (len(study.callbacks), study.logger) == (1, {})


def test_a_runs_config_takes_the_options_of_groups(tmp_path, cache):
    with open_run(Run(tmp_path, cache, {}), "", study_of().config()):
        pass
    options = "features=[lbp]", "logger=csv", "optimizer=sgd", "trainer=fast_gpu", "callbacks=early_stopping"
    assert study_of("-cp", str(tmp_path), *options) == study_of(*options)
    with pytest.raises(dem.DemError, match="protocol cannot change it"):
        study_of("-cp", str(tmp_path), "+protocol=paper")


def test_the_fine_scale_follows_the_backbone_of_the_coarse_one():
    features = study_of("experiment=classify", "features.densenet_texture.backbone.weights=w.pt").features
    assert (
        features["densenet_detail"].backbone == features["densenet_texture"].backbone != FAMILIES["densenet"].backbone
    )
    alone = study_of("experiment=classify", "features=[densenet_detail]").features
    assert alone == {"densenet_detail": FAMILIES["densenet_detail"]}
