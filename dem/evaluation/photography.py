"""Whether the labels were photographed alike. What differs in the photography can pass for a result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.statistics.design import ALPHA, Design
from dem.statistics.difference import difference
from dem.statistics.intervals import holm

_ENOUGH_UNITS = 12  # with fewer, the droplets are tested as if they were independent
_LOSSLESS = 100  # as a JPEG quality


@dataclass(frozen=True)
class _Aspect:
    """Something that may differ between photographs.

    Attributes:
        measures: Positive numbers, with a row for each image.
        harmless: The largest ratio between two labels that the deposits themselves give, or that changes no result.
        tested: The values to test, if not the logarithms of the `measures`.
        least_gap: A difference that is harmless however large its ratio.
    """

    measures: pd.DataFrame
    harmless: float
    tested: np.ndarray | None = None
    least_gap: float = 0


def compare_photography(
    images: pd.DataFrame, quality: pd.DataFrame, corners: np.ndarray, with_corners: bool
) -> pd.DataFrame:
    """A row for each aspect of the photography that varies at all. The corners count only if they are analysed.

    Returns:
        `aspect`; `p_holm`; the `measure` in which two labels lie furthest apart, with those labels (`lowest`,
        `highest`) and their typical values (`low`, `high`); and `differs`, if that is significant and not harmless.
    """
    # Where a deposit covers all the substrate, and others do not, its smoothest parts say nothing of the light.
    has_bare_substrate = quality.grain <= 2.5 * quality.grain.quantile(0.25) + 1
    balance = quality[["red_balance", "blue_balance"]].where(has_bare_substrate)
    substrate = quality[["substrate"]].clip(lower=1).where(has_bare_substrate)
    highlights = quality[["highlight_red", "highlight_blue"]].to_numpy()
    colours = np.log(balance.to_numpy() * highlights)  # another lamp tints both the substrate and the highlights
    image_size = np.sqrt(images.file_pixels).to_frame("side")
    aspects = {
        "focus": _Aspect(quality[["focus"]], 1.35),
        "exposure": _Aspect(substrate, 1.1, least_gap=2.5),
        "colour balance": _Aspect(balance, 1.03, _whitened(colours, np.log(substrate.to_numpy()))),
        "JPEG quality": _Aspect(images[["jpeg_quality"]].fillna(_LOSSLESS), 1.04),
        "image size": _Aspect(image_size, 1.05),
        "magnification": _Aspect(images[["pixel_size_um"]], 1.02),
        "background": _Aspect(_corner_measures(corners), 1.1, _standardised(corners), least_gap=0.5),
    }
    if not with_corners:
        del aspects["background"]
    aspects = {name: aspect for name, aspect in aspects.items() if (aspect.measures.nunique() > 1).any()}
    labelled = np.flatnonzero(images.label != "")
    design = Design.of(images).among(labelled)
    if len(design.tested) < _ENOUGH_UNITS:  # too few days or groups must not silence a warning
        design = Design.of(images.assign(day="", group="")).among(labelled)
    columns = ["aspect", "p", "measure", "lowest", "low", "highest", "high", "matters"]
    table = pd.DataFrame([(name, *_compare(aspect, design)) for name, aspect in aspects.items()], columns=columns)
    table["p_holm"] = holm(table.p)
    return _blame_exposure(table.assign(differs=(table.p_holm < ALPHA) & table.matters.astype(bool)))


def _blame_exposure(table: pd.DataFrame) -> pd.DataFrame:
    """Report a differing background as exposure, if the corners are only as much brighter as the substrate is."""
    rows = table.set_index("aspect")
    if {"exposure", "background"} <= set(rows.index):
        exposure, corners = rows.loc["exposure"], rows.loc["background"]
        alike = abs(np.log(corners.high / corners.low) - np.log(exposure.high / exposure.low)) < 0.1
        if corners.differs and corners.measure == "corner_grey" and alike and corners.highest == exposure.highest:
            rows.loc["exposure", ["differs", "p_holm"]] = True, min(exposure.p_holm, corners.p_holm)
            rows.loc["background", "differs"] = False
    return rows.reset_index().drop(columns="matters")


def _compare(aspect: _Aspect, design: Design) -> tuple[object, ...]:
    logarithms = np.log(aspect.measures.to_numpy(float))
    p = difference(logarithms if aspect.tested is None else aspect.tested, design).p
    units = pd.DataFrame(design.means(logarithms), columns=aspect.measures.columns)
    typical = np.exp(units.groupby(np.array(design.labels)[design.label]).mean())
    widest = typical[(typical.max() / typical.min()).idxmax()]
    low, high = widest.min(), widest.max()
    matters = high > max(aspect.harmless * low, low + aspect.least_gap)
    return p, widest.name, widest.idxmin(), low, widest.idxmax(), high, matters


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-3)


def _corner_measures(corners: np.ndarray) -> pd.DataFrame:
    measures = pd.DataFrame({"corner_grey": corners[:, :3].mean(axis=1), "corner_grain": corners[:, 4]})
    return measures.clip(lower=0.1)


def _whitened(colours: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Remove the colours' drift with the exposure and whiten the rest, so that an unusual tint stands out."""
    terms, known = np.column_stack([np.ones(len(colours)), exposure]), np.isfinite(exposure[:, 0])
    residuals = colours - terms @ np.linalg.lstsq(terms[known], colours[known])[0]
    variances, axes = np.linalg.eigh(residuals[known].T @ residuals[known] / known.sum())
    return residuals @ axes / np.sqrt(variances + 1e-6)
