"""Adjust the p-values of many columns, with allowance for the correlation between the columns."""

import numpy as np
from scipy.special import betainccinv

from dem.statistics.anova import FTest
from dem.statistics.intervals import Resampling, holm

_SPARE_AXES = 50  # beyond those that the columns span; more would hardly change the dependence between their tests
_VALUES_PER_BATCH = 1_000_000


def step_down(test: FTest, resampling: Resampling) -> np.ndarray:
    """Westfall and Young's step-down p-values for tests of one column each, by rotation (Langsrud 2005).

    If the labels do not differ, the contrasts are random directions in the space of contrasts and residuals. So each
    draw takes random directions, and counts whether they explain as much of any column as the observed p implies.
    It starts from the p-values that are valid far in the tail, and is never above Holm's adjustment of those.
    """
    if len(test.p) == 1:
        return test.p
    p = np.maximum(test.p, FTest(test.values, test.design, for_tail=True).p)
    freedom, axes = test.layout.freedom, test.layout.freedom + test.layout.error_freedom
    columns = np.vstack([test.contrasts[..., 0], test.residuals[..., 0]]) / np.sqrt(test.total)
    order = np.argsort(-p)
    _, lengths, rotation = np.linalg.svd(columns[:, order], full_matrices=False)
    spanned = (lengths[:, None] * rotation)[:axes]
    axes = min(axes, len(spanned) + freedom + _SPARE_AXES)
    observed = betainccinv(freedom / 2, (axes - freedom) / 2, p[order])

    rng, exceeded = np.random.default_rng(resampling.seed), np.zeros(len(order))
    batch = max(_VALUES_PER_BATCH // (freedom * max(axes, len(order))), 1)
    for done in range(0, resampling.permutations, batch):
        directions = np.linalg.qr(rng.normal(size=(min(batch, resampling.permutations - done), axes, freedom))).Q
        explained = np.square(directions[:, : len(spanned)].mT @ spanned).sum(axis=1)
        exceeded += (np.maximum.accumulate(explained, axis=1) >= observed).sum(axis=0)

    # The column with the largest p is compared with itself alone, and so needs no draws.
    by_chance = np.append(0, (exceeded[1:] + 1) / (resampling.permutations + 1))
    adjusted = np.maximum.accumulate(np.maximum(by_chance, p[order])[::-1])[::-1]
    return np.minimum(adjusted[np.argsort(order)], holm(p))


def usual_error_freedom(test: FTest, pooled_freedom: float) -> float:
    """The error's degrees of freedom on which `step_down` usually rests, where pooling would give `pooled_freedom`.

    Without blocks it keeps the variances apart. This is Satterthwaite's value for their expected scatter.
    """
    if len(test.f) == 1 or test.design.paired:
        return pooled_freedom
    return pooled_freedom / (1 + 2 * (len(test.layout.variance_freedoms) - 1) / (pooled_freedom + 2))
