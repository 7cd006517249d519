"""The lattice's answers by listing every labelling, and random batches to ask about."""

from itertools import product
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from pycrfpp.lattice import Lattice


def log_sum(scores):
    peak = scores.max(initial=-np.inf)
    return peak if peak == -np.inf else peak + np.log(np.exp(scores - peak).sum())


class Enumeration:
    """One sequence, in float64. `path` has a table for each token."""

    def __init__(self, node, path, start, end):
        tokens, labels = self.shape = node.shape
        self.labellings = y = np.array([*product(range(labels), repeat=tokens)], int)
        t = np.arange(tokens)
        self.scores = node[t, y].sum(1, float) + path[t[1:], y[:, :-1], y[:, 1:]].sum(1, float)
        if tokens:
            self.scores += start[y[:, 0]].astype(float) + end[y[:, -1]]
        self.log_z = log_sum(self.scores)
        self.possible = self.log_z > -np.inf

    def score(self, labels):
        return self.scores[(self.labellings == labels).all(1)].item()

    def agreeing(self, allowed):
        return allowed[np.arange(self.shape[0]), self.labellings].all(1)

    def probabilities(self, chosen=True):
        scores = np.where(chosen, self.scores, -np.inf)
        if scores.max() == -np.inf:
            return np.zeros(len(scores))
        odds = np.exp(scores - scores.max())
        return odds / odds.sum()

    def expectations(self, chosen=True):
        """Return the marginals of labels and of pairs, among the chosen labellings."""
        y, t, p = self.labellings, np.arange(self.shape[0]), self.probabilities(chosen)[:, None]
        nodes, pairs = np.zeros(self.shape), np.zeros((*self.shape, self.shape[1]))
        np.add.at(nodes, (t, y), p)
        np.add.at(pairs, (t[1:], y[:, :-1], y[:, 1:]), p)
        return nodes, pairs


class Case(NamedTuple):
    lattice: Lattice  # of a list of sequences
    truths: list[Enumeration]
    tolerance: float  # absolute: the rounding error of a sum of scores
    generator: np.random.Generator
    paths_vary: bool


@st.composite
def cases(draw, scales=(0, 1, 1, 10, 40, 300, 1e4)):
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    labels = draw(st.sampled_from([3, 2, 1, 4, 5, 9, 17, 50]))  # on both sides of each vector width
    longest = 9 if labels == 1 else int(np.log(2500.5) / np.log(labels))
    lengths = draw(st.lists(st.sampled_from(range(longest, -1, -1)), min_size=1, max_size=4))
    dtype, paths_vary = draw(st.sampled_from([np.float32, np.float64])), draw(st.booleans())
    scale, forbidden = draw(st.sampled_from(scales)), draw(st.sampled_from([0, 0.1, 0.3, 0.6]))

    def scores(*shape):
        values = (generator.normal(size=shape) * scale).astype(dtype)
        values[generator.random(shape) < forbidden] = -np.inf
        return values

    nodes, shared = [scores(n, labels) for n in lengths], scores(labels, labels)
    paths = [
        scores(n, labels, labels) if paths_vary else np.broadcast_to(shared, (n, labels, labels))
        for n in lengths
    ]
    start, end = scores(labels), scores(labels)
    return Case(
        Lattice(nodes, paths if paths_vary else shared, start=start, end=end, dtype=dtype),
        [Enumeration(node, path, start, end) for node, path in zip(nodes, paths, strict=True)],
        float(np.finfo(dtype).eps) * 8 * longest * max(scale, 1),
        generator,
        paths_vary,
    )
