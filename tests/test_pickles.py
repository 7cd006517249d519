"""Pickles made by a release open in every later one, with the answers recorded beside them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

FOLDER = Path(__file__).with_name("fixtures") / "pickles"
RECORDS = [
    json.loads(line)
    for path in sorted(FOLDER.glob("*-answers.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def each(kind):
    records = [record for record in RECORDS if kind in record["file"]]
    return pytest.mark.parametrize("record", records, ids=lambda record: record["file"])


def opened(record):
    path = FOLDER / record["file"]
    if path.suffix == ".joblib":
        return pytest.importorskip("joblib").load(path)
    return pickle.loads(path.read_bytes())


@each("model")
def test_a_released_model_gives_its_answers(record):
    model = opened(record)
    assert model.tag_many(record["sequences"]) == record["labels"]
    assert model.training == record["training"]
    for sequence, marginals in zip(record["sequences"], record["marginals"], strict=True):
        np.testing.assert_allclose(model.marginals(sequence), marginals, atol=1e-5)


@each("estimator")
def test_a_released_estimator_gives_its_answers(record):
    pytest.importorskip("sklearn")
    estimator = opened(record)
    assert list(map(list, estimator.predict(record["sequences"]))) == record["labels"]
    assert estimator.get_params().items() >= record["parameters"].items()
    found = estimator.predict_marginals(record["sequences"])
    for tokens, marginals in zip(found, record["marginals"], strict=True):
        assert list(tokens) == [pytest.approx(token, abs=1e-5) for token in marginals]


@each("binding")
def test_a_released_binding_model_keeps_its_options(record):
    model = opened(record)
    assert model.createTagger().parse(record["text"]) == record["tagged"]
    assert model.getTemplate() == record["template"]
