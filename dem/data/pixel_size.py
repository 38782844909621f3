"""The rule that one study has one magnification, and square pixels."""

import numpy as np
import pandas as pd

from dem.data.guesses import Guess, Question, examples
from dem.io.formats.base import MAX_MEGAPIXELS
from dem.runs.errors import DemError, bullets

TOLERANCE = 0.02  # pixel sizes that differ by less than this share count as equal


def common_pixel_size(table: pd.DataFrame, resample_um: float | None) -> float | None:
    """The pixel size at which all images are analysed; None if unknown."""
    sizes = table.pixel_size_um
    if resample_um:
        if sizes.isna().any():
            raise DemError(
                f"data.resample_um needs the pixel size of every image, and these have none:"
                f"{bullets(table.path[sizes.isna()][:10])}Give it in a pixel_size_um column of the manifest."
            )
        return resample_um
    advice = (
        f"data.resample_um={(sizes * table.pixel_aspect.clip(lower=1)).max():.4g} brings them to one pixel size. "
        "If the files are wrong, give the true size in data.pixel_size_um."
    )
    if len(oblong := table[(table.pixel_aspect - 1).abs() > TOLERANCE]):
        heights = sizes * table.pixel_aspect
        listed = (f"{table.path[row]}: {sizes[row]:.4g} x {heights[row]:.4g} µm" for row in oblong.index[:10])
        raise DemError(
            f"These images have pixels that are not square, which distorts a texture:{bullets(listed)}{advice}"
        )
    if sizes.max() > sizes.min() * (1 + TOLERANCE):
        ends = (f"{table.path[row]}: {sizes[row]:.4g} µm" for row in (sizes.idxmin(), sizes.idxmax()))
        raise DemError(
            f"The images have different magnifications, so their textures cannot be compared:{bullets(ends)}{advice}"
        )
    return float(sizes.median()) if sizes.notna().any() else None


def resample(table: pd.DataFrame, pixel_size: float | None) -> None:
    """Give the images that are not at `pixel_size` the height and width that bring them there."""
    for side, sizes in {"width": table.pixel_size_um, "height": table.pixel_size_um * table.pixel_aspect}.items():
        zoom = sizes / (pixel_size or np.nan)
        table[side] = (table[side] * zoom.where((zoom - 1).abs() > TOLERANCE, 1)).round().clip(lower=1).astype(int)
    if len(large := table.path[table.height * table.width > MAX_MEGAPIXELS * 1e6]):
        raise DemError(
            f"At {pixel_size:g} µm a pixel, these images are above the limit of {MAX_MEGAPIXELS} megapixels:"
            f"{bullets(large[:10])}Raise data.resample_um."
        )


def shared_frame(table: pd.DataFrame) -> tuple[int, int]:
    """The smallest of the labels' median heights and widths. Medians keep one odd image from cropping all others."""
    labelled = table[table.label != ""] if table.label.any() else table
    height, width = labelled.groupby("label")[["height", "width"]].quantile(0.5, interpolation="lower").min()
    return int(height), int(width)


def unknown_pixel_sizes(images: pd.DataFrame) -> list[Guess]:
    """Assume that images without a pixel size have that of the others, or ask if their dimensions differ much."""
    is_unknown, longest = images.pixel_size_um.isna(), images[["file_height", "file_width"]].max(axis=1)
    key, decision = "data.pixel_size_um", "All images are taken to have one magnification."
    if is_unknown.all():
        if longest.max() <= (1 + TOLERANCE) * longest.min():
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
