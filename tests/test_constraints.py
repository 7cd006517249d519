"""Constraints and pinned labels, against the enumeration of all labellings."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp.support.labels import permitted_by
from tests.helpers import TEMPLATE, as_text, make_corpus, random_model, run
from tests.reference import Reference

CORPUS = make_corpus(12, longest=5)
TEMPLATES = [TEMPLATE, TEMPLATE + "B1:%x[0,1]\n", "U0:%x[0,0]\n"]
LABELS = ["L0", "L1", "L2"]
label = st.sampled_from(LABELS)


def enumerated(model, rows, is_allowed):
    """Return the log-probability of each labelling that is allowed."""
    reference = Reference(model)
    if reference.edge_ids:
        scores = reference.labellings(rows)
    else:
        node, _ = reference.scores(rows)
        every = itertools.product(range(len(model.labels)), repeat=len(rows))
        scores = {labels: node[range(len(rows)), labels].sum() for labels in every}
    named = {tuple(model.labels[n] for n in labels): score for labels, score in scores.items()}
    kept = {labels: score for labels, score in named.items() if is_allowed(labels)}
    total = np.logaddexp.reduce(list(kept.values()))
    return {labels: score - total for labels, score in kept.items()}


@pytest.mark.parametrize("scale", [1, 40])
@pytest.mark.parametrize("template", TEMPLATES, ids=["shared", "input edges", "no edges"])
@given(
    rows=st.sampled_from(CORPUS),
    forbid=st.sets(st.tuples(label, label), max_size=5),
    starts=st.sets(label, max_size=2),
    ends=st.sets(label, max_size=2),
    pins=st.lists(st.none() | st.sets(label, min_size=1), min_size=5, max_size=5),
)
def test_every_decoder_respects_constraints_exactly(
    kernel, template, scale, rows, forbid, starts, ends, pins
):
    free = random_model(template, CORPUS, 3, scale)
    model = free.constrained(forbid=forbid, forbid_start=starts, forbid_end=ends)
    pins = pins[: len(rows)]

    def is_allowed(labels):
        return (
            not forbid & set(itertools.pairwise(labels))
            and labels[0] not in starts
            and labels[-1] not in ends
            and all(pin is None or chosen in pin for chosen, pin in zip(labels, pins, strict=True))
        )

    logs = enumerated(free, rows, is_allowed)
    if not logs:
        for call in (model.tag, model.marginals, lambda *a, **k: model.nbest(*a, 3, **k)):
            with pytest.raises(pycrfpp.DataError, match="no labelling meets the constraints"):
                call(rows, allowed=pins)
        return
    slack = 2e-5 * scale
    best = tuple(model.tag(rows, allowed=pins))
    assert logs[best] == pytest.approx(max(logs.values()), abs=slack)

    marginals = np.zeros((len(rows), 3))
    for labels, log in logs.items():
        marginals[range(len(rows)), list(map(LABELS.index, labels))] += np.exp(log)
    np.testing.assert_allclose(model.marginals(rows, allowed=pins), marginals, atol=slack)

    def expected_right(labels):
        return marginals[range(len(rows)), list(map(LABELS.index, labels))].sum()

    by_marginal = tuple(model.tag(rows, allowed=pins, by="marginal"))
    assert by_marginal in logs
    assert expected_right(by_marginal) == pytest.approx(max(map(expected_right, logs)), abs=slack)

    ranked = model.nbest(rows, 3**5 + 1, allowed=pins)
    assert sorted(tuple(labels) for labels, _ in ranked) == sorted(logs)
    in_order = sorted(logs.values(), reverse=True)
    assert [logs[tuple(labels)] for labels, _ in ranked] == pytest.approx(in_order, abs=5 * slack)
    assert [share for _, share in ranked] == pytest.approx(np.exp(in_order), abs=slack)

    for labels in itertools.islice(itertools.product(LABELS, repeat=len(rows)), 0, None, 17):
        found = model.log_probability(rows, labels, allowed=pins)
        assert found == pytest.approx(logs.get(labels, -np.inf), abs=10 * slack)


@pytest.mark.parametrize("labels", [9, 40, 150])
def test_many_labels_and_a_single_way_through(kernel, labels):
    model = random_model(TEMPLATE, CORPUS, labels, scale=3)
    names = model.labels
    ring = set(zip(names, names[1:] + names[:1], strict=True))
    model = model.constrained(
        forbid=set(itertools.product(names, names)) - ring, forbid_start=names[1:]
    )
    rows = list(itertools.chain(*CORPUS)) * 10
    way = np.arange(len(rows)) % labels
    assert model.tag(rows) == [names[number] for number in way]
    np.testing.assert_allclose(model.marginals(rows), np.eye(labels)[way], atol=1e-4)
    assert [share for _, share in model.nbest(rows, 3)] == pytest.approx([1], abs=1e-3)


def test_the_outside_label_may_have_another_name():
    usual = permitted_by(["B-x", "I-x", "O"], "BIO")
    assert (permitted_by(["B-x", "I-x", "OTHER"], "BIO") == usual).all()


@pytest.mark.parametrize("labels", [["NN", "VB"], ["B-x", "E-x"], ["B-x", "O", "MISC"]])
def test_labels_of_another_scheme_are_refused(labels):
    with pytest.raises(pycrfpp.OptionError, match="is not in the BIO scheme"):
        permitted_by(labels, "BIO")


@pytest.fixture(scope="module")
def model():
    return random_model(TEMPLATE, CORPUS, 3)


def test_constraints_add_up_and_stay_with_the_model(model, tmp_path):
    strict = model.constrained(forbid_start=["L0"]).constrained(forbid_start="L1")
    strict.save(tmp_path / "strict")
    for copy in (strict, pycrfpp.load(tmp_path / "strict"), pickle.loads(pickle.dumps(strict))):
        assert {labels[0] for labels in copy.tag_many(CORPUS)} == {"L2"}
    assert {labels[0] for labels in model.tag_many(CORPUS)} != {"L2"}
    with pytest.raises(pycrfpp.ModelError, match="constraint"):
        strict.save(tmp_path / "other", "crfpp")


def test_pins_by_position_and_for_many_sequences(model):
    pins = [None if number % 2 else {-1: "L1"} for number in range(len(CORPUS))]
    one_by_one = [model.tag(rows, allowed=pin) for rows, pin in zip(CORPUS, pins, strict=True)]
    assert model.tag_many(CORPUS, allowed=pins) == one_by_one
    assert {labels[-1] for labels in one_by_one[::2]} == {"L1"}
    with pytest.raises(pycrfpp.DataError, match="sequence 1: no labelling"):
        model.tag_many(CORPUS[:2], allowed=[None, {0: []}])


@pytest.mark.parametrize(
    ("allowed", "message"),
    [
        ({2: "L0"}, "position 2, but there are 2 tokens"),
        ({"0": "L0"}, "position '0'"),
        ({0: "L9"}, "'L9' is not a label"),
        ({0: 1}, "1 is not a label"),
        (["L0"], "1 entries for 2 tokens"),
        ("L0", "a dict by position"),
        (3, "a dict by position"),
    ],
)
def test_bad_pins(model, allowed, message):
    with pytest.raises(pycrfpp.DataError, match=message):
        model.tag([["w1", "c1"]] * 2, allowed=allowed)


@pytest.mark.parametrize("forbid", [("L0", "L1"), [3], [("L0",)]])
def test_forbid_takes_pairs(model, forbid):
    with pytest.raises(pycrfpp.OptionError, match="pairs"):
        model.constrained(forbid=forbid)


def test_training_with_a_scheme():
    data = [[["a", "B-x"], ["b", "I-x"], ["c", "O"]]] * 5
    template = pycrfpp.Template("U:%x[0,0]")
    assert pycrfpp.train(template, data).tag(["c", "b"]) == ["O", "I-x"]
    labels = pycrfpp.train(template, data, scheme="BIO").tag(["c", "b"])
    assert pycrfpp.spans(labels, "BIO", strict=True) == pycrfpp.spans(labels) != []
    with pytest.warns(pycrfpp.Notice, match="2 of the training labels break the BIO scheme"):
        pycrfpp.train(template, [*data, [["b", "I-x"], ["c", "O"], ["b", "I-x"]]], scheme="BIO")


def last_columns(output):
    sequences = output.decode().strip().split("\n\n")
    return [[line.split("\t")[-1] for line in lines.split("\n")] for lines in sequences]


@pytest.mark.parametrize("by", ["path", "marginal"])
def test_the_commands(model, tmp_path, by):
    free, strict = tmp_path / "free", tmp_path / "strict"
    model.save(free)
    run("pycrfpp", "constrain", free, strict, "--forbid", "L0", "L0", "--forbid-end", "L0")
    cells, pins = ["?", "L0|L1", "?", "L2", "?"], [None, ["L0", "L1"], None, "L2", None]
    marked = [[[*row[:2], cell] for row, cell in zip(rows, cells, strict=False)] for rows in CORPUS]
    output = run(
        "pycrfpp", "tag", "-m", strict, "--pinned", "--unknown", "?", "--either", "|", "--by", by,
        stdin=as_text(marked).encode(),
    ).stdout  # fmt: skip
    same = model.constrained(forbid=[("L0", "L0")], forbid_end=["L0"])
    assert last_columns(output) == [same.tag(r, allowed=pins[: len(r)], by=by) for r in CORPUS]


def test_the_commands_say_where_constraints_fail(model, tmp_path):
    path = tmp_path / "model"
    model.constrained(forbid_end=["L0"]).save(path)
    for last, message in ((b"L0", b":3: no labelling meets"), (b"L7", b":3: 'L7' is not a label")):
        text = b"w1 c1 L1\n\nw1 c1 " + last
        result = run("pycrfpp", "tag", "-m", path, "--pinned", stdin=text, check=False)
        assert result.returncode == 1
        assert message in result.stderr
    assert b"nothing to forbid" in run("pycrfpp", "constrain", path, path, check=False).stderr
