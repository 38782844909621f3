"""A frozen DenseNet that gives the same numbers with less arithmetic, and fewer passes over memory."""

from typing import Any

import torch
from timm.models.densenet import DenseBlock, DenseTransition
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def streamline[Network: nn.Module](network: Network) -> Network:
    """Replace the dense blocks and transitions of a network that will not be trained, in place."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, DenseBlock) and all(_is_plain(layer) for layer in child.values()):
                setattr(parent, name, _FrozenBlock(child))
            elif isinstance(child, DenseTransition) and isinstance(child.pool, nn.AvgPool2d):
                # Both are linear, and pooling first leaves the convolution a quarter of the pixels.
                setattr(parent, name, nn.Sequential(*map(child.get_submodule, ("norm", "pool", "conv"))))
    return network


def _is_plain(layer: Any) -> bool:
    return all(isinstance(getattr(norm, "act", None), nn.ReLU) for norm in (layer.norm1, layer.norm2))


class _FrozenBlock(nn.Module):
    """A dense block whose layers write their channels into one tensor, where timm joins all earlier ones anew."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_FrozenLayer(layer) for layer in block.values())
        self.added = sum(layer.conv2.out_channels for layer in block.values())

    def forward(self, inputs: Tensor) -> Tensor:
        count, filled, height, width = inputs.shape
        joined = inputs.new_empty(count, height, width, filled + self.added).permute(0, 3, 1, 2)
        joined[:, :filled] = inputs
        for layer in self.layers:
            new = layer(joined[:, :filled])
            joined[:, filled : filled + new.shape[1]] = new
            filled += new.shape[1]
        return joined


class _FrozenLayer(nn.Module):
    """A dense layer with its second batch norm folded into the convolution before it."""

    scale: Tensor
    shift: Tensor

    def __init__(self, layer: Any) -> None:
        super().__init__()
        norm = layer.norm1
        scale = norm.weight.detach() / (norm.running_var + norm.eps).sqrt()
        self.register_buffer("scale", scale[:, None, None])
        self.register_buffer("shift", (norm.bias.detach() - norm.running_mean * scale)[:, None, None])
        self.bottleneck = fuse_conv_bn_eval(layer.conv1, layer.norm2).to(memory_format=torch.channels_last)
        self.conv = layer.conv2

    def forward(self, inputs: Tensor) -> Tensor:
        normalised = torch.addcmul(self.shift, inputs, self.scale).relu_()
        return self.conv(self.bottleneck(normalised).relu_())
