"""Tokens that are dicts or lists: their names, their errors, and training on them."""

import collections
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import DataError, Template, train
from pycrfpp.features._keys import hash_strings
from pycrfpp.features.items import item_batch
from pycrfpp.support.arrays import arange
from tests.dicts import make_dicts, named_values
from tests.helpers import make_corpus

# CRFsuite's names are C strings, so it cuts them at a NUL.
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
strings = texts | st.sampled_from(["a", "b", ":", "a:b", ""]) | texts.map(str.encode)
numbers = st.booleans() | st.integers(-(2**24), 2**24) | st.floats(-(2.0**39), 2.0**39, width=32)
values = st.recursive(
    strings | numbers | st.lists(strings, max_size=3) | st.sets(texts, max_size=3),
    lambda inner: st.dictionaries(strings, inner, max_size=4),
    max_leaves=8,
)
tokens = st.dictionaries(strings, values, max_size=5) | st.lists(strings, max_size=5)


def named(*sequence, training=True):
    return named_values(item_batch([sequence], None, 0, training))


@given(st.lists(tokens, max_size=4))
def test_names_and_values_are_those_of_python_crfsuite(sequence):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    found = named(*sequence)
    assert [dict(token) for token in found] == pycrfsuite.ItemSequence(sequence).items()


@given(st.lists(tokens, max_size=4))
def test_keys_are_the_hashes_of_the_names(sequence):
    states = item_batch([sequence], None, 0, True).states
    names = states.spell(arange(len(states.keys)))
    assert states.keys.tolist() == hash_strings(names).tolist()


def test_keys_that_are_made_and_freed_as_the_walk_goes():
    """A new key may take the last one's address, and there are more than the cache holds."""
    sequence = ({f"k{t}": {f"in{t}": "v", "same": 2}} for t in range(5000))
    wanted = [[(f"k{t}:in{t}:v", 1), (f"k{t}:same", 2)] for t in range(5000)]
    assert named_values(item_batch([sequence], None)) == wanted


def test_an_outer_key_outlasts_many_inner_ones():
    inner = {str(number): 1 for number in range(3000)}
    assert named({"outer": inner}) == [[(f"outer:{number}", 1) for number in range(3000)]]


def test_other_types_of_numbers_strings_and_containers():
    token = collections.OrderedDict(
        a=np.float32(0.5), b=np.bool_(True), c=np.int8(-3), d=Fraction(1, 4), e=np.array(2.0),
        f=np.str_("x"), g=("y",), h=np.array(["z"]), i=frozenset("qp"),
    )  # fmt: skip
    numeric = [("a", 0.5), ("b", 1), ("c", -3), ("d", 0.25), ("e", 2)]
    assert named(token) == [numeric + [(name, 1) for name in ("f:x", "g:y", "h:z", "i:p", "i:q")]]


def test_zeros_are_kept_only_for_training():
    token = {"no": False, "zero": 0.0, "yes": True}
    assert named(token) == [[("no", 0), ("zero", 0), ("yes", 1)]]
    assert named(token, training=False) == [[("yes", 1)]]


def looped():
    token = {}
    token["k"] = token
    return token


@pytest.mark.parametrize(
    ("token", "message"),
    [
        ({"k": float("nan")}, ", key 'k': nan is not a number between"),
        ({"k": -float("inf")}, ", key 'k': -inf is not a number between"),
        ({"k": 1e13}, ", key 'k': .* is not a number between"),
        ({"k": 10**400}, ", key 'k': int too large"),
        ({"k": {"in": None}}, ", key 'k', key 'in': a value cannot be of type NoneType"),
        ({"k": 1j}, ", key 'k': a value cannot be of type complex"),
        ({"k": np.complex64(1)}, ", key 'k': a value cannot be of type complex64"),
        ({"k": [0.5, 0.25]}, ", key 'k': 0.5 is of type float, not a string"),
        ({3: "x"}, ", key 3: 3 is of type int, not a string"),
        ({"k": "\ud800"}, ", key 'k': .*surrogate"),
        (looped(), "(, key 'k')+: values are nested more than"),
        ("word", ": without a template, a token is a dict or a list of strings, not str"),
        ({"k": np.array([1, np.nan])}, ", key 'k', column 1: nan is not a number"),
        ({"k": np.array([1e300])}, ", key 'k', column 0: inf is not a number"),
        ({"k": np.ones((2, 2))}, r", key 'k': wanted a vector .* of shape \(2, 2\)"),
        ({"k": np.ones(2, complex)}, ", key 'k': wanted a vector of 2 real numbers"),
        ({"a:b": np.ones(2), "a": {"b": np.ones(2)}}, ", key 'a', key 'b': two vectors"),
    ],
)
def test_an_error_names_sequence_token_and_key(token, message):
    sequences = [[{"fine": 1}] * 5000] * 3 + [[{"fine": 1}, token]]  # past the first chunk
    labels = [["A"] * len(sequence) for sequence in sequences]
    with pytest.raises(DataError, match="^sequence 3, token 1" + message):
        train(None, sequences, labels)


