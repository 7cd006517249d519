"""Raw text in and spans out: training on annotated text, finding entities, and showing them."""

import gc
import json
import os
import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Model
from pycrfpp.entities.balance import span_tagset
from pycrfpp.entities.page import Page, Passage
from pycrfpp.inference._tagger import ModelDecoder
from tests.entity_data import as_documents, make_examples
from tests.helpers import random_model, run

TEXT = "  They flew to Oslo at dawn.\r\nWe asked coach Zoë Müller about it."


@pytest.fixture(scope="module")
def model():
    return pycrfpp.train("entities", make_examples(), threads=1)


def write_lines(name, values):
    Path(name).write_text("".join(json.dumps(value) + "\n" for value in values))
    return name


def test_entities_have_offsets_types_and_probabilities(model):
    found = model.entities(TEXT)
    assert [(e.text, e.type) for e in found] == [("Oslo", "LOC"), ("Zoë Müller", "PER")]
    assert all(TEXT[e.start : e.stop] == e.text and 0.5 < e.probability <= 1 for e in found)
    assert model.entities_many(["", TEXT, " ", TEXT]) == [[], found, [], found]
    assert pycrfpp.evaluate(model, make_examples(20, seed=1)).spans.f1 > 0.95


@given(st.lists(st.text() | st.sampled_from([TEXT, "in \ud83d Oslo", "😀 to Oslo"]), max_size=4))
def test_offsets_hold_for_any_text_and_a_batch_changes_nothing(model, texts):
    eager = model.with_recall(20)
    for text, found in zip(texts, eager.entities_many(texts, threads=1), strict=True):
        assert all(text[e.start : e.stop] == e.text != "" for e in found)
        assert found == eager.entities(text)


@pytest.mark.parametrize("scale", [1, 40])  # the larger needs the lattice's log space
@pytest.mark.parametrize("edges", ["B", "B\nB1:%x[0,0]"])
@pytest.mark.parametrize(
    "labels", ["B-X I-X B-Y I-Y O", "B-X I-X E-X S-X O", "I-X I-Y O", "B M E S"]
)
def test_a_probability_is_the_sum_over_the_labellings_with_that_span(labels, edges, scale):
    names, words, checked = tuple(labels.encode().split()), ["aa", "bb", "cc", "dd", "ee"], 0
    for seed in range(3):
        bare = random_model(f"U:%x[0,0]\n{edges}", [[[w] for w in words]], len(names), scale, seed)
        model, sums = Model(replace(bare.parameters, labels=names)), Counter()
        tagset = span_tagset(model.parameters)
        for labelling, probability in model.nbest(words, len(names) ** len(words)):
            numbers = np.array([model.labels.index(label) for label in labelling], np.int32)
            for kind, start, stop in zip(*tagset.spans(numbers, np.array([0, 5])), strict=True):
                sums[3 * start, 3 * stop - 1, tagset.types[kind]] += probability
        for entity in model.entities(" ".join(words)):
            assert entity.probability == pytest.approx(sums[entity[1:4]], abs=1e-4)
            checked += 1
    assert checked


def test_a_long_text_is_decoded_in_pieces_with_the_right_offsets(model, monkeypatch):
    monkeypatch.setattr("pycrfpp.entities.finder._MOST_TOKENS", 50)
    texts = [TEXT, TEXT * 30, TEXT]
    for text, found in zip(texts, model.entities_many(texts), strict=True):
        assert [text[e.start : e.stop] for e in found] == ["Oslo", "Zoë Müller"] * text.count(
            "Oslo"
        )


def test_calls_that_fail_leave_no_decoders_behind(model):
    def decoders():
        gc.collect()
        return sum(type(each) is ModelDecoder for each in gc.get_objects())

    model.entities("Ann")
    before = decoders()
    for _ in range(10):
        model.entities("Ann is here")
        with pytest.raises(pycrfpp.DataError):
            model.tag([[]])
    assert 1 <= decoders() <= before + 1


