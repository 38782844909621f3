"""Do the labels differ? One F test answers that for every study."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainccinv

from dem.io.listing import label_columns
from dem.runs.errors import DemError
from dem.statistics.anova import FTest
from dem.statistics.design import ALPHA, Design
from dem.statistics.intervals import Resampling
from dem.statistics.model_matrix import testable
from dem.statistics.step_down import step_down, usual_error_freedom


@dataclass(frozen=True)
class Difference:
    """The test of whether the labels' means differ.

    Attributes:
        p: The p-value. It is 1 where the design leaves nothing to test.
        smallest_p: The smallest p that the design allows: 0, or 1 if it leaves nothing to test.
        r2: The share of the units' variation, within days or spanning groups, that the labels explain.
        r2_by_chance, r2_needed: The mean and the 95% quantile of `r2` where the labels do not differ.
        units: The number of units in the test.
    """

    p: float
    smallest_p: float
    r2: float
    r2_by_chance: float
    r2_needed: float
    units: int


def compare_variants(values: Any, table: Any, seed: int = 0) -> Difference:
    """Test whether the variants differ in your own numbers, as `vaq` and `dem.measure` do in theirs.

    Args:
        values: (images, columns), or a value an image. The columns are tested together and are not rescaled, so
            standardise those that have different units. NaN is a missing value.
        table: A row an image, with `label`, and perhaps `group`, `day` and `droplet`, as in a manifest.
        seed: Has no effect, since the test draws nothing at random.

    A treatment against its control on three days gets the p of the paired t-test:

    >>> table = {"label": ["control", "treated"] * 3, "day": [1, 1, 2, 2, 3, 3]}
    >>> round(compare_variants([1.0, 2.1, 3.0, 3.9, 2.0, 3.0], table).p, 4)
    0.0033
    """
    factors = label_columns(pd.DataFrame(table))
    if hasattr(values, "detach"):  # a tensor may be on a GPU, need gradients, or have a type that NumPy lacks
        values = values.detach().cpu().double()
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DemError(f"`values` must be numbers ({error}). Leave out the columns that hold text.") from error
    if numbers.ndim not in (1, 2) or len(numbers) != len(factors):
        raise DemError(f"`values` needs a row for each of the {len(factors)} rows of `table`, not {numbers.shape}.")
    if (factors.label == "").any() or factors.label.nunique() < 2:
        raise DemError("`table` needs a label in every row, and at least two different ones.")
    return difference(numbers.reshape(len(numbers), -1), Design.of(factors))


def difference(values: np.ndarray, design: Design) -> Difference:
    """Test all columns of `values` (images, columns) together."""
    design = testable(design.among(np.flatnonzero(np.isfinite(values).any(axis=1))))
    if not len(design):
        return Difference(1, 1, np.nan, np.nan, np.nan, 0)
    test = FTest(values[:, None], design)
    freedoms = np.array([test.layout.freedom, test.layout.error_freedom])
    return Difference(
        p=test.p.item() if _varies(design.means(values)).any() else 1,
        smallest_p=0,
        r2=(test.between / test.total).item(),
        r2_by_chance=float(freedoms[0] / freedoms.sum()),
        r2_needed=float(betainccinv(*freedoms * test.dimensions / 2, ALPHA)),
        units=len(design),
    )


def differences(values: np.ndarray, design: Design, resampling: Resampling) -> pd.DataFrame:
    """Test each column of `values` (images, columns) by itself.

    Returns:
        A row for each column, which is empty if the column is constant or has too few units. `p_adjusted` is adjusted
        over all columns. `gap` is the last label's mean less the first's, or the rise of a trend between them, and
        has a `standard_error` with `freedom` degrees of freedom, and is significant from `critical_t` of those.
        `sd` is the standard deviation of a unit.
    """
    names = ["p", "p_adjusted", "smallest_p", "r2", "sd", "error_freedom"]
    names += ["gap", "standard_error", "freedom", "critical_t"]
    results = {name: np.full(values.shape[1], np.nan) for name in names}
    units, batch_size = np.zeros((2, values.shape[1]), int)
    known = np.isfinite(values)
    pattern = pd.factorize(np.array([column.tobytes() for column in known.T], object))[0]
    for code in range(pattern.max() + 1):  # columns that lack the same images are tested in one go
        columns = np.flatnonzero(pattern == code)
        subset = testable(design.among(np.flatnonzero(known[:, columns[0]])))
        units[columns] = len(subset)
        if len(subset) and len(columns := columns[_varies(subset.means(values[:, columns]))]):
            batch_size[columns] = len(columns)
            for name, result in _each_column(FTest(values[:, columns, None], subset), resampling).items():
                results[name][columns] = result
    # `step_down` adjusts within a batch of columns, and Bonferroni's rule across the batches.
    results["p_adjusted"] *= np.count_nonzero(batch_size) / np.maximum(batch_size, 1)
    return pd.DataFrame(results | {"p_adjusted": results["p_adjusted"].clip(max=1), "units": units})


def _varies(means: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(means) - np.fmin.reduce(means) > 1e-12 * np.fmax.reduce(np.abs(means))


def _each_column(test: FTest, resampling: Resampling) -> dict[str, Any]:
    effects = test.layout.effects(test.points)
    return {
        "p": test.p,
        "p_adjusted": step_down(test, resampling),
        "smallest_p": 0,
        "r2": test.between / test.total,
        "gap": effects[-1] - effects[0],
        "standard_error": np.sqrt(sum(each.unit_variance * each.layout.pair_variance for each in test.required_tests)),
        "freedom": np.min([each.error_freedom for each in test.required_tests], axis=0),
        "critical_t": np.max([each.critical_t(ALPHA) for each in test.required_tests], axis=0),
        "sd": np.sqrt(test.within / test.layout.error_freedom),
        "error_freedom": usual_error_freedom(test, test.layout.error_freedom),
    }
