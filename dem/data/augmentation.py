"""Augmented views of patches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dem.runs.errors import DemError, blaming
from dem.runs.lazy_config import TARGET, LazyConfig, instantiate
from dem.runs.shipped import shipped

FLIPS_AND_GAMMA = LazyConfig(shipped("augmentation/flips_and_gamma"))


def flips_and_gamma() -> Any:
    """Flip, turn and slightly relight. Nothing rescales a texture."""
    transforms = [
        {TARGET: "albumentations.D4"},
        {TARGET: "albumentations.RandomGamma", "gamma_limit": [90, 110], "p": 1},
    ]
    return instantiate({TARGET: "albumentations.Compose", "transforms": transforms})


def augment(transform: Any, pixels: Any, rows: np.ndarray, seed: int, view: int) -> np.ndarray:
    """`pixels[rows]` through an albumentations `transform`.

    A patch's view depends on (seed, view, row) alone, not on the batch or the worker.
    """
    views = pixels[rows]
    with blaming("The augmentation"):
        for index, row in enumerate(rows):
            transform.set_random_seed(int(np.random.SeedSequence([seed, view, row]).generate_state(1)[0]))
            image = transform(image=views[index])["image"]
            if (image.dtype, image.shape) != (views.dtype, views.shape[1:]):
                raise DemError(
                    f"The augmentation must return uint8 images of the shape {views.shape[1:]} that it is given, not "
                    f"{image.dtype} of {tuple(image.shape)}. Leave out resizing, Normalize and ToTensorV2."
                )
            views[index] = image
    return views


@dataclass(frozen=True)
class FixedViews:
    """Indexed by rows, like an array that holds all of `pixels`, and then all of them in each further view."""

    pixels: Any
    count: int
    augmentation: LazyConfig
    seed: int

    def __len__(self) -> int:
        return self.count * len(self.pixels)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        views, images = np.divmod(rows, len(self.pixels))
        return np.concatenate([self._in_view(images[views == view], view) for view in np.unique(views)])

    def _in_view(self, images: np.ndarray, view: int) -> np.ndarray:
        if view == 0:
            return self.pixels[images]
        transform = self.augmentation.build()  # a new one, since it holds a random state and threads call this
        return augment(transform, self.pixels, images, self.seed, view)
