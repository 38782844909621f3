"""What the fitted models of all studies share."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, ValidationError

from dem.runs.errors import DemError
from dem.runs.lazy_config import locate
from dem.runs.settings import Settings
from dem.storage.model_file import FILE_NAME, read_model, write_model
from dem.storage.trust import trusting

# By the `kind` that is stored.
_MODELS = {
    "classification": "dem.studies.classification.model.ClassificationModel",
    "recognition": "dem.studies.recognition.model.RecognitionModel",
    "texture": "dem.studies.texture.model.TextureModel",
}


class Model(Settings):
    """Its fields are all that is stored: settings, arrays, and at most one `estimator`. Subclasses add `predict`.

    Attributes:
        takes: The key for new data, to tell a user who gave the wrong kind.
        simulated: It was trained on simulated data.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    kind: ClassVar[str]
    takes: ClassVar[str]

    simulated: bool

    @cached_property
    def module(self) -> Any:
        """The trained network as an `nn.Module`, or None if the model has none for images."""
        return None

    def save(self, folder: Path) -> None:
        write_model(folder, self.kind, self.model_dump())

    @classmethod
    def load(cls, run: str | Path, trust: str | Sequence[str] = ()) -> Self:
        """The fitted model of a run folder. Of a user's code, only the modules in `trust` are imported."""
        folder, trust = Path(run).expanduser(), [trust] if isinstance(trust, str) else trust
        kind, content = read_model(folder, trust)
        if kind not in _MODELS:
            raise DemError(f"{folder / FILE_NAME} holds a model of the unknown kind {kind!r}. Upgrade dem.")
        own_class = locate(_MODELS[kind])
        if not issubclass(own_class, cls):
            raise DemError(f"The model in {folder} is for {own_class.takes}.")
        try:
            with trusting(trust, folder):
                return own_class(**content)
        except ValidationError as error:
            fault = error.errors()[0]
            place, why = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
            raise DemError(f"The model in {folder} cannot be opened, at {place}: {why}") from error


load_model = Model.load
