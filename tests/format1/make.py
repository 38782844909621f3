"""Writes the models in this folder, and what they predict. Run it with the dem of commit bfa8943."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np

import dem

HERE = Path(__file__).parent
NETWORK = {"name": "test_resnet", "pretrained": False}
TRAINING = {"simulator": {"droplets": 6, "days": 0, "width": 160, "height": 128}}
HANDCRAFTED = {"features": {"glcm": "glcm", "fractal": "fractal", "lbp": "lbp"}, "evaluator": {"repeats": 1}}
STUDIES = {
    "ridge": dem.ClassificationStudy(data=TRAINING, **HANDCRAFTED),
    "forest": dem.ClassificationStudy(
        data=TRAINING | {"pixel_size_um": 2, "exclude": [(0, 0, 20, 20)], "region": "centre"},
        classifier={"forest": {"kind": "forest", "trees": 5}},
        pipelines=["all/forest"],
        **HANDCRAFTED,
    ),
    "nearest": dem.ClassificationStudy(
        data=TRAINING,
        crop={"to": "deposit"},
        classifier={"nearest": {"kind": "nearest", "weighted": True}},
        pipelines=["all/nearest"],
        **HANDCRAFTED,
    ),
    "logistic": dem.ClassificationStudy(
        data={"simulator": TRAINING["simulator"] | {"variants": 2}},
        classifier={"logistic": "logistic"},
        pipelines=["all/logistic"],
        **HANDCRAFTED,
    ),
    "fine_tuned": dem.ClassificationStudy(
        data=TRAINING,
        classifier={"net": {"kind": "fine_tuned", "backbone": NETWORK, "size": 48, "trained_stages": 0}},
        pipelines=["pixels/net"],
        evaluator={"repeats": 1, "folds": 2},
    ),
    "texture": dem.TextureStudy(
        data=TRAINING,
        sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
        model={"backbone": NETWORK, "trained_stages": 0, "epochs": 4, "batch_size": 8, "head_learning_rate": 0.03},
    ),
}
MARKER = '{"format": 1, "digest": "0"}\n'


def recognition(scratch):
    folder = HERE / "recognition"
    folder.mkdir(exist_ok=True)
    truth = np.tile(np.repeat([0, 1, 2], 4), (8, 1))
    np.save(
        folder / "cube.npy", (np.eye(3, 20)[truth] + np.random.default_rng(0).normal(0, 0.2, (8, 12, 20))).astype("f4")
    )
    data = {"cube": "recognition/cube.npy", "rectangles": [(5, 0, 0, 4, 4), (7, 4, 0, 4, 4)]}
    with contextlib.chdir(HERE):
        run = dem.RecognitionStudy(data=data, model={"epochs": 1}).run(scratch / "run", dem.Cache(scratch / "cache"))
    for file in ("model.safetensors", "labels.npy", "config.yaml"):
        shutil.copy(run.folder / file, folder)
    (folder / "run.json").write_text(MARKER)


if __name__ == "__main__":
    (HERE / "images").mkdir(exist_ok=True)
    for index, width in enumerate((160, 160, 200)):
        simulator = dem.DropletSimulator(droplets=1, days=0, width=width, height=128, seed=7)
        (HERE / "images" / f"{index}.jpg").write_bytes(simulator.photograph(index))
    for name, study in STUDIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            cache = dem.Cache(Path(scratch, "cache"))
            folder = study.run(Path(scratch, "run"), cache).folder
            (HERE / name).mkdir(exist_ok=True)
            shutil.copy(folder / "model.safetensors", HERE / name)
            if name == "logistic":
                shutil.copy(folder / "config.yaml", HERE / name)
                (HERE / name / "run.json").write_text(MARKER)
            table = dem.predict_images(folder, HERE / "images", cache, pixel_size_um=2)
            table.to_csv(HERE / name / "predictions.csv", index=False)
    with tempfile.TemporaryDirectory() as scratch:
        recognition(Path(scratch))
