"""Writes the models in this folder, and what they predict. Run it with the dem of commit bfa8943."""

import shutil
import tempfile
from pathlib import Path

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
    "texture": dem.TextureStudy(
        data=TRAINING,
        sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
        model={"backbone": NETWORK, "trained_stages": 0, "epochs": 4, "batch_size": 8, "head_learning_rate": 0.03},
    ),
}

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
            table = dem.predict_images(folder, HERE / "images", cache, pixel_size_um=2)
            table.to_csv(HERE / name / "predictions.csv", index=False)
