"""Networks that never saw a droplet's label, to paint its map with."""

from dataclasses import dataclass, field

import numpy as np

from dem.data.splits import balance
from dem.training.fine_tuner import FineTuner
from dem.training.modules import TrainedWeights


@dataclass(frozen=True)
class OutOfFoldModels:
    """The first round's network for each split of the patches. Those that the study did not need are trained here.

    Attributes:
        image, labels: The image and the label of each patch.
        trained_on: For each split, a mask of the patches whose label it may see.
        networks: The networks that have been trained, by their split.
    """

    tuner: FineTuner
    image: np.ndarray
    labels: np.ndarray
    trained_on: list[np.ndarray]
    networks: dict[int, TrainedWeights] = field(default_factory=dict)

    def split_without(self, image: int) -> int:
        """The first split that does not train on this image."""
        return next(split for split in range(len(self.trained_on)) if image not in self.seen_by(split))

    def seen_by(self, split: int) -> np.ndarray:
        return self.image[self.trained_on[split]]

    def of_split(self, split: int) -> TrainedWeights:
        if split not in self.networks:
            rng = np.random.default_rng([self.tuner.runner.seed, split])
            rows = balance(np.flatnonzero(self.trained_on[split]), self.labels, rng)
            title = f"Maps, network {split + 1}"
            self.networks[split] = self.tuner.fit(rows, self.labels[rows], self.labels.max() + 1, title)
        return self.networks[split]
