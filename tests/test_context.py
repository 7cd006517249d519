"""The macros that read documents, lexicons, clusters and counts, and the template `entities`."""

import pickle
import subprocess
from itertools import chain

import numpy as np
import pytest

import CRFPP
import pycrfpp
from pycrfpp import Documents, Template
from pycrfpp.context.lists import with_lists
from pycrfpp.features.chunks import Chunk
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.inference.tagging import reader_for
from pycrfpp.support.arrays import arange
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.folds import folds_of
from pycrfpp.training.options import Options
from pycrfpp.training.train import Inputs
from tests.entity_data import as_columns, as_documents, make_examples
from tests.helpers import command, run

TRAIN, TEST = as_documents(make_examples(120)), as_documents(make_examples(30, seed=1))
LISTS = {"lexicons": {"cities": ["New York"]}, "clusters": {"flew": "010", "rained": "011"}}


@pytest.fixture(scope="module")
def model():
    return pycrfpp.train("entities", Documents(TRAIN), threads=1, **LISTS)


def features(lines, text, documents=None, lexicons=None, clusters=None):
    """Return each token's features. The text has "|" between its sequences."""
    template = with_lists(Template(lines), lexicons, clusters, None)
    chunk = Chunk([part.split() for part in text.split("|")])
    chunk.documents = None if documents is None else np.array(documents)
    states = Featurizer(template, None).of_chunk(chunk).states
    names = [name.decode() for name in states.spell(arange(len(states.keys)))]
    return [" ".join(names[a:b]) for a, b in zip(states.offsets, states.offsets[1:], strict=False)]


def test_capital_and_ngram():
    found = features("U0:%x[0,0]\nU1:%capital[0,0]%ngram[0,0,3]/%x[1,0]", "Éric va 京都市")
    assert found == ["U0:Éric U1:éri/va U1:ric/va", "U0:va", "U0:京都市 U1:京都市/_B+1"]


def test_elsewhere_reads_the_other_occurrences_in_the_document():
    text, line = "Bush spoke | a bush | Mr BUSH | Mr Bush | x Bush", "U:%elsewhere[0,0]%x[-1,0]"
    found = features(line, text, [0, 4])
    assert (found[0], found[3], found[5], found[9]) == ("U:a U:Mr", "", "U:a U:Mr U:_B-1", "")
    assert features(line + "%capital[0,0]", text, [0, 4])[0] == "U:Mr"
    assert not any(features(line, text))
    many = " ".join(f"w{number} Ann" for number in range(100))
    assert set(features(line, many)[101].split()) == {f"U:w{n}" for n in range(46, 55) if n != 50}


def test_elsewhere_can_compare_only_the_first_letters():
    text = "a Annas b | c ANNA | Bob d | e annan"
    found = features("U:%elsewhere[0,0,4]%x[-1,0]", text, [0])
    assert (found[1], found[4], found[5]) == ("U:c U:e", "U:a U:e", "")
    assert features("U:%elsewhere[0,0,0]-%capital[0,0]%x[0,0]", text, [0])[4] == "U:-Annas U:-Bob"


def test_known_gives_the_type_in_other_documents():
    def document(*cells):
        return [[cell.split("/") for cell in cells]]

    data = [document("Ann/B-PER", "Oslo/B-LOC", "Rome/B-LOC", "Rome/B-LOC")]
    data += [document("ann/O", "Oslo/B-LOC", "Eve/?")] + [document("x/B-PER", "ANN/I-PER")] * 2
    model = pycrfpp.train(Template("U%x[0,0]=%known[0,0]"), Documents(data), unknown="?")
    assert {name.decode()[1:] for name in model.parameters.states} == {
        *("Ann=PER:mostly:many", "ann=PER:always:many", "ANN=PER:mostly:many"),
        *("Oslo=LOC:always:few", "x=PER:always:few", "Rome=", "Eve="),
    }
    states = model.predictor.featurizer.of_chunk(Chunk([["rome", "Eve"]])).states
    assert list(states.spell(arange(2))) == [b"Urome=LOC:always:few", b"UEve="]
    other = pycrfpp.train(
        model.template, [[["Eve", "B-PER"], ["Rome", "O"], ["a", "I-PER"]]] + data[0]
    )
    states = pycrfpp.merge([model, other]).predictor.featurizer.of_chunk(Chunk([["Rome", "Eve"]]))
    assert list(states.states.spell(arange(2))) == [b"URome=LOC:always:few", b"UEve=PER:always:few"]


