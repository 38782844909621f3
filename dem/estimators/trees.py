"""Decision trees as plain arrays, which no release of scikit-learn can change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dem.imaging.arrays import kernel

LEAF = -1  # in place of a child
NODE_FIELDS = "children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees lie end to end, and each tree numbers its nodes from 0.

    Attributes:
        roots: Where each tree starts.
        feature, threshold: A row goes to the left child if its value in that column is at most the threshold.
        value: (nodes, 1, outputs): the share of each class, or the estimate of a number.
    """

    roots: np.ndarray
    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Any]) -> Self:
        """Copy the nodes from the `tree_` attributes of scikit-learn's fitted trees."""
        sizes = [len(tree.feature) for tree in trees]
        nodes = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in NODE_FIELDS}
        return cls(roots=np.cumsum(sizes) - sizes, **nodes)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(rows, trees, outputs): the `value` of the leaf at which each row ends."""
        self.check(columns=values.shape[1])
        rows = np.ascontiguousarray(values, np.float32)  # as scikit-learn compared them in training
        splits = self.children_left, self.children_right, self.feature, self.threshold, self.missing_go_to_left
        return self.value[_find_leaves(rows, self.roots, *splits), 0]

    def check(self, columns: int) -> None:
        """Raise `ValueError` for a wrong index. The kernel checks none, so a damaged model would crash the process."""
        count = len(self.feature)
        sizes = np.diff(self.roots, append=count)
        if self.roots[0] or (sizes < 1).any() or any(len(getattr(self, name)) != count for name in NODE_FIELDS):
            raise ValueError("the trees' nodes do not add up")
        inner = self.children_left != LEAF
        number = (np.arange(count) - np.repeat(self.roots, sizes))[inner]
        children = np.stack([self.children_left[inner], self.children_right[inner]])
        is_later_node = (number < children) & (children < np.repeat(sizes, sizes)[inner])
        if not is_later_node.all() or not np.isin(self.feature[inner], np.arange(columns)).all():
            raise ValueError("a tree leads nowhere")


@kernel
def _find_leaves(
    rows: np.ndarray,
    roots: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_go_to_left: np.ndarray,
) -> np.ndarray:
    leaves = np.empty((len(rows), len(roots)), np.int64)
    for tree, root in enumerate(roots):
        for row in range(len(rows)):
            node = root
            while left[node] != LEAF:
                value = rows[row, feature[node]]
                goes_left = missing_go_to_left[node] != 0 if np.isnan(value) else value <= threshold[node]
                node = root + (left[node] if goes_left else right[node])
            leaves[row, tree] = node
    return leaves
