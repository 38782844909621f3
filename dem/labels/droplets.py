"""Which images show one droplet: as its fields, as repeats, or at several times."""

import numpy as np
import pandas as pd


def droplet_codes(table: pd.DataFrame) -> np.ndarray:
    """For each row of a table with `label`, `group`, `day` and perhaps `droplet`: its droplet, from 0.

    A name holds within its group. Names that recur under several labels are counters, and start again each day. They
    tie the labels together only if each stands under all of them: that is then a valid design on either reading.
    """
    name = table.get("droplet", pd.Series("", table.index))
    if not name.any():
        return np.arange(len(table))
    keys = [table.group, name, np.where(name == "", np.arange(len(table)), -1)]
    if names_span_labels(table):
        keys.append(table.day)
        if (table.label.groupby(keys).nunique() < table.label.nunique()).any():
            keys.append(table.label)
    return table.groupby(keys, sort=False).ngroup().to_numpy()


def names_span_labels(table: pd.DataFrame) -> bool:
    """Whether any droplet's name stands under several labels."""
    return bool((table[table.droplet != ""].groupby(["group", "droplet"]).label.nunique() > 1).any())


def count_droplets(table: pd.DataFrame) -> pd.Series:
    """Of each label."""
    return pd.Series(droplet_codes(table)).groupby(table.label.to_numpy(), sort=False).nunique()
