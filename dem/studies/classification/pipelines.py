"""A pipeline is some feature families and a classifier, and is written FEATURES/CLASSIFIER."""

from collections.abc import Mapping
from dataclasses import dataclass

from dem.estimators.settings import Classifier
from dem.features.family import Family, of_each_kind
from dem.runs.errors import DemError


@dataclass(frozen=True)
class Pipeline:
    families: tuple[str, ...]
    classifier: str

    @property
    def features(self) -> str:
        return "+".join(self.families) or "pixels"

    @property
    def name(self) -> str:
        return f"{self.features}/{self.classifier}"


def parse_pipelines(text: str, families: Mapping[str, Family], classifiers: Mapping[str, Classifier]) -> list[Pipeline]:
    """The pipelines that a text such as "glcm+lbp/ridge" stands for.

    In place of names joined by +, FEATURES may be "all" families together, "each" by itself, or "pixels" for
    fine-tuning. "cnn" and "handcrafted" join the families of that kind, and give no pipeline if there are none.
    """
    known, (features, _, classifier) = tuple(families), text.partition("/")
    keywords: dict[str, list[tuple[str, ...]]] = {"each": [(name,) for name in known], "all": [known], "pixels": [()]}
    if features in (kinds := of_each_kind(families)) and features not in known:
        if not kinds[features]:
            return []
        keywords[features] = [kinds[features]]
    choices = keywords.get(features, [tuple(features.split("+"))])
    takes_pixels = classifier in classifiers and classifiers[classifier].reads_pixels
    is_valid = all(set(names) <= set(known) and bool(names) != takes_pixels for names in choices)
    if classifier not in classifiers or not choices or not is_valid:
        raise DemError(
            f"The pipeline {text!r} must be FEATURES/CLASSIFIER, with features from {', '.join(known)} "
            f"(pixels for a fine-tuned network) and a classifier from {', '.join(classifiers)}"
        )
    return [Pipeline(names, classifier) for names in choices]
