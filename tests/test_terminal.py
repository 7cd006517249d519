"""Reports and messages show users' control characters escaped. Tagged output keeps them."""

import json
import os
from pathlib import Path

import pytest

import pycrfpp
from pycrfpp.support.terminal import printable
from tests.helpers import as_text, run

RAW, SPELLED = "\x1b[2J\x07\x7f\x9b\u202e", r"\x1b[2J\x07\x7f\x9b\u202e"
DATA = [[[f"a{RAW}", f"B-{RAW}"], ["b", f"I-{RAW}"], ["c", f"outside{RAW}"]]] * 2


@pytest.fixture
def model(folder):
    Path("data").write_text(as_text(DATA), "utf-8")
    model = pycrfpp.train(pycrfpp.Template(f"U{RAW}:%x[0,0]\nB"), DATA)
    model.save("model")
    return model


def is_safe(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.parametrize("words", ["inspect model", "explain -m model data", "eval -m model data"])
def test_reports(model, words):
    text = run("pycrfpp", *words.split()).stdout.decode()
    assert is_safe(text)
    assert SPELLED in text
    text = run("pycrfpp", *words.split(), "--json").stdout.decode()
    assert is_safe(text)
    value, _ = json.JSONDecoder().raw_decode(text)
    assert json.dumps(RAW)[1:-1] in json.dumps(value)


def test_reports_in_python_keep_the_true_text_in_their_fields(model):
    scores, (why, *_) = pycrfpp.evaluate(model, DATA), pycrfpp.explain(model, DATA[0])
    assert all(is_safe(str(report)) for report in (scores, why, pycrfpp.inspect(model)))
    assert (list(scores.types), why.label) == ([RAW], f"B-{RAW}")


def test_messages(model):
    with pytest.raises(pycrfpp.DataError) as caught:
        model.constrained(forbid_start=["none"])  # the message lists the labels
    assert is_safe(str(caught.value))
    for words in (["-m", f"missing{RAW}"], ["-m", "model", f"--{RAW}"]) * (os.name == "posix"):
        said = run("pycrfpp", "tag", *words, check=False).stderr.decode()
        assert is_safe(said)
        assert SPELLED in said


def test_tagged_output_is_data_and_stays_as_it_is(model):
    assert f"a{RAW}\t" in run("pycrfpp", "tag", "-m", "model", "data").stdout.decode()


def test_what_is_escaped():
    assert printable("a\tb\n\udc9b") == r"a\tb\n\x9b"
    text = "می\u200cشود 北京\u3000\udca1"
    assert printable(text) == text