def test_values_that_are_kept_between_calls_change_nothing(model):
    words = ["They", "flew", "to", "New", "York", "with", "Yorkie", "."]
    before = model.marginals(words), model.tag(words)
    model.tag([f"Word{number}" for number in range(40_000)])  # too many to keep
    assert np.array_equal(model.marginals(words), before[0])
    assert model.tag(words) == before[1] == model.tag_many([words])[0]


@pytest.mark.parametrize(("first", "second"), [("B-PER", "I-PER"), ("I-PER", "I-PER")])
def test_training_runs_sentences_together_only_if_their_spans_stay_apart(first, second):
    names = [[["Ann", first], ["Lee", second]], [["Bob", first], ["Ray", second]]]
    data = Documents([[*names, [["It", "O"], ["rained", "O"], [".", "O"]]]] * 40)
    model = pycrfpp.train("entities", data, threads=1)
    assert model.training["sequences"] == 120
    assert (b"U07:lee/bob" in set(model.parameters.states)) == (first == "B-PER")
    if first == "B-PER":
        assert [e.text for e in model.entities("Ann Lee Bob Ray It rained.")] == [
            "Ann Lee",
            "Bob Ray",
        ]


@pytest.mark.parametrize("distance", [1, 7])
def test_sentences_without_marks_are_run_together_if_they_are_running_text(distance, monkeypatch):
    data = [[[f"A{n}", "B-PER"], ["met", "O"], [f"A{n + distance}", "B-PER"]] for n in range(60)]
    model = pycrfpp.train("entities", data, threads=1)
    assert (b"U07:a1/a1" in set(model.parameters.states)) == (distance == 1)
    for module in ("features.chunks", "context.learning"):
        monkeypatch.setattr(f"pycrfpp.{module}.CHUNK_TOKENS", 10)
    other = pycrfpp.train("entities", iter(data), threads=2)
    assert list(other.parameters.states) == list(model.parameters.states)
    assert np.array_equal(other.parameters.weights.values, model.parameters.weights.values)


def test_bytes_that_are_not_utf8_are_reported_with_their_line(folder):
    (folder / "latin.txt").write_bytes(b"in O\n\nin O\nLi\xe8ge B-LOC\n")
    with pytest.warns(UserWarning, match="latin.txt:4: .* is not UTF-8, so the template"):
        pycrfpp.train("entities", "latin.txt")


def test_a_warm_start_keeps_its_lists_unless_others_are_given(model):
    kept = pycrfpp.train("entities", Documents(TRAIN), warm_start=model, max_iterations=50)
    assert kept.template.resources.shares_lists(model.template.resources)
    new = pycrfpp.train("entities", TRAIN[0], warm_start=model, lexicons={"other": ["Oslo"]})
    assert list(new.template.resources.lexicons.titles) == [b"other"]
    assert list(new.template.resources.clusters.words) == [b"flew", b"rained"]
    assert pycrfpp.train("words", TRAIN[0], warm_start=model).template.resources is None


def test_lexicons_match_names_however_they_are_split():
    lexicons = {"a": ["new york", "York", "L'Express", "Toby", "北京"], "b": ["New York Times"]}
    text = "NEW York Times | new | york L ' Express to by 北 京"
    assert features("U%lexicon[0,0]", text, None, lexicons) == [
        *("Ua:B Ub:B", "Ua:S Ua:E Ub:I", "Ub:E", "UO"),
        *("Ua:S", "Ua:B", "Ua:I", "Ua:E", "UO", "UO", "Ua:B", "Ua:E"),
    ]
    assert features('U%lexicon[1,0,"b"]', "in New York Times", None, lexicons) == [
        *("UB", "UI", "UE", "U_B+1")
    ]


def test_clusters_give_prefixes_and_fall_back_on_lower_case():
    clusters = {"us": "0011", "US": "1100", "it": "0"}
    found = features("U%cluster[0,0,2]/%cluster[0,0]", "US Us it x", None, None, clusters)
    assert found == ["U11/1100", "U00/0011", "U0/0", "U/"]


