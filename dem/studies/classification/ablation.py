"""The inputs of a few specimens without each cell of a grid in turn: first whole, and then in reading order."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from dem.data.specimens import Specimens
from dem.features.deep import Deep
from dem.features.family import Family
from dem.imaging.picture import Picture
from dem.nn.pooling import PooledNetwork
from dem.studies.classification.inputs import Inputs
from dem.studies.classification.occlusion import Occluded
from dem.training.extraction import extract
from dem.training.prediction import apply
from dem.training.runner import Runner

_POOLED_GRID = 7  # cells a side: those of a network's last stage


def pools_by_place(families: Mapping[str, Family], specimens: Specimens) -> bool:
    """Whether a cell can be left out of the pooling, so that the networks run once an image, and not once a cell."""
    has_one_crop = len(specimens.crop_owners()) == len(specimens)
    are_textures = [isinstance(family, Deep) and family.pooling == "texture" for family in families.values()]
    return has_one_crop and bool(families) and all(are_textures)


def without_cells(
    families: Mapping[str, Family], specimens: Specimens, chosen: list[int], runner: Runner
) -> np.ndarray:
    """(versions of the `chosen` specimens, columns). A cell that cannot be left out of the pooling is blurred."""
    if not pools_by_place(families, specimens):
        features = extract(Occluded.among(specimens, chosen), families, runner)
        inputs = Inputs.of_features(features.values())
        return inputs.values(inputs.rows)
    crops = [specimens.picture(specimens.table.image[row]).crop(*specimens.boxes_of(row)[0]) for row in chosen]
    return np.hstack([_unpooled(family, crops, runner) for family in families.values() if isinstance(family, Deep)])


def _unpooled(family: Deep, crops: list[Picture], runner: Runner) -> np.ndarray:
    inputs = np.stack([np.dstack([family.measure(crop), _cells(family, crop)]) for crop in crops])
    return np.concatenate(apply(runner, family.backbone.name, _WithoutEachCell(family.network()), inputs))


def _cells(family: Deep, crop: Picture) -> np.ndarray:
    """The cell of each pixel that the network sees. A picture of the cells' rows and columns goes the crop's way."""
    row, column = np.indices((_POOLED_GRID, _POOLED_GRID), np.uint8)
    places = cv2.resize(np.dstack([row, column, column]), crop.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    seen = family.measure(replace(crop, pixels=places, region=None))
    return seen[..., 0] * _POOLED_GRID + seen[..., 1]


class _WithoutEachCell(nn.Module):
    """From images with the cell of each pixel as a fourth channel, to their features (B, 1 + cells, columns)."""

    def __init__(self, network: PooledNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        left_out = torch.arange(-1, _POOLED_GRID**2, device=images.device)[:, None, None]
        features = [self.network.within(image[None, ..., :3], (image[..., 3] != left_out).float()) for image in images]
        return torch.stack(features)
