"""Clusters of patches that no label has touched."""

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from dem.models.scaling import Standardiser

_WARD_LIMIT = 6_000  # patches; Ward's memory grows with the square


def find_families(embeddings: np.ndarray, count: int, seed: int) -> np.ndarray:
    """k-means on the pretrained embedding."""
    return KMeans(count, n_init=4, random_state=seed).fit_predict(embeddings)


def ward_clusters(features: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Standardise, keep three principal components, and cluster with Ward's linkage.

    Past `_WARD_LIMIT` rows, a random sample is clustered and the others follow their nearest neighbour.
    """
    points = Standardiser().fit_transform(features)
    if not points.any():
        return np.zeros(len(points), int)
    points = PCA(min(3, *points.shape), random_state=seed).fit_transform(points)
    sample = points[np.sort(np.random.default_rng(seed).permutation(len(points))[:_WARD_LIMIT])]
    clusters = AgglomerativeClustering(count).fit_predict(sample)
    return KNeighborsClassifier(1).fit(sample, clusters).predict(points)
