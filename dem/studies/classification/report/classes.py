"""The report of the classification study."""

from functools import partial

import pandas as pd

from dem.evaluation.class_leaderboard import ClassLeaderboard
from dem.evaluation.cross_validation import detectable_accuracy
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.report.cautions import day_limits, image_cautions, other_cause
from dem.report.label_style import LabelStyle
from dem.report.loggers import RunLoggers
from dem.report.names import capitalised
from dem.report.page import Figures, data_tables, publish
from dem.report.regions import region_figures
from dem.report.wording import if_simulated, in_strata, listing
from dem.runs.folder import Run
from dem.statistics.design import ALPHA, Design
from dem.studies.classification.findings import Classification
from dem.studies.classification.report import figures as draw
from dem.studies.classification.report import pictures as show
from dem.studies.classification.report import pipelines

Result = Classification[ClassLeaderboard]


def publish_classification(run: Run, loggers: RunLoggers, result: Result) -> list[str]:
    """Write the report and its tables, and return its finding."""
    images, tables = result.specimens.images, _tables(result)
    run.write_tables(tables)
    result = pipelines.in_plain_words(result, run.config["classifier"])
    label_style = LabelStyle.of(run.config, images)
    finding = _finding(result)
    finding[0] = if_simulated(images.simulated) + finding[0]
    cautions = _cautions(result, label_style) + image_cautions(images, result.checks, label_style.name)
    context = pipelines.template_context(result, ".0%") | {"finding": finding, "cautions": cautions, "tables": tables}
    mistakes = _mistakes(result)
    context |= {"rivals": _against_rivals(result.leaderboard, result.kept), "mistakes": mistakes}
    figures = _figures(result, mistakes, label_style)
    return publish(run, "classification/report/classes.html", figures, context, label_style, loggers)


def _tables(result: Result) -> dict[str, pd.DataFrame]:
    leaderboard = result.leaderboard
    confusion = leaderboard.confusion(result.kept).rename_axis(index="label", columns="prediction")
    sensitivity = leaderboard.sensitivity().rename_axis(index="pipeline", columns="label")
    tables = data_tables(result.specimens.images, result.checks) | result.sample_tables()
    tables["confusion"] = confusion.stack().reset_index(name="droplets")
    tables["sensitivity"] = sensitivity.stack().reset_index(name="sensitivity")
    if result.contrasts is not None:
        tables["contrasts"] = result.contrasts.rename(columns={"value": "accuracy"})
    if result.grouping is not None:
        tables["grouping"] = result.grouping[["nmi", "purity"]].reset_index()
    return tables


def _mistakes(result: Result) -> pd.DataFrame:
    """The specimens that the kept pipeline mostly gets wrong, the worst first."""
    held_out = result.held_out()
    return held_out[held_out.prediction != held_out.label].sort_values("share_right", kind="stable")


def _figures(result: Result, mistakes: pd.DataFrame, label_style: LabelStyle) -> Figures:
    leaderboard, specimens, classes = result.leaderboard, result.specimens, result.leaderboard.design.labels
    figures: Figures = {
        "leaderboard": partial(draw.ranking, leaderboard, "Accuracy (%)", "chance", factor=100),
        "confusion": partial(draw.confusion, leaderboard.confusion(result.kept), label_style),
        "crops": partial(show.crops, specimens, label_style),
        "sensitivity": partial(draw.by_class, leaderboard.sensitivity(), label_style),
        **region_figures(specimens.images, label_style),
    }
    if len(mistakes):
        figures["mistakes"] = partial(show.mistakes, specimens, mistakes, label_style)
    if result.saliencies:
        figures["saliency"] = partial(show.saliencies, specimens, result.saliencies, classes, label_style)
    if len(leaderboard.table) > 2 and leaderboard.is_evidence:
        figures["pairs"] = partial(draw.pairs, leaderboard)
    if result.learning_curve is not None:
        figures["learning"] = partial(draw.learning, result.learning_curve, "accuracy", "Accuracy (%)", factor=100)
    if leaderboard.by_trees:
        figures["trees"] = partial(draw.trees, leaderboard.by_trees)
    if result.profile is not None:
        figures["profiles"] = partial(draw.profiles, result.profile, leaderboard, label_style)
    if result.grouping is not None:
        family_titles = pipelines.family_titles(result.families)
        purity = result.grouping.drop(columns=["nmi", "purity"]).set_axis(classes, axis=1)
        titles = [f"{algorithm} on {family_titles[name]}" for name, algorithm in purity.index]
        figures["purity"] = partial(draw.by_class, purity.set_axis(titles), label_style)
    by_class = {type(family): family for family in result.families.values()}
    regions, lines = by_class.get(CrystalRegions), by_class.get(CrystalLines)
    if isinstance(regions, CrystalRegions) and isinstance(lines, CrystalLines):
        figures["geometry"] = partial(show.geometry, specimens, regions, lines, label_style)
    return figures


