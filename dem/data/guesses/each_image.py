"""What was decided for single images, summed up over the set."""

import pandas as pd

from dem.data.guesses import Guess, Question, examples
from dem.io.listing import UNKNOWN_FILE


def what_is_no_picture(images: pd.DataFrame) -> list[Guess]:
    found = {
        "A margin, a data bar or an empty part": images.path[images.is_trimmed],
        "A burnt-in scale bar": images.path[images.bars.map(len) > 0],
    }
    return [
        Guess(
            key="data.region=image",
            decision=f"{what} is left out of {len(paths)} of {len(images)} images.",
            evidence=f"They are {examples(paths)}." if len(paths) < len(images) else "",
        )
        for what, paths in found.items()
        if len(paths)
    ]


def unknown_pixel_sizes(images: pd.DataFrame) -> list[Guess]:
    """An image that states no pixel size is taken to have that of the others, unless its own size speaks against it."""
    is_unknown, longest = images.pixel_size_um.isna(), images[["file_height", "file_width"]].max(axis=1)
    key, decision = "data.pixel_size_um", "All images are taken to have one magnification."
    if is_unknown.all():
        if longest.max() <= 1.02 * longest.min():
            return []
        evidence = f"They are {longest.min()} to {longest.max()} pixels long, and state no pixel size."
        return [Guess(key=key, decision=decision, evidence=evidence, is_doubtful=True)]
    if not is_unknown.any():
        return []
    is_other_size = is_unknown & ~longest.between(longest[~is_unknown].min() / 1.2, longest[~is_unknown].max() * 1.2)
    if is_other_size.sum() > 1:
        raise Question(
            f"These images state no pixel size, and are much larger or smaller than those that do: "
            f"{examples(images.path[is_other_size])}. Give the size of each in a manifest's pixel_size_um column, or "
            "one for all in data.pixel_size_um."
        )
    evidence = f"{is_unknown.sum()} of them state no pixel size: {examples(images.path[is_unknown])}."
    return [Guess(key=key, decision=decision, evidence=evidence, is_doubtful=True)]


def unknown_files(left_out: dict[str, str]) -> list[Guess]:
    if not (paths := [path for path, reason in left_out.items() if reason == UNKNOWN_FILE]):
        return []
    decision = f"Files that are no images of a known format are passed over: {examples(paths)}."
    return [
        Guess(
            key="data.root", decision=decision, evidence="If they are droplets, export them as TIFF.", is_doubtful=True
        )
    ]
