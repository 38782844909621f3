"""The report of the texture study."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY
from dem.data.patches import Patches
from dem.evaluation.checks import Checks
from dem.evaluation.profiles import Profiles
from dem.labels.droplets import count_droplets
from dem.report.cautions import design_limits, image_cautions, other_cause, unreachable_pairs
from dem.report.descriptions import described, in_a_sentence, sure_words, with_words
from dem.report.effects import effect_figures, term_findings, trend_findings
from dem.report.label_style import LabelStyle
from dem.report.loggers import RunLoggers
from dem.report.page import Figures, data_tables, publish
from dem.report.profiles import profile_figures, ring_findings
from dem.report.regions import region_figures
from dem.report.wording import basis, cannot_tell, counted, if_simulated, listing, number_doubts, p_phrase
from dem.runs.folder import Run
from dem.statistics.design import ALPHA
from dem.statistics.effects import TEXTURE
from dem.studies.texture import figures as draw
from dem.studies.texture import pictures as show
from dem.studies.texture.evaluator import TextureFindings, VariantFindings, family_title
from dem.studies.texture.pseudo_labels import Chain


@dataclass(frozen=True)
class TextureResult:
    """All that the report shows.

    Attributes:
        embeddings: The pretrained network's embedding of each patch.
        maps: For a few images, the cluster of each pixel.
    """

    data: Patches
    chains: list[Chain]
    findings: TextureFindings
    checks: Checks
    pools_texture: bool
    embeddings: np.ndarray
    profiles: Profiles | None
    maps: dict[int, np.ndarray]


def publish_texture(run: Run, loggers: RunLoggers, result: TextureResult, label_style: LabelStyle) -> list[str]:
    """Write the report and its tables, and return its finding."""
    data, findings, checks, profiles = result.data, result.findings, result.checks, result.profiles
    images, droplets, variants = data.images, findings.droplets, findings.variants
    distinctions = with_words(findings.distinctions)
    finding = _finding(result, distinctions, label_style)
    cautions = _cautions(findings, run.config, label_style) + number_doubts(images)
    cautions += image_cautions(images, checks, label_style.name)
    sampling = data.dropped.assign(kept=data.counts, barren=data.counts == 0).groupby(droplets.label, sort=False).sum()
    tables = findings.tables() | data_tables(images, checks) | (profiles.tables(droplets[IDENTITY]) if profiles else {})
    tables |= {"sampling": sampling.reset_index(), "descriptions": distinctions}
    run.write_tables(tables)
    context = vars(result) | {
        "images": images,
        "finding": finding,
        "cautions": cautions,
        "variants": variants,
        "tables": tables,
        "descriptions": {kind: described(distinctions, kind, label_style) for kind in distinctions.of.unique()},
        "most_shown": draw.MOST_SHOWN,
        "baselines": [family_title(name) for name in run.config["features"]],
        "barren": droplets.path[droplets.n_patches == 0].tolist(),
        "departures": _departures(run.config),
        "order_holds": variants and _order_holds(variants.by_threshold),
        "in_which_textures": variants and _in_which_textures(variants, label_style),
        "how_fractal": variants and _how_fractal(findings, variants, label_style),
    }
    figures = _figures(result, distinctions, label_style, run.config["evaluator"]["window"])
    return publish(run, "texture/report.html", figures, context, label_style, loggers)


def _figures(result: TextureResult, distinctions: pd.DataFrame, label_style: LabelStyle, window: int) -> Figures:
    data, findings = result.data, result.findings
    patches, variants, clusters = findings.patches, findings.variants, len(findings.cluster_of_output)
    words = sure_words(distinctions)
    figures: Figures = {
        "rounds": partial(draw.rounds, patches, clusters, label_style),
        "clusters": partial(show.random_patches, data.pixels, patches.cluster, "cluster", words),
        "families": partial(show.random_patches, data.pixels, patches.family, "family", words),
        "lcfd": partial(draw.histograms, findings.lcfd, label_style),
        "maps": partial(show.maps, data, result.maps, clusters, window, label_style),
        **profile_figures(result.profiles, label_style),
        **region_figures(data.images, label_style),
    }
    if data.dropped.any(axis=None):
        figures["dropped"] = partial(show.dropped_patches, data)
    if variants:
        figures["overview"] = partial(draw.overview, variants, findings.droplets, label_style)
        figures["typical"] = partial(show.typical_patches, data, result.embeddings, label_style, words)
        figures["composition"] = partial(draw.composition, variants, label_style)
        figures |= effect_figures(variants.effects, label_style)
    return figures


def _finding(result: TextureResult, distinctions: pd.DataFrame, label_style: LabelStyle) -> list[str]:
    findings, checks, variants = result.findings, result.checks, result.findings.variants
    prefix, textures = if_simulated(result.data.images.simulated), _textures(findings)
    if not variants:
        return [prefix + textures, "There are no variants to compare, so nothing was tested."]
    textures += _held_out(variants)
    effects, trends = variants.effects, trend_findings(variants.effects)
    of_texture = effects.tests[effects.tests.measurement == TEXTURE]
    what, where = in_a_sentence(distinctions, label_style), ring_findings(result.profiles, of_texture)
    if effects.factorial.interaction:
        summary, details = term_findings(effects, of_texture)
        caveat = other_cause(checks) if (of_texture.p < ALPHA).any() else ""
        return [prefix + summary + caveat, details, *trends, *what, *where, textures]
    verdict = prefix + _verdict(variants, checks)
    if variants.difference.p < ALPHA:
        return [verdict, *trends, *what, *where, textures]
    could_be_found = [_what_could_be_found(variants)] if variants.design.can_tell else []
    return [verdict, *could_be_found, *trends, *where, textures, *_other_tests(result, variants)]


def _textures(findings: TextureFindings) -> str:
    """Say how many texture clusters the patches fall into, and how fractal those are."""
    means = findings.lcfd["CNN clusters"].summary["mean"].dropna()
    if means.empty:
        return "No patch has any foreground."
    droplets = count_droplets(findings.droplets[findings.droplets.n_patches > 0]).sum()
    values = listing(f"{mean:.2f}" for mean in means) if len(means) <= 4 else f"{means.min():.2f} to {means.max():.2f}"
    return (
        f"The {len(findings.patches):,} patches of {droplets} droplets fall into "
        f"{counted(len(means), 'texture cluster')}, with a mean LCFD of {values}."
    )


def _held_out(variants: VariantFindings) -> str:
    """A sentence to append on the network's held-out accuracy; empty if that is no valid evidence."""
    if not (accuracy := variants.accuracy) or accuracy.p is None:
        return ""
    tested = f"{p_phrase(accuracy.p)}" if accuracy.can_tell else f"too few {variants.design.by}s for a test"
    return (
        f" The network names the variant of {accuracy.share:.0%} of the held-out patches (95% interval "
        f"{accuracy.low:.0%} to {accuracy.high:.0%}; chance is {accuracy.chance:.0%}; {tested})."
    )


