"""Frozen networks that give the same numbers with less arithmetic, and fewer passes over memory."""

from typing import Any

import torch
from timm.models.densenet import DenseBlock, DenseNet, DenseTransition
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def streamline(network: nn.Module) -> None:
    """Change a network that will not be trained, in place."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, DenseBlock) and all(_is_plain(layer) for layer in child.values()):
                setattr(parent, name, _FrozenBlock(child))
            elif isinstance(child, DenseTransition) and isinstance(child.pool, nn.AvgPool2d):
                # Both are linear, and pooling first leaves the convolution a quarter of the pixels.
                setattr(parent, name, nn.Sequential(*map(child.get_submodule, ("norm", "pool", "conv"))))
    for module in network.modules():
        if isinstance(module, DenseNet) and isinstance(getattr(module.features.norm0, "act", None), nn.ReLU):
            stem: Any = module.features
            stem.conv0 = fuse_conv_bn_eval(stem.conv0, stem.norm0).to(memory_format=torch.channels_last)
            stem.norm0 = nn.ReLU(inplace=True)
        if type(module) is nn.Linear:
            module.__class__ = _LinearByConvolution
        elif type(module) is nn.Conv2d and _is_pointwise(module):
            module.__class__ = _Pointwise


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == conv.stride == (1, 1) and conv.padding == (0, 0) and conv.groups == 1


def _is_plain(layer: Any) -> bool:
    return all(isinstance(getattr(norm, "act", None), nn.ReLU) for norm in (layer.norm1, layer.norm2))


def _pointwise(image: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1 x 1 convolution. On one thread torch would take a matrix product, at half the speed on AMD's CPUs."""
    if image.is_cpu and image.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return torch.mkldnn_convolution(image, weight, bias, (0, 0), (1, 1), (1, 1), 1)
    return nn.functional.conv2d(image, weight, bias)


class _Pointwise(nn.Conv2d):
    def forward(self, inputs: Tensor) -> Tensor:
        return _pointwise(inputs, self.weight, self.bias)


class _LinearByConvolution(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu or inputs.ndim < 3:
            return super().forward(inputs)
        image = inputs.reshape(len(inputs), -1, 1, self.in_features).permute(0, 3, 1, 2)
        outputs = _pointwise(image, self.weight[..., None, None], self.bias)
        return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], self.out_features)


class _FrozenBlock(nn.Module):
    """Each layer writes its channels into one tensor, in place of joining all earlier ones anew."""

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
