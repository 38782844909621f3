"""The clusters, painted over the whole textured area of a droplet."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, groupby

import cv2
import numpy as np

from dem.data.patches import Patches
from dem.data.sampling import cut
from dem.estimators.targets import probabilities
from dem.imaging.picture import FlatImage, intersect_masks
from dem.runs.threads import thread_map
from dem.studies.texture.out_of_fold import OutOfFoldModels
from dem.training.fine_tuner import FineTuner

_IMAGES_AT_ONCE = 8
_WINDOWS = 36  # about as many cover an image, unless they would leave gaps
_CELLS = 32  # along the side of a window, in which the votes are counted


@dataclass(frozen=True)
class Painter:
    """Windows as large as a patch slide over an image. Each votes for its clusters, most at its middle.

    Attributes:
        networks: They give each image a network that never saw its label.
        cluster_of_output: The cluster, from 1, that each of their outputs stands for.
        step: The most pixels from one window to the next; None chooses.
    """

    data: Patches
    tuner: FineTuner
    networks: OutOfFoldModels
    cluster_of_output: np.ndarray
    step: int | None = None

    def paint(self, images: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each image with its map (H, W): the cluster of each pixel, and 0 where there is no texture."""
        for split, of_split in groupby(sorted(images, key=self.networks.split_without), self.networks.split_without):
            for some in batched(of_split, _IMAGES_AT_ONCE):
                textured, corners, windows = zip(*thread_map(self._cut_windows, some), strict=True)
                votes = np.split(self._votes(split, np.concatenate(windows)), np.cumsum(list(map(len, corners)))[:-1])
                yield from zip(some, map(self._map, textured, corners, votes), strict=True)

    def _cut_windows(self, image: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image's textured area, and the corners and the pixels of the windows over it."""
        flat = self.data.flat(image)
        textured = self._textured(flat)
        corners = self._windows(textured)
        return textured, corners, cut(flat.pixels, corners, self.data.sampler.size)

    def _votes(self, split: int, windows: np.ndarray) -> np.ndarray:
        if not len(windows):
            return np.empty((0, len(self.cluster_of_output)))
        return probabilities(self.tuner.logits_of(self.networks.of_split(split), windows), temperature=1)

    def _map(self, textured: np.ndarray, corners: np.ndarray, votes: np.ndarray) -> np.ndarray:
        size = self.data.sampler.size
        # A window that reaches far beyond the deposit is unlike the patches of the training.
        trust = cut(textured, corners, size).mean(axis=(1, 2)) ** 2
        outputs = _winners(votes * trust[:, None], corners, size, textured.shape)
        return self.cluster_of_output.astype(np.uint16)[outputs] * textured

    def _textured(self, flat: FlatImage) -> np.ndarray:
        """Where half a patch holds at least half of the foreground that a whole one needs."""
        side, least = self.data.sampler.size // 2, self.data.sampler.min_foreground / 2
        shares = cv2.boxFilter(flat.foreground().view(np.uint8), cv2.CV_32F, (side, side))
        return intersect_masks(shares > least, flat.region)

    def _windows(self, textured: np.ndarray) -> np.ndarray:
        """(N, 2) as y, x: the corners of an even grid over the texture, without those that hold none."""
        size = self.data.sampler.size
        x, y, width, height = cv2.boundingRect(textured.view(np.uint8))
        spans = np.maximum(np.array([height, width]) - size, 0)
        step = min(self.step or max(math.sqrt(spans.prod()) / (math.sqrt(_WINDOWS) - 1.5), size / 4), size)
        starts = np.minimum([y, x], np.array(textured.shape) - size)
        axes = [np.linspace(a, a + span, math.ceil(span / step) + 1) for a, span in zip(starts, spans, strict=True)]
        corners = np.dstack(np.meshgrid(*axes, indexing="ij")).reshape(-1, 2).round().astype(int)
        return corners[cut(textured, corners, size).any(axis=(1, 2))]


def _winners(votes: np.ndarray, corners: np.ndarray, size: int, shape: tuple[int, ...]) -> np.ndarray:
    """The output with the most `votes` (windows, outputs) at each pixel."""
    cell = max(size // _CELLS, 1)
    side = -(-size // cell) + 1
    taper = np.hanning(side + 2)[1:-1]
    weights = np.outer(taper, taper)[..., None]
    tally = np.zeros((shape[0] // cell + 2, shape[1] // cell + 2, votes.shape[1]), np.float32)
    for (y, x), own in zip(corners // cell, votes, strict=True):
        tally[y : y + side, x : x + side] += weights * own
    return tally.argmax(axis=2).astype(np.uint16).repeat(cell, axis=0).repeat(cell, axis=1)[: shape[0], : shape[1]]