def test_seen_leaves_out_the_token_itself_in_training():
    rows = [[["a", "X"]] * 3 + [["b", "Y"], ["A", "Y"], ["C", "Y"]]]
    model = pycrfpp.train(Template("U%x[0,0]:%seen[0,0]"), rows)
    assert set(model.parameters.states) == {b"Ua:2", b"Ub:0", b"UA:2", b"UC:0"}
    states = model.predictor.featurizer.of_chunk(Chunk([["b"]])).states
    assert list(states.spell(arange(1))) == [b"Ub:1"]


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        ("B:%cluster[0,0]", {}, "for U lines only"),
        ("U:%capital[1,0]", {}, "row must be 0"),
        ("U:%cluster[0,0,4]", {}, "needs --clusters"),
        ("U:%lexicon[0,0]", {}, "needs --lexicon"),
        ('U:%lexicon[0,0,"b"]', {"lexicons": {"a": ["x"]}}, "needs --lexicon b=FILE"),
        ("U:%lexicon[0,0]", {"lexicons": {"a": [" "]}}, "has no names"),
        ("U:%lexicon[0,0]", {"lexicons": ["a"]}, "must be a dict"),
        ("U:%x[0,0]", {"clusters": {"a": "0"}}, "no %cluster macro"),
        ("U:%cluster[0,0]", {"clusters": "train.txt"}, "train.txt:1: .* bit string"),
        ("U:%x[0,0]", {"softmax_margin": 1}, "labels that mark spans"),
    ],
)
def test_refusals(folder, template, options, message):
    with pytest.raises(pycrfpp.Error, match=message):
        pycrfpp.train(Template(template), "train.txt", **options)


def test_documents_decide_what_sentences_cannot(model):
    assert pycrfpp.evaluate(model, Documents(TEST)).spans.f1 > 0.97
    assert 0.6 < pycrfpp.evaluate(model, list(chain(*TEST))).spans.f1 < 0.9


def test_a_model_trained_without_documents_does_not_read_them():
    model = pycrfpp.train("entities", list(chain(*TRAIN)), threads=1)
    apart, together = (model.marginals_many(each) for each in (chain(*TEST), Documents(TEST)))
    assert np.allclose(np.concatenate(apart), np.concatenate(together), atol=1e-6)


def test_files_give_the_same_model_and_labels_as_documents_in_memory(model, folder):
    (folder / "news.txt").write_text(as_columns(TRAIN), "utf-8")
    (folder / "cities.txt").write_bytes(b"\xef\xbb\xbfNew  York\r\n\r\n")
    (folder / "paths").write_text("010\tflew\t7\n011\trained\t2\n")
    lists = "--lexicon", "cities=cities.txt", "--clusters", "paths"
    run("pycrfpp", "train", "-q", *lists, "entities", "news.txt", "news.crf")
    assert np.array_equal(
        pycrfpp.load("news.crf").parameters.weights.values, model.parameters.weights.values
    )
    text = as_columns(TEST).encode()
    (folder / "test.txt").write_bytes(text)

    def tagged(*words, stdin=b""):
        lines = run("pycrfpp", "tag", "-m", "news.crf", *words, stdin=stdin).stdout.splitlines()
        return [line.split()[-1].decode() for line in lines if line and b"DOCSTART" not in line]

    together = list(chain(*model.tag_many(Documents(TEST))))
    apart = list(chain(*model.tag_many(chain(*TEST))))
    assert together != apart
    assert tagged("test.txt") == tagged("--documents", stdin=text) == together
    assert tagged(stdin=text) == apart


@pytest.mark.parametrize("mark", ["-DOCSTART- O\n\n", "-DOCSTART- O\n", "# newdoc id = 1\n"])
@pytest.mark.parametrize("size", [90, 700])
def test_chunks_hold_whole_documents(model, folder, mark, size):
    text = as_columns(TEST[:1], "") + as_columns(TEST[1:], mark)
    (folder / "test.txt").write_text(text, "utf-8")
    reader = reader_for(model, ["test.txt"], Dialect(), "gold")
    reader.chunk_bytes, lengths, pieces = size, [], list(reader.pieces())
    for table in (piece.table for piece in pieces if piece.table.document_ends is not None):
        lengths += np.diff(table.document_ends, append=len(table.sequences) - 1).tolist()
    assert [length for length in lengths if length] == [len(each) for each in TEST[1:]]
    assert b"".join(piece.chunk.text for piece in pieces).decode() == text
    assert (
        pieces[-1].table.where(pieces[-1].table.tokens - 1) == f"test.txt:{text.count(chr(10)) - 1}"
    )


def test_a_pipe_is_answered_within_a_document(model, folder):
    model.save("news.crf")
    words = [command("pycrfpp"), "tag", "-m", "news.crf"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"-DOCSTART-\n\nin\nOslo\n\n")
        process.stdin.flush()
        assert any(line.startswith(b"Oslo\t") for line in process.stdout)
        process.stdin.close()


