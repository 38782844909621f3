"""Whether deposits are brighter or darker than their substrate. The wrong answer measures the gaps."""

import pandas as pd

from dem.data.guesses import Guess, examples
from dem.imaging.picture import Polarity

_MAX_SYMMETRIC_LEAN = 0.25  # see `deposit_contrast`; up to this, swapping bright and dark changes a texture little
_WAY_OUT = "Set data.polarity=bright if the deposits are brighter than their substrate, or data.polarity=dark."


def guess_polarity(images: pd.DataFrame) -> tuple[Polarity, Guess, str]:
    """Let the images that show bare substrate vote. Return the polarity, the guess, and any question to ask."""
    bright, dark = images.path[images.contrast > 0], images.path[images.contrast < 0]
    polarity: Polarity = "dark" if len(dark) > len(bright) else "bright"
    most, fewest = max(len(bright), len(dark)), min(len(bright), len(dark))
    evidence = (
        f"Of {len(images)} images, {len(bright)} show a bright deposit on bare substrate, and {len(dark)} a dark one."
    )
    question = ""
    if most + fewest < min(2, len(images) - 1) or not most:
        polarity = "bright"
        evidence = "Hardly any image shows bare substrate, and the textures look alike with bright and dark swapped."
        if images.lean.abs().median() > _MAX_SYMMETRIC_LEAN:
            evidence = "Hardly any image shows bare substrate, so the deposit cannot be told from its gaps."
            question = f"{evidence} {_WAY_OUT}"
    elif fewest and (most - fewest < 2 or (fewest > 1 and (4 * fewest > most or _splits_labels(images)))):
        question = f"Some deposits look bright ({examples(bright)}), and others dark ({examples(dark)}). {_WAY_OUT}"
    decision = f"Deposits are {polarity}."
    guess = Guess(key="data.polarity", decision=decision, evidence=evidence, is_doubtful=bool(question))
    return polarity, guess, question


def _splits_labels(images: pd.DataFrame) -> bool:
    """Whether one label is clearly bright and another clearly dark."""
    votes = images.contrast.groupby(images.label).agg(["sum", "mean"])
    clear = votes["mean"][(votes["sum"].abs() > 1) & (votes["mean"].abs() > 0.5)]
    return bool(clear.min() < 0 < clear.max())
