"""The report of the classification study."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from dem.evaluation.accuracy import ClassLeaderboard
from dem.evaluation.classification import Classification
from dem.evaluation.design import ALPHA, Design
from dem.evaluation.validation import detectable_accuracy
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.report import classification_figures as draw
from dem.report.board import Board
from dem.report.page import publish
from dem.report.pipelines import against_rivals, network_names, outlook, with_names
from dem.report.regions import region_figures
from dem.report.wording import day_limits, if_simulated, image_cautions, in_strata, listing, other_cause
from dem.runs.folder import Run


def publish_classification(run: Run, board: Board, result: Classification[ClassLeaderboard]) -> list[str]:
    """Write the report, and return its finding."""
    renamed = network_names(result.families)
    result = with_names(result, renamed)
    leaderboard, specimens, grouping = result.leaderboard, result.specimens, result.grouping
    figures: dict[str, Callable[[], Figure]] = {
        "leaderboard": partial(draw.ranking, leaderboard, "Accuracy (%)", "chance", factor=100),
        "confusion": partial(draw.confusion, leaderboard, result.kept),
        "sensitivity": partial(draw.by_class, leaderboard.sensitivity()),
        "crops": partial(draw.crops, specimens),
        **region_figures(specimens.images),
    }
    if len(leaderboard.table) > 2 and leaderboard.is_evidence:
        figures["pairs"] = partial(draw.pairs, leaderboard)
    if result.learning_curve is not None:
        figures["learning"] = partial(draw.learning, result.learning_curve, "accuracy", "Accuracy (%)", factor=100)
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
        "outlook": outlook(result, ".0%"),
        "leaderboard": leaderboard,
        "kept": result.kept,
        "renamed": renamed,
    }
    context |= {"grouping": grouping, "finding": finding, "cautions": cautions}
    publish(run, "classification.html", figures, board, context)
    return finding + cautions


def _finding(result: Classification[ClassLeaderboard]) -> list[str]:
    leaderboard, estimate, kept = result.leaderboard, result.estimate, result.kept
    design, row = leaderboard.design, leaderboard.table.loc[kept]
    if not leaderboard.is_evidence:
        return [
            "The design cannot tell whether the classes can be told apart: holding out a day leaves a class "
            "with nothing to train on, so a classifier may only be recognising the day.",
            f"{kept} was trained and stored, but its accuracy on a new day is unknown. The scores below are from "
            "the days that it trained on, and are no evidence. Make every class on each of several days.",
        ]
    tested = "the droplets of a day that it was not trained on" if design.by == "day" else "held-out droplets"
    score = (
        f"{kept} names the class of {estimate.value:.1%} of {tested} (95% interval {estimate.low:.0%} to "
        f"{estimate.high:.0%}; chance is {leaderboard.chance:.0%}; {len(design.labels)} classes, "
        f"{in_strata(design)})."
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
    return paragraphs + against_rivals(leaderboard, kept)


def _cautions(result: Classification[ClassLeaderboard]) -> list[str]:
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
