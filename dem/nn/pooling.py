"""From a network's feature maps to one vector an image."""

import torch
from torch import Tensor, nn

from dem.nn.encoder import Encoder
from dem.nn.radam import radam
from dem.runs.errors import DemError


def has_stages(encoder: Encoder) -> bool:
    return hasattr(encoder.network, "forward_intermediates")


class PooledNetwork(nn.Module):
    """Turns uint8 images (B, H, W, 3) into features. `dem.features.deep.Deep` explains the arguments."""

    def __init__(self, encoder: Encoder, pooling: str, views: int = 1, stages: int | None = None) -> None:
        super().__init__()
        if pooling != "plain" and not has_stages(encoder):
            raise DemError(f"timm gives no stages of a {type(encoder.network).__name__}. Use pooling=plain.")
        self.encoder, self.pooling, self.views, self.stages = encoder, pooling, views, stages

    def forward(self, pixels: Tensor) -> Tensor:
        # One view at a time, so that a batch needs no more memory for more views.
        of_views = (self._parts(_view(pixels, view)) for view in range(self.views))
        return torch.stack([torch.cat(list(parts.values()), dim=1) for parts in of_views]).mean(dim=0)

    def within(self, pixels: Tensor, masks: Tensor) -> Tensor:
        """The "texture" of one image (1, H, W, 3), pooled within each of the float `masks` (M, H, W)."""
        features = []
        for view in range(self.views):
            stages, turned = self._stages(_view(pixels, view)), _view(masks, view)
            with torch.autocast(pixels.device.type, enabled=False):
                features.append(torch.cat([_statistics_within(stage[0], turned) for stage in stages], dim=1))
        return torch.stack(features).mean(dim=0)

    def columns(self, size: int) -> list[str]:
        with torch.no_grad():
            parts = self._parts(torch.zeros(1, size, size, 3, dtype=torch.uint8))
        return [f"{name}_{channel}" for name, part in parts.items() for channel in range(part.shape[1])]

    def _parts(self, pixels: Tensor) -> dict[str, Tensor]:
        if self.pooling == "plain":
            return {"embedding": self.encoder(pixels).float()}
        stages = self._stages(pixels)
        if self.pooling == "texture":
            return _statistics(stages)
        with torch.autocast(pixels.device.type, enabled=False):
            return {"radam": radam(stages)}

    def _stages(self, pixels: Tensor) -> list[Tensor]:
        """The feature maps, in float32: mixed precision is for the network, and would spoil the pooling's sums."""
        network, options = self.encoder.network, {}
        if self.stages:
            options = {"indices": list(range(min(self.stages, len(network.feature_info)))), "stop_early": True}
        stages = network.forward_intermediates(self.encoder.normalise(pixels), intermediates_only=True, **options)
        return [stage.float() for stage in stages]


class EmbeddingAndTexture(PooledNetwork):
    """The network's own embedding, followed by the mean and deviation of every stage, from one pass."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder, "texture")

    def _parts(self, pixels: Tensor) -> dict[str, Tensor]:
        last, stages = self.encoder.network.forward_intermediates(self.encoder.normalise(pixels))
        embedding = self.encoder.network.forward_head(last).float()
        return {"embedding": embedding} | _statistics([stage.float() for stage in stages])


def _view(images: Tensor, view: int) -> Tensor:
    """One of the eight turns and flips of a square."""
    turned = images.rot90(view, (1, 2))
    return turned.flip(2) if 2 <= view < 6 else turned


def _statistics_within(stage: Tensor, masks: Tensor) -> Tensor:
    """(masks, 2 x channels): the means and deviations of one image's stage (channels, h, w)."""
    weights = nn.functional.adaptive_avg_pool2d(masks, (stage.shape[1], stage.shape[2])).flatten(1)
    weights = weights / weights.sum(dim=1, keepdim=True)
    values = stage.flatten(1).T
    deviations = values - values.mean(dim=0)  # small numbers, whose squares can be subtracted
    variances = weights @ deviations.square() - (weights @ deviations).square()
    return torch.cat([weights @ values, variances.clamp_min(0).sqrt()], dim=1)


def _statistics(stages: list[Tensor]) -> dict[str, Tensor]:
    parts = {}
    for number, stage in enumerate(stages):
        mean = stage.mean(dim=(2, 3), keepdim=True)
        variance = (stage - mean).square_().mean(dim=(2, 3))
        parts[f"stage{number}_mean"] = mean.flatten(1)
        parts[f"stage{number}_sd"] = variance.clamp_min(1e-30).sqrt()  # at 0 the root has no gradient
    return parts
