"""Texture clustering (Acuña et al. 2022): do the variants differ, in which textures, and how fractal are those?"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dem.data.images import ImageSet
from dem.data.sampling import PatchSampler
from dem.data.splits import hold_out
from dem.evaluation.checks import Checks
from dem.evaluation.design import Design
from dem.evaluation.texture import TextureEvaluator, TextureFindings
from dem.models.classifiers import Inputs
from dem.models.clustering import Chain, PseudoLabelClustering
from dem.models.confidence import CALIBRATED_FROM, fit_temperature
from dem.models.novelty import fit_novelty
from dem.models.store import StoredModel
from dem.report.wording import announce_design, announce_images
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.studies.base import ImageStudy, Outcome

if TYPE_CHECKING:
    from dem.data.patches import PatchDataModule
    from dem.models.training import CurveLog
    from dem.models.tuner import FineTuner

MIN_DROPLETS = 4


@dataclass(frozen=True)
class TextureAnalysis:
    data: "PatchDataModule"
    tuner: "FineTuner"
    chains: list[Chain]
    findings: TextureFindings

    @property
    def metrics(self) -> dict[str, Any]:
        variants = self.findings.variants
        accuracy = variants and variants.accuracy
        return {
            "n_images": len(self.data.images),
            "simulated": self.data.images.simulated,
            "n_patches": len(self.findings.patches),
            "n_units": variants and len(variants.design),
            "variants_differ_p": variants and variants.difference.p,
            "variants_r2": variants and variants.difference.r2,
            "smallest_p": variants and variants.design.smallest_p(),
            "holdout_accuracy": accuracy and accuracy.share,
            "holdout_accuracy_p": accuracy and accuracy.p,
            "composition_p": variants and variants.composition_p,
            "cluster_sizes": self.findings.lcfd["CNN clusters"].summary.patches.tolist(),
        }


def droplet_inputs(data: "PatchDataModule", tuner: "FineTuner") -> Inputs:
    """For each droplet with patches: their mean embedding, and that of the whole droplet, which shows its layout."""
    of_patches = pd.DataFrame(tuner.embeddings).groupby(data.table.image).mean().to_numpy()
    return Inputs(np.hstack([of_patches, tuner.embed(data.overviews())]), np.repeat([0, 1], of_patches.shape[1]))


class TextureStudy(ImageStudy):
    name: str = "vaq"
    sampling: PatchSampler = PatchSampler()
    model: PseudoLabelClustering = PseudoLabelClustering()
    evaluator: TextureEvaluator = TextureEvaluator()

    def check(self, images: ImageSet) -> None:
        images.require_size(self.sampling.size, "sampling.size")
        if images.table.label.nunique() > 1 or self._from_labels(images):
            images.require_labels(MIN_DROPLETS, "variant")
        elif len(images) < MIN_DROPLETS:
            raise DemError(f"The study needs at least {MIN_DROPLETS} droplets, and found {len(images)}. Add images.")

    def conduct(self, images: ImageSet, run: Run) -> Outcome:
        announce_images(images)
        announce_design(Design.of(images.table))
        checks = Checks.of(images, self.preparation, run.cache)
        from dem.report.board import Board
        from dem.report.texture import publish_texture

        with Board(run) as board:
            analysis = self.analyse(images, run.cache, board.curves)
            run.write_table("patches.csv", analysis.findings.patches)
            run.write_table("droplets.csv", analysis.findings.droplets.join(checks.images))
            self._stored_model(analysis).save(run.folder)
            finding = publish_texture(run, board, analysis.data, analysis.chains, analysis.findings, checks)
            board.embedding(analysis.tuner.embeddings, analysis.findings.patches, analysis.data.pixels)
            board.summary(analysis.metrics)
        return Outcome(run.folder, analysis.metrics, finding)

    def analyse(self, images: ImageSet, cache: Cache, log: "CurveLog" = lambda *_: None) -> TextureAnalysis:
        """The whole analysis, with nothing written but the cache."""
        from dem.data.patches import PatchDataModule
        from dem.models.tuner import FineTuner

        data = PatchDataModule(images, self.preparation, self.sampling, cache, self.seed)
        data.setup()
        data.require(droplets=MIN_DROPLETS - 1, patches=2 * self.model.families)

        tuner = FineTuner(self.model, data.pixels, self.trainer, cache, self.seed, log)
        family = self.model.find_families(tuner.embeddings, self.seed)

        design, from_labels = Design.of(images.table), self._from_labels(images)
        variant = pd.Index(design.labels).get_indexer(data.table.label)
        rng = np.random.default_rng(self.seed)
        image = data.table.image.to_numpy()
        groups, masks, independent = self._split(image, variant, design, rng)
        strays = np.isin(image, design.strays)
        chains = []
        for number, held_out in enumerate(masks if self.model.cross_fit else masks[:1], 1):
            title = f"Chain {number}, round" if self.model.cross_fit else "Round"
            first_labels = variant if from_labels else family
            chain = self.model.run_chain(tuner, first_labels, groups, held_out, rng, title, from_labels, spare=strays)
            chains.append(chain)

        findings = self.evaluator.evaluate(
            data, design, tuner.embeddings, family, chains, from_labels, independent, self.data.control
        )
        return TextureAnalysis(data, tuner, chains, findings)

    def _from_labels(self, images: ImageSet) -> bool:
        return self.model.init == "labels" and bool(images.labels)

    def _split(
        self, image: np.ndarray, variant: np.ndarray, design: Design, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray], bool]:
        """What stays in one round, the held-out masks, and whether they keep the units of the design whole."""
        by_droplet = self.model.split == "droplet"
        groups = image if by_droplet else np.arange(len(image))
        if by_droplet and (masks := hold_out(variant, design.groups[image], self.model.holdout, rng)):
            return groups, masks, design.over_groups is None
        if masks := hold_out(variant, groups, self.model.holdout, rng):  # a variant has a single day or group
            return groups, masks, False
        raise DemError(f"model.holdout={self.model.holdout} holds out no droplet of some variant. Raise it.")

    def _stored_model(self, analysis: TextureAnalysis) -> StoredModel:
        from dem.models.training import weights_of

        images, chain, tuner, findings = analysis.data.images, analysis.chains[0], analysis.tuner, analysis.findings
        assert analysis.data.outlier_test
        image, held_out = analysis.data.table.image.to_numpy(), np.flatnonzero(chain.held_out)
        # The first network names droplets, since it alone has droplets with known labels that it never saw.
        scores = pd.DataFrame(tuner.logits(chain.first, held_out)).groupby(image[held_out]).mean().to_numpy()
        truth = pd.Series(chain.labels[held_out]).groupby(image[held_out]).agg(lambda labels: labels.mode()[0])
        family_names = findings.patches.family.groupby(chain.labels).first().map("family {}".format)
        facts = self.model_dump(include={"seed", "preparation", "sampling", "model"}) | {
            "labels": images.labels if self._from_labels(images) else family_names.tolist(),
            "cluster_of_output": findings.cluster_of_output.tolist(),
            "temperature": fit_temperature(scores, truth.to_numpy()),
            "calibrated": len(truth) >= CALIBRATED_FROM,
        }
        main_label = pd.crosstab(image, chain.labels).idxmax(axis=1)
        groups = Design.of(images.table).groups[main_label.index]
        parts = {
            "outliers": asdict(analysis.data.outlier_test),
            "first": weights_of(chain.first),
            "last": weights_of(chain.last),
            "novelty": fit_novelty(droplet_inputs(analysis.data, tuner), main_label.to_numpy(), groups, self.seed),
        }
        return StoredModel.for_images("texture", facts, parts, images)
