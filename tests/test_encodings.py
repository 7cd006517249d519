"""Models and files in different encodings."""

from pathlib import Path

import pytest

import pycrfpp
from pycrfpp import DataError, Template
from tests.helpers import run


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


def test_a_known_encoding_is_decoded_strictly(folder):
    for encoding in ("utf-8", "gbk"):
        Path(encoding).write_text("a B\n北 A\n\n京 B\n", encoding)
    pycrfpp.train(Template("U:%x[0,0]"), "gbk", encoding="gbk").save("model")
    for words in (["crf_test"], ["pycrfpp", "tag"], ["pycrfpp", "eval"]):
        refused = run(*words, "-m", "model", "utf-8", check=False)
        assert (refused.returncode, refused.stdout) == (1, b"")
        assert (
            b"utf-8:2: this is not gbk text. Name the file's encoding with --enc" in refused.stderr
        )
    assert pycrfpp.evaluate(pycrfpp.load("model"), "utf-8", encoding="utf-8").token_accuracy == 1
    with pytest.raises(DataError, match="gbk:2: this is not utf-8 text"):
        pycrfpp.train("words", "gbk", encoding="utf-8")


def test_a_template_file_is_in_the_encoding_of_the_data(folder):
    Path("data").write_text("北京 A\n\n很大 B\n", "gbk")
    text = '# 注\nU:%t[0,0,"北京"]\n'
    for encoding in ("gbk", "utf-8-sig"):
        Path("template").write_text(text, encoding)
        model = pycrfpp.train("template", "data", encoding="gbk")
        assert model.tag_many([["北京人"], ["大"]]) == [["A"], ["B"]]
    Path("template").write_text(text, "utf-8")
    with pytest.raises(pycrfpp.TemplateError, match=r"template:2: .* not seem to be in gbk"):
        pycrfpp.train("template", "data", encoding="gbk")
