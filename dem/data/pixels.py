"""Crops that stay in the cache, and are read as they are asked for: all of a large study would fill the memory."""

from collections.abc import Callable

import numpy as np

from dem.runs.threads import thread_map


class CachedPixels:
    """Indexed by rows, like a uint8 array of crops.

    Args:
        counts: How many crops each image has.
        crop_shape: The shape of one crop.
        of_image: Gives all crops of an image.
    """

    def __init__(self, counts: np.ndarray, crop_shape: tuple[int, ...], of_image: Callable[[int], np.ndarray]) -> None:
        self._image = np.repeat(np.arange(len(counts)), counts)
        self._starts = np.cumsum(counts) - counts
        self._of_image = of_image
        self.shape = len(self._image), *crop_shape

    def __len__(self) -> int:
        return len(self._image)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        rows = np.arange(len(self))[rows]
        pixels, images = np.empty((len(rows), *self.shape[1:]), np.uint8), self._image[rows]

        def fill(image: int) -> None:
            own = images == image
            pixels[own] = self._of_image(image)[rows[own] - self._starts[image]]

        thread_map(fill, np.unique(images).tolist())
        return pixels