def test_a_key_has_vectors_of_one_size_in_all_the_data():
    sequences = [[{"v": np.ones(3)}] * 9000, [{"v": np.ones(4)}]]
    with pytest.raises(DataError, match="sequence 1, token 0, key 'v': wanted a vector of 3 "):
        train(None, sequences, [["A"] * 9000, ["B"]], threads=1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([["A"], ["A"]], "sequence 1 has 2 tokens but 1 labels"),
        ([["A"]], "sequence 1 has no entry in labels"),
        ([["A"], ["A", "B"], None], "more entries in labels than sequences"),
        ([["A"], ["A", 1]], "in the labels, sequence 1, token 1: .*int"),
        (None, "pass the labels"),
        (3, "labels must be a list with an entry for each sequence, not int"),
    ],
)
def test_labels_that_do_not_fit(labels, message):
    with pytest.raises(DataError, match=message):
        train(None, [[["a"]], [["a"], ["b"]]], labels)


def test_dicts_lists_and_a_template_train_the_same_model():
    corpus = make_corpus()
    labels = [[row[-1] for row in rows] for rows in corpus]
    as_dicts = [[{"U0": word, "U1": kind} for word, kind, _ in rows] for rows in corpus]
    as_lists = [[[f"U0:{word}", f"U1:{kind}"] for word, kind, _ in rows] for rows in corpus]
    wanted = train(Template("U0:%x[0,0]\nU1:%x[0,1]\nB"), corpus)
    for sequences in (as_dicts, as_lists):
        model = train(None, iter(sequences), iter(labels))
        assert list(model.parameters.states) == list(wanted.parameters.states)
        columns = [model.labels.index(label) for label in wanted.labels]
        for tokens, rows in zip(sequences[:10], corpus, strict=False):
            found = model.marginals(tokens)[:, columns]
            np.testing.assert_allclose(found, wanted.marginals(rows), atol=1e-6)


def test_empty_tokens_and_sequences(tmp_path):
    sequences, labels = make_dicts(20)
    model = train(None, [[], [{}], *sequences], [[], ["L0"], *labels])
    model.save(tmp_path / "model")
    tagged = pycrfpp.load(tmp_path / "model").tag_many([[], [{}, []], sequences[0]])
    assert list(map(len, tagged)) == [0, 2, len(sequences[0])]
    assert tagged[2] == model.tag(sequences[0])


@pytest.mark.parametrize("scale", [-1.0, 1e3, -1e6, 1e9])
def test_negative_and_large_values_train(scale):
    """The label is the sign of x, with a tenth of them flipped, and the word tells which."""
    generator = np.random.default_rng(0)
    xs, flipped = generator.normal(size=(100, 8)), generator.random((100, 8)) < 0.1
    labels = np.where((xs > 0) != flipped, "plus", "minus").tolist()

    def objective(factor):
        sequences = [
            [{"x": x * factor, "word": str(flip)} for x, flip in zip(*row, strict=True)]
            for row in zip(xs, flipped, strict=True)
        ]
        return train(None, sequences, labels).training["objective"]

    assert objective(scale) <= objective(1.0) * 1.001  # a larger scale is penalised less


def test_an_item_sequence_of_python_crfsuite():
    tokens = [{"word": "a", "size": 2.0}, {"word": "b"}]
    sequence = pytest.importorskip("pycrfsuite").ItemSequence(tokens)
    model = pycrfpp.train(None, [sequence], [["A", "B"]])
    assert model.tag(tokens) == model.tag(sequence) == ["A", "B"]
