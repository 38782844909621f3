"""The report of the classification study."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.data.specimens import Specimens
from dem.evaluation.checks import Checks
from dem.evaluation.design import ALPHA, Design
from dem.evaluation.leaderboard import Leaderboard
from dem.evaluation.validation import detectable_accuracy
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.features.family import Family
from dem.report import classification_figures as draw
from dem.report.board import Board
from dem.report.page import publish
from dem.report.wording import SIMULATED, day_limits, image_cautions, listing
from dem.runs.folder import Run


def publish_classification(
    run: Run,
    board: Board,
    specimens: Specimens,
    checks: Checks,
    leaderboard: Leaderboard,
    kept: str,
    families: Mapping[str, Family],
    profile: np.ndarray | None,
    grouping: pd.DataFrame | None,
    contrasts: pd.DataFrame | None,
) -> list[str]:
    """Write the report, and return its finding."""
    figures: dict[str, Callable[[], Figure]] = {
        "leaderboard": partial(draw.ranking, leaderboard),
        "confusion": partial(draw.confusion, leaderboard, kept),
        "sensitivity": partial(draw.by_class, leaderboard.sensitivity()),
        "crops": partial(draw.crops, specimens),
    }
    if len(leaderboard.table) > 2:
        figures["pairs"] = partial(draw.pairs, leaderboard)
    if leaderboard.by_trees:
        figures["trees"] = partial(draw.trees, leaderboard.by_trees)
    if profile is not None:
        figures["profiles"] = partial(draw.profiles, profile, leaderboard)
    if grouping is not None:
        purity = grouping.drop(columns=["nmi", "purity"]).set_axis(leaderboard.design.labels, axis=1)
        figures["purity"] = partial(draw.by_class, purity.set_axis(purity.index.map(", ".join)))
        grouping = grouping.reset_index()
        run.write_table("grouping.csv", grouping[["features", "algorithm", "nmi", "purity"]])
    by_class = {type(family): family for family in families.values()}
    regions, lines = by_class.get(CrystalRegions), by_class.get(CrystalLines)
    if isinstance(regions, CrystalRegions) and isinstance(lines, CrystalLines):
        figures["geometry"] = partial(draw.geometry, specimens, regions, lines)

    finding = _finding(leaderboard, kept, specimens)
    cautions = _cautions(leaderboard, specimens, run.config) + image_cautions(specimens.images, checks)
    context = {"specimens": specimens, "images": specimens.images, "board": leaderboard, "kept": kept, "checks": checks}
    context |= {"grouping": grouping, "contrasts": contrasts, "finding": finding, "cautions": cautions}
    publish(run, "classification.html", figures, board, context)
    return finding + cautions


def _finding(board: Leaderboard, kept: str, specimens: Specimens) -> list[str]:
    row, design = board.table.loc[kept], board.design
    basis = f"{len(specimens)} droplets" + (f" in {design.together.max() + 1} groups" if design.by == "group" else "")
    figures = (
        f"{row.accuracy:.1%} of held-out droplets (95% interval {row.accuracy_low:.0%} to {row.accuracy_high:.0%}; "
        f"chance is {board.chance:.0%}; {len(design.labels)} classes, {basis})"
    )
    paragraphs = [f"{SIMULATED * specimens.images.simulated}{kept} names the class of {figures}."]
    if not row.accuracy_low > board.chance:
        paragraphs.append(
            "That cannot be told from chance. This design would have shown an accuracy of about "
            f"{detectable_accuracy(board.chance, len(design)):.0%} or more."
        )
    if "accuracy_new_day" in row:
        paragraphs.append(f"On a day that it was not trained on, it is right for {row.accuracy_new_day:.1%}.")
    if "critical_miss_rate" in row:
        paragraphs.append(f"It misses a critical class in {row.critical_miss_rate:.1%} of all images.")
    rivals = board.pairs[(board.pairs.a == kept) | (board.pairs.b == kept)]
    other, apart = rivals.a.where(rivals.a != kept, rivals.b), rivals.p_holm < ALPHA
    verdicts = {
        "It cannot be told apart from": other[~apart],
        "It is significantly better than": other[apart & (rivals.a == kept)],
        "It is significantly worse than": other[apart & (rivals.b == kept)],
    }
    return paragraphs + [f"{verdict} {listing(names)}." for verdict, names in verdicts.items() if len(names)]


def _cautions(board: Leaderboard, specimens: Specimens, config: dict[str, Any]) -> list[str]:
    days, groups = specimens.table.day.nunique(), board.design.together.max() + 1
    cautions = day_limits(Design.of(specimens.table))
    if days > 1 and "accuracy_new_day" not in board.table:
        cautions.append("No score on a new day is possible, since leaving out a day leaves a class untrained.")
    if config["evaluator"]["critical"] and "critical_miss_rate" not in board.table:
        cautions.append("For a critical-miss rate, name the critical classes: evaluator.critical=[CLASS].")
    if len(board.pairs) * 0.5 ** (groups - 1) >= ALPHA:
        cautions.append(f"{groups} {board.design.by}s are too few to tell any two of these pipelines apart.")
    if config["keep"] is None and len(board.table) > 1:
        cautions.append(f"The best of {len(board.table)} pipelines owes a little of its score to having been chosen.")
    for row in board.table[board.table.features == "border"][:1].itertuples():
        if row.accuracy_low > board.chance:
            cautions.append(f"The image corners alone name the class of {row.accuracy:.0%} of the droplets.")
    if board.design.by == "droplet" and specimens.table.image.duplicated().any():
        cautions.append("A class has a single array, so deposits of one array are both trained and tested on.")
    return cautions
