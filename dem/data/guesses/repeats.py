"""Finding repeated photographs of one drop. Taken for two droplets, they would land in both training and test."""

import cv2
import numpy as np
import pandas as pd

from dem.data.guesses import Guess, Question, examples
from dem.data.guesses.pairs import Pair, join_pairs, score_pairs
from dem.data.splits import split_evenly
from dem.imaging.matching import matching_share
from dem.labels.droplets import droplet_codes, names_span_labels
from dem.runs.cache import Cache

_NEIGHBOURS = 3  # each picture is compared with this many others
_MIN_CORRELATION = 0.3  # between two thumbnails' spectra; unrelated pictures reach about 0.2
_MIN_MATCHING_SHARE = 0.6  # of the detail must match after a shift
_MAX_REPEATS = 4  # a larger set that is also over half of its label is blanks that share the camera's dust


def with_repeats(table: pd.DataFrame, cache: Cache) -> tuple[pd.DataFrame, list[Guess]]:
    """Give repeated photographs of a drop the path of the first as their `droplet`. Return the table and the guess."""
    pairs = [pair for _, label_rows in table.groupby("label") for pair in _candidate_pairs(label_rows.thumbnail)]
    shares = score_pairs(table.to_dict("records"), pairs, matching_share, cache)
    matching = [pair for pair, share in zip(pairs, shares, strict=True) if share > _MIN_MATCHING_SHARE]
    by_drop = table.groupby(join_pairs(matching, len(table)))
    most = np.maximum(table.groupby("label").path.transform("size") / 2, _MAX_REPEATS)
    is_repeat = by_drop.path.transform("size").between(2, most)
    if not is_repeat.any():
        return table, []
    if len(apart := table.path[is_repeat & (by_drop.group.transform("nunique") > 1)]):
        raise Question(
            f"These photographs show the same drops, but stand in different groups: {examples(apart, 4)}. "
            "Correct their groups or, if they are different drops, set data.copies=keep."
        )
    table = table.assign(droplet=by_drop.path.transform("first").where(is_repeat, ""))
    repeats = table[is_repeat]
    guess = Guess(
        key="data.copies",
        decision=f"{len(repeats)} images are repeated photographs of {repeats.droplet.nunique()} droplets.",
        evidence=f"Their detail matches after a shift: {examples(repeats.sort_values('droplet').path, 4)}.",
    )
    return table, [guess]


def recurring_names(table: pd.DataFrame) -> list[Guess]:
    """Tell the user how `droplet_codes` reads droplet names that recur under several labels or on several days."""
    spans = table.groupby(droplet_codes(table))[["label", "day"]].nunique().max() > 1
    if spans.label:
        decision = "A droplet's name means the same droplet under each label, so labels are compared within droplets."
    elif names_span_labels(table):
        decision = "Droplets are counted anew under each label."
    elif spans.day:
        decision = "A droplet's name means the same droplet on each day."
    else:
        return []
    evidence = "If not, give each droplet a name of its own, and put what they share in group."
    return [Guess(key="data.manifest", decision=decision, evidence=evidence, is_doubtful=True)]


def _candidate_pairs(thumbnails: pd.Series) -> list[Pair]:
    """Find pairs of rows whose Fourier magnitudes, which a shift does not change, are correlated."""
    spectra = np.array([_spectrum(thumb[0]) for thumb in thumbnails])
    pairs = set()
    for rows in split_evenly(np.arange(len(spectra)), 1000):
        correlation = spectra[rows] @ spectra.T
        correlation[np.arange(len(rows)), rows] = 0
        for _ in range(_NEIGHBOURS):
            best = np.arange(len(rows)), correlation.argmax(axis=1)
            is_alike = correlation[best] > _MIN_CORRELATION
            pairs |= {(min(pair), max(pair)) for pair in zip(rows[is_alike], best[1][is_alike], strict=True)}
            correlation[best] = 0
    return [(thumbnails.index[a], thumbnails.index[b]) for a, b in sorted(pairs)]


def _spectrum(thumb: np.ndarray) -> np.ndarray:
    """The fine speckle of the Fourier magnitudes, as a unit vector. Their smooth part is alike in similar drops."""
    side = len(thumb)
    levels = thumb.astype(np.float32)
    windowed = (levels - cv2.blur(levels, (7, 7))) * cv2.createHanningWindow((side, side), cv2.CV_32F)
    magnitudes = np.fft.fftshift(np.abs(np.fft.fft2(windowed)))
    speckle = magnitudes / (cv2.blur(magnitudes, (5, 5)) + 1e-3)
    middle = side // 2
    band = speckle[middle + 2 : side - 8, 8 : side - 8].ravel()
    return (band - band.mean()) / (np.linalg.norm(band - band.mean()) + 1e-9)
