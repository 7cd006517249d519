"""A file read with the wrong options gives an error or a notice that names the right ones."""

from pathlib import Path

import pytest

import pycrfpp
from pycrfpp import DataError, Notice
from tests.helpers import PLACES, as_text, make_corpus, run

CONLLU = "# text = is\n1\tis\tbe\tAUX\t_\t_\t0\troot\t_\t_\n2\tit\tit\tPRON\t_\t_\t1\tobj\t_\t_\n\n"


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


def test_the_first_token_holds_a_space(folder):
    (folder / "data").write_text(as_text(PLACES))
    with pytest.raises(DataError, match=r"data:1: .* use --delimiter tab"):
        pycrfpp.train("words", "data")


def test_the_label_is_in_the_first_column():
    with pytest.warns(Notice, match="120 labels in 120 tokens"):
        pycrfpp.train("words", [[["O", f"w{number}"]] for number in range(120)], sparse=True)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_header_that_nobody_mentioned(folder, copies):
    Path("sheet.csv").write_text("word,class,label\n" + as_text(make_corpus(100), ","))
    files = ["sheet.csv"] * copies
    with pytest.raises(DataError, match=r"sheet\.csv:1: .* a header.*--header"):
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
    with pytest.raises(DataError, match=r"sheet\.csv:1: column 0 numbers the sequences"):
        pycrfpp.train("words", "sheet.csv", delimiter="comma")
    Path("sheet.csv").write_text(sheet("{word},{number},O", between))
    options = {} if between else {"sequence_id": 1}
    model = pycrfpp.train("words", "sheet.csv", delimiter="comma", **options)
    assert (model.labels, model.training["sequences"]) == (("O",), 10)


def test_a_label_column_that_was_never_filled(folder):
    Path("sheet.csv").write_text("Word,Class,Label\n" + sheet("{word},X,"))
    with pytest.raises(DataError, match="'Label' is empty, so 'Class' would be the label"):
        pycrfpp.train("words", "sheet.csv", delimiter="comma", header=True)


def test_a_header_with_the_other_delimiter(folder):
    Path("sheet.csv").write_text("Word;Label\n,;O\n" + sheet("{word};O"))
    with pytest.raises(DataError, match=r"sheet\.csv:2: .*use --delimiter semicolon"):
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
    with pytest.raises(DataError, match=r"sheet\.csv:1: .* a header.*--header"):
        pycrfpp.evaluate(model, "sheet.csv", delimiter="comma")
    assert pycrfpp.evaluate(model, "bare.csv", delimiter="comma").token_accuracy == 1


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


def test_semicolons_beside_decimal_commas(folder):
    Path("sheet.csv").write_text("1,5;A\n2,5;A\n3,5;B\n")
    with pytest.raises(DataError, match="use --delimiter semicolon"):
        pycrfpp.train("words", "sheet.csv")


@pytest.mark.parametrize("options", [[], ["-v1"], ["--by", "marginal"]])
def test_a_model_is_not_scored_against_its_own_output(folder, options):
    pycrfpp.train("template", "train.txt", c=0.001).save("model")
    output = run("pycrfpp", "tag", "-m", "model", *options, "train.txt").stdout
    refused = run("pycrfpp", "eval", "-m", "model", stdin=output, check=False)
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert b"--label" in refused.stderr
    Path("tagged").write_bytes(output)
    scores = pycrfpp.evaluate(pycrfpp.load("model"), "tagged", label=2)
    assert scores.as_dict() == pycrfpp.evaluate(pycrfpp.load("model"), "train.txt").as_dict()
    assert scores.token_accuracy < 1


