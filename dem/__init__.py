"""Texture analysis of dried-droplet micrographs.

Names are imported on first use, so that help and error messages never wait for torch.
"""

import os
from importlib import import_module
from typing import Any

# Idle threads of torch and NumPy spin for many milliseconds by default, which stalls two runs on the same cores.
# The libraries read these once, when they load.
IDLE_THREADS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "14"}
os.environ.update(IDLE_THREADS | {name: os.environ[name] for name in IDLE_THREADS if name in os.environ})

_HOMES = {
    "Cache": "runs.cache",
    "ClassificationStudy": "studies.classification.study",
    "CubePrediction": "studies.prediction.study",
    "DemError": "runs.errors",
    "DoseSimulator": "data.simulators.doses",
    "DropletSimulator": "data.simulators.droplets",
    "Family": "features.family",
    "GaborBank": "nn.gabor_bank",
    "ImageFeatures": "estimators.image_features",
    "ImageSource": "data.source",
    "MeasurementStudy": "studies.measurement.study",
    "NetworkFamily": "features.family",
    "PatchClassifier": "tasks.patch_classifier",
    "PatchDataModule": "data.patch_datamodule",
    "PatchSampler": "data.sampling",
    "Picture": "imaging.picture",
    "Prediction": "studies.prediction.study",
    "Preparation": "imaging.picture",
    "PseudoLabelClustering": "studies.texture.pseudo_labels",
    "RecognitionStudy": "studies.recognition.study",
    "RegressionStudy": "studies.classification.regression",
    "SpectralNetwork": "tasks.spectral_network",
    "TextureEvaluator": "studies.texture.evaluator",
    "TextureStudy": "studies.texture.study",
    "TrainerConfig": "training.config",
    "compare_variants": "statistics.difference",
    "flips_and_gamma": "data.augmentation",
    "glcm_features": "features.glcm",
    "lbp_histogram": "features.lbp",
    "lcfd": "features.lcfd",
    "load_model": "studies.model",
    "locate_deposit": "data.locate",
    "predict_images": "studies.image_model",
    "read_image": "io.reader",
    "subtract_background": "imaging.background",
}
__all__ = list(_HOMES)
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dem' has no attribute {name!r}")
    return getattr(import_module(f"dem.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
