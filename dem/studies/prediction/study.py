"""The settings and the work of `dem.predict`, for images and for a cube."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field, field_validator

from dem.data.images import Conventions, ImageSet
from dem.data.scan import Scan, ScanSource
from dem.data.source import ImageSource
from dem.report.wording import announce_images
from dem.runs.cache import Cache
from dem.runs.files import digest, file_digest
from dem.runs.folder import Run
from dem.runs.settings import UserPath
from dem.storage.model_file import FILE_NAME, read_model
from dem.studies.base import Input, Outcome, Study, list_new_images
from dem.studies.recognition.model import RecognitionModel

if TYPE_CHECKING:
    from dem.studies.image_model import ImageModel


def prediction(data: dict[str, Any], **settings: Any) -> "ModelUser[Any]":
    """The prediction on a cube or on images, whichever `data` gives."""
    study, source = (CubePrediction, ScanSource) if data.get("cube") is not None else (Prediction, ImageSource)
    others = (ImageSource.model_fields.keys() ^ ScanSource.model_fields.keys()) - source.model_fields.keys()
    return study.model_validate(settings | {"data": {key: value for key, value in data.items() if key not in others}})


@dataclass(frozen=True)
class Application[Data: Input]:
    """The digest of a model's file, and the new data for it."""

    content: str
    data: Data

    def digest(self) -> str:
        return digest(self.content, self.data.digest())


class ModelUser[Data: Input](Study[Application[Data]]):
    """Applies the model of a finished run.

    Attributes:
        run: The folder of that run.
        trust: The modules of a user's own that the model may import.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    name: str = "predict"
    trained: UserPath = Field(alias="run")
    trust: tuple[str, ...] = ()

    @field_validator("trained", mode="before")
    @classmethod
    def _given(cls, folder: object) -> object:
        if folder is None:
            raise ValueError("give the output folder of a finished `python -m dem.train`")
        return folder

    @field_validator("trust", mode="before")
    @classmethod
    def _listed(cls, modules: object) -> object:
        return [modules] if isinstance(modules, str) else modules

    @property
    def runs_users_code(self) -> bool:
        return bool(self.trust) or super().runs_users_code

    def applied(self, data: Data) -> Application[Data]:
        return Application(file_digest(self.trained / FILE_NAME), data)


class Prediction(ModelUser[ImageSet]):
    data: ImageSource

    def load(self, cache: Cache, output_dir: Path) -> Application[ImageSet]:
        files = list_new_images(self.data, cache, output_dir)
        _, content = read_model(self.trained, self.trust, plain=True)
        training = Conventions(**content["images"]) if "images" in content else self.model().images
        return self.applied(self.data.load(files, cache, like=training))

    def model(self) -> "ImageModel":
        from dem.studies.image_model import ImageModel

        return ImageModel.load(self.trained, self.trust)

    def conduct(self, new: Application[ImageSet], run: Run) -> Outcome:
        from dem.studies.prediction.report import Predictions, publish_prediction

        announce_images(new.data)
        model = self.model()
        table, groups = model.tables(new.data, self.runner(run))
        run.write_table("predictions.csv", table)
        if len(groups):
            run.write_table("groups.csv", groups)
        metrics = {
            "n_images": new.data.photographs,
            "simulated": model.simulated,
            "n_unlike_training": int(table.unlike_training.sum()),
            **model.target.metrics(table),
        }
        return Outcome(
            run.folder,
            metrics,
            publish_prediction(run, Predictions(new.data, table, groups, metrics, model.images, model.target)),
        )


class CubePrediction(ModelUser[Scan]):
    data: ScanSource

    @property
    def uses_networks(self) -> bool:
        return False

    def load(self, cache: Cache, output_dir: Path) -> Application[Scan]:
        model = RecognitionModel.load(self.trained)
        return self.applied(model.read(self.data, cache))

    def conduct(self, new: Application[Scan], run: Run) -> Outcome:
        from dem.studies.recognition.report import RecognitionResult, publish_recognition

        model, scan = RecognitionModel.load(self.trained), new.data
        result = model.map_of(scan)
        run.write_array("labels.npy", result.labels)
        marked = scan.labels > 0
        accuracy = (result.labels == scan.labels)[marked].mean() if marked.any() else None
        metrics = result.metrics(scan) | {"simulated": model.simulated, "accuracy": accuracy}
        finding = publish_recognition(run, None, RecognitionResult(scan, result, model.simulated))
        return Outcome(run.folder, metrics, finding)
