"""Exchanges with the shards. Values go down a binary tree, and sums come up it.

Each branch carries only the rows that the shards under it use, and a fork lives with its first
shard. So no link carries more than a few copies of the weights, however many workers there are.
The tree's shape fixes the order of every sum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pycrfpp.distributed._rows import add_rows
from pycrfpp.distributed.cluster import Cluster, Future
from pycrfpp.distributed.shard import Gradient
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.problem import Evaluation
from pycrfpp.support.arrays import Floats, Longs, Reals, realigned, spans

Shards = dict[int, tuple[Future, Longs]]  # by its number, each shard and its rising rows


@dataclass(eq=False)
class Leaf:
    home: int  # the number of its shard
    shard: Future
    rows: Longs  # that it uses
    layout: Future | None  # None if the weights are dense


@dataclass(eq=False)
class Fork:
    home: int
    branches: list[tuple["Leaf | Fork", Future]]  # each with the places of its units among ours


# Submits a leaf's task, which gives a `Gradient`. It gets the leaf's units of the values, if any.
LeafTask = Callable[[Leaf, Future], Future]


class Tree:
    """A unit is what is sent or not as a whole: a row of dense weights, or one sparse weight."""

    def __init__(self, cluster: Cluster, layout: Weights, shards: Shards) -> None:
        self.cluster = cluster
        self._width = layout.labels if layout.offsets is None else 1
        self.leaves = [self._leaf(number, *found, layout) for number, found in shards.items()]
        self._top = self._halves(self.leaves)  # the driver is the root

    def _leaf(self, home: int, shard: Future, rows: Longs, layout: Weights) -> tuple[Leaf, Longs]:
        if layout.offsets is None:
            return Leaf(home, shard, rows, None), rows
        own = layout.take(rows).with_values(np.empty(0, np.float32))
        starts = layout.offsets[rows]
        units = spans(starts, layout.offsets[rows + 1] - starts)
        return Leaf(home, shard, rows, self.cluster.hold(home, own)), units

    def _halves(self, leaves: list[tuple[Leaf, Longs]]) -> list[tuple[Leaf | Fork, Longs]]:
        middle = len(leaves) // 2
        return [self._tree(half) for half in (leaves[:middle], leaves[middle:]) if half]

    def _tree(self, leaves: list[tuple[Leaf, Longs]]) -> tuple[Leaf | Fork, Longs]:
        if len(leaves) == 1:
            return leaves[0]
        home, halves = leaves[0][0].home, self._halves(leaves)
        used = np.zeros(1 + max(units.max(initial=0) for _, units in halves), bool)
        for _, units in halves:
            used[units] = True
        union = np.flatnonzero(used)
        places = np.cumsum(used, dtype=np.int64) - 1
        branches = [(node, self.cluster.hold(home, places[units])) for node, units in halves]
        return Fork(home, branches), union

    def units(self, values: Reals) -> Reals:
        """Return a view of some values in the weights' layout, with a row for each unit."""
        return values.reshape(-1, self._width)

    def exchange(self, task: LeafTask, values: Reals | None, target: Reals | None) -> Evaluation:
        """Send down the units `values`, run the leaves' tasks, and add up their results.

        Their arrays are summed in `target`, which is in the weights' layout. To exchange only the
        first units, cut `values` or `target` short. A leaf then gets or gives its units of those.
        """
        futures = [
            self._submit(node, None if values is None else _take(values, units), task)
            for node, units in self._top
        ]
        out = None if target is None else self.units(target)
        return _sum_into(out, self.cluster.results(futures), [units for _, units in self._top])

    def _submit(self, node: Leaf | Fork, values: Future, task: LeafTask) -> Future:
        if isinstance(node, Leaf):
            return task(node, values)
        submit, parts = self.cluster.submit, []
        if isinstance(values, np.ndarray):
            values = self.cluster.hold(node.home, values)
        for branch, places in reversed(node.branches):  # the far one first, as it must travel
            own = None if values is None else submit(node.home, _take, values, places)
            parts.append(self._submit(branch, own, task))
        return submit(node.home, _add, parts[::-1], [p for _, p in node.branches])


def _take(values: Floats, places: Longs) -> Floats:
    return values.take(places[: np.searchsorted(places, len(values))], axis=0)


def _add(parts: list[Gradient], places: list[Longs]) -> Gradient:
    arrays, out = [array for _, array in parts if array is not None], None
    if arrays:
        ends = [at[len(array) - 1] for array, at in zip(arrays, places, strict=True) if len(array)]
        out = np.empty((max(ends, default=-1) + 1, arrays[0].shape[1]), arrays[0].dtype)
    return _sum_into(out, parts, places), out


def _sum_into(out: Floats | None, parts: list[Gradient], places: list[Longs]) -> Evaluation:
    if out is not None:
        out.fill(0)
        for (_, gradient), where in zip(parts, places, strict=True):
            assert gradient is not None
            add_rows(out, *realigned((where[: len(gradient)], gradient)))
    return Evaluation(*map(sum, zip(*(found for found, _ in parts), strict=True)))
