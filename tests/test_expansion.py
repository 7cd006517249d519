"""The hashing expander against one that builds strings."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Template
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.expansion import Expander
from pycrfpp.text.strings import Strings
from pycrfpp.text.table import Table
from tests import reference
from tests.helpers import make_corpus, random_model

SILENT = 2**64 - 1

# Few and overlapping pieces, so that different splits often make the same string.
cells = st.sampled_from([b"", b"a", b"/", b"a/", b"/a", b"\0", b"_B-1", b"_B+1"]) | st.binary(
    max_size=30
)
rows = st.lists(cells, min_size=2, max_size=2)
corpora = st.lists(st.lists(rows, max_size=6), max_size=4)
macros = st.builds("%x[{},{}]".format, st.integers(-2, 2) | st.integers(-70, 70), st.integers(0, 1))
pieces = st.lists(macros | st.sampled_from(["/", "a", "é", "a/long:literal"]), max_size=5)
lines = st.builds(lambda kind, rest: kind + "".join(rest), st.sampled_from("UUB"), pieces)
templates = st.lists(lines, min_size=1, max_size=6).map("\n".join)


def check(text, corpus):
    """Compare the names and keys of every token's features. Return the node features' keys."""
    template = Template(text)
    batch = Expander(template, None).expand(Table.of(corpus))
    reading = b"\n".join(bytes(line) for line in template.lines if line.macros or not line.on_edges)
    expected = [names for rows in corpus for names in reference.expand(reading, rows)]
    for kind, features in ((b"U", batch.states), (b"B", batch.edges)):
        names = [[name for name in token if name.startswith(kind)] for token in expected]
        flat = [name for token in names for name in token]
        if features is None:
            assert not flat
            continue
        fired = np.flatnonzero(features.keys != SILENT)
        assert np.diff(np.searchsorted(fired, features.offsets)).tolist() == list(map(len, names))
        assert list(features.spell(fired)) == flat
        assert list(features.spell(fired[1::3].copy())) == flat[1::3]
        keys = features.keys[fired].tolist()
        assert keys == hash_strings(Strings.of(flat)).tolist()
        assert len(set(keys)) == len(set(flat))
    return batch.states.keys.tolist()


@settings(max_examples=300)
@given(templates, corpora)
def test_keys_and_names_are_those_of_the_strings(template, corpus):
    check(template, corpus)


@pytest.mark.parametrize("length", [1, 63, 64, 65, 129, 1002])
def test_far_rows_and_long_sequences(length):
    corpus = [[[b"%d" % token] for token in range(length)], [[b"next"]]]
    check("U:%x[-1000,0]/%x[1000,0]\nU:%x[64,0]%x[-9,0]\nB:%x[-1,0]/%x[63,0]", corpus)


def test_equal_strings_are_one_feature_however_they_were_split():
    keys = check("U:%x[0,0]/%x[0,1]\nU:a/b/c", [[[b"a/b", b"c"], [b"a", b"b/c"]]])
    assert len(set(keys)) == 1


def test_thue_morse_cells_do_not_collide():
    """Modulo 2^64, such a string and its complement collide for every odd base."""
    one, other, corpus = b"a", b"b", []
    for _ in range(15):
        one, other = one + other, other + one
        corpus.append([[one], [other]])
    keys = check("U0:%x[0,0]\nU1:%x[-1,0]%x[0,0]%x[1,0]", corpus)
    assert len(set(keys)) == 60
    batch = Expander(Template("U:%lower[0,0]"), None).expand(Table.of(corpus))
    assert len(set(batch.states.keys.tolist())) == 30


def test_a_feature_that_fires_twice_counts_twice():
    corpus = [[["a"], ["a"], ["b"]]]
    model = random_model("U:%x[0,0]\nU:%x[-1,0]\nB:%x[0,0]\nB:%x[-1,0]\nB\nB", corpus, labels=2)
    naive = reference.Reference(model)
    log_z = reference.log_partition(*naive.scores(corpus[0]))
    for labels, score in naive.labellings(corpus[0]).items():
        found = model.log_probability(corpus[0], [model.labels[label] for label in labels])
        assert found == pytest.approx(score - log_z, abs=1e-4)


@pytest.mark.filterwarnings("ignore::pycrfpp.errors.ConvergenceWarning")
@given(templates, st.integers(1, 6), st.integers(0, 100))
def test_the_cut_off_keeps_the_strings_that_fired_often_enough(text, cutoff, seed):
    template = Template(f"{text}\nUbias\nU:%x[0,0]\nU:%x[1,0]")
    corpus = make_corpus(sequences=8, longest=5, words=8, seed=seed)
    counts = Counter(
        name
        for rows in corpus
        for names in reference.expand(bytes(template), reference.as_bytes(rows))
        for name in names
    )
    parameters = pycrfpp.train(template, corpus, cutoff=cutoff, max_iterations=1).parameters
    kept = [*parameters.states, *parameters.edges]
    assert sorted(kept) == sorted(name for name, count in counts.items() if count >= cutoff)
