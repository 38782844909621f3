"""The report of the texture study."""

from functools import partial
from typing import Any

import pandas as pd

from dem.data.patches import PatchDataModule
from dem.evaluation.checks import Checks
from dem.evaluation.design import ALPHA
from dem.evaluation.texture import TextureFindings, VariantFindings
from dem.models.clustering import Chain
from dem.report import texture_figures as draw
from dem.report.board import Board
from dem.report.page import Figures, publish
from dem.report.wording import SIMULATED, design_limits, image_cautions, listing, p_value
from dem.runs.folder import Run


def publish_texture(
    run: Run, board: Board, data: PatchDataModule, chains: list[Chain], findings: TextureFindings, checks: Checks
) -> list[str]:
    """Write the report, and return its finding."""
    patches, droplets, variants = findings.patches, findings.droplets, findings.variants
    clusters = len(findings.cluster_of_output)
    figures: Figures = {
        "rounds": partial(draw.rounds, patches, clusters),
        "clusters": partial(draw.gallery, data.pixels, patches.cluster.to_numpy(), "Cluster"),
        "families": partial(draw.gallery, data.pixels, patches.family.to_numpy(), "Family", rows=1),
        "lcfd": partial(draw.histograms, findings.lcfd),
        "maps": partial(draw.maps, data, patches, droplets, clusters, run.config["evaluator"]["window"]),
    }
    if variants:
        figures = {
            **figures,
            "overview": partial(draw.overview, variants, droplets),
            "composition": partial(draw.composition, variants),
        }
    finding = _finding(findings, data.images.simulated)
    cautions = _cautions(findings, run.config) + image_cautions(data.images, checks)
    sampling = data.dropped.assign(kept=data.counts, barren=data.counts == 0).groupby(droplets.label, sort=False).sum()
    context = {
        "images": data.images,
        "checks": checks,
        "finding": finding,
        "cautions": cautions,
        "findings": findings,
        "variants": variants,
        "chains": chains,
        "sampling": sampling.reset_index(),
        "barren": droplets.path[droplets.n_patches == 0].tolist(),
        "order_holds": variants and _order_holds(variants.by_threshold),
    }
    publish(run, "texture.html", figures, board, context)
    return finding + cautions


def _finding(findings: TextureFindings, simulated: bool) -> list[str]:
    variants, clusters = findings.variants, findings.lcfd["CNN clusters"].summary.dropna(subset="mean")
    droplets = int((findings.droplets.n_patches > 0).sum())
    prefix = SIMULATED * simulated
    textures = (
        f"The {len(findings.patches):,} patches of {droplets} droplets fall into {len(clusters)} texture "
        f"cluster{'s' * (len(clusters) != 1)}, with a mean LCFD of {listing(f'{m:.2f}' for m in clusters['mean'])}."
        if len(clusters)
        else "No patch has any foreground."
    )
    if not variants:
        return [prefix + textures, "There are no variants to compare, so nothing was tested."]
    paragraphs = [prefix + _verdict(variants, droplets), textures]
    if variants.accuracy and variants.accuracy.p is not None:
        accuracy, p = variants.accuracy, variants.accuracy.p
        tested = f"p = {p_value(p)}" if accuracy.smallest_p < ALPHA else f"too few {variants.design.by}s for a test"
        paragraphs[1] += (
            f" The network names the variant of {accuracy.share:.0%} of the held-out patches (95% interval "
            f"{accuracy.low:.0%} to {accuracy.high:.0%}; chance is {accuracy.chance:.0%}; {tested})."
        )
    if variants.difference.p < ALPHA:
        paragraphs += [_in_which_textures(variants), _how_fractal(findings, variants)]
    elif variants.design.can_tell:
        paragraphs.insert(1, _what_could_be_found(findings, variants))
    return paragraphs


def _verdict(variants: VariantFindings, droplets: int) -> str:
    design, test = variants.design, variants.difference
    basis = f"{droplets} droplets" + ("" if design.by == "droplet" else f" in {len(design)} {design.noun}")
    figures = f"p = {p_value(test.p)}; R² = {test.r2:.2f}, where chance gives {test.r2_by_chance:.2f}; {basis}"
    if not design.can_tell:
        return (
            f"The design cannot tell whether the variants differ: with {basis}, no p can be under "
            f"{p_value(design.smallest_p())}. It needs more {design.by}s."
        )
    if test.p >= ALPHA:
        return f"No difference in texture between the variants was found ({figures})."
    if design.by == "droplet":
        return f"These droplets differ in texture from variant to variant ({figures})."
    return f"The variants differ in texture ({figures})."


def _what_could_be_found(findings: TextureFindings, variants: VariantFindings) -> str:
    from dem.evaluation.anova import analyse_variance

    shift = analyse_variance(findings.droplets[["lcfd_mean"]], variants.design).detectable[0]
    in_lcfd = f", and a t-test would find a gap of {shift:.2g} in mean LCFD four times in five" * bool(shift > 0)
    return (
        "That does not show that the variants are equal. With this design an R² above "
        f"{variants.difference.r2_needed:.2f} is significant{in_lcfd}."
    )


def _in_which_textures(variants: VariantFindings) -> str:
    shown = variants.composition_p is not None and variants.composition_p < ALPHA
    table = (variants.composition if shown else variants.family_composition).dropna(subset="share")
    largest = table.loc[table.groupby("label", sort=False).share.idxmax()]
    places = listing(f"{row.name} in {row.label} ({row.share:.0%})" for row in largest.itertuples())
    return f"The most common {'texture' if shown else 'label-free texture'} is {places}."


def _how_fractal(findings: TextureFindings, variants: VariantFindings) -> str:
    summary, pairs = findings.lcfd["variants"].summary, findings.lcfd["variants"].pairs
    order = listing(f"{row.name} (LCFD {row.mean:.2f})" for row in summary.sort_values("mean").itertuples())
    survives = "holds" if _order_holds(variants.by_threshold) else "changes"
    if pairs.empty or pairs.smallest_p.min() * len(pairs) >= ALPHA:
        tested = "The design has too few units to test pairs of LCFD distributions."
    else:
        tested = f"The LCFD distributions differ significantly in {(pairs.p_holm < ALPHA).sum()} of {len(pairs)} pairs."
    return f"From less to more fractal: {order}. This order {survives} when the threshold is moved by 30%. {tested}"


def _order_holds(by_threshold: pd.DataFrame) -> bool:
    return bool((by_threshold.rank().nunique(axis=1, dropna=False) == 1).all())


def _cautions(findings: TextureFindings, config: dict[str, Any]) -> list[str]:
    variants, summary = findings.variants, findings.lcfd["CNN clusters"].summary
    cautions = design_limits(variants.design) if variants else []
    if len(empty := summary.name[summary.patches == 0]):
        cautions.append(f"No patch ended in {listing(empty)}: the network found fewer textures than it had labels.")
    if variants and variants.accuracy and variants.accuracy.p is None:
        cautions.append(
            f"Training and held-out patches share {variants.design.by}s, so the held-out accuracy "
            f"({variants.accuracy.share:.0%}) and the composition are not valid evidence of a difference."
        )
    if config["evaluator"]["paper_statistics"]:
        cautions.append(
            "This run follows the published procedure, for comparison. Its K-S p-values between bin heights, and its "
            "composition over all patches, are not valid evidence: bins are not samples, and clusters echo the labels."
        )
    if not config["model"]["backbone"]["pretrained"] and not config["model"]["backbone"]["weights"]:
        cautions.append("The network started from random weights.")
    return cautions
