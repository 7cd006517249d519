"""The loss in float64, and samples of the tokens that give it its curvature.

The usual loss is computed in float32, whose rounding can hide the last steps to the minimum: where
large products cancel in a score, where a sequence has a huge weight, and where a weak penalty lets
the loss fall to almost nothing. This one takes several times as long, so it comes last.
"""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pycrfpp.features.corpus import Corpus
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers._precise import PreciseLikelihood
from pycrfpp.support.arrays import Doubles, Floats, Ints, Longs, Reals, arange, split_evenly

_TOKENS = 1 << 14  # in a slice, which ends soon enough for Ctrl-C
_SLICE = 1 << 21  # numbers held at a time while a sample is drawn
_PER_FEATURE = 20  # tokens drawn for each feature, however rare it is


class SamplePlan(NamedTuple):
    """Which features a sample is for, and which tokens it should have."""

    rows: Longs  # [features] the rows of the features
    counts: Floats  # [features] how often each fires
    squares: Floats  # [features] the mean square of its values
    limits: Floats  # [features] a token with a larger value is always taken
    share: float  # of all tokens, to be drawn by how unsure the model is of them


class Sample(NamedTuple):
    values: Floats  # [tokens, features]
    marginals: Doubles  # [tokens, labels]
    weights: Doubles  # [tokens] the sequence's weight
    chances: Doubles  # [tokens] the probability that it had of being drawn


def joined(samples: list[Sample]) -> Sample:
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


def path_floats(corpus: Corpus | None, labels: int) -> int:
    """Return the memory, in floats, of the two float64 tables that B macros add to each token."""
    if corpus is None or not corpus.edges:
        return 0
    return 4 * labels**2 * int(np.diff(corpus.sequences).max())


class PreciseLoss(Protocol):
    def unevenness(self) -> float:
        """Return the largest weight of a sequence over the median of those that are not zero."""

    def precise_value(self, weights: Weights, gradient: Doubles | None) -> float:
        """Return the loss of float64 weights, and overwrite `gradient`."""

    def multiply(self, weights: Weights, vector: Reals, product: Doubles) -> None:
        """Overwrite `product` with the Hessian at these weights times `vector`."""

    def sample(self, weights: Weights, plan: SamplePlan) -> Sample:
        """Draw tokens from which the Hessian of some features can be estimated."""


class LocalPreciseLoss:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    @cached_property
    def _slices(self) -> list[tuple[int, int]]:
        return split_evenly(self._corpus.sequences, _TOKENS)

    def unevenness(self) -> float:
        weights = self._corpus.sequence_weights
        if weights is None or not weights.any():
            return 1.0
        return float(weights.max()) / float(np.median(weights[weights > 0]))

    def precise_value(self, weights: Weights, gradient: Doubles | None) -> float:
        if gradient is not None:
            gradient.fill(0)
        likelihood = PreciseLikelihood(self._corpus, weights, gradient)
        return sum(likelihood.evaluate(first, last) for first, last in self._slices)

    def multiply(self, weights: Weights, vector: Reals, product: Doubles) -> None:
        product.fill(0)
        likelihood = PreciseLikelihood(self._corpus, weights, product)
        along = weights.with_values(vector.astype(np.float64, copy=False))
        for first, last in self._slices:
            likelihood.multiply(first, last, along)

    def sample(self, weights: Weights, plan: SamplePlan) -> Sample:
        corpus, parts, random = self._corpus, [], np.random.default_rng(0)
        likelihood = PreciseLikelihood(corpus, weights, None)
        size = _SLICE // (weights.labels + len(plan.rows))
        places = np.full(weights.rows, -1, np.int32)
        places[plan.rows[plan.rows >= 0]] = np.flatnonzero(plan.rows >= 0)
        for first, last in split_evenly(corpus.sequences, size):
            starts = corpus.sequences[first : last + 1]
            values = self._values(starts[0], starts[-1], places, len(plan.rows))
            marginals = np.empty((len(values), weights.labels))
            likelihood.find_marginals(first, last, marginals)
            factors = np.ones(len(values))
            if corpus.sequence_weights is not None:
                factors *= np.repeat(corpus.sequence_weights[first:last], np.diff(starts))
            chances = _chances(values, marginals, factors, plan)
            drawn = random.random(len(values)) < chances
            parts.append(Sample(values[drawn], marginals[drawn], factors[drawn], chances[drawn]))
        return joined(parts)

    def _values(self, start: int, stop: int, places: Ints, width: int) -> Floats:
        """Return [tokens, width], where the feature of a row has the column `places[row]`."""
        corpus, values = self._corpus, np.zeros((stop - start, width), np.float32)
        offsets = corpus.states.offsets[start : stop + 1]
        columns = places[corpus.states.rows[offsets[0] : offsets[-1]]]
        found = np.flatnonzero(columns >= 0)
        tokens = np.repeat(arange(stop - start), np.diff(offsets))[found]
        fired = 1 if corpus.states.values is None else corpus.states.values[offsets[0] + found]
        np.add.at(values.reshape(-1), tokens * width + columns[found], np.float32(fired))
        if corpus.vectors is not None and corpus.vector_rows is not None:
            columns = np.where(corpus.vector_rows >= 0, places[corpus.vector_rows], -1)
            values[:, columns[columns >= 0]] += corpus.vectors[start:stop, columns >= 0]
        return values


def _chances(values: Floats, marginals: Doubles, weights: Doubles, plan: SamplePlan) -> Reals:
    """Favour the tokens that add most to the Hessian: unsure ones, and rare or large values."""
    doubts = weights * np.maximum(1 - np.einsum("tj,tj->t", marginals, marginals), 1e-15)
    chances = plan.share * (0.2 + doubts / (doubts.mean() or 1))  # a sure token keeps some chance
    sizes = np.abs(values)
    shares = ((sizes > 0) + sizes**2 / plan.squares) / plan.counts + (sizes > plan.limits)
    return np.asarray(np.clip(_PER_FEATURE * shares.max(axis=1), chances, 1))
