import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import (
    Counts,
    Span,
    Template,
    evaluate,
    evaluate_labels,
    evaluate_tagged,
)
from tests.helpers import TEMPLATE, as_text, make_corpus, run

label = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("x", "y-z"))])
pairs = st.lists(st.lists(st.tuples(label, label), min_size=1, max_size=8), min_size=1, max_size=5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@given(pairs)
def test_spans_and_scores_are_those_of_seqeval(pairs):
    seqeval = pytest.importorskip("seqeval.metrics.sequence_labeling")
    pairs = [*pairs, [("B-x", "B-x")]]
    gold, predicted = ([[pair[side] for pair in rows] for rows in pairs] for side in (0, 1))
    for labels in gold:
        expected = [(kind, first, last + 1) for kind, first, last in seqeval.get_entities(labels)]
        assert pycrfpp.spans(labels) == expected
    scores = evaluate_labels(gold, predicted)
    assert scores.token_accuracy == pytest.approx(seqeval.accuracy_score(gold, predicted))
    report = seqeval.classification_report(gold, predicted, output_dict=True, zero_division=0)
    assert set(scores.types) == {name for name in report if not name.endswith(" avg")}
    for name, counts in {**scores.types, "micro avg": scores.spans}.items():
        ours = [counts.precision, counts.recall, counts.f1, counts.gold]
        theirs = [report[name][key] for key in ("precision", "recall", "f1-score", "support")]
        assert ours == pytest.approx(theirs)


def test_spans_of_other_schemes():
    assert pycrfpp.spans("BMESBE") == [Span("", 0, 3), Span("", 3, 4), Span("", 4, 6)]
    assert pycrfpp.spans(["U_x", "B_x", "L_x", "OTHER"]) == [("x", 0, 1), ("x", 1, 3)]
    assert pycrfpp.spans([]) == pycrfpp.spans(["O"]) == []


def test_word_scores():
    scores = evaluate_labels([list("BESBME"), list("S")], [list("BESSBE"), list("S")])
    assert scores.words == scores.spans == Counts(right=3, predicted=5, gold=4)
    assert (scores.words.f1, scores.sequence_accuracy) == (pytest.approx(2 / 3), 0.5)
    assert "all words" in str(scores)
    typed = evaluate_labels([["B-n", "M-n", "E-n", "S-v"]], [["B-v", "M-v", "E-v", "S-v"]])
    assert (typed.words, typed.spans) == (Counts(2, 2, 2), Counts(1, 2, 2))


def test_labels_that_mark_no_spans():
    scores = evaluate_labels(
        [["NN", "NN", "S", "VB"], [], ["NN"]], [["VB", "VB", "S", "NN"], [], ["NN"]]
    )
    assert (scores.spans, scores.words, scores.types) == (None, None, {})
    assert (scores.tokens, scores.sequences, scores.token_accuracy) == (5, 2, 0.4)
    assert scores.labels == {"NN": Counts(1, 2, 3), "S": Counts(1, 1, 1), "VB": Counts(0, 2, 1)}
    assert list(scores.confusions.items()) == [(("NN", "VB"), 2), (("VB", "NN"), 1)]
    assert scores.report(top=1).endswith("2  NN -> VB")


def test_the_report_names_what_it_took_to_be_outside():
    labels = [["B-x", "I-x", "OTHER"]]
    assert "outside all spans: OTHER" in str(evaluate_labels(labels, labels))


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ([["A"]], [], "1 gold sequences but 0 predicted"),
        ([["A"], ["A", "B"]], [["A"], ["A"]], "sequence 1 has 2 gold labels but 1"),
        (["NN", "VB"], ["NN", "VB"], "a list for each sequence"),
        ([[]], [[]], "no tokens"),
    ],
)
def test_lists_that_do_not_match(gold, predicted, message):
    with pytest.raises(pycrfpp.DataError, match=message):
        evaluate_labels(gold, predicted)


NAMES = {"L0": "B-x/1", "L1": "I-x/1", "L2": "O", "L3": "B-unseen"}


def renamed(corpus):
    return [[[*row[:2], NAMES[row[2]]] for row in rows] for rows in corpus]


TEST = [*renamed(make_corpus(1500, labels=4, seed=1)), [["#", "0.500000", "O"]]]


