"""Reading .crfsuite files, beside python-crfsuite."""

import contextlib
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp.parameters import Parameters, shared_edges
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings
from tests.helpers import run

pycrfsuite = pytest.importorskip("pycrfsuite")
usaddress = pytest.importorskip("usaddress")

ADDRESSES = [
    "123 Main St. Suite 100 Chicago, IL",
    "Robie House, 5757 South Woodlawn Avenue, Chicago, IL 60637",
    "P.O. Box 1200 São Tomé, TX 78701-0001",
    "corner of State & Lake",
    "RR 2 Box 152 1/2 # 3B",
    "Boston",
]


def addresses():
    words, generator = " ".join(ADDRESSES).split(), random.Random(0)
    shuffled = [" ".join(generator.sample(words, generator.randint(1, 25))) for _ in range(60)]
    return [usaddress.tokens2features(usaddress.tokenize(text)) for text in ADDRESSES + shuffled]


def assert_same_answers(model, path, sequences):
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    assert list(model.labels) == tagger.labels()
    for tokens in sequences:
        assert model.tag(tokens) == tagger.tag(tokens)
        wanted = [[tagger.marginal(label, t) for label in model.labels] for t in range(len(tokens))]
        np.testing.assert_allclose(model.marginals(tokens), wanted, rtol=0, atol=1e-5)


def small_model(path, tokens, labels, **parameters):
    trainer = pycrfsuite.Trainer(params=parameters, verbose=False)
    trainer.append(tokens, labels)
    trainer.train(str(path))
    return path


def test_usaddress_model_gives_the_same_labels_and_marginals():
    assert_same_answers(pycrfpp.load(usaddress.MODEL_PATH), usaddress.MODEL_PATH, addresses())


def test_convert(tmp_path):
    run("pycrfpp", "convert", usaddress.MODEL_PATH, tmp_path / "model")
    assert_same_answers(pycrfpp.load(tmp_path / "model"), usaddress.MODEL_PATH, addresses()[:6])


@pytest.mark.parametrize(
    ("tokens", "labels", "parameters"),
    [
        ([{"é": 2.0}, {"b": 0.5, "": 1}, {"é": -1.0}], ["ü", "B", "ü"], {}),
        ([{}, {}, {}], ["A", "B", "A"], {}),  # no attributes
        ([["a"], ["b"]], ["A", "B"], {"c1": 100}),  # no weights
        ([["a"]], ["A"], {}),
    ],
)
def test_small_models(tmp_path, tokens, labels, parameters):
    path = small_model(tmp_path / "model", tokens, labels, **parameters)
    model = pycrfpp.load(path)
    assert_same_answers(model, path, [tokens])


def test_a_file_that_is_cut_or_lengthened_is_refused(tmp_path):
    data, path = Path(usaddress.MODEL_PATH).read_bytes(), tmp_path / "model"
    for damaged in [data[:size] for size in (4, 47, 48, 1000, len(data) - 1)] + [data + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(pycrfpp.ModelError, match=r"cut short|should have"):
            pycrfpp.load(path)


@pytest.mark.memory
def test_no_wrong_number_causes_another_error_or_a_large_allocation(tmp_path):
    tokens = [["a", "b"], ["c"], ["a"]]
    data = small_model(tmp_path / "model", tokens, ["A", "B", "C"]).read_bytes()
    path, refused = tmp_path / "damaged", set()
    # The long runs of zeros are empty hash tables, which are not read.
    places = [at for at in range(4, len(data) - 3, 2) if any(data[max(at - 8, 0) : at + 8])]
    tracemalloc.start()
    try:
        for at in places:
            for word in (0, 2**31 - 1, 2**32 - 1):
                path.write_bytes(data[:at] + struct.pack("<I", word) + data[at + 4 :])
                refused.add((at, word))
                with contextlib.suppress(pycrfpp.ModelError):
                    assert len(pycrfpp.load(path).tag(tokens)) == 3
                    refused.remove((at, word))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    header = {4, 8, 12, 20, 24, 28, 32, 36, 40, 44}
    first_weight = {48, 52, 56, 60, 64, 68, 76}
    assert {(at, 2**32 - 1) for at in header | first_weight} <= refused


@given(st.sets(st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=30), max_size=600))
@example({f"name {number}" * (number % 7) for number in range(3000)})
def test_crfsuite_gives_our_labels_and_marginals_with_what_we_write(tmp_path_factory, names):
    names, labels = sorted(names), ("B", "", "é\n")
    generator = np.random.default_rng(len(names))
    matrix = generator.normal(size=(3 + len(names), 3)) * (generator.random((1, 3)) < 0.9)
    matrix[::5] = 0
    states = Strings.of(name.encode() for name in names)
    weights = Weights.of(matrix)
    model = pycrfpp.Model(
        Parameters(tuple(map(str.encode, labels)), None, states, shared_edges(None), weights)
    )
    path = tmp_path_factory.getbasetemp() / "written.crfsuite"
    model.save(path, "crfsuite")
    tagger = pycrfsuite.Tagger()
    tagger.open(str(path))
    tokens = [{name: -1.5} for name in names] + [{"unknown name": 1.0}]
    assert tuple(tagger.labels()) == labels
    assert tagger.probability(tagger.tag(tokens)) == pytest.approx(
        tagger.probability(model.tag(tokens)), rel=1e-4
    )
    theirs = [[tagger.marginal(label, t) for label in labels] for t in range(len(tokens))]
    assert np.allclose(model.marginals(tokens), theirs, atol=1e-5)
    assert np.allclose(pycrfpp.load(path).marginals(tokens), theirs, atol=1e-5)


def test_names_are_written_as_utf8_whatever_the_models_encoding(tmp_path):
    tokens, labels = [["盐"], ["糖"]], ["咸", "甜"]
    pycrfpp.train(None, [tokens], [labels], encoding="gbk").save(tmp_path / "model", "crfsuite")
    with pycrfsuite.Tagger().open(str(tmp_path / "model")) as tagger:
        assert tagger.tag(tokens) == labels


def test_what_crfsuite_could_not_reproduce_is_not_written(tmp_path):
    dicts = pycrfpp.train(None, [[["a"], ["b"]]], [["A", "B"]])
    for model, cause in (
        (pycrfpp.train("words", [[["a", "A"]]]), "a template"),
        (dicts.constrained(forbid=[("A", "A")]), "constraints"),
        (pycrfpp.train(None, [[["a\0b"]]], [["A"]]), "NUL"),
    ):
        with pytest.raises(pycrfpp.ModelError, match=cause):
            model.save(tmp_path / "model", "crfsuite")
