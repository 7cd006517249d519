"""A newcomer's likely slips give a clear error or a notice, and never a quiet wrong answer."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, Notice, OptionError, Template
from tests.helpers import TEMPLATE, as_text, command, make_corpus, run

PLACES = [[["New York", "B"], ["is", "O"]], [["is", "O"]]]
CONLLU = "# text = is\n1\tis\tbe\tAUX\t_\t_\t0\troot\t_\t_\n2\tit\tit\tPRON\t_\t_\t1\tobj\t_\t_\n\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.txt").write_text(as_text(make_corpus(20)))
    (tmp_path / "template").write_text(TEMPLATE)
    return tmp_path


@pytest.mark.parametrize("name", ["tag", "eval", "explain"])
@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        (as_text(PLACES), "delimiter", "tab"),
        (as_text(PLACES, ","), "delimiter", "comma"),
        (CONLLU, "conllu", "upos"),
    ],
    ids=["tab", "comma", "conllu"],
)
def test_an_option_of_training_is_left_out_in_tagging(folder, name, text, option, value):
    (folder / "data").write_text(text)
    pycrfpp.train("words", "data", **{option: value}).save("model")
    refused = run("pycrfpp", name, "-m", "model", "data", check=False)
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert f"data:1: the model was trained with --{option} {value}" in refused.stderr.decode()
    spaced = run("pycrfpp", "tag", "-m", "model", "--delimiter", "space", stdin=b"is x,\n")
    assert spaced.stdout.startswith(b"is\tx,\t")
    assert not run("pycrfpp", name, "-m", "model", "data", f"--{option}", value).stderr
    assert not run("pycrfpp", "tag", "-m", "model", stdin=b"is\nit\n").stderr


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


def test_a_dev_set_has_other_labels():
    with pytest.warns(Notice, match="none of the dev set's labels"):
        pycrfpp.train("words", PLACES, dev=[[["is", "VBZ"]]])


def test_candidates_are_given_one_at_a_time(folder):
    words = "tune", "template", "train.txt", "--folds", 2, "-c", 1, "-c", "3,10", "--json"
    trials = json.loads(run("pycrfpp", *words).stdout)["trials"]
    assert [trial["c"] for trial in trials] == [1, 3, 10]


@pytest.mark.parametrize(
    ("template", "data", "options", "message"),
    [
        ("words", PLACES, {"weights": [0, 0]}, "every sequence has the weight 0"),
        ("words", PLACES, {"weights": {0: 5, 1: 1}}, "weights must be a list"),
        ("words", [["a", "b"]], {"labels": [["O", 1]]}, "labels, .* 1: 1 is of type int, not a"),
        ("words", [["a", None]], {"labels": [["O", "O"]]}, "1: None is of type NoneType, not a"),
        (None, [[{"v": [0.1, 0.2]}]], {"labels": [["O"]]}, "key 'v': .* pass a NumPy array"),
    ],
)
def test_data_that_cannot_be_meant(template, data, options, message):
    with pytest.raises(DataError, match=message):
        pycrfpp.train(template, data, **options)


def test_paths_come_from_a_generator(folder):
    with pytest.raises(DataError, match="a list of paths"):
        pycrfpp.train("template", folder.glob("*.txt"))


def test_the_template_and_the_data_are_swapped(folder):
    said = run("crf_learn", "train.txt", "template", "model", check=False).stderr.decode()
    assert said.count("which is not a U or B line") == 5
    assert "lines in all. Is it a template?" in said


def test_the_first_token_holds_a_space(folder):
    (folder / "data").write_text(as_text(PLACES))
    with pytest.raises(DataError, match=r"data:1: .* use --delimiter tab"):
        pycrfpp.train("words", "data")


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


def test_crf_learn_takes_a_tolerance_of_zero(folder):
    log = run("crf_learn", "-e", 0, "-m", 4, "template", "train.txt", "model").stdout.decode()
    assert log.count("iter=") == 4


def test_an_item_sequence_of_python_crfsuite():
    tokens = [{"word": "a", "size": 2.0}, {"word": "b"}]
    sequence = pytest.importorskip("pycrfsuite").ItemSequence(tokens)
    model = pycrfpp.train(None, [sequence], [["A", "B"]])
    assert model.tag(tokens) == model.tag(sequence) == ["A", "B"]


def test_json_holds_no_lone_surrogate(folder):
    pycrfpp.train(Template("U%x[0,0]"), [[[b"\xa1\xa2", b"A"], [b"x", b"B"]]]).save("model")
    shown = run("pycrfpp", "explain", "--json", "-m", "model", stdin=b"\xa1\xa2\n").stdout
    assert json.loads(shown.decode())["row"] == [r"\xa1\xa2"]


def test_the_label_is_in_the_first_column():
    with pytest.warns(Notice, match="120 labels in 120 tokens"):
        pycrfpp.train("words", [[["O", f"w{number}"]] for number in range(120)], sparse=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_standard_output_is_closed(folder):
    closed = Path("/bin/sh"), "-c", '"$@" >&-', "sh"
    assert not run(*closed, command("crf_learn"), "template", "train.txt", "model").stderr
    said = run(*closed, command("crf_test"), "-m", "model", "train.txt", check=False).stderr
    assert said == b"crf_test: error: cannot write standard output: it is closed\n"


@pytest.mark.parametrize("copies", [1, 2])
def test_a_header_that_nobody_mentioned(folder, copies):
    Path("sheet.csv").write_text("word,class,label\n" + as_text(make_corpus(100), ","))
    files = ["sheet.csv"] * copies
    with pytest.warns(Notice, match=r"sheet\.csv: .* label 'label'.*--header"):
        pycrfpp.train("template", files, delimiter="comma")
    assert "label" not in pycrfpp.train("template", files, delimiter="comma", header=True).labels


def sheet(row, between=""):
    sentences = [["we", "saw", "it", "there"]] * 10
    return between.join(
        "".join(row.format(number=number, word=word) + "\n" for word in words)
        for number, words in enumerate(sentences)
    )


@pytest.mark.parametrize("between", ["", ",,\n"])
def test_a_column_of_sentence_numbers(folder, between):
    Path("sheet.csv").write_text(sheet("{number},{word},O", between))
    with pytest.warns(Notice, match="sheet.csv: .* only the first column.* sentence's number"):
        pycrfpp.train("words", "sheet.csv", delimiter="comma")
    Path("sheet.csv").write_text(sheet("{word},{number},O", between))
    assert pycrfpp.train("words", "sheet.csv", delimiter="comma").labels == ("O",)


def test_a_label_column_that_was_never_filled(folder):
    Path("sheet.csv").write_text("Word,Class,Label\n" + sheet("{word},X,"))
    with pytest.warns(Notice, match="'Label' is empty, so 'Class' is taken for the label"):
        pycrfpp.train("words", "sheet.csv", delimiter="comma", header=True)


def test_a_header_with_the_other_delimiter(folder):
    Path("sheet.csv").write_text("Word;Label\n,;O\n" + sheet("{word};O"))
    with pytest.raises(DataError, match=r"sheet\.csv:1: .*use --delimiter semicolon"):
        pycrfpp.train("words", "sheet.csv", delimiter="comma", header=True)


def test_a_forgotten_delimiter_is_named_with_its_header(folder):
    Path("sheet.csv").write_text("Word,Label\n" + sheet("{word},O"))
    model = pycrfpp.train("words", "sheet.csv", delimiter="comma", header=True)
    with pytest.raises(DataError, match="trained with --delimiter comma --header"):
        pycrfpp.evaluate(model, "sheet.csv")


def test_a_forgotten_header_in_scoring(folder):
    Path("sheet.csv").write_text("Word,Label\n" + sheet("{word},O"))
    Path("bare.csv").write_text(sheet("{word},O"))
    model = pycrfpp.train("words", "sheet.csv", delimiter="comma", header=True)
    with pytest.warns(Notice, match=r"sheet\.csv:1: 'Label' is not a label.*--header"):
        pycrfpp.evaluate(model, "sheet.csv", delimiter="comma")
    assert pycrfpp.evaluate(model, "bare.csv", delimiter="comma").token_accuracy == 1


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


def test_a_file_marked_as_utf8_for_a_model_in_another_encoding(folder):
    text = "crème A\n\nlait B\n"
    Path("old.txt").write_text(text, "cp1252")
    Path("new.txt").write_text(text, "utf-8-sig")
    model = pycrfpp.train(Template("U:%x[0,0]"), "old.txt", encoding="cp1252")
    with pytest.raises(DataError, match=r"new\.txt:1: .* read as cp1252\. Use --encoding utf-8"):
        pycrfpp.evaluate(model, "new.txt")
    for encoding in ("utf-8", "utf-8-sig"):
        assert pycrfpp.evaluate(model, "new.txt", encoding=encoding).token_accuracy == 1


def test_a_model_among_the_files_to_score(folder):
    pycrfpp.train("template", "train.txt").save("model")
    assert b"Put -m before it" in run("pycrfpp", "eval", "model", "train.txt", check=False).stderr


def test_a_checkpoint_is_named_as_the_data(folder):
    data = Path("train.txt").read_bytes()
    with pytest.raises(pycrfpp.FileError, match="exists and is not a model"):
        pycrfpp.train("template", "train.txt", checkpoint="train.txt", checkpoint_seconds=0)
    assert Path("train.txt").read_bytes() == data


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_named_as_a_file_and_leads_to_a_log(folder, name):
    pycrfpp.train("template", "train.txt").save("model")
    logged = Path("/bin/sh"), "-c", '{ echo before; "$@"; echo after; } > log', "sh"
    run(*logged, command("crf_test"), "-m", "model", "-o", name, "train.txt")
    tagged = run("crf_test", "-m", "model", "train.txt").stdout
    assert Path("log").read_bytes() == b"before\n" + tagged + b"after\n"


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


def test_partial_labels_are_not_scored_as_mistakes(folder):
    Path("data").write_text("a A\nb B\n\na ?\nb A|B\n\na B|?\n")
    model = pycrfpp.train("words", "data", unknown="?", either="|")
    assert model.labels == ("A", "B")
    for heir in (model, pycrfpp.merge([model, model])):
        with pytest.raises(DataError, match=r"'(\?|A\|B)' is a partial one"):
            pycrfpp.evaluate(heir, "data")
    model.save("model")
    words = "pycrfpp", "explain", "-m", "model", "--mistakes", "--json"
    shown = run(*words, "data", "-", stdin=b"a B\n").stdout.splitlines()
    assert [json.loads(line)["where"] for line in shown] == ["<stdin>:1"]


def test_a_merged_model_knows_how_its_files_were_read(folder):
    Path("data").write_text(CONLLU)
    model = pycrfpp.train("words", "data", conllu="upos")
    with pytest.raises(DataError, match="trained with --conllu upos"):
        pycrfpp.evaluate(pycrfpp.merge([model, model]), "data")


def test_another_field_of_conllu(folder):
    Path("data").write_text(CONLLU)
    pycrfpp.train("words", "data", conllu="upos").save("model")
    said = run("pycrfpp", "tag", "-m", "model", "--conllu", "xpos", "data").stderr
    assert b"trained with --conllu upos, not xpos" in said


def test_a_model_is_named_where_tagged_text_goes(folder):
    for name in ("model", "other"):
        pycrfpp.train("template", "train.txt").save(name)
    said = run("crf_test", "-m", "model", "-o", "other", "train.txt", check=False).stderr
    assert b"cannot write other: it is a model" in said
    assert pycrfpp.load("other").labels


def test_semicolons_beside_decimal_commas(folder):
    Path("sheet.csv").write_text("1,5;A\n2,5;A\n3,5;B\n")
    with pytest.raises(DataError, match="use --delimiter semicolon"):
        pycrfpp.train("words", "sheet.csv")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_the_other_standard_streams_are_closed(folder):
    pycrfpp.train("template", "train.txt").save("model")
    words = "sh", command("crf_test"), "-m", "model"
    said = run(Path("/bin/sh"), "-c", '"$@" <&-', *words, check=False).stderr
    assert said == b"crf_test: error: cannot read standard input: it is closed\n"
    assert not run(Path("/bin/sh"), "-c", '"$@" 2>&-', *words, "missing", check=False).stdout
