"""Stage 2 of Acuña et al. (2022): clusters that grow from a classifier's own predictions.

Round 1 trains a network on the known labels of 60% of the patches, and predicts the other 40%. Those predictions are
their clusters. Each later round starts again from the pretrained weights, trains on the clusters so far, and predicts
more of the first 60%, at the same ratio. So no patch gets its cluster from a network that was told its label.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from dem.data.splits import balance
from dem.runs.shipped import VAQ
from dem.training.fine_tuning import FineTuning

if TYPE_CHECKING:
    from dem.training.fine_tuner import FineTuner
    from dem.training.modules import TrainedWeights

_NO_CLUSTER = -1


@dataclass(frozen=True)
class Chain:
    """The result of one sequence of rounds.

    Attributes:
        labels: Each patch's known label: its variant, or its k-means family.
        held_out: For each patch, whether it was left out of round 1, so that no network saw its label.
        round, cluster: Each patch's cluster, and the round, from 1, that gave it.
        sizes: For each round, how many patches it trained on and predicted, without those that balancing left out.
        scored: The held-out patches that remain after balancing. The accuracy is measured on them.
        first, last: The networks of the first and the last round.
    """

    labels: np.ndarray
    held_out: np.ndarray
    round: np.ndarray
    cluster: np.ndarray
    sizes: list[tuple[int, int]]
    scored: np.ndarray
    first: "TrainedWeights"
    last: "TrainedWeights"


class PseudoLabelClustering(FineTuning):
    """The settings of the rounds. `FineTuning` has those of each round's training.

    Attributes:
        init: Whether round 1 learns the variants' "labels", or the `families` that "kmeans" finds.
        holdout: The share of the patches that round 1 leaves out.
        split: Whether whole droplets are left out, or single patches.
        cross_fit: Repeat the rounds until each droplet has been left out once.
    """

    trained_stages: NonNegativeInt | Literal["all"] = VAQ["model"]["trained_stages"]
    label_smoothing: float = Field(default=VAQ["model"]["label_smoothing"], ge=0, lt=1)
    init: Literal["labels", "kmeans"] = VAQ["model"]["init"]
    families: int = Field(default=3, ge=2)
    holdout: float = Field(default=VAQ["model"]["holdout"], ge=0.1, le=0.6)
    split: Literal["droplet", "patch"] = VAQ["model"]["split"]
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
        ignored: np.ndarray | bool = False,
    ) -> Chain:
        """Give every patch a cluster. Those of one droplet get theirs in the same round.

        Args:
            balanced: Round 1 trains on equally many patches of each label, and is scored on equally many.
            ignored: A mask of the patches that get a cluster, but are neither trained on nor scored.
        """
        classes = labels.max() + 1
        cluster, round_of = np.full(len(labels), _NO_CLUSTER), np.ones(len(labels), int)
        counted = np.logical_not(ignored)
        known, scored = np.flatnonzero(~held_out & counted), np.flatnonzero(held_out & counted)
        if balanced:
            known, scored = balance(known, labels, rng), balance(scored, labels, rng)

        first = network = tuner.fit(known, labels[known], classes, f"{title} 1")
        cluster[held_out] = tuner.logits(first, np.flatnonzero(held_out)).argmax(axis=1)
        sizes = [(len(known), len(scored))]

        turn = rng.permutation(droplets.max() + 1)[droplets]  # the order in which the droplets get their clusters
        clustered, waiting = scored, known[np.argsort(turn[known], kind="stable")]
        while len(waiting):
            network = tuner.fit(clustered, cluster[clustered], classes, f"{title} {len(sizes) + 1}")
            wanted = np.clip(round(len(clustered) * self.holdout / (1 - self.holdout)), 1, len(waiting))
            has_its_turn = turn[waiting] <= turn[waiting[wanted - 1]]
            newcomers, waiting = waiting[has_its_turn], waiting[~has_its_turn]
            sizes.append((len(clustered), len(newcomers)))
            # The last round also predicts the patches that balancing left out.
            predicted = newcomers if len(waiting) else np.flatnonzero(cluster == _NO_CLUSTER)
            cluster[predicted] = tuner.logits(network, predicted).argmax(axis=1)
            round_of[predicted] = len(sizes)
            clustered = np.union1d(clustered, newcomers)
        return Chain(labels, held_out, round_of, cluster, sizes, scored, first, network)
