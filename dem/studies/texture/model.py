"""The fitted model of the texture study."""

from functools import cached_property

import numpy as np
from torch import nn

from dem.data.images import ImageSet
from dem.data.patches import Patches
from dem.data.sampling import OutlierTest, PatchSampler
from dem.studies.image_model import ImageModel, Verdicts
from dem.studies.texture.fractality import image_means
from dem.studies.texture.pseudo_labels import PseudoLabelClustering
from dem.training.fine_tuner import FineTuner
from dem.training.modules import TrainedWeights, split_backbone, trained_network
from dem.training.runner import Runner


class TextureModel(ImageModel):
    """Names a droplet's variant by the `first` round's network, and its patches' clusters by the `last`.

    Attributes:
        cluster_of_output: The cluster, from 1, that each output of the networks stands for.
    """

    kind = "texture"

    sampling: PatchSampler
    outliers: OutlierTest
    network: PseudoLabelClustering
    first: TrainedWeights
    last: TrainedWeights
    cluster_of_output: list[int]

    @cached_property
    def module(self) -> nn.Module:
        """The first round's network, from uint8 patches (B, size, size) to a logit for each of `labels`."""
        size = self.sampling.size
        return trained_network(self.network, split_backbone(self.network, size), self.first, (size, size))

    def judge(self, images: ImageSet, runner: Runner) -> Verdicts:
        images.require_size(self.sampling.size, "sampling.size and train again")
        data = Patches(images, self.preparation, self.sampling, runner.cache, self.seed, self.outliers)
        image, rows, count = data.table.image.to_numpy(), np.arange(len(data.table)), len(images)
        novelty = np.full(count, np.nan)
        if not len(rows):
            return Verdicts(np.full((count, self.first.classes), np.nan), novelty, {"n_patches": data.counts})

        tuner = FineTuner(self.network, data.pixels, runner)
        scores = image_means(tuner.logits(self.first, rows), image, count)
        novelty[data.counts > 0] = self.novelty(droplet_values(data, tuner)[0])
        cluster = np.array(self.cluster_of_output)[tuner.logits(self.last, rows).argmax(axis=1)]
        shares = {f"cluster_{k}": image_means(cluster == k, image, count) for k in sorted(self.cluster_of_output)}
        return Verdicts(self.target.outputs(scores), novelty, {"n_patches": data.counts, **shares})


def droplet_values(data: Patches, tuner: FineTuner) -> tuple[np.ndarray, np.ndarray]:
    """For each droplet with patches: their mean embedding, and that of the whole droplet, which shows its layout.

    Returns:
        The two side by side, and for each column which of them it is.
    """
    of_patches = image_means(tuner.embeddings, data.table.image.to_numpy(), len(data.images))[data.counts > 0]
    return np.hstack([of_patches, tuner.embed(data.overviews())]), np.repeat([0, 1], of_patches.shape[1])
