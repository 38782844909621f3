"""The report of the classification study."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from dem.evaluation.classification import Classification
from dem.evaluation.design import ALPHA, Design
from dem.evaluation.leaderboard import Leaderboard
from dem.evaluation.validation import detectable_accuracy
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.features.deep import Deep
from dem.features.family import Family
from dem.report import classification_figures as draw
from dem.report.board import Board
from dem.report.page import publish
from dem.report.regions import region_figures
from dem.report.wording import day_limits, if_simulated, image_cautions, listing, other_cause
from dem.runs.folder import Run


def publish_classification(run: Run, board: Board, result: Classification) -> list[str]:
    """Write the report, and return its finding."""
    renamed = _network_names(result.families)
    result = _renamed(result, renamed)
    leaderboard, specimens, grouping = result.leaderboard, result.specimens, result.grouping
    figures: dict[str, Callable[[], Figure]] = {
        "leaderboard": partial(draw.ranking, leaderboard),
        "confusion": partial(draw.confusion, leaderboard, result.kept),
        "sensitivity": partial(draw.by_class, leaderboard.sensitivity()),
        "crops": partial(draw.crops, specimens),
        **region_figures(specimens.images),
    }
    if len(leaderboard.table) > 2 and leaderboard.is_evidence:
        figures["pairs"] = partial(draw.pairs, leaderboard)
    if leaderboard.by_trees:
        figures["trees"] = partial(draw.trees, leaderboard.by_trees)
    if result.profile is not None:
        figures["profiles"] = partial(draw.profiles, result.profile, leaderboard)
    if grouping is not None:
        purity = grouping.drop(columns=["nmi", "purity"]).set_axis(leaderboard.design.labels, axis=1)
        figures["purity"] = partial(draw.by_class, purity.set_axis(purity.index.map(", ".join)))
        grouping = grouping.reset_index()
        run.write_table("grouping.csv", grouping[["features", "algorithm", "nmi", "purity"]])
    by_class = {type(family): family for family in result.families.values()}
    regions, lines = by_class.get(CrystalRegions), by_class.get(CrystalLines)
    if isinstance(regions, CrystalRegions) and isinstance(lines, CrystalLines):
        figures["geometry"] = partial(draw.geometry, specimens, regions, lines)

    finding = _finding(result)
    finding[0] = if_simulated(specimens.images.simulated) + finding[0]
    cautions = _cautions(result) + image_cautions(specimens.images, result.checks)
    context = vars(result) | {
        "images": specimens.images,
        "leaderboard": leaderboard,
        "kept": result.kept,
        "renamed": renamed,
    }
    context |= {"grouping": grouping, "finding": finding, "cautions": cautions}
    publish(run, "classification.html", figures, board, context)
    return finding + cautions


def _network_names(families: Mapping[str, Family]) -> dict[str, str]:
    """New names for the families that are called after one network, and were given another."""
    names: dict[str, str] = {}
    for name, family in families.items():
        network = name.partition("_")[0]
        if isinstance(family, Deep) and network in ("densenet", "dinov2") and network not in family.backbone.name:
            wanted = name.replace(network, family.backbone.name.partition(".")[0], 1)
            taken = wanted in families or wanted in names.values()
            names[name] = f"{wanted}_{len(names) + 1}" if taken else wanted
    return names


def _renamed(result: Classification, families: dict[str, str]) -> Classification:
    names = {
        str(row.Index): "+".join(families.get(name, name) for name in row.features.split("+")) + f"/{row.classifier}"
        for row in result.leaderboard.table.itertuples()
    }
    return replace(
        result,
        leaderboard=result.leaderboard.renamed(names),
        candidates=[names[name] for name in result.candidates],
        families={families.get(name, name): family for name, family in result.families.items()},
    )


def _finding(result: Classification) -> list[str]:
    leaderboard, estimate, kept = result.leaderboard, result.estimate, result.kept
    design, row = leaderboard.design, leaderboard.table.loc[kept]
    if not leaderboard.is_evidence:
        return [
            "The design cannot tell whether the classes can be told apart: holding out a day leaves a class "
            "with nothing to train on, so a classifier may only be recognising the day.",
            f"{kept} was trained and stored, but its accuracy on a new day is unknown. The scores below are from "
            "the days that it trained on, and are no evidence. Make every class on each of several days.",
        ]
    strata = {"day": f" on {design.strata} days", "group": f" in {design.strata} groups", "droplet": ""}[design.by]
    tested = "the droplets of a day that it was not trained on" if design.by == "day" else "held-out droplets"
    score = (
        f"{kept} names the class of {estimate.accuracy:.1%} of {tested} (95% interval {estimate.low:.0%} to "
        f"{estimate.high:.0%}; chance is {leaderboard.chance:.0%}; {len(design.labels)} classes, "
        f"{len(design.images)} droplets{strata})."
    )
    if not leaderboard.can_tell:
        paragraphs = [f"The design cannot tell any accuracy from chance: it needs more {design.by}s.", score]
    elif estimate.low > leaderboard.chance:
        paragraphs = [score + other_cause(result.checks)]
    else:
        needed = detectable_accuracy(leaderboard.chance, len(design))
        paragraphs = [
            f"{score} That cannot be told from chance.",
            f"This design would probably have shown an accuracy of about {needed:.0%} or more.",
        ]
    if len(result.candidates) > 1:
        paragraphs.append(
            f"It was the best of {len(result.candidates)} pipelines, with {row.accuracy:.1%}. "
            "The accuracy above allows for the luck in that choice."
        )
    if "critical_miss_rate" in row:
        paragraphs.append(f"It misses a critical class in {row.critical_miss_rate:.1%} of all images.")
    return paragraphs + _against_rivals(leaderboard, kept)


def _against_rivals(leaderboard: Leaderboard, kept: str) -> list[str]:
    rivals = leaderboard.pairs[(leaderboard.pairs.a == kept) | (leaderboard.pairs.b == kept)]
    other, apart = rivals.a.where(rivals.a != kept, rivals.b), rivals.p_holm < ALPHA
    verdicts = {
        "It cannot be told apart from": other[~apart],
        "It is significantly better than": other[apart & (rivals.a == kept)],
        "It is significantly worse than": other[apart & (rivals.b == kept)],
    }
    return [f"{verdict} {listing(names)}." for verdict, names in verdicts.items() if len(names)]


def _cautions(result: Classification) -> list[str]:
    leaderboard, table = result.leaderboard, result.specimens.table
    design, critical = leaderboard.design, leaderboard.validation.critical
    cautions = day_limits(design if leaderboard.is_evidence else Design.of(table))
    if critical and "critical_miss_rate" not in leaderboard.table:
        cautions.append(
            f"There is no critical-miss rate, since evaluator.critical names {listing(critical)}, "
            "which are not among these classes."
        )
    if leaderboard.is_evidence and len(leaderboard.pairs) * 0.5 ** (design.strata - 1) >= ALPHA:
        cautions.append(f"{design.strata} {design.by}s are too few to tell any two of these pipelines apart.")
    for row in leaderboard.table[leaderboard.table.features == "border"][:1].itertuples():
        if row.accuracy_low > leaderboard.chance:
            cautions.append(f"The image corners alone name the class of {row.accuracy:.0%} of the droplets.")
    if design.by == "droplet" and table.image.duplicated().any():
        cautions.append("A class has a single array, so deposits of one array are both trained and tested on.")
    return cautions