def test_models_trained_on_tokens_or_characters_find_entities(folder):
    rows = [rows for document in as_documents(make_examples()) for rows in document]
    pycrfpp.train(pycrfpp.Template("U0:%x[0,0]\nU1:%x[-1,0]\nB"), rows).save("old", "crfpp")
    assert "Oslo" in [entity.text for entity in pycrfpp.load("old").entities(TEXT)]
    examples = [("我在NY工作。", [(2, 4, "LOC")]), ("他住在北京。", [(3, 5, "LOC")])] * 5
    rows = [list(zip("我在NY工作", ["O", "O", "B-LOC", "I-LOC", "O", "O"], strict=True))] * 5
    for model in (
        pycrfpp.train("characters", examples),
        pycrfpp.train("characters", rows, encoding="gbk"),
    ):
        assert model.finder.tokenizer.unit == "characters"
        assert [entity[:4] for entity in model.entities("😀。我在NY工作")] == [("NY", 4, 6, "LOC")]


def test_what_cannot_give_entities_is_refused(model, folder):
    with pytest.raises(pycrfpp.ModelError, match="reads 2 columns"):
        pycrfpp.train("template", "train.txt").entities("a")
    with pytest.raises(pycrfpp.ModelError, match="mark no spans"):
        pycrfpp.train("words", "train.txt").entities("a")
    with pytest.raises(pycrfpp.DataError, match="must be a str, not list"):
        model.entities(["a"])
    with pytest.raises(pycrfpp.DataError, match="list of texts"):
        model.entities_many("a")


@pytest.mark.parametrize("sparse", [False, True])
def test_recall_multiplies_the_odds_of_each_span(sparse):
    plain = pycrfpp.train("words", make_examples(10), sparse=sparse)
    trained = pycrfpp.train("words", make_examples(10), sparse=sparse, recall=1.5)
    for moved in (plain.with_recall(1).with_recall(0.5), trained):
        two, none = (
            moved.log_probability(list("abc"), each) - plain.log_probability(list("abc"), each)
            for each in (["B-PER", "I-PER", "B-LOC"], ["O"] * 3)
        )
        assert two - none == pytest.approx(3, abs=1e-4)


def test_exports_are_read_with_every_span(folder):
    values = [
        {"text": "Non-EU St Ives. Town", "label": [[4, 6, "ORG"], [6, 20, "LOC"]]},
        {"text": "iPhone", "spans": [{"start": 1, "end": 4, "label": "X"}], "answer": "accept"},
        {"text": "no", "spans": [{"start": 0, "end": 9, "label": "X"}], "answer": "reject"},
        {"text": "no", "answer": "ignore"},
        {"text": "Ann", "entities": [{"start_offset": 0, "end_offset": 3, "label": "PER "}]},
        {"text": "Yes. None", "tokens": [{"text": "Yes", "start": 0, "end": 3}]},
        {"text": ""},
    ]
    sequences, labels = pycrfpp.read(write_lines("a.jsonl", values), layout="spans")
    assert [" ".join(row[0] for row in rows) for rows in sequences] == [
        *("Non - EU St Ives . Town", "i Pho ne", "Ann", "Yes . None")
    ]
    assert list(map(" ".join, labels)) == [
        *("O O B-ORG B-LOC I-LOC I-LOC I-LOC", "O B-X O", "B-PER", "O O O")
    ]
    models = pycrfpp.train("words", "a.jsonl", layout="spans"), pycrfpp.train("words", values)
    assert np.array_equal(*(model.parameters.weights.values for model in models))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"text": "abc", "label": [[0, 2, "A"], [1, 3, "B"]]}, "'ab' .* and 'bc' .* overlap"),
        ({"text": "abc", "label": [[0, 4, "A"]]}, "not within"),
        ({"text": "a  c", "label": [[1, 3, "A"]]}, "only space"),
        ({"text": "abc", "label": ["A"]}, "not a span"),
        ({"text": "abc", "marks": [[0, 1, "A"]]}, "--label marks"),
        ({"text": "abc", "label": [[0, 1, "A"]], "spans": [[1, 2, "A"]]}, "Choose with --label"),
        ({"text": "abc", "spans": [{"start": 0, "end": 1, "label": "A", "text": "b"}]}, "UTF-16"),
        ({"body": "abc"}, "key 'text'"),
    ],
)
def test_a_bad_example_is_an_error_with_its_line(folder, value, message):
    write_lines("a.jsonl", [{"text": "fine", "label": [[0, 4, "A"]]}, value])
    with pytest.raises(pycrfpp.DataError, match=f"a.jsonl:2: .*{message}"):
        pycrfpp.train("words", "a.jsonl", layout="spans")


def test_scoring_does_not_give_the_model_the_gold_boundaries(model):
    scores = pycrfpp.evaluate(model, [("They flew to Oslofjord at dawn.", [(13, 17, "LOC")])])
    assert (scores.spans.right, scores.spans.predicted, scores.spans.gold) == (0, 1, 1)


