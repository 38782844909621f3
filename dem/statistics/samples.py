"""Several droplets of one sample: how alike their errors are, and what each further one gains."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dem.statistics.design import Design, means_by, renumbered

_DRAWS = 100
_SIZES = 1, 2, 3, 5, 10, 20, 50


def error_correlation(errors: np.ndarray, design: Design, by_label: bool) -> float:
    """The intraclass correlation of the droplets' errors within a unit; 1 where the design cannot show it.

    It is raised by about a standard error, so that further droplets of a sample are not trusted too much.

    Args:
        errors: (images of the design, columns).
        by_label: Subtract each label's mean first. In the scores of classes, that mean is no error.
    """
    of_droplets, unit = _of_droplets(errors, design), design.droplet_unit
    sizes, of_units = np.bincount(unit), means_by(unit, of_droplets)
    label = renumbered(design.label)
    freedom = len(sizes) - (label.max() + 1) * by_label
    if len(unit) == len(sizes) or freedom < 1:
        return 1
    within = np.square(of_droplets - of_units[unit]).sum() / (len(unit) - len(sizes))
    shared = of_units - means_by(label[unit], of_droplets)[label] * by_label
    between = sizes @ np.square(shared).sum(axis=1) / freedom * (1 + (2 / freedom) ** 0.5)
    return float(np.clip((between - within) / (between + (sizes.mean() - 1) * within + 1e-300), 0, 1))


def by_sample_size(
    scores: np.ndarray, truth: np.ndarray, design: Design, score_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> pd.DataFrame:
    """How well a sample (a unit) is predicted from the mean scores of 1, 2, 3 and more of its `droplets`.

    Every row uses the same `samples`: those of at least median size. There are no rows if most have one droplet.

    Args:
        scores: (repeats, images of the design, columns), each from a model that saw nothing of that unit.
        score_of: Rates predictions against the truth. Its mean is the column `performance`.
    """
    of_droplets, unit = _of_droplets(scores.swapaxes(0, 1), design), design.droplet_unit
    sizes = np.bincount(unit)
    largest = int(np.median(sizes))
    members = [np.flatnonzero(unit == code) for code in np.flatnonzero(sizes >= largest)]
    sample_truth = truth[np.searchsorted(design.images, design.first_images[[droplets[0] for droplets in members]])]
    rng, counts = np.random.default_rng(0), np.array([*(size for size in _SIZES if size < largest), largest])
    results = []
    for draw in range(_DRAWS if largest > 1 else 0):
        drawn = of_droplets[np.array([rng.permutation(droplets)[:largest] for droplets in members]), draw % len(scores)]
        means = drawn.cumsum(axis=1)[:, counts - 1] / counts[:, None]
        results.append([score_of(means[None, :, place], sample_truth).mean() for place in range(len(counts))])
    table = pd.DataFrame(results, columns=counts).mean().dropna()
    return table.rename_axis("droplets").reset_index(name="performance").assign(samples=len(members))


def _of_droplets(values: np.ndarray, design: Design) -> np.ndarray:
    """`Design.of_droplets` for values that have a row only for the images of the design."""
    of_all_images = np.zeros((len(design.groups), *values.shape[1:]))
    of_all_images[design.images] = values
    return design.of_droplets(of_all_images)
