"""Networks that never saw a droplet's label, for its map."""

from dataclasses import dataclass, field

import numpy as np

from dem.data.splits import balance
from dem.training.fine_tuner import FineTuner, TrainedWeights


@dataclass(frozen=True)
class OutOfFoldModels:
    """Gives an image the first round's network of a split that holds it out, and trains that if there is none yet.

    Attributes:
        image, labels: Of each patch.
        trained_on: For each split, a mask of the patches whose label it may see.
        networks: By split.
    """

    tuner: FineTuner
    image: np.ndarray
    labels: np.ndarray
    trained_on: list[np.ndarray]
    networks: dict[int, TrainedWeights] = field(default_factory=dict)

    def __call__(self, image: int) -> TrainedWeights:
        return self.of_split(next(split for split in range(len(self.trained_on)) if image not in self.seen_by(split)))

    def seen_by(self, split: int) -> np.ndarray:
        return self.image[self.trained_on[split]]

    def of_split(self, split: int) -> TrainedWeights:
        if split not in self.networks:
            rng = np.random.default_rng([self.tuner.training.seed, split])
            rows = balance(np.flatnonzero(self.trained_on[split]), self.labels, rng)
            title = f"Maps, network {split + 1}"
            self.networks[split] = self.tuner.fit(rows, self.labels[rows], self.labels.max() + 1, title)
        return self.networks[split]