def test_published_exports(real_data):
    for name in ("prodigy", "doccano"):
        path = real_data / "layouts" / "published" / f"{name}.jsonl"
        values = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        kept = [value for value in values if value.get("answer", "accept") == "accept"]
        count = sum(len(value.get("spans") or value.get("label") or ()) for value in kept)
        labels = pycrfpp.read(path, layout="spans")[1]
        assert sum(label.startswith("B-") for some in labels for label in some) == count > 0


class Shown(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.marks = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.texts += [""] * (tag == "p")
        if "data-label" in (attributes := dict(attributes)):
            self.marks.append((attributes.get("class"), attributes["data-label"]))

    def handle_data(self, data):
        if self.texts and self.lasttag != "style":
            self.texts[-1] += data


def test_a_page_keeps_text_as_text_and_marks_mistakes(model):
    text, kind = '<script>a("&amp;")</script> b', '"><img src=x>'
    passage = Passage(
        text, [(0, 8, kind, 0.5), (28, 29, "B", None)], [(4, 12, kind), (28, 29, "B")]
    )
    shown = Shown(Page([passage])._repr_html_())
    assert shown.tags == {"style", "div", "header", "span", "mark", "label", "input", "p"}
    assert shown.texts[0].strip() == text
    assert shown.marks == [("wrong", f"{kind} 50%"), ("missed", kind), (None, "B")]
    assert len(Shown(model.entities(TEXT)._repr_html_()).marks) == 2
    rows = [["They", "O"], ["flew", "B-PER"], ["to", "O"], ["Oslo", "B-LOC"]]
    shown = Shown(pycrfpp.highlight(model, [rows])._repr_html_())
    assert shown.marks == [("missed", "PER"), (None, "LOC")]


def test_the_commands(model, folder):
    model.save("m.crf")
    Path("a.txt").write_bytes(TEXT.encode("utf-16"))
    words = "pycrfpp", "entities", "-m", "m.crf"
    run(*words, "--encoding", "utf-16", "--html", "a.html", "-o", "a.jsonl", "a.txt")
    answer = json.loads(Path("a.jsonl").read_bytes())
    assert answer["entities"] == [entity._asdict() for entity in model.entities(answer["text"])]
    assert len(Shown(Path("a.html").read_text("utf-8")).marks) == 2
    lines = run(*words, "--lines", stdin=TEXT.encode()).stdout.splitlines()
    assert [len(json.loads(line)["entities"]) for line in lines] == [1, 1]
    echoed = run(*words, "--layout", "spans", stdin=b'{"id": 7, "text": "\\ud83d"}').stdout
    assert json.loads(echoed) == {"id": 7, "text": "\ud83d", "entities": []}
    scoring = "pycrfpp", "eval", "-m", "m.crf", "--layout", "spans", "--json", "a.jsonl", "--html"
    assert json.loads(run(*scoring, "a.html").stdout)["spans"]["right"] == 2
    assert b"no .html file" in run(*scoring, "a.txt", check=False).stderr
    run("pycrfpp", "eval", "--html", "a.html", stdin=b"to O O\nOslo B-LOC B-PER\n")
    assert Shown(Path("a.html").read_text()).marks == [("missed", "LOC"), ("wrong", "PER")]


def test_a_saved_spacy_pipeline_loads_by_the_entry_point(model, folder):
    spacy = pytest.importorskip("spacy")
    pytest.importorskip("pycrfpp.spacy")
    model.save("m.crf")
    nlp = spacy.blank("xx")
    nlp.add_pipe("pycrfpp", config={"model": "m.crf"})
    for doc in (nlp(TEXT), *nlp.pipe([TEXT])):
        found = [(e.text, e.start_char, e.end_char, e.label_, e._.probability) for e in doc.ents]
        assert found == model.entities(TEXT)
    nlp.to_disk("pipeline")
    os.remove("m.crf")
    # A checkout need not be installed, so declare its entry point as an installer would.
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    target = project["project"]["entry-points"]["spacy_factories"]["pycrfpp"]
    (info := Path("declared-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: declared\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[spacy_factories]\npycrfpp = {target}\n")
    code = "import spacy; print(spacy.load('pipeline')('They flew to Oslo at dawn.').ents)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"(Oslo,)"
