"""The counting of (feature, label) pairs, beside a naive count."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycrfpp.datasets import layout
from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.support.arrays import offsets_of
from pycrfpp.training.options import Options

LABELS = 3


def random_firings(generator, tokens, rows, valued):
    offsets = offsets_of(generator.integers(0, 4, tokens))
    values = generator.integers(-1, 3, offsets[-1]).astype(np.float32) if valued else None
    return Firings(offsets, generator.choice(rows, offsets[-1]).astype(np.int32), values)


def entries(firings, t):
    for k in range(firings.offsets[t], firings.offsets[t + 1]):
        yield int(firings.rows[k]), 1 if firings.values is None else float(firings.values[k])


@given(st.integers(0, 1000), st.booleans(), st.booleans(), st.sampled_from([5, 1000]))
def test_seen_pairs(seed, valued, weighted, block):
    generator = np.random.default_rng(seed)
    sequences = offsets_of(generator.integers(1, 5, 6))
    states = random_firings(generator, sequences[-1], range(9, 15), valued)
    edges = random_firings(generator, sequences[-1], [3, 6], False)
    corpus = Corpus(sequences, states, edges, np.zeros(1, np.int32))
    gold = corpus.labels = generator.integers(-1, LABELS, sequences[-1]).astype(np.int32)
    weights = generator.integers(0, 3, 6) if weighted else np.ones(6)
    corpus.sequence_weights = weights.astype(np.float32) if weighted else None
    wanted = defaultdict(float)
    for (start, stop), weight in zip(pairwise(sequences), weights, strict=True):
        for t in (t for t in range(start, stop) if weight and gold[t] >= 0):
            fired = list(entries(states, t))
            if t > start and gold[t - 1] >= 0:
                fired += [(row + gold[t - 1], 1) for row, _ in [(0, 1), *entries(edges, t)]]
            for row, value in fired:
                wanted[row * LABELS + gold[t]] += value * weight
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_ENTRIES", block)
        cells, sums = layout.seen_pairs(corpus, LABELS)
    assert list(zip(cells, sums, strict=True)) == sorted(wanted.items())


@given(st.integers(0, 1000), st.booleans())
def test_drop_zeros(seed, boolean):
    firings = random_firings(np.random.default_rng(seed), 8, range(5), True)
    if boolean:
        firings.values = np.sign(firings.values) ** 2
    wanted = [[entry for entry in entries(firings, t) if entry[1]] for t in range(8)]
    layout.drop_zeros(firings)
    assert [list(entries(firings, t)) for t in range(8)] == wanted
    assert (firings.values is None) == all(value == 1 for some in wanted for _, value in some)


@pytest.mark.parametrize(
    ("options", "cells"),
    [
        ({"sparse": True}, [1, 4, 5, 7]),
        ({"sparse": True, "pair_cutoff": 0}, [1, 4, 7]),
        ({"sparse": True, "sparse_edges": False}, [0, 1, 2, 3, 4, 5, 7]),
        ({"sparse_edges": True, "pair_cutoff": 0}, [1, 4, 6, 7]),
        ({"pair_cutoff": 2}, [1, 7]),
        ({"pair_cutoff": -5}, list(range(8))),
    ],
)
def test_sparse_layout(options, cells):
    seen = np.array([1, 4, 5, 7]), np.array([3.0, 0, -1, 2])
    assert layout.sparse_layout(seen, 4, 2, 2, Options(**options)).cells().tolist() == cells