def _finding(result: Result) -> list[str]:
    leaderboard, estimate, kept = result.leaderboard, result.estimate, result.kept
    design, row = leaderboard.design, leaderboard.table.loc[kept]
    if not leaderboard.is_evidence:
        return [
            "The design cannot tell whether the classes can be told apart: holding out a day leaves a class "
            "with nothing to train on, so a classifier may only be recognising the day.",
            f"{capitalised(kept)} was trained and stored, but its accuracy on a new day is unknown. The scores below "
            "are from the days that it trained on, and are no evidence. Make every class on each of several days.",
        ]
    tested = "the droplets of a day that it was not trained on" if design.by == "day" else "held-out droplets"
    score = (
        f"{capitalised(kept)} names the class of {estimate.value:.1%} of {tested} (95% interval {estimate.low:.0%} "
        f"to {estimate.high:.0%}; chance is {leaderboard.chance:.0%}; {len(design.labels)} classes, "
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
            f"With this design, only an accuracy of about {needed:.0%} or more is likely to be told from chance.",
        ]
    if len(result.candidates) > 1:
        paragraphs.append(
            f"It was the best of {len(result.candidates)} pipelines, with {row.accuracy:.1%}. "
            "The accuracy above allows for the luck in that choice."
        )
    if "critical_miss_rate" in row:
        paragraphs.append(f"It misses a critical class in {row.critical_miss_rate:.1%} of all images.")
    return paragraphs + pipelines.cnn_or_handcrafted(result, "{:.0%}".format)


def _against_rivals(leaderboard: ClassLeaderboard, kept: str) -> list[str]:
    """Say which pipelines the kept one is significantly better or worse than, and which it cannot be told from."""
    rivals = leaderboard.pairs[(leaderboard.pairs.a == kept) | (leaderboard.pairs.b == kept)]
    other, apart = rivals.a.where(rivals.a != kept, rivals.b), rivals.p_holm < ALPHA
    verdicts = {
        "It cannot be told apart from": other[~apart],
        "It is significantly better than": other[apart & (rivals.a == kept)],
        "It is significantly worse than": other[apart & (rivals.b == kept)],
    }
    return [f"{verdict} {listing(names, most=3)}." for verdict, names in verdicts.items() if len(names)]


def _cautions(result: Result, label_style: LabelStyle) -> list[str]:
    leaderboard, table = result.leaderboard, result.specimens.table
    design, critical = leaderboard.design, leaderboard.validation.critical
    cautions = day_limits(design if leaderboard.is_evidence else Design.of(table), label_style.name)
    if critical and "critical_miss_rate" not in leaderboard.table:
        cautions.append(
            f"There is no critical-miss rate, since evaluator.critical names {listing(critical)}, "
            "which are not among these classes."
        )
    smallest_p = 0.5 ** (design.strata - 1)  # of a two-sided sign test, if one pipeline wins in every stratum
    if leaderboard.is_evidence and len(leaderboard.pairs) * smallest_p >= ALPHA:
        cautions.append(f"{design.strata} {design.by}s are too few to tell any two of these pipelines apart.")
    corners = leaderboard.table[leaderboard.table.features == "border"]
    if len(corners) and corners.accuracy_low.iloc[0] > leaderboard.chance:
        cautions.append(f"The image corners alone name the class of {corners.accuracy.iloc[0]:.0%} of the droplets.")
    if design.by == "droplet" and table.path.duplicated().any():
        cautions.append("A class has a single array, so deposits of one array are both trained and tested on.")
    return cautions
