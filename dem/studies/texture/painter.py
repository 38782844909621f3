"""The clusters, painted over the whole textured area of a droplet."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from dem.data.patches import Patches
from dem.data.sampling import cut
from dem.estimators.targets import probabilities
from dem.imaging.picture import FlatImage, both
from dem.studies.texture.out_of_fold import OutOfFoldModels
from dem.training.fine_tuner import FineTuner

_WINDOWS = 36  # about as many cover an image, unless they would leave gaps
_CELLS = 32  # along the side of a window, in which the votes are counted


@dataclass(frozen=True)
class Painter:
    """Windows as large as a patch slide over an image. Each votes for its clusters, most at its middle.

    Attributes:
        network_for: Gives, for an image, a network that never saw its label.
        cluster_of_output: The cluster, from 1, that each of its outputs stands for.
        step: The most pixels from one window to the next; None chooses.
    """

    data: Patches
    tuner: FineTuner
    network_for: OutOfFoldModels
    cluster_of_output: np.ndarray
    step: int | None = None

    def paint(self, image: int) -> np.ndarray:
        """(H, W): the cluster of each pixel, and 0 where there is no texture."""
        flat, size = self.data.flat(image), self.data.sampler.size
        textured = self._textured(flat)
        corners = self._windows(textured)
        if not len(corners):
            return np.zeros(textured.shape, np.uint16)
        logits = self.tuner.logits_of(self.network_for(image), cut(flat.pixels, corners, size))
        # A window that reaches far beyond the deposit is unlike the patches of the training.
        trust = cut(textured, corners, size).mean(axis=(1, 2)) ** 2
        outputs = _winners(probabilities(logits, temperature=1) * trust[:, None], corners, size, textured.shape)
        return self.cluster_of_output.astype(np.uint16)[outputs] * textured

    def _textured(self, flat: FlatImage) -> np.ndarray:
        """Where half a patch holds at least half of the foreground that a whole one needs."""
        side, least = self.data.sampler.size // 2, self.data.sampler.min_foreground / 2
        shares = cv2.boxFilter(flat.foreground().view(np.uint8), cv2.CV_32F, (side, side))
        return both(shares > least, flat.region)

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