def _verdict(variants: VariantFindings, checks: Checks) -> str:
    design, test = variants.design, variants.difference
    if not design.can_tell:
        return cannot_tell(design)
    size = f"{'partial R²' if len(design.counts) > 1 else 'R²'} = {test.r2:.2f}"
    figures = f"{p_phrase(test.p)}; {size}, where chance gives {test.r2_by_chance:.2f}; {basis(design.tested)}"
    if test.p >= ALPHA:
        return f"No difference in texture between the variants was found ({figures})."
    if design.by == "droplet":
        return f"These droplets differ in texture from variant to variant ({figures}).{other_cause(checks)}"
    return f"The variants differ in texture ({figures}).{other_cause(checks)}"


def _what_could_be_found(variants: VariantFindings) -> str:
    tests = variants.effects.tests
    gap = tests.detectable[tests.measurement == "lcfd_mean"].max()
    in_lcfd = f", and a gap of {gap:.2g} in mean LCFD would be found four times in five" if gap > 0 else ""
    return (
        "That does not show that the variants are equal. With this design it takes an R² above about "
        f"{variants.difference.r2_needed:.2f} to be significant{in_lcfd}."
    )


def _other_tests(result: TextureResult, variants: VariantFindings) -> list[str]:
    """Name the further tests that are significant although the main test is not."""
    lcfd_pairs = result.findings.lcfd["variants"].pairs
    measures = variants.effects.tests[variants.effects.tests.measurement != TEXTURE]
    others = {
        "the held-out accuracy": variants.accuracy and variants.accuracy.p,
        "the cluster composition": variants.composition_p,
        "a pair of variants": variants.pairs.p_holm.min(),
        "a pair of LCFD distributions": None if lcfd_pairs.empty else lcfd_pairs.p_holm.min(),
        "a handcrafted measure": measures.p_adjusted.min(),
    }
    significant = [name for name, p in others.items() if p is not None and p < ALPHA]
    if not significant:
        return []
    return [
        f"Yet p is under {ALPHA} for {listing(significant)}. The main test weighs all of the texture alike, so it can "
        "miss a narrow difference, or one in spread. But each further test is also another chance of a false alarm: "
        f"take this as a lead to confirm on new droplets.{other_cause(result.checks)}",
    ]


