"""Which timm network, and where its weights come from."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dem.runs.errors import DemError
from dem.runs.files import file_digest
from dem.runs.settings import Settings, UserPath
from dem.runs.shipped import shipped

if TYPE_CHECKING:
    from dem.nn.encoder import Encoder


class Backbone(Settings):
    """A timm network without its head.

    Attributes:
        name: Any timm model, with the tag of its weights.
        weights: A local weights file to use instead of the download.
        pretrained: With false the weights are random, which is only good for tests.
    """

    name: str = shipped("backbone/densenet")["name"]
    weights: UserPath | None = None
    pretrained: bool = True

    def fetch(self) -> Path | None:
        """The weights file, if there is any."""
        if self.weights and not self.weights.is_file():
            raise DemError(f"The weights file {self.weights} does not exist. Check the path.")
        if self.weights or not self.pretrained:
            return self.weights
        from dem.nn.timm_models import download  # imported late, as below, since it loads torch

        return download(self.name)

    def key(self) -> tuple[str, str | None]:
        """The name and the content of the weights, wherever their file lies."""
        weights = self.fetch()
        return self.name, file_digest(weights) if weights else None

    def as_safetensors(self) -> bytes | None:
        from dem.nn.timm_models import converted

        if not (weights := self.fetch()):
            return None
        return weights.read_bytes() if weights.suffix == ".safetensors" else converted(weights)

    def build(self, size: int, load_weights: bool = True) -> "Encoder":
        """The network without its head, in evaluation mode, for images of `size` pixels a side."""
        from dem.nn.timm_models import build_encoder

        return build_encoder(self.name, self.fetch() if load_weights else None, size)


DENSENET = Backbone()
CONVNEXT = Backbone(**shipped("backbone/convnext"))
DINOV2 = Backbone(**shipped("backbone/dinov2"))


def backbones_in(settings: Any) -> Iterator[dict[str, Any]]:
    """Each backbone among dumped settings."""
    for name, value in settings.items() if isinstance(settings, dict) else ():
        yield from [value] if name == "backbone" and _is_one(value) else backbones_in(value)


def _is_one(value: Any) -> bool:
    return isinstance(value, dict) and "weights" in value and value.keys() <= Backbone.model_fields.keys()
