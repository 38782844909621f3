"""Dealing the units of each block anew: in every way if those are few, and else at random."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np

from dem.data.splits import in_parts
from dem.evaluation.design import Design


def deals(design: Design, count: int, batch: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches (deals, units) of the unit whose label each unit takes.

    These are all distinct arrangements if there are at most `count` + 1. Otherwise they are the true one and `count`
    random ones. Either way, the share of them that is as extreme as the truth is a valid p-value.
    """
    if design.arrangements <= count + 1:
        yield from in_parts(_every_deal(design), batch)
        return
    yield np.arange(len(design))[None]
    by_block = np.argsort(design.block, kind="stable")
    sizes = design.counts.sum(axis=1)
    # Blocks of one size are shuffled in one call.
    stacks = [by_block[sizes[design.block[by_block]] == size].reshape(-1, size) for size in np.unique(sizes)]
    for start in range(0, count, batch):
        dealt = np.empty((min(batch, count - start), len(design)), np.intp)
        for units in stacks:
            dealt[:, units] = rng.permuted(np.tile(units, (len(dealt), 1, 1)), axis=2)
        yield dealt


def _every_deal(design: Design) -> np.ndarray:
    dealt = np.arange(len(design))[None]
    for block, counts in enumerate(design.counts):
        units = np.flatnonzero(design.block == block)
        donors = units[np.argsort(design.label[units], kind="stable")]
        ways = donors[_orders(tuple(counts[counts > 0].tolist()))]
        dealt = np.repeat(dealt, len(ways), axis=0)
        dealt[:, units] = np.tile(ways, (len(dealt) // len(ways), 1))
    return dealt


@cache
def _orders(counts: tuple[int, ...]) -> np.ndarray:
    """The orders of range(sum(counts)) that differ by more than swaps within each run of `counts` numbers."""
    total = sum(counts)
    if len(counts) == 1:
        return np.arange(total)[None]
    rest = _orders(counts[1:]) + counts[0]
    orders = []
    for places in combinations(range(total), counts[0]):
        order = np.empty((len(rest), total), np.intp)
        order[:, places] = np.arange(counts[0])
        order[:, np.delete(np.arange(total), places)] = rest
        orders.append(order)
    return np.concatenate(orders)
