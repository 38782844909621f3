import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import dem
from dem.models.store import read_model, write_model
from tests.helpers import command, study_of

RELEASED = Path(__file__).parent / "format1"


@pytest.mark.parametrize("name", ["ridge", "logistic", "forest", "nearest", "fine_tuned", "texture"])
def test_a_model_of_format_1_predicts_as_it_did(name, cache):
    expected = pd.read_csv(RELEASED / name / "predictions.csv", keep_default_na=False)
    table = dem.predict_images(RELEASED / name, RELEASED / "images", cache, pixel_size_um=2)
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-3, atol=1e-4)


def zero(path, name):
    with safe_open(path, "numpy") as file:
        arrays, metadata = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
    save_file(arrays | {name: np.zeros_like(arrays[name])}, path, metadata)


def test_zeroed_weights_of_format_1_are_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "ridge", tmp_path / "run")
    zero(folder / "model.safetensors", "classifier/weights")
    with pytest.raises(dem.DemError, match=r"model\.safetensors is damaged"):
        read_model(folder)


def test_any_damage_to_a_model_or_its_network_is_refused(tmp_path):
    save_file({"layer": np.ones((3, 3))}, tmp_path / "network.safetensors")
    facts = {"backbone": {"name": "test_resnet", "weights": tmp_path / "network.safetensors"}}
    write_model(tmp_path / "run", "texture", facts | {"head": {"bias": np.ones(3)}})
    weights = read_model(tmp_path / "run")[1]["backbone"]["weights"]
    for path, name in ((weights, "layer"), (tmp_path / "run/model.safetensors", "head/bias")):
        zero(path, name)
        with pytest.raises(dem.DemError, match=f"{path.name} is.* damaged"):
            read_model(tmp_path / "run")


def test_a_recogniser_of_format_1_maps_as_it_did(tmp_path, cache):
    data = f"data.cube={RELEASED / 'recognition/cube.npy'}"
    command("predict", f"run={RELEASED / 'recognition'}", data, f"output_dir={tmp_path}", f"cache_dir={cache.folder}")
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), np.load(RELEASED / "recognition/labels.npy"))


@pytest.mark.parametrize(("name", "study"), [("logistic", "ClassificationStudy"), ("recognition", "RecognitionStudy")])
def test_a_config_of_format_1_builds_its_study(name, study):
    built = study_of("--config-path", str(RELEASED / name))
    assert type(built).__name__ == study
    assert name == "recognition" or (list(built.features), built.data.region) == (["glcm", "fractal", "lbp"], "image")
