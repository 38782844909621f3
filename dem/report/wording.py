"""Sentences that every study says in the same way, in the terminal and in the report."""

from collections.abc import Iterable

from dem.data.images import ImageSet
from dem.evaluation.checks import FLAGS, Checks
from dem.evaluation.design import ALPHA, Design, counts_table
from dem.runs.progress import say

SIMULATED = "These data are simulated. "


def p_value(p: float, equals: str = "") -> str:
    """Two significant digits, or as many as it takes not to round across the level of the test."""
    if p < 1e-4:
        return "< 0.0001"
    text = f"{p:.2g}"
    return equals + (f"{p:.4f}" if p != ALPHA and float(text) == ALPHA else text)


def listing(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def describe_design(design: Design) -> str:
    return (
        f"Tests rest on {len(design)} {design.noun}, whose labels are permuted {design.scheme}. "
        f"The smallest p that this design can reach is {p_value(design.smallest_p())}."
    )


def day_limits(design: Design) -> list[str]:
    if design.confounded:
        return [
            f"The design cannot tell {listing(design.confounded)} from the day of making: "
            "make all variants on each of several days."
        ]
    if design.by == "day" and not design.paired:
        return ["No day holds two variants, so whatever drifts from day to day can pass for a variant's effect."]
    return []


def design_limits(design: Design) -> list[str]:
    """What no result of this design can show, and what it had to assume."""
    limits = day_limits(design)
    if design.groups_cross_days:
        assumed = {
            "day": "Each day was taken to have fresh preparations. If it did not, leave the day column out.",
            "group": "Each was taken as one preparation. If each day has its own, give them names of their own.",
        }
        limits.append(f"The same groups come back on several days. {assumed[design.by]}")
    if design.by == "droplet":
        limits.append(
            "No day or group was given, so preparations count as not replicated: the result is about these droplets, "
            "and would not separate a variant from the flask that it was made in."
        )
    return limits


def image_cautions(images: ImageSet, checks: Checks) -> list[str]:
    """What in the photographs themselves could pass for a result."""
    table, cautions = images.table, []
    if checks.border and checks.border.p < ALPHA:
        cautions.append(
            f"The background gives the label away: the image corners alone differ between the labels "
            f"(p {p_value(checks.border.p, '= ')}, R² = {checks.border.r2:.2f}). "
            "Unless the deposit reaches them, the substrate or the photography differs, and may explain the result. "
            "data.region=centre keeps to the deposit."
        )
    faults = zip(checks.images[FLAGS].sum(), ("blurred", "saturated", "unusually dark or bright"), strict=True)
    if flagged := [f"{count} as {fault}" for count, fault in faults if count]:
        cautions.append(f"Of {len(table)} images, the checks flag {listing(flagged)}.")
    if unknown := int(table.pixel_size_um.isna().sum()):
        if unknown < len(table):
            cautions.append(f"{unknown} images have no pixel size, and were taken to have that of the others.")
        elif (longest := table[["height", "width"]].max(axis=1)).max() > 1.02 * longest.min():
            cautions.append(
                f"The images are {longest.min()} to {longest.max()} pixels long and state no pixel size. They were "
                "taken to have one magnification; if not, give pixel_size_um in a manifest."
            )
    if unreadable := list(images.left_out.values()).count("unreadable"):
        cautions.append(f"{unreadable} unreadable images were left out; the report names them.")
    return cautions


def announce_images(images: ImageSet) -> None:
    say(f"{len(images)} {'simulated ' * images.simulated}images, {images.scale}, with {images.polarity} deposits.")
    if images.left_out:
        say(f"{len(images.left_out)} files were left out as copies or unreadable; the report names them.", "yellow")
    if len(images.labels) > 1:
        say(counts_table(images.table).to_string(index=False))


def announce_design(design: Design) -> None:
    """Show what the data can answer, before any time is spent on it."""
    if len(design.labels) > 1:
        say(describe_design(design))
        if not design.can_tell:
            say(f"That is not under {ALPHA}: the design cannot tell whether the variants differ.", "yellow")
