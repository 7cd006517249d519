"""No output replaces a file that the user would miss."""

from pathlib import Path

import pytest

import pycrfpp
from tests.helpers import as_text, make_corpus, run


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("crf_learn template train.txt test.txt", "exists and is not a model"),
        ("crf_learn -t template train.txt test", "exists and is not a model"),
        ("crf_learn -C model.txt test.txt", "exists and is not a model"),
        ("crf_test -m model -o test.txt test.txt", "is also an input"),
    ],
)
def test_data_is_named_where_output_goes(folder, words, cause):
    data = as_text(make_corpus(5))
    Path("test.txt").write_text(data)
    for _ in range(2):  # a model may replace a model
        run("crf_learn", "-t", "template", "train.txt", "model")
    said = run(*words.split(), check=False).stderr.decode()
    assert f"cannot write test.txt: it {cause}" in said
    assert Path("test.txt").read_text() == data


def test_a_checkpoint_is_named_as_the_data(folder):
    data = Path("train.txt").read_bytes()
    with pytest.raises(pycrfpp.FileError, match="exists and is not a model"):
        pycrfpp.train("template", "train.txt", checkpoint="train.txt", checkpoint_seconds=0)
    assert Path("train.txt").read_bytes() == data


def test_a_model_is_named_where_tagged_text_goes(folder):
    for name in ("model", "other"):
        pycrfpp.train("template", "train.txt").save(name)
    said = run("crf_test", "-m", "model", "-o", "other", "train.txt", check=False).stderr
    assert b"cannot write other: it is a model" in said
    assert pycrfpp.load("other").labels
