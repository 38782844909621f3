"""Which timm network, and where its weights come from."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from dem.runs.errors import DemError
from dem.runs.files import file_digest
from dem.runs.settings import Settings, UserPath

if TYPE_CHECKING:
    from dem.nn.encoder import Encoder


class Backbone(Settings):
    """A timm network without its head.

    Attributes:
        name: Any timm model, with the tag of its weights.
        weights: A local weights file to use instead of the download.
        pretrained: With false the weights are random, which is only good for tests.
    """

    name: str = "densenet121.tv_in1k"
    weights: UserPath | None = None
    pretrained: bool = True

    def fetch(self) -> Path | None:
        """The weights file, if there is any."""
        if self.weights and not self.weights.is_file():
            raise DemError(f"The weights file {self.weights} does not exist. Check the path.")
        if self.weights or not self.pretrained:
            return self.weights
        return _networks().download(self.name)

    def key(self) -> tuple[str, str | None]:
        weights = self.fetch()
        return self.name, file_digest(weights) if weights else None

    def as_safetensors(self) -> bytes | None:
        if not (weights := self.fetch()):
            return None
        return weights.read_bytes() if weights.suffix == ".safetensors" else _networks().converted(weights)

    def build(self, size: int, load_weights: bool = True) -> "Encoder":
        """The network without its head, in evaluation mode, for images of `size` pixels a side."""
        return _networks().build_encoder(self.name, self.fetch() if load_weights else None, size)


def _networks() -> ModuleType:
    """Imported late, since it loads torch."""
    return import_module("dem.nn.timm_models")


CONVNEXT = Backbone(name="convnext_tiny.fb_in22k")
DINOV2 = Backbone(name="vit_small_patch14_dinov2.lvd142m")


def backbones_in(settings: Any) -> Iterator[dict[str, Any]]:
    """Each backbone among dumped settings."""
    for name, value in settings.items() if isinstance(settings, dict) else ():
        yield from [value] if name == "backbone" and _is_one(value) else backbones_in(value)


def _is_one(value: Any) -> bool:
    return isinstance(value, dict) and "weights" in value and value.keys() <= Backbone.model_fields.keys()
