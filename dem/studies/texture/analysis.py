"""The work of the texture study. `analyse` takes the images to their patches, clusters and tests."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dem.data.images import ImageSet
from dem.data.patches import Patches
from dem.data.specimens import Specimens
from dem.data.splits import hold_out
from dem.estimators.clustering import find_families, ward_clusters
from dem.estimators.novelty import Novelty
from dem.estimators.targets import Classes
from dem.evaluation.checks import FAMILIES, Checks
from dem.evaluation.profiles import Profiles
from dem.features.family import Family
from dem.features.radial import Radial
from dem.report.label_style import LabelStyle
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.statistics.design import Design
from dem.statistics.factorial import Factorial
from dem.statistics.samples import error_correlation
from dem.studies.base import Outcome
from dem.studies.texture.evaluator import Clusterings, TextureFindings
from dem.studies.texture.maps import choose_shown, save_maps
from dem.studies.texture.model import TextureModel, droplet_values
from dem.studies.texture.out_of_fold import OutOfFoldModels
from dem.studies.texture.painter import Painter
from dem.studies.texture.pseudo_labels import Chain, PseudoLabelClustering
from dem.studies.texture.report import TextureResult, publish_texture
from dem.training.extraction import ImageMeasurer, extract
from dem.training.fine_tuner import FineTuner
from dem.training.runner import Runner

if TYPE_CHECKING:
    from dem.studies.texture.study import TextureStudy


@dataclass(frozen=True)
class TextureAnalysis:
    data: Patches
    tuner: FineTuner
    chains: list[Chain]
    findings: TextureFindings
    painter: Painter

    @property
    def metrics(self) -> dict[str, Any]:
        variants = self.findings.variants
        accuracy = variants and variants.accuracy
        return {
            "n_images": self.data.images.photographs,
            "simulated": self.data.images.simulated,
            "n_patches": len(self.findings.patches),
            "n_units": variants and len(variants.design),
            "variants_differ_p": variants and variants.difference.p,
            "variants_r2": variants and variants.difference.r2,
            "smallest_p": variants and variants.difference.smallest_p,
            "holdout_accuracy": accuracy and accuracy.share,
            "holdout_accuracy_p": accuracy and accuracy.p,
            "composition_p": variants and variants.composition_p,
            "cluster_sizes": self.findings.lcfd["CNN clusters"].summary.patches.tolist(),
        }


def conduct(study: "TextureStudy", images: ImageSet, run: Run) -> Outcome:
    with study.logged(run) as (loggers, runner):
        analysis, label_style = analyse(study, images, runner), LabelStyle.of(run.config, images)
        profiles = _profiles(study, images, runner)
        checks = Checks.of(images, study.preparation, run.cache)
        findings, tuner = analysis.findings, analysis.tuner
        run.write_table("patches.csv", findings.patches)
        run.write_table("droplets.csv", images.with_cells(findings.droplets.join(checks.images)))
        run.write_array("embeddings.npy", tuner.embeddings)
        _model(study, analysis).save(run.folder)
        shown = choose_shown(findings.droplets, analysis.painter.networks, label_style)
        result = TextureResult(
            data=analysis.data,
            chains=analysis.chains,
            findings=findings,
            checks=checks,
            pools_texture=tuner.network.pools_texture,
            embeddings=tuner.embeddings,
            profiles=profiles,
            maps=dict(analysis.painter.paint(shown)),
        )
        finding = publish_texture(run, loggers, result, label_style)
        loggers.embedding(tuner.embeddings, findings.patches, analysis.data.pixels)
        loggers.summary(analysis.metrics)
        if study.save:
            save_maps(analysis.painter, run)
    return Outcome(run.folder, analysis.metrics, finding)


def _rings(study: "TextureStudy", images: ImageSet) -> dict[str, Family]:
    """The family that gives the radial profiles, if the images may show whole drops."""
    return {"rings": Radial(shape=False, window=study.evaluator.window)} if study.may_show_outlines(images) else {}


def _patches(study: "TextureStudy", images: ImageSet, cache: Cache) -> Patches:
    """Sample and measure the patches. The checks and profiles of each image go into the cache meanwhile."""
    measurer = ImageMeasurer(Specimens.whole(images, study.preparation), FAMILIES | _rings(study, images), cache)
    return Patches(
        images,
        study.preparation,
        study.sampling,
        cache,
        study.seed,
        measure=study.evaluator.patch_measure(images, study.sampling),
        along=lambda image, picture: measurer(image, lambda: [picture()]),
    )


def _profiles(study: "TextureStudy", images: ImageSet, runner: Runner) -> Profiles | None:
    if not (families := _rings(study, images)):
        return None
    rings = extract(Specimens.whole(images, study.preparation), families, runner)["rings"]
    return Profiles.of(rings.values, images.table, Factorial.of(images.table, images.factor_names), study.evaluator)


def analyse(study: "TextureStudy", images: ImageSet, runner: Runner) -> TextureAnalysis:
    """The whole analysis, with nothing written but the cache and the curves."""
    settings, seed = study.model, study.seed
    data = _patches(study, images, runner.cache)
    data.require(droplets=study.min_droplets - 1, patches=2 * settings.families)
    features = extract(data.specimens(), study.features, runner)

    image = data.table.image.to_numpy()
    design, from_labels = Design.of(images.table), study.starts_from_labels(images)
    tuner = FineTuner(settings, data.pixels, runner, droplets=design.drops[image])
    family = find_families(tuner.embeddings, settings.families, seed)

    variant = pd.Index(design.labels).get_indexer(data.table.label)
    rng = np.random.default_rng(seed)
    groups, masks, independent = _split(settings, image, variant, design, rng)
    first_labels = variant if from_labels else family
    strays = np.isin(image, design.strays)
    chains = []
    for number, held_out in enumerate(masks if settings.cross_fit else masks[:1], 1):
        title = f"Chain {number}, round" if settings.cross_fit else "Round"
        chains.append(
            settings.run_chain(tuner, first_labels, groups, held_out, rng, title, from_labels, ignored=strays)
        )

    count = len(design.labels) if from_labels else family.max() + 1
    clusterings = Clusterings(
        embeddings=tuner.embeddings,
        family=family,
        chains=chains,
        count=count,
        baselines={name: ward_clusters(some.values, count, seed) for name, some in features.items()},
        from_labels=from_labels,
        independent=independent,
    )
    findings = study.evaluator.evaluate(data, design, clusterings, study.data.control)
    if not from_labels:
        out_of_fold = OutOfFoldModels(tuner, image, family, [np.zeros(len(image), bool)], {0: chains[0].last})
    elif settings.split == "droplet":
        trained = {number: chain.first for number, chain in enumerate(chains)}
        out_of_fold = OutOfFoldModels(tuner, image, variant, [~mask & ~strays for mask in masks], trained)
    else:  # the rounds saw every droplet
        masks = _split(settings.model_copy(update={"split": "droplet"}), image, variant, design, rng)[1]
        out_of_fold = OutOfFoldModels(tuner, image, variant, [~mask for mask in masks])
    painter = Painter(data, tuner, out_of_fold, findings.cluster_of_output, study.map_step)
    return TextureAnalysis(data, tuner, chains, findings, painter)


def _split(
    settings: PseudoLabelClustering, image: np.ndarray, variant: np.ndarray, design: Design, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray], bool]:
    """How the patches are split for round 1.

    Returns:
        For each patch, what it stays together with: its droplet, or nothing but itself. Then the held-out masks, and
        whether those keep the design's days and groups whole.
    """
    by_droplet = settings.split == "droplet"
    groups = design.drops[image] if by_droplet else np.arange(len(image))
    if by_droplet and (masks := hold_out(variant, design.groups[image], settings.holdout, rng)):
        return groups, masks, design.over_groups is None
    if masks := hold_out(variant, groups, settings.holdout, rng):  # a variant has a single day or group
        return groups, masks, False
    raise DemError(f"model.holdout={settings.holdout} holds out no droplet of some variant. Raise it.")


def _model(study: "TextureStudy", analysis: TextureAnalysis) -> TextureModel:
    data, tuner, chain, findings = analysis.data, analysis.tuner, analysis.chains[0], analysis.findings
    image, held_out = data.table.image.to_numpy(), np.flatnonzero(chain.held_out)
    main_label = pd.crosstab(image, chain.labels).idxmax(axis=1)
    family_names = findings.patches.family.groupby(chain.labels).first().map("family {}".format)
    labels = data.images.labels if study.starts_from_labels(data.images) else family_names.tolist()
    # The first network names droplets, since it alone has droplets with known labels that it never saw.
    scores = pd.DataFrame(tuner.logits(chain.first, held_out)).groupby(image[held_out]).mean()
    design = Design.of(data.images.table)
    groups, scored = design.groups[main_label.index], design.among(scores.index.to_numpy())
    target = Classes.fit(labels, scores.to_numpy(), main_label[scores.index].to_numpy())
    errors = scores.sub(scores.mean(axis=1), axis=0).loc[scored.images].to_numpy()
    likeness = error_correlation(errors, scored, by_label=True)
    assert data.outlier_test
    return TextureModel(
        simulated=data.images.simulated,
        seed=study.seed,
        images=data.images.conventions(),
        preparation=study.preparation,
        target=target.model_copy(update={"likeness": likeness, "samples": len(scored)}),
        novelty=Novelty.fit(*droplet_values(data, tuner), main_label.to_numpy(), groups, study.seed),
        sampling=study.sampling,
        outliers=data.outlier_test,
        network=study.model.for_prediction(),
        first=replace(chain.first, seconds=0),
        last=replace(chain.last, seconds=0),
        cluster_of_output=findings.cluster_of_output.tolist(),
    )
