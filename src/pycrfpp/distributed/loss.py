"""The loss over all shards. The workers keep nothing from one call to the next."""

from collections.abc import Callable

import numpy as np

from pycrfpp.distributed import shard as tasks
from pycrfpp.distributed.cluster import Future
from pycrfpp.distributed.shard import Gradient, Shard
from pycrfpp.distributed.tree import Leaf, Tree
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.precise import LocalPreciseLoss, PreciseLoss, Sample, SamplePlan, joined
from pycrfpp.solvers.problem import Evaluation
from pycrfpp.support.arrays import Doubles, Floats, Reals, realigned


class ClusterLoss:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._cluster, self._units = tree, tree.cluster, tree.units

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
        futures = [submit(leaf.home, _unevenness, leaf.shard) for leaf, _ in self._tree.leaves]
        return float(max(self._cluster.results(futures)))

    def precise_value(self, weights: Weights, gradient: Doubles | None) -> float:
        return self._round(self._units(weights.values), gradient, _precise_value).value

    def multiply(self, weights: Weights, vector: Doubles, product: Doubles) -> None:
        both = np.hstack([self._units(weights.values), self._units(vector)])
        self._round(both, product, _multiply)

    def sample(self, weights: Weights, plan: SamplePlan) -> Sample:
        self._cluster.settle()
        values, futures = self._units(weights.values), []
        for leaf, units in self._tree.leaves:
            rows = leaf.rows
            places = np.where(np.isin(plan.rows, rows), np.searchsorted(rows, plan.rows), -1)
            own = self._cluster.hold(leaf.home, values[units]), plan._replace(rows=places)
            futures.append(self._cluster.submit(leaf.home, _sample, leaf.shard, leaf.layout, *own))
        return joined(self._cluster.results(futures))

    def _round(
        self, values: Reals, target: Reals | None, task: Callable[..., Gradient], *switches: bool
    ) -> Evaluation:
        """Add up task(shard, layout, its weights, whether a gradient is wanted, *switches)."""
        self._cluster.settle()
        switches = target is not None, *switches

        def submit(leaf: Leaf, own: Future) -> Future:
            return self._cluster.submit(leaf.home, task, leaf.shard, leaf.layout, own, *switches)

        return self._tree.exchange(submit, values, target)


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