def _in_which_textures(variants: VariantFindings, label_style: LabelStyle) -> str:
    shown = variants.composition_p is not None and variants.composition_p < ALPHA
    table = (variants.composition if shown else variants.family_composition).dropna(subset="share")
    largest = table.loc[table.groupby("label", sort=False).share.idxmax()]
    rows = label_style.arranged(largest).itertuples()
    places = listing(f"{row.name} in {label_style.name(row.label)} ({row.share:.0%})" for row in rows)
    return f"The most common {'texture' if shown else 'label-free texture'} is {places}."


def _how_fractal(findings: TextureFindings, variants: VariantFindings, label_style: LabelStyle) -> str:
    summary, pairs = findings.lcfd["variants"].summary, findings.lcfd["variants"].pairs
    ranked = summary.sort_values("mean").itertuples()
    order = listing(f"{label_style.name(row.name)} (LCFD {row.mean:.2f})" for row in ranked)
    survives = "holds" if _order_holds(variants.by_threshold) else "changes"
    if pairs.empty or pairs.smallest_p.min() >= ALPHA:
        tested = "The design has too few units to test pairs of LCFD distributions."
    else:
        apart = (pairs.p_holm < ALPHA).sum()
        tested = f"The LCFD distributions differ significantly in {apart} of {counted(len(pairs), 'pair')}."
    return f"From less to more fractal: {order}. This order {survives} when the threshold is moved by 30%. {tested}"


def _order_holds(by_threshold: pd.DataFrame) -> bool:
    """Whether the variants rank alike by mean LCFD at every foreground threshold."""
    return bool((by_threshold.rank().nunique(axis=1, dropna=False) == 1).all())


def _departures(config: dict[str, Any]) -> list[str]:
    """List where this run departs from the method of Acuña et al. (2022)."""
    model, sampling = config["model"], config["sampling"]
    skewness_limits = sampling["max_skewness_sd"], sampling["max_skewness_slope"]
    departures = {
        f"patches were {sampling['size']} px wide, not 128": sampling["size"] != 128,
        "the skewness limits were others": skewness_limits != (0.95, 0.51),
        "blank patches were dropped": sampling["min_foreground"] > 0,
        "the network was not DenseNet121": not model["backbone"]["name"].startswith("densenet121"),
        "only part of the network was trained": model["trained_stages"] != "all",
        "the first labels were k-means families": model["init"] == "kmeans",
        "the split kept droplets whole": model["split"] == "droplet",
        "the share held out was not 40%": model["holdout"] != 0.4,
        "the composition counted held-out droplets only": not config["evaluator"]["paper_statistics"],
        "the tests counted units, not patches or histogram bins": not config["evaluator"]["paper_statistics"],
    }
    return [departure for departure, applies in departures.items() if applies]


def _cautions(findings: TextureFindings, config: dict[str, Any], label_style: LabelStyle) -> list[str]:
    variants, summary = findings.variants, findings.lcfd["CNN clusters"].summary
    cautions = design_limits(variants.design, label_style.name) if variants else []
    if variants and variants.design.can_tell and len(variants.pairs) > 1:
        cautions += unreachable_pairs(variants.pairs.smallest_p)
    if len(empty := summary.name[summary.patches == 0]):
        cautions.append(f"No patch ended in {listing(empty)}: the network found fewer textures than it had labels.")
    if variants and variants.accuracy and variants.accuracy.p is None:
        by_group = variants.design.over_groups and config["model"]["split"] == "droplet"
        shared = "group" if by_group else variants.design.by
        cautions.append(
            f"Training and held-out patches share {shared}s, so the held-out accuracy "
            f"({variants.accuracy.share:.0%}) and the composition are not valid evidence of a difference."
        )
    if config["evaluator"]["paper_statistics"]:
        cautions.append(
            "The published statistics are shown for comparison. Their K-S p-values between bin heights, and their "
            "composition over all patches, are not valid evidence: bins are not samples, and clusters echo the labels."
        )
    if not config["model"]["backbone"]["pretrained"] and not config["model"]["backbone"]["weights"]:
        cautions.append("The network started from random weights.")
    return cautions
