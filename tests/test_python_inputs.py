"""Python data that cannot be meant gives an error that names the cause."""

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, OptionError
from tests.helpers import PLACES


def test_text_is_not_split_into_words():
    model = pycrfpp.train("words", PLACES)
    for slip in (
        lambda: model.tag("New York is"),
        lambda: model.tag_many(["New", "is"]),
        lambda: model.tag_many(np.array(["New", "is"])),
        lambda: pycrfpp.train("words", ["the", "cat"], ["DET", "NOU"]),
    ):
        with pytest.raises(DataError, match="a list of words"):
            slip()
    assert pycrfpp.train("characters", ["ab"], ["BE"]).tag("ab") == ["B", "E"]


@pytest.mark.parametrize(
    ("template", "data", "options", "message"),
    [
        ("words", PLACES, {"weights": [0, 0]}, "every sequence has the weight 0"),
        ("words", PLACES, {"weights": {0: 5, 1: 1}}, "weights must be a list"),
        ("words", [["a", "b"]], {"labels": [["O", 1]]}, "labels, .* 1: 1 is of type int, not a"),
        ("words", [["a", None]], {"labels": [["O", "O"]]}, "1: None is of type NoneType, not a"),
        (None, [{"a": 1}, {"b": 1}], {"labels": ["A", "B"]}, "sequence 0 is a dict, .* put them"),
        (None, [[{"a": 1}]], {"labels": ["B-PER"]}, "one label 'B-PER', but needs a list"),
        ("words", [["a"], ["b"]], {"labels": [0, 1]}, "one label 0, but needs a list"),
        (None, [[{"v": [0.1, 0.2]}]], {"labels": [["O"]]}, "key 'v': .* pass a NumPy array"),
    ],
)
def test_data_that_cannot_be_meant(template, data, options, message):
    with pytest.raises(DataError, match=message):
        pycrfpp.train(template, data, **options)


def test_paths_come_from_a_generator(folder):
    with pytest.raises(DataError, match="a list of paths"):
        pycrfpp.train("template", folder.glob("*.txt"))


@pytest.mark.parametrize(
    ("name", "rest"),
    [("evaluate", ["test.txt"]), ("explain", [["a"]]), ("inspect", []), ("prune", [])],
)
def test_a_path_stands_for_a_model(name, rest):
    with pytest.raises(OptionError, match="open files with load"):
        getattr(pycrfpp, name)("model.crf", *rest)


def test_one_format_is_not_in_a_list():
    with pytest.raises(pycrfpp.ModelError, match="cannot hold this model"):
        pycrfpp.train("words", PLACES, fit_for="crfpp")


@pytest.mark.parametrize(
    "form", [lambda m: [m], lambda m: pycrfpp.Stacked(m, [2]), lambda m: [[{"v": r} for r in m]]]
)
def test_a_masked_value_is_not_used(form):
    rows = np.ma.array([[1, 2], [3, 4]], mask=False)
    assert pycrfpp.train(None, form(rows), ["AB"]).labels == ("A", "B")
    rows[1, 0] = np.ma.masked
    with pytest.raises(DataError, match=r"token 1, .*column 0: nan is not a number"):
        pycrfpp.train(None, form(rows), ["AB"])
