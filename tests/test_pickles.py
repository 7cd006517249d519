"""Pickles made by a release open in every later one, with the answers recorded beside them."""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pycrfpp
from pycrfpp import migration
from pycrfpp.formats import native

FOLDER = Path(__file__).with_name("fixtures") / "pickles"
RECORDS = [
    json.loads(line)
    for path in sorted(FOLDER.glob("*-answers.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]
INTERNAL = {"Parameters", "Weights", "Strings", "Line", "Macro", "Function", "Report"}


def each(kind):
    records = [record for record in RECORDS if kind in record["file"]]
    return pytest.mark.parametrize("record", records, ids=lambda record: record["file"])


def released(record):
    path = FOLDER / record["file"]
    if "estimator" in path.name:
        pytest.importorskip("sklearn")
    if path.suffix == ".joblib":
        return pytest.importorskip("joblib").load(path)
    return pickle.loads(path.read_bytes())


@pytest.fixture(params=["as released", "pickled again", "with the classes gone"])
def opened(request, monkeypatch):
    if request.param == "pickled again":
        return lambda record: pickle.loads(pickle.dumps(released(record)))
    if request.param == "with the classes gone":
        find = pickle._Unpickler.find_class

        def find_class(self, module, name):
            return migration.Released if name in INTERNAL else find(self, module, name)

        monkeypatch.setattr(pickle._Unpickler, "find_class", find_class)  # joblib's base class
        monkeypatch.setattr(pickle, "loads", pickle._loads)
    return released


def names_in(value):
    """Return the classes and functions that a pickle names. Protocol 3 spells each in one step."""
    steps = pickletools.genops(pickle.dumps(value, protocol=3))
    return {argument.replace(" ", ".") for step, argument, _ in steps if step.name == "GLOBAL"}


@each("model")
def test_a_released_model_gives_its_answers(record, opened):
    model = opened(record)
    assert model.tag_many(record["sequences"]) == record["labels"]
    assert model.training == record["training"]
    for sequence, marginals in zip(record["sequences"], record["marginals"], strict=True):
        np.testing.assert_allclose(model.marginals(sequence), marginals, atol=1e-5)


@each("estimator")
def test_a_released_estimator_gives_its_answers(record, opened):
    estimator = opened(record)
    assert list(map(list, estimator.predict(record["sequences"]))) == record["labels"]
    assert estimator.get_params().items() >= record["parameters"].items()
    found = estimator.predict_marginals(record["sequences"])
    for tokens, marginals in zip(found, record["marginals"], strict=True):
        assert list(tokens) == [pytest.approx(token, abs=1e-5) for token in marginals]


@each("binding")
def test_a_released_binding_model_keeps_its_options(record, opened):
    model = opened(record)
    assert model.createTagger().parse(record["text"]) == record["tagged"]
    assert model.getTemplate() == record["template"]


@each("model")
def test_a_models_pickle_is_its_file_and_a_call_of_load(record):
    model = released(record)
    assert names_in(model) == {"pycrfpp.load"}
    assert native.to_bytes(model.parameters) in pickle.dumps(model)


@each("binding")
def test_the_pickle_of_a_binding_model_has_only_public_names(record):
    assert names_in(released(record)) == {"CRFPP.Model", "pycrfpp.load"}


def test_a_pickled_template_keeps_its_text_and_the_places_of_its_lines():
    template = pycrfpp.Template('# é\nB\nU\u4e2d:%t[@-1,0,"a"]/%Prefix[1,2,3]', "mine")
    assert names_in(template) == {"pycrfpp.Template"}
    copy = pickle.loads(pickle.dumps(template))
    assert copy.lines == template.lines
    assert copy.encoded("gbk") == template.encoded("gbk") != template


@each("estimator.pickle")
def test_a_released_pickle_opens_before_the_package_is_imported(record):
    released(record)
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", code, FOLDER / record["file"]], check=True)


@each("estimator")
def test_an_estimators_pickle_has_only_public_names(record):
    estimator = released(record)
    assert estimator.state_features_
    names = {"pycrfpp.sklearn.CRF", "pycrfpp.load"}
    assert names_in(estimator) == names | ({"pycrfpp.Template"} if estimator.template else set())
