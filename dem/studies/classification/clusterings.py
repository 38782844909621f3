"""Cluster the specimens without their labels, and score how well the clusters match the classes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.cluster import AgglomerativeClustering, KMeans, spectral_clustering
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.pairwise import euclidean_distances

from dem.statistics.scaling import Scaling
from dem.studies.classification.grouping import Algorithm, Grouping

_MOST_CLUSTERED = 2000  # specimens; linkage and the spectral graph grow with the square
_SCALE_NEIGHBOUR = 7  # its distance is a point's local scale in spectral clustering (Zelnik-Manor and Perona 2004)


def score_clusterings(
    settings: Grouping, features: Mapping[str, np.ndarray], labels: np.ndarray, seed: int
) -> pd.DataFrame:
    """A row for each feature family and algorithm: the mean `nmi` and `purity`, and each class code's purity."""
    rows, rng = [], np.random.default_rng(seed)
    for _ in range(settings.repeats):
        order = rng.permutation(len(labels))
        place_in_class = pd.Series(order).groupby(labels[order]).cumcount()
        drawn = order[place_in_class < (settings.per_class or len(labels))][:_MOST_CLUSTERED]
        repeat_seed = int(rng.integers(2**31))
        for name in settings.features:
            values = features[name][drawn]
            points = Scaling.filling(values, to_range=settings.scaled)(values)
            for algorithm in settings.algorithms:
                cluster = _cluster(algorithm, points, labels.max() + 1, repeat_seed)
                rows.append({"features": name, "algorithm": algorithm} | _scores(cluster, labels[drawn]))
    return pd.DataFrame(rows).groupby(["features", "algorithm"], sort=False).mean()


def _scores(cluster: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    majority = pd.crosstab(cluster, truth).idxmax(axis=1)
    in_majority = pd.Series(majority[cluster].to_numpy() == truth)
    nmi = normalized_mutual_info_score(truth, cluster, average_method="geometric")
    return {"nmi": nmi, "purity": in_majority.mean(), **in_majority.groupby(truth).mean()}


def _cluster(algorithm: Algorithm, points: np.ndarray, count: int, seed: int) -> np.ndarray:
    if algorithm == "k-means":
        return KMeans(count, n_init=5, random_state=seed).fit_predict(points)
    if algorithm == "average linkage":
        return AgglomerativeClustering(count, linkage="average").fit_predict(points)
    if algorithm == "spectral":
        distances = euclidean_distances(points, squared=True)
        scale = np.sqrt(np.sort(distances, axis=1)[:, min(_SCALE_NEIGHBOUR, len(points) - 1)]) + 1e-9
        affinity = np.exp(-distances / np.outer(scale, scale)) + 1e-6  # the constant keeps the graph connected
        return spectral_clustering(affinity, n_clusters=count, random_state=seed)
    return np.random.default_rng(seed).integers(count, size=len(points))
