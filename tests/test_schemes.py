"""Labelling schemes: detection, spans, strict scores, conversion and constraints."""

import gzip
import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Counts, OptionError, convert_labels, evaluate_labels, evaluate_tagged
from pycrfpp.support.schemes import SCHEMES, Tagset
from tests.helpers import as_text, run

TAGGED = Path(__file__).parent / "fixtures" / "tagged"
NAMES = ["IO", "BIO", "IOB1", "BIOES", "BILOU", "BMES", "IOE", "GROBID"]
SEQEVAL = {"BIO": "IOB2", "IOB1": "IOB1", "BIOES": "IOBES", "BILOU": "BILOU", "IOE": "IOE2"}


def labels_of(scheme):
    if scheme == "GROBID":
        return ["O", "I-<x>", "<x>", "I-<y>", "<y>"]
    return ["O"] + [f"{mark}-{kind}" for mark in sorted(SCHEMES[scheme].marks) for kind in "xy"]


@pytest.mark.parametrize(
    ("name", "options", "scheme", "counts"),
    [
        ("grobid_labels", {}, "GROBID", Counts(gold=4, predicted=5, right=3)),
        ("io_labels", {}, "IO", Counts(gold=2, predicted=2, right=1)),
        ("suffix_labels", {}, "BIO", Counts(gold=2, predicted=2, right=1)),
        ("no_begin", {}, "BIO", Counts(gold=1, predicted=1, right=1)),
        ("no_begin", {"strict": True}, "BIO", Counts(gold=1, predicted=0, right=0)),
        ("no_begin", {"scheme": "none"}, None, None),
        ("sizes", {}, None, None),
        ("sizes", {"scheme": "io"}, "IO", Counts(gold=5, predicted=6, right=4)),
    ],
)
def test_tagged_files(name, options, scheme, counts):
    scores = evaluate_tagged(TAGGED / f"{name}.txt", **options)
    assert (scores.scheme, scores.spans, scores.words) == (scheme, counts, None)
    assert ("  label\n" in str(scores)) == (counts is None)


def test_the_command_names_the_scheme_and_takes_another():
    words = "pycrfpp", "eval", TAGGED / "no_begin.txt"
    assert b"\nscheme             BIO, strict\n" in run(*words, "--strict").stdout
    assert json.loads(run(*words, "--scheme", "iob1", "--json").stdout)["scheme"] == "IOB1"
    assert b"'B-X' is not in the IO scheme" in run(*words, "--scheme", "IO", check=False).stderr


@pytest.mark.parametrize(
    ("text", "scheme"),
    [
        ("B-x I-x O B-y", "BIO"),
        ("B-x OTHER", "BIO"),
        ("B I O X", "BIO"),
        ("B-x I-x O B-y B-x O E-y", "BIO"),
        ("I-x B-x O I-y I-y", "IOB1"),
        ("I-x O I-y", "IO"),
        ("I-<x> O I-<y>", "IO"),
        ("B-<x> I-<x> O", "BIO"),
        ("I-<x> <x> I-<other> <other>", "GROBID"),
        ("QTY UNIT NAME NAME O", "IO"),
        ("O O E_MAIL NAME", "IO"),
        ("S-x O B-y E-y", "BIOES"),
        ("x_B x_I x_E O", "BIOES"),
        ("U-x O B-y L-y", "BILOU"),
        ("I-x E-x E-x", "IOE"),
        ("B E S", "BMES"),
        ("B B2 M E S", "BMES"),
        ("O O", None),
        ("S M L", None),
        ("S S S S S M", None),
        ("S S S S S L", None),
        ("S S S S S B", None),  # sell and buy
        ("E E B B S", None),
        ("DT NN VBZ , . NN", None),
        ("N V S M I A N C", None),  # MULTEXT's parts of speech
        ("O V D N P N , N E L", None),  # those for tweets, in which O is a pronoun
        ("N-S V-S N-P", None),
        ("NN-TL AT NP-HL B-X VBD", None),
        ("H H E B T S G I", None),  # the secondary structure of proteins
        ("NN VB " * 20 + "O", None),
    ],
)
def test_detection(text, scheme):
    assert evaluate_labels([text.split()], [text.split()]).scheme == scheme


@pytest.mark.parametrize(
    ("corpus", "scheme"),
    [
        ("corpora/conll2000", "BIO"),
        ("corpora/nyt_ingredients", "BIO"),
        ("corpora/zh_pd1998", "BMES"),
        ("corpora/grobid_header", "GROBID"),
        ("corpora/ud_en_ewt", None),
        ("corpora/ud_sl_ssj", None),
        ("entities/conll2002_nl", "BIO"),
        ("entities/wnut17", "BIO"),
    ],
)
def test_detection_in_real_corpora(real_data, corpus, scheme):
    (path,) = (real_data / corpus).glob("test.txt*")
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())
    rows = [part.splitlines() for part in text.split(b"\n\n")[:1000]]
    gold = [[row.split()[-1].decode() for row in part if row.strip()] for part in rows]
    assert evaluate_labels(gold, gold).scheme == scheme


