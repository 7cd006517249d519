"""The loss over all shards. Weights go down a binary tree, and gradients come up it.

Each branch carries only the rows that the shards under it use, and a fork lives with its first
shard. So no link carries more than a few copies of the weights, however many workers there are.
The tree's shape fixes the order of every sum.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from pycrfpp.distributed import shard as tasks
from pycrfpp.distributed._rows import add_rows
from pycrfpp.distributed.cluster import Cluster, Future
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.precise import LocalPreciseLoss, PreciseLoss, Sample, SamplePlan, joined
from pycrfpp.solvers.problem import Evaluation
from pycrfpp.support.arrays import Doubles, Floats, Longs, Reals, realigned, spans

Shards = dict[int, tuple[Future, Longs]]  # by its number, each shard and its rising rows


@dataclass(eq=False)
class Leaf:
    home: int  # the number of its shard
    shard: Future
    layout: Future | None  # None if the weights are dense


@dataclass(eq=False)
class Fork:
    home: int
    size: int
    branches: list[tuple["Leaf | Fork", Future]]  # each with the places of its units among ours


class ClusterLoss:
    """A unit is what is sent or not as a whole: a row of dense weights, or one sparse weight."""

    def __init__(self, cluster: Cluster, layout: Weights, shards: Shards) -> None:
        self._cluster, self._size = cluster, len(layout.values)
        self._width = layout.labels if layout.offsets is None else 1
        self._rows = [rows for _, rows in shards.values()]
        self._leaves = [self._leaf(number, *found, layout) for number, found in shards.items()]
        self._top = self._halves(self._leaves)  # the driver is the root

    def _leaf(self, home: int, shard: Future, rows: Longs, layout: Weights) -> tuple[Leaf, Longs]:
        if layout.offsets is None:
            return Leaf(home, shard, None), rows
        own = layout.take(rows).with_values(np.empty(0, np.float32))
        starts = layout.offsets[rows]
        units = spans(starts, layout.offsets[rows + 1] - starts)
        return Leaf(home, shard, self._cluster.hold(home, own)), units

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
        branches = [(node, self._cluster.hold(home, places[units])) for node, units in halves]
        return Fork(home, len(union), branches), union

    def evaluate(
        self,
        weights: Weights,
        target: Floats | None = None,
        curvature: bool = False,
        count_errors: bool = False,
    ) -> Evaluation:
        return self._round(
            self._units(weights.values), target, tasks.evaluate, curvature, count_errors
        )

    def unevenness(self) -> float:
        submit = self._cluster.submit
        futures = [submit(leaf.home, _unevenness, leaf.shard) for leaf, _ in self._leaves]
        return float(max(self._cluster.results(futures)))

    def precise_value(self, weights: Weights, gradient: Doubles | None) -> float:
        return self._round(self._units(weights.values), gradient, _precise_value).value

    def multiply(self, weights: Weights, vector: Doubles, product: Doubles) -> None:
        both = np.hstack([self._units(weights.values), self._units(vector)])
        self._round(both, product, _multiply)

    def _units(self, values: Reals) -> Reals:
        return values.reshape(-1, self._width)

    def sample(self, weights: Weights, plan: SamplePlan) -> Sample:
        self._cluster.settle()
        values, futures = self._units(weights.values), []
        for (leaf, units), rows in zip(self._leaves, self._rows, strict=True):
            places = np.where(np.isin(plan.rows, rows), np.searchsorted(rows, plan.rows), -1)
            own = self._cluster.hold(leaf.home, _take(values, units)), plan._replace(rows=places)
            futures.append(self._cluster.submit(leaf.home, _sample, leaf.shard, leaf.layout, *own))
        return joined(self._cluster.results(futures))

    def _round(
        self, values: Reals, target: Reals | None, task: Callable[..., Gradient], *switches: bool
    ) -> Evaluation:
        """Add up task(shard, layout, its weights, whether a gradient is wanted, *switches)."""
        self._cluster.settle()
        switches = target is not None, *switches
        futures = [
            self._submit(node, _take(values, units), task, *switches) for node, units in self._top
        ]
        out = None if target is None else self._units(target)
        return _sum_into(out, self._cluster.results(futures), [units for _, units in self._top])

    def total(
        self, task: Callable[..., Gradient], arguments: Mapping[int, Iterable[object]]
    ) -> Floats:
        """Add up task(shard, layout, *arguments) over the shards, as gradients are."""

        def submit(node: Leaf | Fork) -> Future:
            if isinstance(node, Fork):
                return self._join(node, [submit(branch) for branch, _ in node.branches])
            own = node.shard, node.layout, *arguments[node.home]
            return self._cluster.submit(node.home, task, *own)

        parts = self._cluster.results([submit(node) for node, _ in self._top])
        out = np.empty(self._size, np.float32)
        _sum_into(out.reshape(-1, self._width), parts, [units for _, units in self._top])
        return out

    def _join(self, fork: Fork, parts: list[Future]) -> Future:
        places = [places for _, places in fork.branches]
        return self._cluster.submit(fork.home, _add, fork.size, parts, places)

    def _submit(
        self, node: Leaf | Fork, values: Future, task: Callable[..., Gradient], *switches: bool
    ) -> Future:
        submit = self._cluster.submit
        if isinstance(node, Leaf):
            return submit(node.home, task, node.shard, node.layout, values, *switches)
        if isinstance(values, np.ndarray):
            values = self._cluster.hold(node.home, values)
        parts = [
            self._submit(branch, submit(node.home, _take, values, places), task, *switches)
            for branch, places in reversed(node.branches)  # the far one first, as it must travel
        ]
        return self._join(node, parts[::-1])


def _unevenness(shard: Shard) -> float:
    return LocalPreciseLoss(shard.corpus).unevenness()


def _precise_value(shard: Shard, layout: Weights | None, values: Reals, wanted: bool) -> Gradient:
    loss, weights = _precise(shard, layout, values)
    gradient: Reals | None = np.empty_like(weights.values) if wanted else None
    found = Evaluation(loss.precise_value(weights, gradient), 0, 0)
    return found, None if gradient is None else gradient.reshape(values.shape)


def _multiply(shard: Shard, layout: Weights | None, both: Reals, _wanted: bool) -> Gradient:
    values, vector = map(np.array, np.hsplit(both, 2))
    loss, weights = _precise(shard, layout, values)
    product: Reals = np.empty_like(vector)
    loss.multiply(weights, vector.reshape(-1), product.reshape(-1))
    return Evaluation(0.0, 0, 0), product


def _sample(shard: Shard, layout: Weights | None, values: Reals, plan: SamplePlan) -> Sample:
    loss, weights = _precise(shard, layout, values)
    return loss.sample(weights, plan)


def _precise(shard: Shard, layout: Weights | None, values: Reals) -> tuple[PreciseLoss, Weights]:
    shard, layout, flat = realigned((shard, layout, values.reshape(-1)))
    weights = layout.with_values(flat) if layout else Weights(shard.labels, flat)
    return LocalPreciseLoss(shard.corpus), weights


def _take(values: Floats, places: Longs) -> Floats:
    return values.take(places, axis=0)


def _add(size: int, parts: list[Gradient], places: list[Longs]) -> Gradient:
    first = parts[0][1]
    out = None if first is None else np.empty((size, first.shape[1]), first.dtype)
    return _sum_into(out, parts, places), out


def _sum_into(out: Floats | None, parts: list[Gradient], places: list[Longs]) -> Evaluation:
    if out is not None:
        out.fill(0)
        for (_, gradient), where in zip(parts, places, strict=True):
            assert gradient is not None
            add_rows(out, *realigned((where, gradient)))
    return Evaluation(*map(sum, zip(*(found for found, _ in parts), strict=True)))
