"""Models of format 1, as this release holds them. They predict as they did."""

from typing import Any

import numpy as np

from dem.runs.cache import Arrays


def from_format_1(kind: str, facts: dict[str, Any], parts: dict[str, Arrays]) -> None:
    """Change `facts` and `parts` in place."""
    if "images" in facts:
        facts["images"] |= {"format_1": True, "one_channel": False}
    for family in facts.get("features", {}).values():
        if family["kind"] == "fractal":
            family["least_inside"] = 1
    if "novelty" in parts:
        parts["novelty"] = _novelty(parts["novelty"], spare_columns=kind == "texture")


def _novelty(old: Arrays, spare_columns: bool) -> Arrays:
    """It was the distance to the nearest training point: that of one class, with no weight on the scores.

    A texture model did not look at the whole droplet, so those columns count for nothing.
    """
    padding = old["points"].shape[1] * spare_columns
    state = {name: np.pad(old[name], (0, padding)) for name in ("fill", "shift", "factor")}
    points = np.pad(old["points"], ((0, 0), (0, padding)))
    return state | {
        "reach": np.array(np.inf),
        "points": points,
        "labels": np.zeros(len(points), int),
        "radii": old["limit"].reshape(1),
        "weights": np.zeros((points.shape[1], 1)),
        "bias": np.ones(1),
        "mix": np.array([0.0, 1.0]),
    }
