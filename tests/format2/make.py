"""Writes the models in this folder, and what they predict. Run it with the dem of commit ade0306 and scikit-learn 1.9.

They predict the images of `../format1`.
"""

import shutil
import tempfile
from pathlib import Path

from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import dem

HERE = Path(__file__).parent
FORMAT_1 = HERE.parent / "format1"
NETWORK = {"name": "test_resnet", "pretrained": False}
SMALL = {"days": 0, "width": 160, "height": 128}
DROPLETS = {"simulator": {"droplets": 6, **SMALL}}
DOSES = {"simulator": {"kind": "doses", "droplets": 3, **SMALL}}
FINE_TUNED = {"kind": "fine_tuned", "backbone": NETWORK, "size": 48, "trained_stages": 0, "pooling": "plain"}
CLASSIFIERS = {
    "ridge": "ridge",
    "logistic": "logistic",
    "nearest": "nearest",
    "weighted_nearest": "weighted_nearest",
    "tree": "tree",
    "forest": {"kind": "forest", "trees": 5},
    "fine_tuned": FINE_TUNED,
    "users_svm": make_pipeline(SelectKBest(k=8), SVC(C=10)),
    "users_forest": RandomForestClassifier(3),
    "users_boosting": GradientBoostingClassifier(n_estimators=2),
}
REGRESSORS = {name: CLASSIFIERS[name] for name in ("ridge", "nearest", "forest", "fine_tuned")} | {"users_svm": SVR()}


def settings(estimator):
    return {
        "features": {"glcm": "glcm", "fractal": "fractal", "lbp": "lbp"},
        "classifier": {"own": estimator},
        "pipelines": ["pixels/own" if estimator is FINE_TUNED else "all/own"],
        "evaluator": {"repeats": 1, "folds": 2},
    }


STUDIES = {name: dem.ClassificationStudy(data=DROPLETS, **settings(own)) for name, own in CLASSIFIERS.items()}
STUDIES |= {f"regress_{name}": dem.RegressionStudy(data=DOSES, **settings(own)) for name, own in REGRESSORS.items()}
STUDIES["texture"] = dem.TextureStudy(
    data=DROPLETS,
    sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
    model={"backbone": NETWORK, "epochs": 4, "batch_size": 8, "head_learning_rate": 0.03},
)
STUDIES["recognition"] = dem.RecognitionStudy(
    data={"cube": FORMAT_1 / "recognition/cube.npy", "rectangles": [(5, 0, 0, 4, 4), (7, 4, 0, 4, 4)]},
    model={"epochs": 1},
)

if __name__ == "__main__":
    for name, study in STUDIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            cache = dem.Cache(Path(scratch, "cache"))
            folder = study.run(Path(scratch, "run"), cache).folder
            (HERE / name).mkdir(exist_ok=True)
            for file in ("model.safetensors", "classifier.skops", "labels.npy"):
                if (folder / file).exists():
                    shutil.copy(folder / file, HERE / name)
            if name != "recognition":
                table = dem.predict_images(folder, FORMAT_1 / "images", cache, pixel_size_um=2)
                table.to_csv(HERE / name / "predictions.csv", index=False)
