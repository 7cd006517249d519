"""Reading .crfsuite files, beside python-crfsuite."""

import contextlib
import random
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import pycrfpp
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
