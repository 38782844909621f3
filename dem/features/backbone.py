"""Which timm network, and where its weights come from."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dem.runs.errors import DemError
from dem.runs.files import file_digest
from dem.runs.settings import Settings, UserPath

if TYPE_CHECKING:
    from dem.features.encoder import Encoder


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
        """The weights file. The network is only asked if it has never been downloaded."""
        import timm
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if not timm.is_model(self.name):
            raise DemError(f"timm has no model {self.name!r}. `timm.list_models(pretrained=True)` lists the names.")
        if self.weights and not self.weights.is_file():
            raise DemError(f"The weights file {self.weights} does not exist. Check the path.")
        if self.weights or not self.pretrained:
            return self.weights
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            repository = timm.get_pretrained_cfg(self.name, allow_unregistered=False).hf_hub_id  # type: ignore[union-attr]
            cached = try_to_load_from_cache(repository or "", "model.safetensors")
            return Path(cached if isinstance(cached, str) else hf_hub_download(repository or "", "model.safetensors"))
        except Exception as error:  # the hub's errors have no common base
            raise DemError(
                f"The weights of {self.name} could not be fetched ({str(error).splitlines()[0]}). On a machine "
                f"with a network, run `python -m dem.fetch {self.name}`, and give the file as the backbone's `weights`."
            ) from error

    def key(self) -> tuple[str, str | None]:
        weights = self.fetch()
        return self.name, file_digest(weights) if weights else None

    def build(self, size: int, load_weights: bool = True) -> "Encoder":
        """The network without its head, in evaluation mode, for images of `size` pixels a side."""
        import timm
        import torch

        from dem.features.encoder import Encoder

        weights = self.fetch() if load_weights else None
        options: dict[str, Any] = {}
        if weights:
            options |= {
                "pretrained": True,
                "pretrained_cfg_overlay": {"file": str(weights), "custom_load": False},
            }
        if getattr(timm.get_pretrained_cfg(self.name), "fixed_input_size", False):
            options["img_size"] = size
        try:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                # The head goes only afterwards: without one, timm would pass over missing weights in silence.
                network: Any = timm.create_model(self.name, **options)
            network.reset_classifier(0)
            encoder = Encoder(network).eval()
            with torch.no_grad():
                encoder.width = encoder(torch.zeros(1, size, size, dtype=torch.uint8)).shape[1]
        except Exception as error:  # a damaged file, another network's weights, or a size that does not fit
            raise DemError(
                f"{self.name} cannot be built{f' from {weights}' if weights else ''} for images of {size} pixels "
                f"({str(error).strip()[:200]}). Choose other weights or another size."
            ) from error
        return encoder.to(memory_format=torch.channels_last)


DINOV2 = Backbone(name="vit_small_patch14_dinov2.lvd142m")


def backbones_in(settings: Any) -> Iterator[dict[str, Any]]:
    """Each backbone among dumped settings."""
    for name, value in settings.items() if isinstance(settings, dict) else ():
        yield from [value] if name == "backbone" and "weights" in value else backbones_in(value)
