"""Whether to measure inside each drop's outline, or the whole field."""

from typing import Literal

import pandas as pd

from dem.data.guesses import Guess, Question, examples

_MIN_IMAGES_TO_ASK = 6
_WAY_OUT = "Set data.region=deposit to measure inside the outlines where there are any, or data.region=field."


def guess_region(images: pd.DataFrame) -> tuple[Literal["deposit", "field"], Guess]:
    """Decide by how many of the `images`, which have no mask of their own, show a drop's outline."""
    outlined, scattered = images.path[images.shows_outline], images.path[images.is_scattered]
    if (margin := _outline_margin(images)) < 0:
        evidence = "Most images show no edge of a drop."
        return "field", Guess(key="data.region", decision="The whole field is measured.", evidence=evidence)
    if margin < 1 and len(images) >= _MIN_IMAGES_TO_ASK:
        raise Question(f"Only some of the images show the edge of a drop, such as {examples(outlined)}. {_WAY_OUT}")

    # Scattered crystals are measured with all the bare substrate around them, and outlined drops without it.
    by_label = images.is_scattered.groupby(images.label).agg(["sum", "mean"])
    if ((by_label["sum"] > 1) & (by_label["mean"] > 0.25)).any():
        raise Question(
            f"Some images show a drop's edge ({examples(outlined)}), and others only scattered objects "
            f"({examples(scattered)}). Measured inside an outline, a deposit looks denser than in a whole field. "
            "Set data.region=field to measure all alike, or data.region=deposit if the others are fields inside a drop."
        )
    evidence = f"{len(outlined)} of {len(images)} images show the edge of a drop."
    if len(without_outline := images.path[images.outline.map(len) == 0]):
        evidence += (
            f" In {len(without_outline)} without an outline, the whole field is measured: {examples(without_outline)}."
        )
    decision = "What lies inside each deposit's outline is measured."
    return "deposit", Guess(
        key="data.region", decision=decision, evidence=evidence, is_doubtful=bool(len(without_outline))
    )


def _outline_margin(images: pd.DataFrame) -> float:
    """By how many the images with an outline exceed half of the set, or three quarters of any one label.

    One label is enough, because it alone may have a painted surround, which must not be measured.
    """
    by_label = images.shows_outline.groupby(images.label).agg(["sum", "size"])
    label_margins = by_label["sum"] - (0.75 * by_label["size"] - 1).clip(lower=3)
    return max(images.shows_outline.sum() - max(len(images) / 2, 1), *label_margins, -1)
