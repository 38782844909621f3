"""timm networks and their weights."""

import logging
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from safetensors.numpy import save

from dem.nn.encoder import Encoder
from dem.runs.errors import DemError


def download(name: str) -> Path:
    """The pretrained weights. The network is only asked if they have never been downloaded."""
    _require(name)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        repository = timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id or ""  # type: ignore[union-attr]
        cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, "model.safetensors")
        )
    except Exception as error:  # the hub's errors have no common base
        raise DemError(
            f"The weights of {name} could not be fetched ({str(error).splitlines()[0]}). On a machine "
            f"with a network, run `python -m dem.fetch {name}`, and give the file as the backbone's `weights`."
        ) from error


def build_encoder(name: str, weights: Path | None, size: int) -> Encoder:
    """The network without its head, in evaluation mode, for images of `size` pixels a side."""
    _require(name)
    options: dict[str, Any] = {}
    if weights:
        options |= {
            "pretrained": True,
            "pretrained_cfg_overlay": {"file": str(weights), "custom_load": False},
        }
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            # The head goes only afterwards: without one, timm would pass over missing weights in silence.
            network: Any = timm.create_model(name, **options)
        network.reset_classifier(0)
        encoder = Encoder(network).eval()
        with torch.no_grad():
            encoder.width = encoder(torch.zeros(1, size, size, dtype=torch.uint8)).shape[1]
    except Exception as error:  # a damaged file, another network's weights, or a size that does not fit
        raise DemError(
            f"{name} cannot be built{f' from {weights}' if weights else ''} for images of {size} pixels "
            f"({str(error).strip()[:200]}). Choose other weights or another size."
        ) from error
    return encoder.to(memory_format=torch.channels_last)


def converted(weights: Path) -> bytes:
    """A torch checkpoint as a safetensors file."""
    tensors = timm.models.load_state_dict(str(weights), weights_only=True)
    return save({name: tensor.contiguous().numpy() for name, tensor in tensors.items()})


def _require(name: str) -> None:
    if not timm.is_model(name):
        raise DemError(f"timm has no model {name!r}. `timm.list_models(pretrained=True)` lists the names.")
