"""Augmented views of patches. The only module that imports albumentations."""

import os

import numpy as np

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or the import calls the network

import albumentations


def augment(pixels: np.ndarray, rows: np.ndarray, seed: int, view: int) -> np.ndarray:
    """Flip, turn and slightly relight `pixels[rows]`. Nothing rescales a texture.

    A patch's view depends on (seed, view, row) alone, not on the batch or the worker.
    """
    transform = albumentations.Compose([albumentations.D4(), albumentations.RandomGamma((90, 110), p=1)])
    views = pixels[rows]
    for index, row in enumerate(rows):
        transform.set_random_seed(int(np.random.SeedSequence([seed, view, row]).generate_state(1)[0]))
        views[index] = transform(image=views[index])["image"]
    return views
