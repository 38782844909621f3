"""Which images show one droplet: as its fields, as repeats, or at several times."""

import numpy as np
import pandas as pd


def droplet_codes(table: pd.DataFrame) -> np.ndarray:
    """Number the droplet of each row from 0. The table has `label`, `group`, `day` and perhaps `droplet`.

    Rows of one group with the same `droplet` name show one droplet. If names recur under several labels, they are
    taken for counters (1, 2, 3) that restart each day. Such a name means one droplet across labels only if every name
    occurs under every label, because comparing labels within droplets is then valid whichever way it was meant.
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
    """Whether any droplet's name occurs under several labels within one group."""
    return bool((table[table.droplet != ""].groupby(["group", "droplet"]).label.nunique() > 1).any())


def count_droplets(table: pd.DataFrame) -> pd.Series:
    """Count the droplets of each label."""
    return pd.Series(droplet_codes(table)).groupby(table.label.to_numpy(), sort=False).nunique()