def test_every_way_to_tag_sees_the_context_lines(model, folder):
    words = ["They", "flew", "to", "New", "York", "with", "York", "."]
    featurizer, predictor = model.predictor.featurizer, model.predictor
    named = predictor.decode(predictor.encode(featurizer.of_chunk(Chunk([words]))), marginals=True)
    assert np.allclose(model.marginals(words), named.marginals, atol=1e-5)
    assert model.tag(words) == [model.labels[number] for number in named.labels[0]]
    model.save("news.crf")
    tagger = CRFPP.Tagger("-m news.crf -v 2")
    for word in words:
        tagger.add(word)
    tagger.parse()
    assert tagger.prob() == pytest.approx(model.nbest(words, 1)[0][1], abs=1e-5)


def test_the_resources_stay_with_the_model(model, folder):
    words = ["It", "rained", "in", "New", "York"]
    model.save("news.crf")
    for other in (
        pycrfpp.load("news.crf"),
        pycrfpp.load("news.crf", mmap=True),
        pickle.loads(pickle.dumps(model)),
        pycrfpp.merge([model, model]),
        model.constrained("BIO"),
    ):
        assert np.allclose(other.marginals(words), model.marginals(words), atol=1e-6)
    pycrfpp.prune(model).save("small.crf")
    for template in (
        pycrfpp.load("small.crf").template,
        pickle.loads(pickle.dumps(model.template)),
    ):
        assert template.for_entities
        assert template.resources.shares_lists(model.template.resources)
        assert list(template.resources.counts.words) == list(model.template.resources.counts.words)
    for format in ("crfpp", "crfpp-text", "wapiti", "crfsuite"):
        with pytest.raises(pycrfpp.Error):
            pycrfpp.train("entities", TRAIN[0], scheme="none").save("other", format)
    with pytest.raises(pycrfpp.ModelError, match="lexicons or clusters differ"):
        pycrfpp.merge([model, pycrfpp.train("entities", Documents(TRAIN))])


def test_output_is_well_formed(model):
    assert model.log_probability(["a", "B"], ["O", "I-PER"]) == -np.inf


def test_the_margin_is_the_softmax_margin_loss():
    rows = [[["a", "B-X"]]] * 3 + [[["a", "O"]]] * 7
    for solver in ("auto", "lbfgs"):
        options = {"softmax_margin": 1, "c": 1e4, "tolerance": 1e-7, "solver": solver}
        model = pycrfpp.train(Template("U%x[0,0]"), rows, **options)
        entity, outside = np.log(model.marginals(["a"])[0]) * 2.25  # which divided the weights
        lead = entity - outside
        # At the minimum, the slopes of 3 log(1 + e^(7 - lead)) and 7 log(1 + e^(2 + lead)) cancel.
        assert 3 / (1 + np.exp(lead - 7)) == pytest.approx(7 / (1 + np.exp(-lead - 2)), rel=0.01)


@pytest.mark.parametrize(("outside", "scale"), [(1, 0.4), (8, 0.5), (99, 1.25)])
def test_the_default_costs_rise_as_entities_get_rarer(outside, scale):
    rows, template = [[["a", "B-X"]] + [["b", "O"]] * outside] * 3, Template("#!entities\nU%x[0,0]")
    default, given = (pycrfpp.train(template, rows, softmax_margin=each) for each in (None, scale))
    assert np.array_equal(default.marginals(["a"]), given.marginals(["a"]))


def test_held_out_data_is_scored_without_costs():
    tuning = pycrfpp.tune("entities", Documents(TRAIN), candidates=[1], folds=2, threads=1)
    assert tuning.f1s[1] > 0.85


def test_cross_validation_knows_no_held_out_label():
    # A word and its label occur in one fold only, though in several documents.
    data = [[[f"w{n // 20}", "XY"[n // 20 % 2]]] for n in range(80)]
    documents, template = Documents([each] for each in data), Template("U%known[0,0]")
    tuning = pycrfpp.tune(template, documents, candidates=[1], folds=2, threads=1)
    assert tuning.accuracies == {1: 0.5}
    assert tuning.model.tag_many([["w0"], ["w1"]]) == [["X"], ["Y"]]


def test_a_fold_has_the_same_features_whatever_its_held_out_labels(monkeypatch):
    monkeypatch.setattr("pycrfpp.training.folds.fold_numbers", lambda *_: arange(40) // 20)

    def first_fold(label):
        data = [[["a", label if n < 20 else "XY"[n % 2]], [f"w{n % 20}", "X"]] for n in range(40)]
        data[0][0][1] = "Y"
        inputs, options = Inputs(Template("U0%known[0,0]\nU1%seen[0,0]"), iter(data)), Options()
        with Workers(1) as workers:
            rest, held = next(folds_of(inputs.read(options, workers)[0], 2, options, workers))
        return list(rest.vocabulary.states.names), [
            each.states.rows.tolist() for each in (rest.corpus, held)
        ]

    assert first_fold("X") == first_fold("Y")
