"""The inputs of a few specimens without each cell of a grid in turn: first whole, and then in reading order."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
import torch

from dem.data.specimens import Specimens
from dem.features.deep import Deep
from dem.features.family import Family
from dem.imaging.picture import Picture
from dem.studies.classification.inputs import Inputs
from dem.studies.classification.occlusion import Occluded
from dem.training.extraction import extract
from dem.training.prediction import measuring
from dem.training.runner import Runner

_POOLED_GRID = 7  # cells a side: those of a network's last stage


def pools_by_place(families: Mapping[str, Family], specimens: Specimens) -> bool:
    """Then a cell can be left out of the pooling, and the networks run once an image, not once a cell."""
    has_one_crop = len(specimens.crop_owners()) == len(specimens)
    are_textures = [isinstance(family, Deep) and family.pooling == "texture" for family in families.values()]
    return has_one_crop and bool(families) and all(are_textures)


def without_cells(
    families: Mapping[str, Family], specimens: Specimens, chosen: list[int], training: Runner
) -> np.ndarray:
    """(versions of the `chosen` specimens, columns). A cell that cannot be left out of the pooling is blurred."""
    if not pools_by_place(families, specimens):
        features = extract(Occluded.among(specimens, chosen), families, training.hardware, training.cache)
        inputs = Inputs.of_features(features.values())
        return inputs.values(inputs.rows)
    crops = [specimens.picture(specimens.table.image[row]).crop(*specimens.boxes_of(row)[0]) for row in chosen]
    networks = [family for family in families.values() if isinstance(family, Deep)]
    return np.hstack([_unpooled(family, crops, training.hardware.device) for family in networks])


def _unpooled(family: Deep, crops: list[Picture], device: torch.device) -> np.ndarray:
    network, rows = family.network().to(device).eval(), []
    for crop in crops:
        # A picture of each pixel's row and column in the grid goes the same way as the crop.
        row, column = np.indices((_POOLED_GRID, _POOLED_GRID), np.uint8)
        places = cv2.resize(np.dstack([row, column, column]), crop.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        seen = family.measure(replace(crop, pixels=places, region=None))
        masks = seen[..., 0] * _POOLED_GRID + seen[..., 1] != np.arange(-1, _POOLED_GRID**2)[:, None, None]
        with measuring(device):
            pixels, masks = (torch.from_numpy(array).to(device) for array in (family.measure(crop)[None], masks))
            rows.append(network.within(pixels, masks.float()).numpy(force=True))
    return np.concatenate(rows)
