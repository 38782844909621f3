"""Cautions on what a design cannot show, and on what in the photographs could pass for a result."""

from collections.abc import Callable

import pandas as pd

from dem.data.images import ImageSet
from dem.evaluation.checks import FLAGS, Checks
from dem.report.wording import counted, listing, p_phrase
from dem.statistics.design import ALPHA, Design

Namer = Callable[[str], str]  # from a label to its shown name
_PHOTOGRAPHY_PHRASES = {
    "focus": "fine detail is {low:.2f} of the coarser in {lowest}, and {high:.2f} in {highest}",
    "substrate": "the smoothest parts are grey {low:.0f} in {lowest}, and {high:.0f} in {highest}",
    "red_balance": "the smoothest parts have {low:.2f} as much red as green in {lowest}, and {high:.2f} in {highest}",
    "blue_balance": "the smoothest parts have {low:.2f} as much blue as green in {lowest}, and {high:.2f} in {highest}",
    "jpeg_quality": "it is about {low:.0f} in {lowest}, and {high:.0f} in {highest} (100 is lossless)",
    "side": "a side is about {low:.0f} pixels in {lowest}, and {high:.0f} in {highest}",
    "pixel_size_um": "a pixel was {low:.3g} µm in {lowest}, and {high:.3g} µm in {highest}",
    "corner_grey": "the corners are grey {low:.0f} in {lowest}, and {high:.0f} in {highest}",
    "corner_grain": "the corners' grain is {low:.1f} grey levels in {lowest}, and {high:.1f} in {highest}",
}


def unreachable_pairs(smallest_p: pd.Series) -> list[str]:
    """Count the pairs of variants that cannot be significant, from the smallest p that the test of each can give."""
    if not (untestable := int((smallest_p >= ALPHA).sum())):
        return []
    return [f"Too few units are left to test {untestable} of the {counted(len(smallest_p), 'pair')} of variants."]


def day_limits(design: Design, name: Namer) -> list[str]:
    """Say where days could pass for an effect, and what was done about groups that come back on several days."""
    limits = []
    if design.confounded:
        limits.append(
            f"The design cannot tell {listing(map(name, design.confounded))} from the day of making: "
            "make all variants on each of several days."
        )
    elif design.by == "day" and not design.paired:
        limits.append("No day holds two variants, so whatever drifts from day to day can pass for a variant's effect.")
    if design.strays:
        limits.append(
            f"No test or score counts {counted(len(design.strays), 'droplet')} from another day than the rest of the "
            "same group or experiment. If each day has fresh preparations, give those names of their own."
        )
    if design.revisited:
        limits.append(
            "The same groups come back on several days, and each was taken as one preparation. "
            "If each day has its own, give them names of their own."
        )
    if design.over_groups:
        limits.append(
            "The same groups come back on several days, so a result has to hold over the groups as well as the days. "
            "If each day has its own, give them names of their own."
        )
    return limits


def design_limits(design: Design, name: Namer) -> list[str]:
    """Say what no result of this design can show, and what had to be assumed."""
    limits = day_limits(design, name)
    untested = [name(label) for label in design.untested if label not in design.confounded]
    if untested and len(design.tested):
        limits.append(
            f"The overall test leaves out {listing(untested)}: a variant needs at least 2 {design.by}s, "
            "and another variant beside it."
        )
    if design.by == "droplet":
        limits.append(
            "Without groups or several days, preparations count as not replicated: the result is about these droplets, "
            "and would not separate a variant from the flask that it was made in."
        )
    return limits


def other_cause(checks: Checks) -> str:
    """A sentence to append to one that announces a difference, if the photography differs too; else empty."""
    causes = [] if checks.causes.empty else checks.causes.aspect.tolist()
    causes += ["fixed marks, such as dust"] if len(checks.marks) else []
    return f" But the photographs also differ in {listing(causes)}, which may be the cause." if causes else ""


def _photography_cautions(checks: Checks, name: Namer) -> list[str]:
    cautions = []
    for cause in checks.causes.to_dict("records"):
        cause |= {end: name(cause[end]) for end in ("lowest", "highest")}
        phrase = _PHOTOGRAPHY_PHRASES[cause["measure"]].format_map(cause)
        figures = f"{phrase} (adjusted {p_phrase(cause['p_holm'])})"
        if cause["aspect"] == "background":
            cautions.append(f"The background gives the label away: {figures}. data.region=deposit leaves it out.")
        else:
            cautions.append(f"The labels differ in {cause['aspect']}: {figures}.")
    if cautions:
        cautions[-1] += " Unless the deposit itself does this, photograph all labels alike and in mixed order."
    return cautions


def _fixed_mark_cautions(marks: pd.DataFrame, name: Namer) -> list[str]:
    if marks.empty:
        return []
    first = marks.iloc[0]
    count = counted(int((marks.label == first.label).sum()), "mark")
    return [
        f"Dust or other marks stay in place from image to image, and give the label away: {name(first.label)} has "
        f"{count} that another label lacks, for instance at x = {first.x}, y = {first.y}. fixed_marks.csv lists them, "
        "and data.exclude leaves them out of all images."
    ]


def image_cautions(images: ImageSet, checks: Checks, name: Namer) -> list[str]:
    """Say what in the photographs themselves could pass for a result, and which images are faulty."""
    table, cautions = images.table, _photography_cautions(checks, name) + _fixed_mark_cautions(checks.marks, name)
    if flagged := [f"{count} as {fault}" for flag, fault in FLAGS.items() if (count := checks.images[flag].sum())]:
        cautions.append(f"Of {len(table)} images, the checks flag {listing(flagged)}.")
    if unreadable := list(images.left_out.values()).count("unreadable"):
        cautions.append(f"{unreadable} unreadable images were left out; the report names them.")
    return cautions + doubtful_guesses(images)


def doubtful_guesses(images: ImageSet) -> list[str]:
    return [str(guess) for guess in images.guesses if guess.is_doubtful]
