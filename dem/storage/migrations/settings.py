"""The settings in a model or a `config.yaml` of format 1 or 2, under today's names."""

from typing import Any

from dem.runs.lazy_config import TARGET

_PUBLIC_NAMES = {
    "dem.data.views.flips_and_gamma": "dem.flips_and_gamma",
    "dem.models.modules.PatchClassifier": "dem.PatchClassifier",
    "dem.models.modules.SpectralNetwork": "dem.SpectralNetwork",
    "dem.studies.classification.ClassificationStudy": "dem.ClassificationStudy",
    "dem.studies.classification.regression.RegressionStudy": "dem.RegressionStudy",
    "dem.studies.measurement.MeasurementStudy": "dem.MeasurementStudy",
    "dem.studies.prediction.CubePrediction": "dem.CubePrediction",
    "dem.studies.prediction.Prediction": "dem.Prediction",
    "dem.studies.recognition.RecognitionStudy": "dem.RecognitionStudy",
    "dem.studies.texture.TextureStudy": "dem.TextureStudy",
}


def with_public_names(settings: Any) -> Any:
    """Those formats named some of our classes by the private modules that held them."""
    if isinstance(settings, list):
        return [with_public_names(part) for part in settings]
    if isinstance(settings, dict):
        return {name: with_public_names(part) for name, part in settings.items()}
    return _PUBLIC_NAMES.get(settings, settings) if isinstance(settings, str) else settings


def config_from_format_2(config: dict[str, Any]) -> dict[str, Any]:
    """Its `trainer` had keys of its own where it now has Lightning's. A config of today comes back unchanged."""
    config = with_public_names(config)
    trainer = config.get("trainer", {})
    if "nodes" in trainer:
        trainer["num_nodes"] = trainer.pop("nodes")
    if trainer.pop("bf16", False):
        trainer.setdefault("precision", "bf16-mixed")
    for name in ("resident", "fused"):
        trainer.pop(name, None)
    return config


def config_from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """It named neither its study nor its simulator, and its networks had fewer settings."""
    for network in (config.get("model", {}), *config.get("classifier", {}).values()):
        if "trained_stages" in network:
            network |= {"pooling": "plain", "label_smoothing": 0, "validation": 0}
    if config["data"]["simulator"].keys() == {"seed", "per_class"}:
        config["data"]["simulator"]["kind"] = "crystals"
    return {TARGET: _study_of(config), **config}


def _study_of(config: dict[str, Any]) -> str:
    if "run" in config:
        return "dem.studies.prediction.study.prediction"
    if "cube" in config["data"]:
        return "dem.RecognitionStudy"
    if "classifier" in config:
        return "dem.ClassificationStudy"
    return "dem.TextureStudy" if "model" in config else "dem.MeasurementStudy"
