"""What sets each cluster or variant apart from the others."""

import numpy as np
import pandas as pd

from dem.statistics.effects import Effects

_COLUMNS = ["of", "name", "measurement", "mean", "others", "d", "p_adjusted"]


def of_variants(effects: Effects) -> pd.DataFrame:
    """Compare each variant with the others. p is the measurement's over all variants, in its most significant term."""
    table = _against_the_others(effects.means.rename(columns={"label": "name"}))
    p_values = effects.tests.groupby("measurement").p_adjusted.min().fillna(1)
    return table.assign(of="variants", p_adjusted=table.measurement.map(p_values))[_COLUMNS]


def of_clusters(patches: pd.DataFrame, names: pd.Series, title: str) -> pd.DataFrame:
    """Compare each cluster's `patches` with the others'. `names` has each patch's cluster. Clusters get no p."""
    long = patches.assign(name=names).melt("name", var_name="measurement")
    means = long.groupby(["name", "measurement"], observed=True, sort=True).value.agg(mean="mean", sd="std")
    return _against_the_others(means.reset_index()).assign(of=title, p_adjusted=np.nan)[_COLUMNS]


def _against_the_others(means: pd.DataFrame) -> pd.DataFrame:
    """Add `others`, the median of the other means, and `d`, the gap to it in pooled standard deviations."""
    means = means.dropna(subset="mean")
    by_measurement = means.groupby("measurement")["mean"]
    others = by_measurement.transform(lambda column: [column.drop(row).median() for row in column.index])
    spread = np.sqrt((means.sd**2).groupby(means.measurement).transform("mean"))
    return means.assign(others=others, d=(means["mean"] - others) / spread.replace(0, np.nan))
