"""Pruning goes by the effect of a weight on the scores, so models record scales of features."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, Model, OptionError, Stacked, prune, train
from pycrfpp.formats import native
from pycrfpp.parameters import Parameters
from pycrfpp.parameters.weights import Weights
from pycrfpp.text.strings import Strings
from tests.helpers import run

RANDOM = np.random.default_rng(0)
BITS = RANDOM.integers(2, size=(60, 10))
LABELS = BITS.astype(str).tolist()


def priced(bit):
    price = float(np.exp(6 + 2 * bit + RANDOM.normal() / 2))
    return {"bias": 1.0, "price": price, "w": str(RANDOM.integers(30))}


PRICES = [list(map(priced, bits)) for bits in BITS]


@pytest.fixture(scope="module")
def model():
    return train(None, PRICES, LABELS, threads=1)


def accuracy(model, data=PRICES):
    return pycrfpp.evaluate(model, data, LABELS).token_accuracy


def scales_of(model):
    return dict(zip(model.parameters.states, model.parameters.scales.tolist(), strict=True))


def without_scales(model):
    return Model(replace(model.parameters, scales=None))


@pytest.mark.parametrize("target", [{}, {"threshold": 0.1}, {"megabytes": 1}], ids=str)
def test_a_small_weight_on_a_large_value_stays(model, target):
    if "megabytes" in target:
        lossless = prune(model, megabytes=0.002)
        target = {"megabytes": (native.file_size(lossless.parameters) - 150) / 1e6}
    pruned = prune(model, **target)
    assert accuracy(pruned) > accuracy(model) - 0.02 > 0.9
    assert 0 < np.count_nonzero(pruned.parameters.weights.values) < 68
    assert scales_of(pruned).items() <= scales_of(model).items()


@pytest.mark.parametrize("scale", [1e-4, 1e6])
def test_the_units_of_a_feature_do_not_matter(scale):
    states = Strings.of([b"big", b"small", b"v"])
    weights = Weights.of(np.array([[1, -1], [1e-3, 0], [0.5 / scale, 0]]))
    parameters = Parameters((b"A", b"B"), None, states, states.of([]), weights)
    data = [[{"big": 1, "small": 1, "v": -scale}]]
    pruned = prune(Model(parameters), data, threshold=0.1)
    assert list(pruned.parameters.states) == [b"big", b"v"]


def test_large_effects_that_cancel_do_not_drive_out_the_rest():
    states = Strings.of([b"start", b"end", b"word"])
    weights = Weights.of(np.array([[1, -1], [-1, 1], [0.5, -0.5]]))
    parameters = Parameters((b"A", b"B"), None, states, states.of([]), weights)
    pruned = prune(Model(parameters), [[{"start": 1e4, "end": 1e4 + 3, "word": 1}]])
    assert list(pruned.parameters.states) == list(states)


def test_the_scales_of_dicts_vectors_and_matrices():
    tokens = [{"n": -7, "s": "a", "v": np.array([0.5, -3])}, {"n": 2, "twin": 2, "twin2": 2}]
    wanted = {b"n": 7, b"s:a": 1, b"v:0": 0.5, b"v:1": 3, b"twin": 2, b"twin2": 2}
    for options in ({}, {"sparse": True}, {"algorithm": "perceptron", "max_iterations": 3}):
        found = scales_of(train(None, [tokens], ["AB"], warn_at_limit=False, **options))
        assert found == ({k: wanted[k] for k in found} if "algorithm" in options else wanted)
    rows = Stacked(np.array([[0, -4.0], [0.25, 1]]), [2])
    assert scales_of(train(None, rows, ["AB"])) == {b"0": 0.25, b"1": 4}


def test_the_scales_last(model, tmp_path):
    model.save(tmp_path / "model")
    run("pycrfpp", "convert", tmp_path / "model", tmp_path / "converted")
    for copy in (
        pycrfpp.load(tmp_path / "converted"),
        pickle.loads(pickle.dumps(model)),
        model.constrained(forbid_start=["0"]),
        train(None, PRICES, LABELS, warm_start=without_scales(model)),
        pycrfpp.tune(None, PRICES, LABELS, candidates=[1], folds=2).model,
    ):
        assert scales_of(copy) == scales_of(model)


def test_a_merged_model_has_the_largest_scales(model):
    other = train(None, [[{"price": 1, "bias": 3}, {"new": 5}]], ["01"])
    assert scales_of(pycrfpp.merge([other, model])) == scales_of(model) | {b"bias": 3, b"new": 5}
    assert pycrfpp.merge([other, without_scales(model)]).parameters.scales is None


def test_an_older_model_needs_data_or_the_users_word(model):
    old = without_scales(model)
    with pytest.raises(OptionError, match="does not record how large"):
        prune(old)
    with pytest.raises(DataError, match="none of the model's features"):
        prune(old, [[{"other": 1}]])
    assert native.to_bytes(prune(old, iter(PRICES)).parameters) == (
        native.to_bytes(prune(model).parameters)
    )
    assert set(scales_of(prune(old, binary=True)).values()) == {1}


def test_the_command_on_a_released_model_of_dicts(tmp_path):
    words = "pycrfpp", "prune", Path(__file__).with_name("fixtures") / "version1-dicts.crf"
    assert b"--binary" in run(*words, tmp_path / "small", check=False).stderr
    run(*words, tmp_path / "small", "--binary")
    assert pycrfpp.load(tmp_path / "small").training["pruned"]
