"""From a network's feature maps to one vector an image."""

import torch
from torch import Tensor, nn

from dem.features.encoder import Encoder
from dem.runs.errors import DemError


class PooledNetwork(nn.Module):
    """uint8 (B, H, W, 3) to the features of `dem.features.deep.Deep`."""

    def __init__(self, encoder: Encoder, pooling: str, views: int) -> None:
        super().__init__()
        if pooling == "texture" and not hasattr(encoder.network, "forward_intermediates"):
            raise DemError(f"timm gives no stages of a {type(encoder.network).__name__}. Use pooling=plain.")
        self.encoder, self.pooling, self.views = encoder, pooling, views

    def forward(self, pixels: Tensor) -> Tensor:
        features = []
        for view in range(self.views):  # one at a time, so that a batch needs no more memory for more views
            turned = pixels.rot90(view, (1, 2))
            parts = self._parts(turned.flip(2) if 2 <= view < 6 else turned)
            features.append(torch.cat(list(parts.values()), dim=1))
        return torch.stack(features).mean(dim=0)

    def columns(self, size: int) -> list[str]:
        with torch.no_grad():
            parts = self._parts(torch.zeros(1, size, size, 3, dtype=torch.uint8))
        return [f"{name}_{channel}" for name, part in parts.items() for channel in range(part.shape[1])]

    def _parts(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.pooling == "plain":
            return {"embedding": self.encoder(pixels)}
        parts = {}
        stages = self.encoder.network.forward_intermediates(self.encoder.normalise(pixels), intermediates_only=True)
        for number, stage in enumerate(stages):
            mean = stage.mean(dim=(2, 3), keepdim=True)
            parts[f"stage{number}_mean"] = mean.flatten(1)
            parts[f"stage{number}_sd"] = (stage - mean).square_().mean(dim=(2, 3)).sqrt_()
        return parts