@pytest.fixture(scope="module")
def model():
    return pycrfpp.train(Template(TEMPLATE), renamed(make_corpus()))


@pytest.fixture(scope="module")
def expected(model):
    return evaluate_labels([[row[2] for row in rows] for rows in TEST], model.tag_many(TEST))


def test_a_model_with_gold_data(model, expected, tmp_path):
    (tmp_path / "test").write_text(as_text(TEST, ","))
    assert evaluate(model, TEST) == expected
    assert evaluate(model, tmp_path / "test", delimiter="comma") == expected
    assert expected.labels["B-unseen"].gold > expected.labels["B-unseen"].predicted == 0
    assert expected.tokens == sum(map(len, TEST))


def test_a_model_of_feature_dicts():
    sequences = [[{"word": "a"}, {"word": "b"}]]
    model = pycrfpp.train(None, sequences, [["A", "B"]])
    assert evaluate(model, sequences, [["A", "C"]]).confusions == {("C", "B"): 1}


@pytest.mark.parametrize("flags", ["", "-v1", "-v2", "-n3", "-v2 -n2"])
def test_tagged_output(model, expected, tmp_path, flags):
    model.save(tmp_path / "model")
    words = ["-m", tmp_path / "model", "-o", tmp_path / "tagged", *flags.split()]
    run("pycrfpp", "tag", *words, stdin=as_text(TEST).encode())
    assert evaluate_tagged(tmp_path / "tagged") == expected
    assert evaluate_tagged(tmp_path / "tagged", delimiter="tab") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no tokens"),
        ("A\nB\n", ":1: 'A' has 1 column, but a gold and a predicted"),
        ("a A A\nb B\n", ":2: 'b B' has 2 columns"),
        ("# 0.500000\n", ":1: expected a heading and then tokens"),
        ("# 0.500000\na A A/0.500000\n\nb B B\n\n", ":4: the label has no probability"),
        ("# 0.500000\na A A/0.500000\nb B B\n", ":3: the label has no probability"),
    ],
)
def test_bad_tagged_output(tmp_path, text, message):
    (tmp_path / "tagged").write_text(text)
    with pytest.raises(pycrfpp.DataError, match=message):
        evaluate_tagged(tmp_path / "tagged")


def test_forgotten_gold_labels_are_pointed_out(model, tmp_path):
    (tmp_path / "tagged").write_text("the DT B-NP\ncat NN I-NP\n")
    with pytest.warns(pycrfpp.Notice, match="share no label"):
        evaluate_tagged(tmp_path / "tagged")
    with pytest.warns(pycrfpp.Notice, match="none of the data's labels"):
        evaluate(model, tmp_path / "tagged")


def test_the_command(model, expected, tmp_path):
    model.save(tmp_path / "model")
    words, text = ["pycrfpp", "eval", "-m", tmp_path / "model"], as_text(TEST).encode()
    assert run(*words, stdin=text).stdout.decode() == f"{expected}\n"
    figures = json.loads(run(*words, "--json", stdin=text).stdout)
    assert figures == expected.as_dict()
    assert figures["types"]["x/1"]["f1"] == expected.types["x/1"].f1
    output = run("pycrfpp", "eval", stdin="词 名 动\n词 名 名\n".encode("gbk")).stdout
    assert "名 -> 动".encode("gbk") in output


def test_words_in_a_scheme_of_six_tags():
    scores = evaluate_labels([["B", "B2", "B3", "M", "E", "S"]], [["B", "B2", "E", "B", "E", "S"]])
    assert (scores.words, scores.outside) == (Counts(right=1, predicted=3, gold=2), ())


def test_json_holds_no_lone_surrogate(folder):
    pycrfpp.train(Template("U%x[0,0]"), [[[b"\xa1\xa2", b"A"], [b"x", b"B"]]]).save("model")
    shown = run("pycrfpp", "explain", "--json", "-m", "model", stdin=b"\xa1\xa2\n").stdout
    assert json.loads(shown.decode())["row"] == [r"\xa1\xa2"]


def test_a_model_among_the_files_to_score(folder):
    pycrfpp.train("template", "train.txt").save("model")
    assert b"Put -m before it" in run("pycrfpp", "eval", "model", "train.txt", check=False).stderr
