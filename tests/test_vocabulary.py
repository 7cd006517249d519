"""The cut-off, and the merging of features that fire together, against real strings."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycrfpp import DataError, Template, train
from pycrfpp.datasets.dataset import read_dataset
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.options import Options
from tests import reference
from tests.helpers import make_corpus

# U0 and U1 always fire together, and so do B1 and B2. The two U3 lines can give one name twice.
TEMPLATE = (
    "U0:%x[0,0]\nU1:%x[0,0]/%x[0,1]\nU2:%x[-1,0]/%x[0,0]\nU3:%x[0,1]\nU3:%x[1,1]\n"
    "B\nB1:%x[0,1]\nB2:%x[0,1]\n"
)
ROWS = st.tuples(*map(st.sampled_from, ("abcdef", "xy", "AB"))).map(list)
CORPORA = st.lists(st.lists(ROWS, min_size=1, max_size=6), min_size=1, max_size=8)


def vocabulary_of(data, labels=None, template=TEMPLATE, **options):
    featurizer = Featurizer(template and Template(template), None)
    with Workers(1) as workers:
        arguments = data, labels, None, Dialect(), Options(**options), workers
        return read_dataset(featurizer, *arguments).vocabulary


def firings(corpus):
    """Return the tokens at which each name fires."""
    expanded = (reference.expand(TEMPLATE.encode(), reference.as_bytes(rows)) for rows in corpus)
    tokens = defaultdict(list)
    for token, names in enumerate(names for sequence in expanded for names in sequence):
        for name in names:
            tokens[name].append(token)
    return tokens


def groups_of(selection):
    groups = defaultdict(set)
    for name, group in zip(selection.names, selection.groups.tolist(), strict=True):
        groups[group].add(name)
    return [groups[group] for group in range(len(groups))]


@given(CORPORA, st.integers(0, 4))
def test_groups_are_the_kept_features_that_fire_at_the_same_tokens(corpus, cutoff):
    kept = {name: at for name, at in firings(corpus).items() if len(at) >= cutoff}
    if not kept:
        with pytest.raises(DataError, match=f"the cut-off of {cutoff} leaves no features"):
            vocabulary_of(corpus, cutoff=cutoff)
        return
    vocabulary = vocabulary_of(corpus, cutoff=cutoff)
    for kind, selection in ((b"U", vocabulary.states), (b"B", vocabulary.edges)):
        expected = defaultdict(set)
        for name, tokens in kept.items():
            if name.startswith(kind):
                expected[name == b"B", *tokens].add(name)  # the bare B stays apart
        groups = groups_of(selection)
        assert sorted(map(sorted, groups)) == sorted(map(sorted, expected.values()))
        assert selection.sizes.tolist() == list(map(len, groups))
        counts = [len(kept[min(group)]) for group in groups]
        assert selection.counts.tolist() == counts == sorted(counts, reverse=True)


def test_the_cut_off_counts_over_many_batches():
    corpus = make_corpus(5000, words=30_000)
    counts = Counter({name: len(at) for name, at in firings(corpus).items()})
    vocabulary = vocabulary_of(corpus, cutoff=3)
    found = [*vocabulary.states.names, *vocabulary.edges.names]
    assert sorted(found) == sorted(name for name, count in counts.items() if count >= 3)


def test_features_with_other_values_stay_apart():
    sequences = [[{"a": 1.0, "b": 1.0, "c": 2.0, "d": 2.0}, {"a": 2.0, "b": 2.0, "c": 1.0, "d": 2}]]
    selection = vocabulary_of(sequences, [["X", "Y"]], template=None).states
    assert groups_of(selection) == [{b"a", b"b"}, {b"c"}, {b"d"}]


def test_mistake_driven_trainers_merge_nothing():
    assert set(vocabulary_of(make_corpus(), algorithm="mira").states.sizes) == {1}


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_merged_training_minimises_the_objective_of_separate_features(l1_ratio):
    corpus = make_corpus(20, longest=5, words=12)
    assert vocabulary_of(corpus).states.sizes.max() > 2
    model = train(Template(TEMPLATE), corpus, c=3, l1_ratio=l1_ratio, tolerance=1e-7)
    naive = reference.Reference(model)
    least = naive.objective(corpus, 3, l1_ratio)
    assert model.training["objective"] == pytest.approx(least, rel=1e-5)
    weights = naive.weights.reshape(-1)
    for entry in np.random.default_rng(0).choice(len(weights), 40):
        weight = weights[entry]
        for step in (-0.01, 0.01):  # one feature alone moves, which its group never could
            weights[entry] = weight + step
            assert naive.objective(corpus, 3, l1_ratio) > least - 1e-5
        weights[entry] = weight


def test_vectors_that_only_some_batches_have():
    generator = np.random.default_rng(0)
    keys = ["a"] * 4500 + ["b"] * 4500 + [None] * 9000  # sequences of two tokens
    sequences = [
        [{"bias": 1.0} | ({key: generator.normal(size=2)} if key else {}) for _ in range(2)]
        for key in keys
    ]
    featurizer = Featurizer(None, None)
    with Workers(1) as workers:
        arguments = sequences, [["X", "Y"]] * len(keys), None, Dialect(), Options(), workers
        vectors = read_dataset(featurizer, *arguments).corpus.vectors
    tokens = [token for sequence in sequences for token in sequence]
    expected = [[*token.get("a", (0, 0)), *token.get("b", (0, 0))] for token in tokens]
    np.testing.assert_array_equal(vectors, np.float32(expected))
