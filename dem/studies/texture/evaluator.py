"""The last stage of the texture study: measure each patch's fractal dimension, and compare clusters and variants."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY, ImageSet
from dem.data.patches import Patches, PatchMeasure
from dem.data.sampling import PatchSampler, cut
from dem.features.lcfd import Window
from dem.features.traits import TRAITS, traits
from dem.imaging.picture import FlatImage
from dem.runs.cache import Arrays
from dem.runs.shipped import VAQ
from dem.statistics import distinctions
from dem.statistics.design import Design
from dem.statistics.difference import Difference, difference
from dem.statistics.effects import Effects
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling, holm
from dem.studies.texture.composition import Accuracy, accuracy, composition
from dem.studies.texture.fractality import THRESHOLD_FACTORS, Comparison, compare, describe_patches, image_means
from dem.studies.texture.pseudo_labels import Chain

_FAMILY_TITLES = {"glcm": "GLCM", "gabor": "Gabor", "lbp": "LBP"}
_MOST_DESCRIBED = 1500  # the patches whose traits are measured, though each image gets at least one


@dataclass(frozen=True)
class Clusterings:
    """Every clustering of the patches. The arrays have a row for each patch.

    Attributes:
        embeddings: The embeddings of the pretrained network.
        family: The k-means family of each embedding.
        chains: The runs of pseudo-labelling, each with its own held-out patches.
        count: The number of clusters that the networks, and each baseline, give.
        baselines: The clusters of each handcrafted feature family.
        from_labels: Whether the first round was trained on the variants, rather than on the k-means families.
        independent: Whether no unit has patches on both sides of a split.
    """

    embeddings: np.ndarray
    family: np.ndarray
    chains: list[Chain]
    count: int
    baselines: dict[str, np.ndarray]
    from_labels: bool
    independent: bool


@dataclass(frozen=True)
class VariantFindings:
    """The findings that need labels. `embeddings` has the centred mean of each unit, which `difference` tests."""

    design: Design
    embeddings: np.ndarray
    difference: Difference
    pairs: pd.DataFrame
    accuracy: Accuracy | None
    composition: pd.DataFrame
    composition_p: float | None
    can_test_composition: bool
    family_composition: pd.DataFrame
    by_threshold: pd.DataFrame
    effects: Effects


@dataclass(frozen=True)
class TextureFindings:
    """All that the texture study found.

    Attributes:
        patches, droplets: The output tables of the same names.
        cluster_of_output: The cluster, from 1, that each output of the networks stands for.
        lcfd: The comparison of the "variants" (if there are any), the "CNN clusters", and each baseline's clusters.
        distinctions: The measurements that set each variant, CNN cluster and k-means family apart from the others.
    """

    patches: pd.DataFrame
    droplets: pd.DataFrame
    cluster_of_output: np.ndarray
    lcfd: dict[str, Comparison]
    distinctions: pd.DataFrame
    variants: VariantFindings | None

    def tables(self) -> dict[str, pd.DataFrame]:
        def of_all_kinds(field: str) -> pd.DataFrame:
            return pd.concat(getattr(comparison, field).assign(of=title) for title, comparison in self.lcfd.items())

        tables = {
            "lcfd": of_all_kinds("summary"),
            "lcfd_pairs": of_all_kinds("pairs"),
            "lcfd_histograms": of_all_kinds("histograms"),
        }
        if not (variants := self.variants):
            return tables
        by_factor = variants.by_threshold.rename(columns="times_{:g}".format)
        tables["thresholds"] = by_factor.rename_axis("label").reset_index()
        tables["composition"] = pd.concat([variants.composition, variants.family_composition])
        return tables | {"pairs": variants.pairs} | variants.effects.tables()


class TextureEvaluator(Resampling):
    """Measures the patches, and compares the clusters and the variants.

    Attributes:
        window: The side, in pixels, of the window of the local connected fractal dimension (LCFD).
        paper_statistics: The composition counts all patches, and K-S is also tested between the heights of the bins.
    """

    window: Window = VAQ["evaluator"]["window"]
    paper_statistics: bool = False

    def patch_measure(self, images: ImageSet, sampler: PatchSampler) -> PatchMeasure:
        """The LCFD and the traits of the patches, which `evaluate` needs them to have.

        A large study measures the traits of only each image's first few patches, which are a random sample.
        """
        most = min(max(_MOST_DESCRIBED // len(images), 1), sampler.per_image)
        pixel_size = images.pixel_size_um or 1

        def measure(flat: FlatImage, corners: np.ndarray) -> Arrays:
            values = np.full((len(corners), len(TRAITS)), np.nan)
            for row, patch in enumerate(cut(flat.pixels, corners[:most], sampler.size)):
                values[row] = traits(FlatImage(patch, flat.threshold), pixel_size)
            return describe_patches(flat, corners, sampler.size, self.window) | {"traits": values}

        return PatchMeasure((self.window, most, pixel_size), measure)

    def evaluate(
        self, data: Patches, design: Design, found: Clusterings, control: str | None = None
    ) -> TextureFindings:
        image, images, measured = data.table.image.to_numpy(), len(data.images), data.measured
        mean_lcfd = measured["moments"][:, 0]
        design = design.among(image)

        chains, from_labels = found.chains, found.from_labels
        names, family_names = _numbered("cluster", found.count), _numbered("family", found.family.max() + 1)
        numbers, cluster_of_output = _cluster_columns(found, mean_lcfd)
        patches = data.table[[*IDENTITY, "x", "y"]].assign(
            held_out=np.any([chain.held_out for chain in chains], axis=0) | (not from_labels),
            **numbers,
            lcfd_mean=mean_lcfd,
            foreground_fraction=measured["foreground"],
        )
        by_image = {
            kind: image_means(np.eye(n)[patches[kind].to_numpy() - 1], image, images)
            for kind, n in (("cluster", len(names)), ("family", len(family_names)))
        }
        droplets = data.images.table[IDENTITY].assign(
            n_patches=data.counts,
            held_out=np.isin(np.arange(images), image[patches.held_out]),
            **{f"{kind}_{k + 1}": share for kind, shares in by_image.items() for k, share in enumerate(shares.T)},
            lcfd_mean=image_means(mean_lcfd, image, images),
            foreground_fraction=image_means(measured["foreground"], image, images),
        )

        lcfd_by = partial(compare, measured, image, design=design, resampling=self, paper_ks=self.paper_statistics)
        lcfd = {"CNN clusters": lcfd_by(patches.cluster.to_numpy() - 1, names)}
        for name in found.baselines:
            lcfd[f"{family_title(name)} clusters"] = lcfd_by(numbers[f"{name}_cluster"] - 1, names)
        described = patches[["lcfd_mean", "foreground_fraction"]].join(pd.DataFrame(measured["traits"], columns=TRAITS))
        differences = [
            distinctions.of_clusters(described, _as_names(patches[kind]), title)
            for kind, title in (("cluster", "CNN clusters"), ("family", "families"))
        ]
        if len(design.labels) < 2:
            return TextureFindings(patches, droplets, cluster_of_output, lcfd, pd.concat(differences), None)

        label = pd.Index(design.labels).get_indexer(patches.label)
        lcfd = {"variants": lcfd_by(label, design.labels, are_variants=True, control=control)} | lcfd
        embeddings = image_means(found.embeddings, image, images)
        counted = design if self.paper_statistics else design.among(image[patches.held_out])
        # Chains train on each other's held-out droplets, so only one of them can be tested.
        tested = design.among(image[chains[0].held_out]) if from_labels else design
        scored, testable = chains[0].scored, found.independent or not from_labels
        held_out_accuracy = accuracy(chains[0].cluster[scored], image[scored], design, self) if from_labels else None
        factorial = Factorial.of(droplets, data.images.factor_names)
        measurements = pd.DataFrame(image_means(described.to_numpy(), image, images), columns=described.columns)
        lcfd_at_thresholds = image_means(np.c_[mean_lcfd, measured["other_thresholds"]], image, images)
        variants = VariantFindings(
            design=design,
            embeddings=design.centred(embeddings),
            difference=difference(embeddings, design),
            pairs=_pair_tests(design, embeddings, control),
            accuracy=held_out_accuracy if testable or not held_out_accuracy else held_out_accuracy.untested(),
            composition=composition(by_image["cluster"], names, counted, self),
            composition_p=difference(by_image["cluster"], tested).p if testable else None,
            can_test_composition=tested.can_tell,
            family_composition=composition(by_image["family"], family_names, design, self),
            by_threshold=_by_threshold(lcfd_at_thresholds, design),
            effects=Effects.of(measurements, droplets, factorial, self, embeddings),
        )
        differences = [distinctions.of_variants(variants.effects), *differences]
        return TextureFindings(patches, droplets, cluster_of_output, lcfd, pd.concat(differences), variants)


def _pair_tests(design: Design, embeddings: np.ndarray, control: str | None) -> pd.DataFrame:
    rows = []
    for a, b in design.pairs(control):
        test = difference(embeddings, design.between(a, b))
        names = {"a": design.labels[a], "b": design.labels[b]}
        rows.append(names | {"r2": test.r2, "p": test.p, "smallest_p": test.smallest_p})
    return pd.DataFrame(rows).assign(p_holm=lambda table: holm(table.p))


def family_title(name: str) -> str:
    return _FAMILY_TITLES.get(name, name)


def _as_names(numbers: pd.Series) -> pd.Series:
    """Turn numbers into categories such as "cluster 2", which sort in the order of the numbers."""
    return numbers.astype("category").cat.rename_categories(lambda number: f"{numbers.name} {number}")


def _cluster_columns(found: Clusterings, mean_lcfd: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns with each patch's round and clusters, numbered by mean LCFD; and each network output's cluster."""
    chains, family, count = found.chains, found.family, found.count
    # A patch takes its cluster from the chain that held it out, or else from the first.
    source = np.argmax([chain.held_out for chain in chains], axis=0), np.arange(len(mean_lcfd))
    output = np.array([chain.cluster for chain in chains])[source]
    cluster_of_output = _ranks(output, count, mean_lcfd)
    return {
        "round": np.array([chain.round for chain in chains])[source],
        "cluster": cluster_of_output[output],
        "family": _ranks(family, family.max() + 1, mean_lcfd)[family],
        **{f"{name}_cluster": _ranks(codes, count, mean_lcfd)[codes] for name, codes in found.baselines.items()},
    }, cluster_of_output


def _by_threshold(means: np.ndarray, design: Design) -> pd.DataFrame:
    """Each variant's mean LCFD, with a column for each factor on the threshold."""
    units = pd.DataFrame(design.means(means), columns=[1, *THRESHOLD_FACTORS])
    return units.groupby(design.label).mean().set_axis(design.labels).sort_index(axis=1)


def _ranks(category: np.ndarray, count: int, mean: np.ndarray) -> np.ndarray:
    """The number, from 1, of each category in order of mean LCFD. Empty ones come last."""
    means = pd.Series(mean).groupby(category).mean().reindex(range(count))
    return means.rank(method="first", na_option="bottom").to_numpy(int)


def _numbered(noun: str, count: int) -> list[str]:
    return [f"{noun} {number + 1}" for number in range(count)]
