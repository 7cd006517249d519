"""Tagging finds features by context and by type. That must give what their whole names give."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pycrfpp
from pycrfpp import Model, Template
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.features.index import distinct
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.support.arrays import arange
from pycrfpp.text.strings import Strings
from tests.lattices import encode

# Few and short, so that different lines often spell the same name.
CELLS = st.sampled_from(["a", "A", "1", "2a", "a/", "/a", "", "_B-1", "中", "Longer-than-a-word"])
SEQUENCES = st.lists(st.lists(st.tuples(CELLS, CELLS), max_size=7), min_size=1, max_size=4)
ROWS = st.sampled_from(["0", "0", "0", "-1", "1", "2", "-4", "5", "-9", "20", "@1", "@-2"])
FORMS = ["%x[{},{}]", "%lower[{},{}]", "%Suffix[{},{},1]", "%shape[{},{}]", "%type[{},{}]"]


@st.composite
def templates(draw):
    forms = st.sampled_from(draw(st.sampled_from([FORMS[:1], FORMS])))
    macros = st.builds(str.format, forms, ROWS, st.integers(0, 1))
    steps = st.lists(st.tuples(macros, st.sampled_from(["", "/"])).map("".join), max_size=3)
    starts = st.sampled_from(["U1", "U12", "U2:", "U3:", "U4:", "U5:", "Ua-long-prefix:", "B1"])
    lines = st.builds(lambda start, rest: start + "".join(rest), starts, steps)
    lines = lines.filter(lambda line: "%" in line or (line[-1] in ":1" and "-" not in line))
    return "\n".join([*draw(st.lists(lines, min_size=1, max_size=10)), "B"])


def model_of(text, sequences, labels, density=1):
    """Return a model with random weights for the features that training would name."""
    template = Template(text) if "%" in text else Template.read(text)
    batch = Featurizer(template, "utf-8").of_chunk(Chunk(sequences))
    states, edges = (
        list(distinct(found.spell(arange(len(found.keys))))[0]) if found else []
        for found in (batch.states, batch.edges)
    )
    edges = list(dict.fromkeys(edges + template.shared_edges))
    weights = np.random.default_rng(0).normal(size=(len(edges) * labels + len(states), labels))
    names = tuple(b"L%d" % label for label in range(labels))
    weights = Weights.of(weights * (np.random.default_rng(1).random(weights.shape) < density))
    weights = weights if density == 1 else weights.without_zeros()
    return Model(
        Parameters(names, template, Strings.of(states), Strings.of(edges), weights, "utf-8")
    )


def assert_same_scores(model, sequences):
    predictor = model.predictor
    for rows in filter(None, sequences):
        by_name = predictor.tables(encode(model, [rows]))
        by_context = predictor.tables(predictor.of_rows(Chunk([rows])))
        assert_array_equal(by_context[1][1:], by_name[1][1:])
        if model.template.transforms_cells:  # sums for a type are added in another order
            assert_allclose(by_context[0], by_name[0], rtol=0, atol=1e-5)
        else:
            assert_array_equal(by_context[0], by_name[0])
    together = predictor.decode(predictor.of_rows(Chunk(sequences)), marginals=True)
    by_name = predictor.decode(encode(model, sequences), marginals=True)
    assert_allclose(together.marginals, by_name.marginals, rtol=0, atol=1e-5)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(templates(), SEQUENCES, SEQUENCES, st.sampled_from([3, 4, 20]), st.sampled_from([1, 0.03]))
def test_any_template_gives_the_scores_of_its_names(text, seen, unseen, labels, density):
    model = model_of(text + "\nU9:%x[0,0]", seen, labels, density)
    assert_same_scores(model, seen + unseen + seen)
    assert model.tag_many(seen + unseen) == [model.tag(rows) for rows in seen + unseen]


def words(count, kinds, seed):
    return [f"W{n}x"[n % 2 :] for n in np.random.default_rng(seed).integers(kinds, size=count)]


@pytest.mark.parametrize("name", ["words", "characters"])
@pytest.mark.parametrize("labels", [4, 5, 8, 16, 19, 70])
def test_sequences_longer_than_a_window(name, labels, kernel):
    model = model_of(name, [words(400, 150, 0)], labels)
    assert_same_scores(model, [words(count, 300, count) for count in (119, 120, 121, 500)])


@pytest.mark.parametrize("labels", [4, 19])
def test_many_short_sequences_in_a_batch(labels):
    sequences = [words(n % 4, 30, n) for n in range(700)]
    model = model_of("U0:%x[-4,0]/%x[-3,0]\nU1:%x[4,0]\nU2:%x[3,0]/%x[4,0]\nB", sequences, labels)
    assert_same_scores(model, sequences[::-1])


def test_a_large_table_tells_contexts_whose_entries_look_alike():
    """With so many contexts, a few dozen searches meet an entry that has their bits of the hash."""
    text = "U0:%x[0,0]/%x[1,0]\nU1:%x[-1,0]/%x[0,0]"
    model = model_of(text, [words(300_000, 900, 0)], 2)
    assert_same_scores(model, [words(300_000, 900, 1)])


def test_a_table_grows_when_prefixes_share_few_contexts():
    text = "\n".join(f"U{n}:%x[{n},0]" for n in range(4))
    parameters = model_of(text, [words(2000, 2000, 0)], 3).parameters
    kept = [n for n, name in enumerate(parameters.states) if sum(name[3:]) % 4 == name[1] % 4]
    assert_same_scores(Model(parameters.keep(np.array(kept), arange(0))), [words(3000, 2000, 1)])


def test_cells_that_differ_only_in_nul_bytes():
    cells = [b"\0" * before + b"a" + b"\0" * after for before in range(16) for after in range(9)]
    assert_same_scores(model_of("U0:%x[0,0]", [cells], 3), [cells, cells[::-1]])


def test_many_prefixes_with_one_pattern():
    text = "\n".join(f"U{n}:%x[{n % 23 - 11},0]" for n in range(60))
    assert_same_scores(model_of(text, [words(60, 20, 0)], 3), [words(40, 30, 1)])


def test_label_parts_where_no_node_feature_fires(kernel):
    data = [[["a", f"N-x{n % 3}-{n % 5}"], ["b", f"V-y{n % 2}-{n % 4}"]] for n in range(60)]
    model = pycrfpp.train(Template("B"), data, label_parts="-", threads=1)
    assert_allclose(model.marginals(["a"]), 1 / len(model.labels), rtol=1e-5)


def test_unknown_types_take_only_their_share_of_the_table():
    model = model_of("words", [["The", "cat", "sat"]], 3)
    model.tag_many([[f"new{n}"] for n in range(20_000)], threads=1)
    assert len(model.predictor.lookups.types[0]) == 8192
    model.tag(["the", "cat", "The", "newer"])
    assert len(model.predictor.lookups.types[0]) == 8192 + 3


def test_types_beyond_the_room_of_the_table_are_still_right():
    model = model_of("U0:%suffix[0,0,1]\nU1:%prefix[0,0,2]\nU2:%shape[0,0]", [words(50, 50, 0)], 3)
    assert_same_scores(model, [words(30_000, 20_000, 1), words(100, 20_000, 2)])
    assert len(model.predictor.lookups.types[0]) == 8192


@pytest.mark.parametrize("line", ["U{0}:%x[0,{0}]/%x[1,{0}]", "U{0}:%x[-1000,0]/{0}/%x[1,0]"])
def test_hundreds_of_columns_or_of_far_lines_take_little_memory(line):
    rows = [[word] * 300 for word in words(3, 9, 0)]
    model = model_of("\n".join(map(line.format, range(300))), [rows], 2)
    tracemalloc.start()
    try:
        model.tag(rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    assert_same_scores(model, [rows])


def test_threads_fill_one_table_of_types():
    sequences = [
        [chr(0x400 + n % 900) + word for n, word in enumerate(words(300, 999, seed), seed)]
        for seed in range(24)
    ]
    expected = model_of("words", sequences[::2], 5).tag_many(sequences, threads=1)
    model, interval = model_of("words", sequences[::2], 5), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(model.tag, sequences)) == expected
    finally:
        sys.setswitchinterval(interval)


def test_a_call_may_start_inside_another():
    model = model_of("words", [words(50, 20, 0)], 5)
    tokens = words(10, 20, 1)
    assert model.tag(model.tag([token] * 300) and token for token in tokens) == model.tag(tokens)


def test_two_features_with_one_name_are_refused():
    parameters = model_of("U0:%x[0,0]", [["a", "b"]], 2).parameters
    model = Model(replace(parameters, states=Strings.of([b"U0:a", b"U0:a"])))
    with pytest.raises(pycrfpp.ModelError, match="same name"):
        model.tag(["a"])


@pytest.mark.parametrize("labels", [13, 33, 70])
@pytest.mark.parametrize("forbidden", [0, 0.5])
def test_viterbi_drops_no_label_that_matters(labels, forbidden, kernel):
    """Whole-number scores make ties, which the lowest label must win."""
    random, tokens = np.random.default_rng(labels), words(600, 40, 0)
    parameters = model_of("U0:%x[0,0]\nB", [tokens], labels).parameters
    weights = Weights.of(np.round(2 * parameters.weights.matrix()))
    permitted = random.random((labels + 2, labels)) >= forbidden
    model = Model(replace(parameters, weights=weights, permitted=permitted))
    node, (path,), *_ = model.predictor.tables(encode(model, [tokens]))
    best, sources = node[0], []
    for row in node[1:]:
        sources.append((best[:, None] + path).argmax(axis=0))
        best = (best[:, None] + path).max(axis=0) + row
    expected = [best.argmax()]
    for source in reversed(sources):
        expected.append(source[expected[-1]])
    assert model.tag(tokens) == [model.labels[label] for label in reversed(expected)]
