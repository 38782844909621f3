"""RADAM's pooling of a network's stages (Scabini et al. 2023, arXiv:2303.04554)."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_ENCODERS = 4


def radam(stages: list[Tensor]) -> Tensor:
    """(B, all channels): the summed decoder weights of four autoencoders, each with one fixed, random hidden unit.

    Each channel is scaled to length 1 and resized to the middle stage, and a code of the position is added. With x
    the channels at a pixel and g = sigmoid(w . x), a decoder is the least-squares d of x = g d over the pixels.
    """
    size = stages[min(round(len(stages) / 2), len(stages) - 1)].shape[2:]
    scaled = (functional.normalize(stage.flatten(2), dim=2).view(stage.shape) for stage in stages)
    maps = torch.cat([functional.interpolate(stage, size, mode="bilinear") for stage in scaled], dim=1)
    positions, encoders = (torch.from_numpy(fixed).to(maps) for fixed in _fixed_parts(*maps.shape[1:]))
    pixels = maps.flatten(2) + positions
    hidden = torch.sigmoid(encoders @ pixels)
    weights = (hidden / hidden.square().sum(dim=2, keepdim=True)).sum(dim=1)
    return (pixels @ weights[..., None])[..., 0]


@cache
def _fixed_parts(channels: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The code of each position (channels, pixels), and the encoders (4, channels), each of length 1."""
    half = channels // 2
    channel = np.arange(channels)[:, None]
    y, x = np.mgrid[:height, :width].reshape(2, -1)
    angles = np.where(channel < half, x, y) / 10_000 ** (channel % half // 2 * 2 / half)
    positions = np.where(channel % half % 2, np.cos(angles), np.sin(angles))

    draws = [1]  # the paper's generator, which gives the same numbers with any library
    while len(draws) < _ENCODERS * channels:
        draws.append((75 * draws[-1] + 74) % (2**16 + 1))
    encoders = np.reshape(draws, (_ENCODERS, channels)).astype(float)
    encoders -= encoders.mean(axis=1, keepdims=True)
    return positions, encoders / np.linalg.norm(encoders, axis=1, keepdims=True)
