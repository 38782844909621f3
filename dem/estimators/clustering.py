"""Clustering of patches without their labels."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from dem.statistics.scaling import Scaling

_MOST_CLUSTERED = 6_000  # patches; the memory of Ward's linkage grows with their square, and k-means copies them all


def find_families(embeddings: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Sort the patches into `count` texture families by k-means. A random sample of them places the centres."""
    return KMeans(count, n_init=4, random_state=seed).fit(_sample(embeddings, seed)).predict(embeddings)


def ward_clusters(features: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Standardise, keep three principal components, and cluster with Ward's linkage.

    Past `_MOST_CLUSTERED` rows, a random sample is clustered and the others follow their nearest neighbour.
    """
    points = Scaling.standardising(features)(features)
    if not points.any():
        return np.zeros(len(points), int)
    points = PCA(min(3, *points.shape), random_state=seed).fit_transform(points)
    sample = _sample(points, seed)
    clusters = AgglomerativeClustering(count).fit_predict(sample)
    return KNeighborsClassifier(1).fit(sample, clusters).predict(points)


def _sample(points: np.ndarray, seed: int) -> np.ndarray:
    return points[np.sort(np.random.default_rng(seed).permutation(len(points))[:_MOST_CLUSTERED])]
