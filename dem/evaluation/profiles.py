"""Radial profiles: where the variants differ, from a droplet's centre to its outline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.features.radial import RING_COLUMNS, RING_MEASURES, RINGS
from dem.statistics.design import Design
from dem.statistics.difference import differences
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import label_means

_RING_AND_MEASURE = pd.DataFrame(
    {"ring": np.tile(np.arange(RINGS) + 1, len(RING_MEASURES)), "measure": np.repeat(RING_MEASURES, RINGS)},
    index=RING_COLUMNS,
)


@dataclass(frozen=True)
class Profiles:
    """Each measure in each concentric ring of the droplets.

    Attributes:
        values: A row for each specimen, which is empty if no outline was found.
        means: The table of `label_means`, with the `ring` and the `measure`.
        tests: A row for each term, ring and measure, adjusted over the latter two. None without variants.
    """

    values: pd.DataFrame
    means: pd.DataFrame
    tests: pd.DataFrame | None

    @classmethod
    def of(
        cls, radial: np.ndarray, table: pd.DataFrame, factorial: Factorial, resampling: Resampling
    ) -> "Profiles | None":
        """Compare the values of a `Radial` feature family by the labels in `table`. None if no outline was found."""
        values = pd.DataFrame(radial[:, : len(RING_COLUMNS)], columns=RING_COLUMNS)
        if values.isna().all(axis=None):
            return None
        has_variants = len(factorial.design.labels) > 1 and table.label[table.label != ""].nunique() > 1
        means = label_means(values, factorial.design if has_variants else Design.of(table), resampling)
        means = _RING_AND_MEASURE.loc[means.pop("measurement")].reset_index(drop=True).join(means)
        if not has_variants:
            return cls(values, means, None)
        tests = [_tests(values, term, design, resampling) for term, design in factorial.terms.items()]
        return cls(values, means, pd.concat(tests, ignore_index=True))

    @property
    def without_outline(self) -> int:
        return int(self.values.isna().all(axis=1).sum())

    def tables(self, identity: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The tables to write. `identity` has the columns that name each specimen."""
        tables = {"rings": identity.reset_index(drop=True).join(self.values), "profiles": self.means}
        return tables if self.tests is None else tables | {"ring_tests": self.tests}


def _tests(values: pd.DataFrame, term: str, design: Design, resampling: Resampling) -> pd.DataFrame:
    tests = differences(values.to_numpy(float), design, resampling).rename(columns={"r2": "eta_squared"})
    index_columns = _RING_AND_MEASURE.reset_index(drop=True).assign(term=term)
    return index_columns.join(tests[["units", "eta_squared", "p", "p_adjusted", "smallest_p"]])
