"""What the factors do to some measurements, as `dem.measure` and `vaq` report it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.statistics.difference import difference
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_terms, label_means
from dem.statistics.power import Power

TEXTURE = "texture"  # the name of the joint test of the embeddings, in the column `measurement`


@dataclass(frozen=True)
class Effects:
    """The `tests` of `compare_terms`, the `means` of `label_means`, and the `power` of other plans."""

    factorial: Factorial
    tests: pd.DataFrame
    means: pd.DataFrame
    power: Power | None

    @classmethod
    def of(
        cls,
        measurements: pd.DataFrame,
        table: pd.DataFrame,
        factorial: Factorial,
        resampling: Resampling,
        embeddings: np.ndarray | None = None,
    ) -> "Effects":
        """Test every term. `measurements`, the image `table` and any `embeddings` have a row for each image.

        If there are embeddings, their joint test is the main one, and the power is computed for it.
        """
        tests = compare_terms(measurements, factorial, resampling)
        if embeddings is None:
            power = Power.of(measurements.to_numpy(float)[..., None], list(measurements), factorial, table)
        else:
            power = Power.of(embeddings[:, None], [TEXTURE], factorial, table)
            tests = pd.concat([_of_texture(embeddings, factorial), tests], ignore_index=True)[list(tests)]
        return cls(factorial, tests, label_means(measurements, factorial.design, resampling), power)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"tests": self.tests, "means": self.means} | ({"power": self.power.table} if self.power else {})


def _of_texture(embeddings: np.ndarray, factorial: Factorial) -> pd.DataFrame:
    rows = []
    for name, design in factorial.terms.items():
        test = difference(embeddings, design)
        row = {"measurement": TEXTURE, "term": name, "units": test.units, "eta_squared": test.r2}
        if test.units:
            row |= {"p": test.p, "p_adjusted": test.p, "p_holm": test.p, "smallest_p": test.smallest_p}
        if name in factorial.trends and (trend := difference(embeddings, factorial.trends[name])).units:
            row |= {"p_trend": trend.p, "p_trend_adjusted": trend.p}
        rows.append(row)
    return pd.DataFrame(rows)
