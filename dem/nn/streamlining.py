"""Frozen networks that give the same numbers with less arithmetic, and fewer passes over memory."""

from typing import Any

import torch
from timm.models.densenet import DenseBlock, DenseTransition
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def streamline[Network: nn.Module](network: Network) -> Network:
    """Replace the slow layers of a network that will not be trained, in place."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, DenseBlock) and all(_is_plain(layer) for layer in child.values()):
                setattr(parent, name, _FrozenBlock(child))
            elif isinstance(child, DenseTransition) and isinstance(child.pool, nn.AvgPool2d):
                # Both are linear, and pooling first leaves the convolution a quarter of the pixels.
                setattr(parent, name, nn.Sequential(*map(child.get_submodule, ("norm", "pool", "conv"))))
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear or (type(child) is nn.Conv2d and _is_pointwise(child)):
                setattr(parent, name, _Pointwise(child))
    return network


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == conv.stride == (1, 1) and conv.padding == (0, 0) and conv.groups == 1


def _is_plain(layer: Any) -> bool:
    return all(isinstance(getattr(norm, "act", None), nn.ReLU) for norm in (layer.norm1, layer.norm2))


class _Pointwise(nn.Module):
    """A linear layer or a 1 x 1 convolution, computed as one of oneDNN's convolutions on a CPU.

    On one thread torch would take MKL's matrix product, which is slower on AMD's processors, most of all on those with
    AVX-512.
    """

    def __init__(self, layer: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        self.layer, self.weight, self.bias = layer, layer.weight, layer.bias  # some of timm's blocks read the weight

    def forward(self, inputs: Tensor) -> Tensor:
        is_float32 = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (inputs.is_cpu and is_float32 and inputs.ndim > 2 and torch.backends.mkldnn.is_available()):
            return self.layer(inputs)
        if isinstance(self.layer, nn.Conv2d):
            return self._convolve(inputs, self.weight)
        image = inputs.reshape(len(inputs), -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
        outputs = self._convolve(image, self.weight[..., None, None])
        return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)

    def _convolve(self, image: Tensor, weight: Tensor) -> Tensor:
        return torch.mkldnn_convolution(image, weight, self.bias, (0, 0), (1, 1), (1, 1), 1)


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
