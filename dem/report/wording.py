"""Sentences that every study says in the same way, in the terminal and in the report."""

from collections.abc import Iterable

from dem.data.images import ImageSet
from dem.evaluation.design import ALPHA, Design, counts_table
from dem.runs.progress import say

SIMULATED = "These data are simulated."


def p_value(p: float) -> str:
    """Two significant digits, or as many as it takes not to round across the level of the test."""
    text = f"{p:.2g}"
    if p < 1e-4:
        return "< 0.0001"
    return f"{p:.4f}" if p != ALPHA and float(text) == ALPHA else text


def listing(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def describe_design(design: Design) -> str:
    return (
        f"Tests rest on {len(design)} {design.noun}, whose labels are permuted {design.scheme}. "
        f"The smallest p that this design can reach is {p_value(design.smallest_p())}."
    )


def design_limits(design: Design) -> list[str]:
    """What no result of this design can show."""
    limits = []
    if design.confounded:
        limits.append(
            f"The design cannot tell {listing(design.confounded)} from the day of making: "
            "make all variants on each of several days."
        )
    elif design.by == "day" and not design.paired:
        limits.append("No day holds two variants, so whatever drifts from day to day can pass for a variant's effect.")
    if design.by == "droplet":
        limits.append(
            "No day or group was given, so preparations count as not replicated: the result is about these droplets, "
            "and would not separate a variant from the flask that it was made in."
        )
    return limits


def announce_design(images: ImageSet, design: Design) -> None:
    """Show what the data can answer, before any time is spent on it."""
    kind = "simulated " if images.simulated else ""
    say(f"{len(images)} {kind}images, {images.scale}, with {images.polarity} deposits.")
    if images.left_out:
        say(
            f"{len(images.left_out)} files were left out as copies or unreadable; the report names them.",
            "yellow",
        )
    if len(design.labels) > 1:
        say(counts_table(images.table).to_string(index=False))
        say(describe_design(design))
        if not design.can_tell:
            say(f"That is not under {ALPHA}: the design cannot tell whether the variants differ.", "yellow")
