"""Stage 2 of Acuña et al. (2022): clusters that grow from a classifier's own predictions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from dem.data.splits import balance
from dem.training.fine_tuning import FineTuning

if TYPE_CHECKING:
    from dem.training.fine_tuner import FineTuner, TrainedWeights


@dataclass(frozen=True)
class Chain:
    """One sequence of rounds. The arrays have a value a patch.

    Attributes:
        labels: The first labels: variants or families.
        held_out: No network of the chain saw this patch's first label.
        round: The round, from 1, whose network gave the patch its `cluster`.
        sizes: For each round, how many patches it trained on and predicted, without those left by balancing.
        first, last: The networks of the first and the last round.
    """

    labels: np.ndarray
    held_out: np.ndarray
    round: np.ndarray
    cluster: np.ndarray
    sizes: list[tuple[int, int]]
    scored: np.ndarray  # the balanced held-out rows, which the first network predicted
    first: "TrainedWeights"
    last: "TrainedWeights"


class PseudoLabelClustering(FineTuning):
    """The rounds. `FineTuning` has the settings of each.

    Attributes:
        init: The first labels are the variants, or the k-means `families`.
        holdout: The share that the first round leaves out.
        split: What it keeps whole.
        cross_fit: The chain is repeated until each droplet has been held out.
    """

    trained_stages: NonNegativeInt | Literal["all"] = 0
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    init: Literal["labels", "kmeans"] = "labels"
    families: int = Field(default=3, ge=2)
    holdout: float = Field(default=0.4, ge=0.1, le=0.6)
    split: Literal["droplet", "patch"] = "droplet"
    cross_fit: bool = False

    def run_chain(
        self,
        tuner: "FineTuner",
        labels: np.ndarray,
        droplets: np.ndarray,
        held_out: np.ndarray,
        rng: np.random.Generator,
        title: str = "Round",
        balanced: bool = True,
        spare: np.ndarray | bool = False,
    ) -> Chain:
        """Train on `labels` outside `held_out`, and go on from the predictions until every patch has a cluster.

        Patches with the same value in `droplets` are predicted in the same round. The `spare` ones are neither
        trained on nor scored.
        """
        counted = np.logical_not(spare)
        sides = np.flatnonzero(~held_out & counted), np.flatnonzero(held_out & counted)
        training, scored = (balance(side, labels, rng) for side in sides) if balanced else sides
        cluster, round_ = np.full(len(labels), -1), np.zeros(len(labels), int)
        turn = rng.permutation(droplets.max() + 1)[droplets]
        waiting = training[np.argsort(turn[training], kind="stable")]

        targets, predicted, clustered = labels[training], scored, np.zeros(len(labels), bool)
        sizes: list[tuple[int, int]] = []
        while True:
            sizes.append((len(training), len(predicted)))
            network = tuner.fit(training, targets, labels.max() + 1, f"{title} {len(sizes)}")
            clustered[predicted] = True
            if len(sizes) == 1:  # one network labels all held-out patches, or compositions would differ by balancing
                first, predicted = network, np.flatnonzero(held_out)
            elif not len(waiting):
                predicted = np.flatnonzero(cluster < 0)  # with those that balancing left out
            cluster[predicted] = tuner.logits(network, predicted).argmax(axis=1)
            round_[predicted] = len(sizes)
            if not len(waiting):
                return Chain(labels, held_out, round_, cluster, sizes, scored, first, network)
            training = np.flatnonzero(clustered)
            targets = cluster[training]
            quota = min(max(round(len(training) * self.holdout / (1 - self.holdout)), 1), len(waiting))
            predicted, waiting = np.split(waiting, [np.searchsorted(turn[waiting], turn[waiting[quota - 1]], "right")])