@pytest.mark.parametrize("scheme", SEQEVAL)
def test_strict_spans_of_all_short_sequences_are_those_of_seqeval(scheme):
    theirs = pytest.importorskip("seqeval.scheme")
    for labels in itertools.product(labels_of(scheme), repeat=3):
        entities = theirs.Tokens(labels, getattr(theirs, SEQEVAL[scheme])).entities
        expected = [(entity.tag, entity.start, entity.end) for entity in entities]
        assert pycrfpp.spans(labels, scheme, strict=True) == expected


@settings(max_examples=150)
@given(st.data(), st.sampled_from(list(SEQEVAL)), st.booleans())
def test_strict_scores_are_those_of_seqeval(data, scheme, suffix):
    theirs = pytest.importorskip("seqeval.scheme")
    label = st.sampled_from([label[::-1] if suffix else label for label in labels_of(scheme)])
    sequence = st.lists(st.tuples(label, label), min_size=1, max_size=8)
    pairs = data.draw(st.lists(sequence, min_size=1, max_size=4))
    gold, predicted = ([[pair[side] for pair in rows] for rows in pairs] for side in (0, 1))
    kind = getattr(theirs, SEQEVAL[scheme])
    wanted, found = (theirs.Entities(side, kind, suffix) for side in (gold, predicted))
    scores = evaluate_labels(gold, predicted, scheme=scheme, strict=True)
    for name in "xy":
        a, b = wanted.filter(name), found.filter(name)
        assert scores.types.get(name, Counts(0, 0, 0)) == Counts(len(a & b), len(b), len(a))


@pytest.mark.parametrize("scheme", NAMES)
def test_a_scheme_permits_just_what_conversion_writes(scheme):
    names = labels_of(scheme)
    permitted = Tagset.named(names, scheme).permitted()
    paths = list(itertools.product(range(len(names)), repeat=3))
    lists = [[names[number] for number in path] for path in paths]
    written = convert_labels(lists, scheme, scheme)
    for path, labels, rewritten in zip(paths, lists, written, strict=True):
        steps = [(-2, path[0]), *itertools.pairwise(path), (-1, path[-1])]
        assert all(permitted[step] for step in steps) == (labels == rewritten)


@given(st.lists(st.lists(st.sampled_from(labels_of("GROBID")))), st.sampled_from(NAMES[1:]))
def test_conversion_keeps_the_spans(lists, scheme):
    converted = convert_labels(lists, scheme, "GROBID")
    for before, after in zip(lists, converted, strict=True):
        assert pycrfpp.spans(after, scheme, strict=True) == pycrfpp.spans(before, "GROBID")


def test_conversion_keeps_the_spelling_and_the_outside_label():
    assert convert_labels([["x-B", "x-I", "OTHER"], []], "BILOU") == [["x-B", "x-L", "OTHER"], []]
    assert convert_labels([["PER", "PER", "O"]], "BIO") == [["B-PER", "I-PER", "O"]]
    assert convert_labels([list("BIIB")], "BMES") == [list("BMES")]
    with pytest.raises(pycrfpp.DataError, match="do not seem to mark spans"):
        convert_labels([["NN", "VB"]], "BIO")


def rows_in(scheme):
    words = ["to", "New", "York", "Ann", "Bob", "and"]
    (labels,) = convert_labels([["O", "B-x", "I-x", "B-y", "B-y", "O"]], scheme)
    rows = [list(row) for row in zip(words, labels, strict=True)]
    return [rows, rows[::5] + rows[3:]] * 5


@pytest.mark.parametrize(
    ("own", "other"), [("IOB1", "BIO"), ("IO", "BIO"), ("BIO", "IOB1"), ("BIO", "BIOES")]
)
def test_constraints_of_another_scheme_are_refused(own, other):
    data, message = rows_in(own), f"in the {own} scheme, so {other} would forbid"
    with pytest.raises(OptionError, match=message):
        pycrfpp.train("words", data, scheme=other)
    model = pycrfpp.train("words", data)
    unrecorded = pycrfpp.Model(replace(model.parameters, training={}))
    for heir in (model, pycrfpp.merge([model, model]), unrecorded):
        with pytest.raises(OptionError, match=message):
            heir.constrained(other)
        assert pycrfpp.evaluate(heir.constrained(own), data).token_accuracy == 1


def test_the_constrain_command_refuses_bio_for_iob1(folder):
    Path("data").write_text(as_text(rows_in("IOB1")))
    run("pycrfpp", "train", "words", "data", "model")
    said = run("pycrfpp", "constrain", "--scheme", "BIO", "model", "new", check=False).stderr
    assert b"Use the scheme IOB1" in said
    assert not Path("new").exists()


def test_a_warm_start_keeps_the_constraints():
    data, rule = rows_in("BIO"), {"forbid_start": ["B-x"], "forbid": [("B-x", "B-y")]}
    old = pycrfpp.train("words", data).constrained("BIO", **rule)
    more = [*data, [["Acme", "B-a"], ["Inc", "I-a"]]]
    expected = pycrfpp.train("words", more).constrained("BIO", **rule).parameters.permitted
    assert np.array_equal(
        pycrfpp.train("words", more, warm_start=old).parameters.permitted, expected
    )
    assert pycrfpp.train("words", more, warm_start=old, scheme="none").parameters.permitted is None
    other = pycrfpp.train("words", rows_in("IOB1"), warm_start=old)
    assert pycrfpp.evaluate(other, rows_in("IOB1")).token_accuracy == 1
