"""Sentences that every study says in the same way, in the terminal and in the report."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from dem.data.images import ImageSet
from dem.evaluation.checks import FLAGS, Checks
from dem.labels.numbers import why_not_numbers
from dem.runs.lazy_config import TARGET
from dem.runs.progress import say
from dem.statistics.design import ALPHA, Design, counts_table
from dem.statistics.factorial import Factorial
from dem.statistics.model_matrix import testable
from dem.training.config import TrainerConfig
from dem.training.fine_tuning import FineTuning

Namer = Callable[[str], str]  # from a label to its shown name
_FEW_UNITS = 6  # of a variant


def if_simulated(simulated: bool) -> str:
    """What a finding starts with."""
    return "These data are simulated. " if simulated else ""


def p_value(p: float, equals: str = "") -> str:
    """Two significant digits, or as many as it takes not to round across the level of the test."""
    if p < 1e-4:
        return "< 0.0001"
    text = f"{p:.2g}"
    return equals + (f"{p:.4f}" if p != ALPHA and float(text) == ALPHA else text)


def amount(value: float, unit: str = "") -> str:
    """Three significant digits, and no exponent in the thousands."""
    digits = f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{digits} {unit}".strip()


def listing(items: Iterable[object], most: int | None = None) -> str:
    """With a limit, the rest are counted.

    >>> listing("abc"), listing("abcde", most=2)
    ('a, b and c', 'a, b and 3 others')
    """
    names = list(map(str, items))
    if most and len(names) > most + 1:
        names[most:] = [f"{len(names) - most} others"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def basis(design: Design) -> str:
    droplets = counted(design.droplets, "droplet")
    return droplets if design.by == "droplet" else f"{droplets} in {len(design)} {design.noun}"


def in_strata(design: Design) -> str:
    strata = {"day": f" on {design.strata} days", "group": f" in {design.strata} groups", "droplet": ""}[design.by]
    return f"{design.droplets} droplets{strata}"


def describe_design(design: Design) -> str:
    tested = testable(design)
    if not len(tested):
        return f"The {len(design)} {design.noun} leave nothing to test against."
    return f"Tests rest on {len(tested)} {tested.noun}. {assumption(tested)}".strip()


def assumption(design: Design) -> str:
    """Of the tests of a small design; empty for a larger one, whose tests hardly depend on it."""
    if not len(design) or len(design) >= _FEW_UNITS * len(set(design.label)):
        return ""
    what = f"differences within {design.by}s" if design.paired else f"{design.by}s' means"
    return f"With so few {design.by}s, the test assumes that the {what} scatter about normally, which they cannot show."


def cannot_tell(design: Design) -> str:
    """Why this design has no test."""
    return (
        f"The design cannot tell whether the variants differ: with {basis(design)}, nothing is replicated. "
        f"It needs more {design.by}s."
    )


def unreachable_pairs(smallest_p: pd.Series) -> list[str]:
    """From the `smallest_p` of each pair."""
    if not (blind := int((smallest_p >= ALPHA).sum())):
        return []
    return [f"Too few units are left to test {blind} of the {counted(len(smallest_p), 'pair')} of variants."]


def day_limits(design: Design, name: Namer) -> list[str]:
    """What the days leave open, and what was done about groups that come back on several."""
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
    """What no result of this design can show, and what it had to assume."""
    limits = day_limits(design, name)
    if len(design.tested) and (
        untested := [name(label) for label in design.untested if label not in design.confounded]
    ):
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


def number_doubts(images: ImageSet) -> list[str]:
    """Why labels that look like numbers get no trend."""
    doubts = {factor.name: why_not_numbers(factor.levels) for factor in images.factors}
    return [
        f"The values of {name} are taken as names, so no trend is tested: {why}" for name, why in doubts.items() if why
    ]


def other_cause(checks: Checks) -> str:
    """To follow a sentence that announces a difference."""
    causes = [] if checks.causes.empty else checks.causes.aspect.tolist()
    causes += ["fixed marks, such as dust"] if len(checks.marks) else []
    return f" But the photographs also differ in {listing(causes)}, which may be the cause." if causes else ""


_MEASURES = {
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


def _photography_cautions(checks: Checks, name: Namer) -> list[str]:
    cautions = []
    for cause in checks.causes.to_dict("records"):
        cause |= {end: name(cause[end]) for end in ("lowest", "highest")}
        figures = f"{_MEASURES[cause['measure']].format_map(cause)} (adjusted p {p_value(cause['p_holm'], '= ')})"
        if cause["aspect"] != "background":
            cautions.append(f"The labels differ in {cause['aspect']}: {figures}.")
            continue
        cautions.append(f"The background gives the label away: {figures}. data.region=deposit leaves it out.")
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
    """What in the photographs themselves could pass for a result."""
    table, cautions = images.table, _photography_cautions(checks, name) + _fixed_mark_cautions(checks.marks, name)
    if flagged := [f"{count} as {fault}" for flag, fault in FLAGS.items() if (count := checks.images[flag].sum())]:
        cautions.append(f"Of {len(table)} images, the checks flag {listing(flagged)}.")
    if unreadable := list(images.left_out.values()).count("unreadable"):
        cautions.append(f"{unreadable} unreadable images were left out; the report names them.")
    return cautions + doubtful_guesses(images)


def doubtful_guesses(images: ImageSet) -> list[str]:
    return [str(guess) for guess in images.guesses if guess.is_doubtful]


def changed_parts(model: dict[str, Any], config: dict[str, Any]) -> list[str]:
    """What the user has put into a training, for its methods."""
    ours = FineTuning().model_dump()
    parts = [(name, model[name]) for name in ("module", "optimizer", "augmentation") if model[name] != ours[name]]
    parts += [("callback", callback) for callback in config["callbacks"].values()]
    options = [f"{name}={value}" for name, value in config["trainer"].items() if name not in TrainerConfig.model_fields]
    return [f"the {name} {part[TARGET]}" for name, part in parts] + [f"the Trainer's {option}" for option in options]


def announce_images(images: ImageSet) -> None:
    count = counted(images.photographs, "simulated image" if images.simulated else "image")
    say(f"{count}.")
    for guess in images.guesses:
        say(f"  {guess}", "yellow" if guess.is_doubtful else None)
    if images.left_out:
        say(
            f"{len(images.left_out)} files were left out; the report names them, with the reasons.",
            "yellow",
        )
    if len(images.labels) > 1:
        say(counts_table(images.table).to_string(index=False))


def announce_design(images: ImageSet, factorial: Factorial) -> None:
    """Show what the data can answer, before any time is spent on it."""
    if len(images.labels) < 2:
        return
    for doubt in number_doubts(images):
        say(doubt, "yellow")
    for term, design in factorial.terms.items():
        say(f"{term}: {describe_design(design)}" if factorial.interaction else describe_design(design))
        if not testable(design).can_tell:
            question = f"the effect of {term}" if factorial.interaction else "whether the variants differ"
            say(f"So the design cannot tell {question}.", "yellow")
