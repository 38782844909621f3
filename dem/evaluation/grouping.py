"""Whether the classes show without their labels: clustering, scored against them."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from dem.models.classifiers import squared_distances, standardised, standardiser
from dem.runs.settings import Settings

Algorithm = Literal["k-means", "average linkage", "spectral", "random"]


class Grouping(Settings):
    """Clustering without the labels.

    Attributes:
        features: The families to cluster, each by itself.
        per_class: Each repeat draws at most this many specimens of a class.
    """

    features: tuple[str, ...] = ()
    algorithms: tuple[Algorithm, ...] = ("k-means", "average linkage", "spectral", "random")
    scaled: bool = True
    per_class: PositiveInt | None = None
    repeats: PositiveInt = 5

    def evaluate(self, features: Mapping[str, np.ndarray], labels: np.ndarray, seed: int) -> pd.DataFrame:
        """Indexed by family and algorithm: the mean `nmi` and `purity`, and the purity of each class by its code."""
        from sklearn.metrics import normalized_mutual_info_score

        rows, rng = [], np.random.default_rng(seed)
        for _ in range(self.repeats):
            order = rng.permutation(len(labels))
            drawn = order[pd.Series(order).groupby(labels[order]).cumcount() < (self.per_class or len(labels))]
            state, truth = int(rng.integers(2**31)), labels[drawn]
            for name in self.features:
                scaling = standardiser(features[name][drawn], by_range=True)
                points = standardised(
                    scaling if self.scaled else scaling | {"factor": np.ones(1)}, features[name][drawn]
                )
                for algorithm in self.algorithms:
                    cluster = _cluster(algorithm, points, labels.max() + 1, state)
                    at_home = pd.Series(pd.crosstab(cluster, truth).idxmax(axis=1)[cluster].to_numpy() == truth)
                    nmi = normalized_mutual_info_score(truth, cluster, average_method="geometric")
                    scores = {"nmi": nmi, "purity": at_home.mean(), **at_home.groupby(truth).mean()}
                    rows.append({"features": name, "algorithm": algorithm} | scores)
        return pd.DataFrame(rows).groupby(["features", "algorithm"], sort=False).mean()


def _cluster(algorithm: Algorithm, points: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering, KMeans, spectral_clustering

    if algorithm == "k-means":
        return KMeans(count, n_init=5, random_state=seed).fit_predict(points)
    if algorithm == "average linkage":
        return AgglomerativeClustering(count, linkage="average").fit_predict(points)
    if algorithm == "spectral":
        # Each point's own scale (Zelnik-Manor and Perona 2004); the small constant keeps the graph connected.
        distances = squared_distances(points, points)
        reach = np.sqrt(np.sort(distances, axis=1)[:, min(7, len(points) - 1)]) + 1e-9
        affinity = np.exp(-distances / np.outer(reach, reach)) + 1e-6
        return spectral_clustering(affinity, n_clusters=count, random_state=seed)
    return np.random.default_rng(seed).integers(count, size=len(points))
