import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import dem
from dem.runs.lazy_config import imports_in
from dem.storage.model_file import read_model, write_model
from tests.helpers import command, study_of

RELEASED = Path(__file__).parents[1] / "format1"
FORMAT_2 = RELEASED.with_name("format2")
IMAGE_MODELS = sorted(file.parent for file in RELEASED.parent.glob("format*/*/predictions.csv"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folder", IMAGE_MODELS, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_a_released_model_predicts_as_it_did(folder, cache):
    expected = pd.read_csv(folder / "predictions.csv", keep_default_na=False)
    table = dem.predict_images(folder, RELEASED / "images", cache, pixel_size_um=2)
    assert set(table.pop("droplet")) == {""}  # a column that those releases did not have
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-3, atol=1e-4)


def zero(path, name):
    with safe_open(path, "numpy") as file:
        arrays, metadata = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
    save_file(arrays | {name: np.zeros_like(arrays[name])}, path, metadata)


def test_zeroed_weights_of_format_1_are_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "ridge", tmp_path / "run")
    zero(folder / "model.safetensors", "classifier/weights")
    with pytest.raises(dem.DemError, match=r"model\.safetensors cannot be read .*all zero"):
        read_model(folder)


def test_any_damage_to_a_model_or_its_network_is_refused(tmp_path):
    save_file({"layer": np.ones((3, 3))}, tmp_path / "network.safetensors")
    facts = {"backbone": {"name": "test_resnet", "weights": tmp_path / "network.safetensors"}}
    write_model(tmp_path / "run", "texture", facts | {"head": {"bias": np.ones(3)}})
    weights = read_model(tmp_path / "run")[1]["backbone"]["weights"]
    for path, name in ((weights, "layer"), (tmp_path / "run/model.safetensors", "head/bias")):
        zero(path, name)
        with pytest.raises(dem.DemError, match=f"{path.name} is damaged: its checksum"):
            read_model(tmp_path / "run")


def test_only_a_failed_checksum_is_called_damage(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "forest", tmp_path / "run")
    (folder / "classifier.skops").unlink()
    with pytest.raises(dem.DemError, match=r"classifier\.skops is missing"):
        read_model(folder)
    save_file({"layer": np.ones(3)}, folder / "model.safetensors", {"by": "another program"})
    with pytest.raises(dem.DemError, match="cannot be read as a model") as refusal:
        read_model(folder)
    assert "damaged" not in str(refusal.value).replace(str(folder), "")


@pytest.mark.parametrize("folder", [RELEASED / "recognition", FORMAT_2 / "recognition"], ids=["format1", "format2"])
def test_a_released_recogniser_maps_as_it_did(folder, tmp_path, cache):
    data = f"data.cube={RELEASED / 'recognition/cube.npy'}"
    command("predict", f"run={folder}", data, f"output_dir={tmp_path}", f"cache_dir={cache.folder}")
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), np.load(folder / "labels.npy"))
    from_python = dem.load_model(folder).predict(RELEASED / "recognition/cube.npy")
    np.testing.assert_array_equal(from_python, np.load(folder / "labels.npy"))


@pytest.mark.parametrize(("name", "study"), [("logistic", "ClassificationStudy"), ("recognition", "RecognitionStudy")])
def test_a_config_of_format_1_builds_its_study(name, study):
    built = study_of("--config-path", str(RELEASED / name))
    assert type(built).__name__ == study
    assert name == "recognition" or (list(built.features), built.data.region) == (["glcm", "fractal", "lbp"], "image")


def test_a_config_of_format_2_builds_its_study_with_lightnings_keys(tmp_path):
    config = {
        "_target_": "dem.studies.texture.TextureStudy",
        "trainer": {"accelerator": "cpu", "nodes": 2, "bf16": True, "resident": True, "fused": False},
        "model": {"augmentation": {"_target_": "dem.data.views.flips_and_gamma"}},
    }
    (tmp_path / "copy.yaml").write_text(json.dumps(config))
    expected = dem.TextureStudy(trainer={"accelerator": "cpu", "num_nodes": 2, "precision": "bf16-mixed"})
    assert study_of("--config-path", str(tmp_path), "--config-name", "copy") == expected


@pytest.mark.parametrize("experiment", ["vaq", "compare", "regress", "spm"])
def test_stored_settings_name_only_what_is_public(experiment):
    named = [path for path in imports_in(study_of(f"experiment={experiment}").config()) if path.startswith("dem.")]
    assert named
    assert {path.removeprefix("dem.") for path in named} <= set(dem.__all__)