def test_the_commands_of_crfpp_neither_guess_nor_skip(folder):
    Path("word").write_text("U:%x[0,0]\n")
    Path("data").write_text("word tag\n-DOCSTART- O\n# id\n1,5 N\na,b O\n")
    run("crf_learn", "word", "data", "model")
    assert set(pycrfpp.load("model").labels) == {"tag", "O", "id", "N"}
    for text in ("1,5\n2,5\n3,5\n", "a,b\nc,d\ne,f\n", "-DOCSTART-\n<b>\n"):
        output = run("crf_test", "-m", "model", stdin=text.encode()).stdout
        assert output.count(b"\t") == text.count("\n")
    assert run("pycrfpp", "tag", "-m", "model", stdin=b"1,5\n2,5\n3,5\n").stdout.count(b"\t") == 3
    assert run("crf_test", "-m", "model", "--columns", "0", "data", check=False).returncode == 2


def test_a_space_in_a_token_is_noticed_however_late_it_comes(folder):
    Path("data").write_text(as_text(PLACES))
    pycrfpp.train("words", "data", delimiter="tab").save("model")
    Path("late").write_text("is\n\n" * 100_000 + "New York\n")
    refused = run("pycrfpp", "tag", "-m", "model", "late", check=False)
    assert b"late:200001: the model was trained with --delimiter tab" in refused.stderr


NAMES = [[("Ann", "B-PER"), ("Lee", "I-PER"), ("left", "O")], [("so", "O"), ("Bo", "B-PER")]] * 3


def write_names(row, head=""):
    sequences = (
        "".join(row.format(word=word, label=label, number=number) + "\n" for word, label in rows)
        for number, rows in enumerate(NAMES)
    )
    Path("data").write_text(head + "\n".join(sequences))


@pytest.mark.parametrize(
    ("row", "head", "options"),
    [
        ("{word}\t{label}\t0.99", "", {"label": 1}),
        ("{word}\t{label}\t{number}", "", {"label": 1}),
        ("{word}\t{label}", "TOKEN\tNE-COARSE\n", {"header": True}),
    ],
    ids=["scores", "ids", "header in capitals"],
)
def test_what_is_no_label_is_not_trained_on(folder, row, head, options):
    write_names(row, head)
    with pytest.raises(DataError, match=f"To read it, use --{next(iter(options))}"):
        pycrfpp.train("words", "data")
    assert pycrfpp.train("words", "data", **options).labels == ("B-PER", "I-PER", "O")


@pytest.mark.parametrize(
    ("row", "head", "option"),
    [
        ("{label}\t{word}", "", "--columns 1"),
        ("{word}\t{label}", "Notes of May, final\n\ntoken\ttag\n", "--header"),
    ],
    ids=["labels first", "title and header"],
)
def test_what_is_no_word_is_not_tagged(folder, row, head, option):
    pycrfpp.train("words", NAMES, c=10).save("model")
    write_names(row, head)
    refused = run("pycrfpp", "tag", "-m", "model", "data", check=False)
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert f"To read it, use {option}" in refused.stderr.decode()
    lines = run("pycrfpp", "tag", "-m", "model", "data", *option.split()).stdout.decode()
    predicted = [line.split("\t")[2] for line in lines.split("\n") if line.count("\t") == 2]
    assert predicted == [label for rows in NAMES for _, label in rows]


def test_a_lexicon_with_a_second_column(folder):
    Path("names").write_text("Ann Lee\t12\nBo\t7\n")
    with pytest.raises(DataError, match=r"names:1: .* has several columns"):
        pycrfpp.train("entities", NAMES, lexicons={"people": "names"})


def test_a_misspelt_key_of_spans(folder):
    Path("data").write_text('{"text": "so"}\n{"text": "Bo left", "gold": [[0, 2, "PER"]]}\n')
    model = pycrfpp.train("words", NAMES, c=10)
    assert pycrfpp.evaluate(model, "data", layout="spans", label="gold").spans.gold == 1
    Path("data").write_text(Path("data").read_text().replace("gold", "spans"))
    with pytest.raises(DataError, match="data:1: no line has the key 'span'"):
        pycrfpp.evaluate(model, "data", layout="spans", label="span")


