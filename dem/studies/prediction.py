"""Applying a finished run to new data."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from dem.data.images import IDENTITY, ImageSet
from dem.data.sampling import OutlierTest, PatchSampler
from dem.data.source import ImageSource
from dem.data.specimens import Cropping, Specimens
from dem.evaluation.fractality import image_means
from dem.features.family import as_family
from dem.imaging.picture import Preparation
from dem.models.classifiers import AnyClassifier
from dem.models.clustering import PseudoLabelClustering
from dem.models.confidence import probabilities
from dem.models.extraction import extract
from dem.models.hardware import Hardware
from dem.models.novelty import novelty
from dem.models.store import StoredModel
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.studies.base import Application, ModelUser, Outcome, refuse_writing_into
from dem.studies.texture import droplet_inputs


def predict_images(
    run: str | Path, root: str | Path | None = None, cache: Cache | None = None, **data: Any
) -> pd.DataFrame:
    """The table of `python -m dem.predict`, with nothing written but the cache.

    Args:
        run: The folder of a finished run.
        root: A folder of images.
        data: Other keys of `ImageSource`, such as `manifest`.
    """
    cache, prediction = cache or Cache(), Prediction.model_validate({"run": run, "data": {"root": root, **data}})
    return prediction.table(prediction.load(cache, cache.folder), cache)


def prediction(data: dict[str, Any], **settings: Any) -> ModelUser[Any]:
    """The prediction on a cube or on images, whichever `data` gives."""
    from dem.data.scan import ScanSource
    from dem.studies.recognition import CubePrediction

    study, source = (CubePrediction, ScanSource) if data.get("cube") is not None else (Prediction, ImageSource)
    keys = source.model_fields.keys() - {"simulator"}
    return study.model_validate(settings | {"data": {key: value for key, value in data.items() if key in keys}})


class Prediction(ModelUser[ImageSet]):
    data: ImageSource

    def load(self, cache: Cache, output_dir: Path) -> Application[ImageSet]:
        model = StoredModel.load(self.trained)
        if model.kind not in _PREDICTORS:
            raise DemError(f"The model in {self.trained} is not for images. Give it a cube with data.cube=FILE.")
        if self.data.simulated:
            raise DemError("There is nothing to predict. Give new images with data.root=DIR or data.manifest=FILE.")
        files = self.data.files(cache, unknowns=True)
        refuse_writing_into(self.data.folders(files), output_dir, cache)
        images = self.data.load(files, cache, like=model.facts["images"] | model.parts.get("images", {}))
        return Application(model, images)

    def table(self, new: Application[ImageSet], cache: Cache) -> pd.DataFrame:
        """A row an image. One that could not be measured has no prediction, and counts as unlike the training set."""
        chances, unlikeness, extras = _PREDICTORS[new.model.kind](new.model, new.data, self.trainer, cache)
        measured, classes = ~np.isnan(chances[:, 0]), np.array(new.model.facts["labels"])
        return new.data.table[IDENTITY].assign(
            prediction=np.where(measured, classes[chances.argmax(axis=1)], ""),
            confidence=np.where(measured, chances.max(axis=1), 0),
            unlike_training=~(unlikeness <= 1),
            novelty=unlikeness,
            **extras,
            **{f"p_{label}": column for label, column in zip(classes, chances.T, strict=True)},
        )

    def conduct(self, new: Application[ImageSet], run: Run) -> Outcome:
        from dem.report.prediction import publish_prediction

        table, facts = self.table(new, run.cache), new.model.facts
        run.write_table("predictions.csv", table)
        scored = table[table.label.isin(facts["labels"])]
        metrics = {
            "n_images": len(table),
            "simulated": facts["simulated"],
            "n_unlike_training": int(table.unlike_training.sum()),
            "n_unknown_labels": int((table.label != "").sum()) - len(scored),
            "calibrated": facts["calibrated"],
            "accuracy": (scored.label == scored.prediction).mean() if len(scored) else None,
        }
        return Outcome(run.folder, metrics, publish_prediction(run, new.data, table, metrics, facts))


# For each image: the probability of each class, its novelty, and further columns.
Verdicts = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]


def _classify(model: StoredModel, images: ImageSet, hardware: Hardware, cache: Cache) -> Verdicts:
    facts = model.facts
    classifier = TypeAdapter(AnyClassifier).validate_python(facts["classifier"])
    specimens = Specimens.of(images, Preparation(**facts["preparation"]), Cropping(**facts["crop"]), cache)
    features = extract(specimens, {name: as_family(f) for name, f in facts["features"].items()}, hardware, cache)
    inputs = classifier.inputs([some.values for some in features.values()], specimens, hardware, cache, facts["seed"])
    scores = classifier.scores(model.parts["classifier"], inputs, np.arange(len(specimens)))
    columns = np.column_stack(
        [novelty(model.parts["novelty"], inputs.values), probabilities(scores, facts["temperature"])]
    )
    columns[np.isnan(inputs.values).all(axis=1)] = np.nan
    by_image = image_means(columns, specimens.table.image.to_numpy(), len(images))
    return by_image[:, 1:], by_image[:, 0], {}


def _cluster(model: StoredModel, images: ImageSet, hardware: Hardware, cache: Cache) -> Verdicts:
    facts, sampler = model.facts, PatchSampler(**model.facts["sampling"])
    images.require_size(sampler.size, "sampling.size and train again")

    from dem.data.patches import PatchDataModule
    from dem.models.tuner import FineTuner

    outlier_test = OutlierTest(**model.parts["outliers"])
    data = PatchDataModule(images, Preparation(**facts["preparation"]), sampler, cache, facts["seed"], outlier_test)
    data.setup()
    clusters, image, rows = (
        np.array(facts["cluster_of_output"]),
        data.table.image.to_numpy(),
        np.arange(len(data.table)),
    )
    if not len(rows):
        return np.full((len(images), len(clusters)), np.nan), np.full(len(images), np.nan), {"n_patches": data.counts}
    tuner = FineTuner(
        PseudoLabelClustering(**facts["model"] | {"views": 1}), data.pixels, hardware, cache, facts["seed"]
    )
    first, last = (tuner.logits(tuner.network.restored(model.parts[name]), rows) for name in ("first", "last"))
    chances = probabilities(image_means(first, image, len(images)), facts["temperature"])
    unlikeness = np.full(len(images), np.nan)
    unlikeness[data.counts > 0] = novelty(model.parts["novelty"], droplet_inputs(data, tuner).values)
    shares = {
        f"cluster_{k}": image_means(clusters[last.argmax(axis=1)] == k, image, len(images)) for k in sorted(clusters)
    }
    return chances, unlikeness, {"n_patches": data.counts, **shares}


_PREDICTORS = {"classification": _classify, "texture": _cluster}
