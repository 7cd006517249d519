"""Models and files in different encodings."""

from pathlib import Path

import pytest

import pycrfpp
from pycrfpp import DataError, Template


def test_a_file_marked_as_utf8_for_a_model_in_another_encoding(folder):
    text = "crème A\n\nlait B\n"
    Path("old.txt").write_text(text, "cp1252")
    Path("new.txt").write_text(text, "utf-8-sig")
    model = pycrfpp.train(Template("U:%x[0,0]"), "old.txt", encoding="cp1252")
    with pytest.raises(DataError, match=r"new\.txt:1: .* read as cp1252\. Use --encoding utf-8"):
        pycrfpp.evaluate(model, "new.txt")
    for encoding in ("utf-8", "utf-8-sig"):
        assert pycrfpp.evaluate(model, "new.txt", encoding=encoding).token_accuracy == 1


def test_a_model_that_records_no_encoding_meets_another(folder):
    for encoding in ("utf-8", "gbk"):
        Path(encoding).write_text("北京 A\n\n很大 B\n", encoding)
        pycrfpp.train(Template("U:%x[0,0]"), encoding).save(f"{encoding}.crf")
    model = pycrfpp.load("utf-8.crf", encoding="gbk")
    assert pycrfpp.evaluate(model, "gbk", encoding="gbk").token_accuracy == 1
    assert model.tag_many([["北京"], ["很大"]]) == [["A"], ["B"]]
    with pytest.raises(pycrfpp.ModelError, match="different encodings"):
        pycrfpp.merge([pycrfpp.load("gbk.crf", encoding="gbk"), pycrfpp.load("utf-8.crf")])
    with pytest.raises(DataError, match="the model's text is not"):
        pycrfpp.evaluate(pycrfpp.load("gbk.crf"), "utf-8", encoding="utf-8")