def test_sentence_numbers_after_the_label(folder):
    write_names("{word}\t{label}\t{number}")
    Path("data").write_text(Path("data").read_text().replace("\n\n", "\n"))
    with pytest.raises(DataError, match=r"column 2 seems to number them.*--sequence-id 2"):
        pycrfpp.train("words", "data", label=1)
    assert pycrfpp.train("words", "data", label=1, sequence_id=2).training["sequences"] == 6


@pytest.mark.parametrize(
    ("row", "head", "options"),
    [
        ("w{at}\t{tag}\t0.{at}", "", {"label": 1}),
        ("w{at}\t{tag}\t{at}0", "", {"label": 1}),
        ("w{at}\t{tag}\tO", "", {"label": 1}),
        ("w{at}\t{tag}", "TOKEN\tCATEGORY\n", {"header": True}),
    ],
    ids=["scores", "offsets", "constant", "header in capitals"],
)
def test_labels_that_mark_no_spans_are_not_passed_over(folder, row, head, options):
    tags = ("DT", "JJ", "NN")
    rows = (row.format(at=at, tag=tags[at % 3]) + "\n" + "\n" * (at % 3 == 2) for at in range(240))
    Path("data").write_text(head + "".join(rows))
    with pytest.raises(DataError, match=f"--{next(iter(options))}"):
        pycrfpp.train("words", "data")
    assert pycrfpp.train("words", "data", **options).labels == tags


def write_tags(row, between=""):
    tags = ("DT", "JJ", "NN", "VB")
    sequences = (
        "".join(row.format(word=f"w{n}{tag}", tag=tag, number=n) + "\n" for tag in tags)
        for n in range(10)
    )
    Path("data").write_text(between.join(sequences))
    return tags


def test_sentence_numbers_in_a_plain_file_without_empty_lines(folder):
    write_tags("{word} {number} {tag}")
    message = r"data:1: no empty row ends a sequence, and column 1 .*--sequence-id 1"
    with pytest.raises(DataError, match=message):
        pycrfpp.train("words", "data")
    with pytest.raises(DataError, match=message):
        pycrfpp.read("data")
    assert pycrfpp.train("words", "data", sequence_id=1).training["sequences"] == 10
    assert pycrfpp.train("words", "data", verbatim=True).training["sequences"] == 1
    as_feature = pycrfpp.Template("U0:%x[0,0]\nU1:%x[0,1]")
    assert pycrfpp.train(as_feature, "data").training["sequences"] == 1


def test_sentence_numbers_last_in_a_file_to_tag(folder):
    pycrfpp.train("words", NAMES).save("model")
    write_tags("{word} {number}")
    refused = run("pycrfpp", "tag", "-m", "model", "data", check=False)
    assert "column 1 seems to number them" in refused.stderr.decode()
    assert "--sequence-id 1" in refused.stderr.decode()
    tagged = run("pycrfpp", "tag", "-m", "model", "--sequence-id", "1", "data").stdout
    assert tagged.count(b"\n\n") == 10
    pycrfpp.train("words", "data").save("model")  # to this model, the numbers are gold labels
    assert run("pycrfpp", "tag", "-m", "model", "data").stdout.count(b"\n\n") == 1


@pytest.mark.parametrize("between", ["", "\n"])
def test_sentence_numbers_after_labels_that_mark_no_spans(folder, between):
    tags = write_tags("{word} {tag} {number}", between)
    message = "column 2 numbers the sequences. If column 1 has labels, use --label"
    with pytest.raises(DataError, match=message):
        pycrfpp.train("words", "data")
    with pytest.raises(DataError, match=message):
        pycrfpp.read("data")
    assert pycrfpp.train("words", "data", label=1, sequence_id=2).labels == tags
    assert len(pycrfpp.train("words", "data", label=2).labels) == 10


def test_a_stray_carriage_return_does_not_break_the_advice(folder):
    (folder / "data").write_bytes(b"2\tCD\tO\ncups\r\tO\nof\tIN\tO\nrice\tNN\tO\n")
    with pytest.raises(DataError, match=r"data:2: .* has 2 columns"):
        pycrfpp.train("words", "data", delimiter="tab")
