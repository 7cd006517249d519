"""CRF++'s two model formats, and the commands that convert and merge models."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Model, ModelError, OptionError, Template, formats
from pycrfpp.analysis.merging import merge
from pycrfpp.commands import crf_test
from pycrfpp.formats import _lines, _trie, crfpp_binary
from pycrfpp.parameters.weights import Weights
from pycrfpp.support import threads
from pycrfpp.text.strings import Strings
from tests.helpers import TEMPLATE, make_corpus, random_model, run
from tests.reference import Reference

CORPUS = make_corpus(20)
WITH_EDGES = TEMPLATE + "B1:%x[0,1]\n"
MODEL = random_model(WITH_EDGES, CORPUS, 3)


def by_name(model):
    named = Reference(model)
    states = {name: named.states[number].tolist() for name, number in named.state_ids.items()}
    return states | {name: named.edges[number].tolist() for name, number in named.edge_ids.items()}


def changed(model, **changes):
    return Model(replace(model.parameters, **changes))


def saved(tmp_path, name, model=MODEL):
    model.save(tmp_path / name, name)
    return tmp_path / name


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text"])
@pytest.mark.parametrize("template", [WITH_EDGES, "U:%x[0,0]", "B", "U a b:%x[0,0]\nB # comment"])
def test_a_model_comes_back_the_same(tmp_path, name, template):
    model = random_model(template, CORPUS, 3)
    loaded = pycrfpp.load(saved(tmp_path, name, model))
    assert (loaded.labels, loaded.template) == (model.labels, model.template)
    assert by_name(loaded) == by_name(model)


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text"])
def test_a_model_with_no_feature_left(tmp_path, name):
    zeros = Weights.of(np.zeros_like(MODEL.parameters.weights.matrix()))
    empty = Model(changed(MODEL, weights=zeros).parameters.without_zeros())
    assert pycrfpp.load(saved(tmp_path, name, empty)).tag(CORPUS[0]) == ["L0"] * len(CORPUS[0])


def walk(units, name):
    """Look a name up as the format's description says."""
    base = units[0][0]
    for byte in name:
        next_base, check = units[base + byte + 1]
        assert check == base
        base = next_base
    assert units[base][1] == base
    return -1 - units[base][0]


NAME = st.tuples(
    st.sampled_from([b"U", b"B", b"U" + b"long prefix " * 5]),
    st.lists(st.sampled_from([b"\x01", b"a", b"bcdefgh", b"\xff"])).map(b"".join),
).map(b"".join)


@given(st.lists(NAME, unique=True, max_size=80))
def test_the_trie_holds_exactly_its_names(names):
    units = _trie.build([(Strings.of(names), np.arange(len(names), dtype=np.int32))])
    assert [walk(units.tolist(), name) for name in names] == list(range(len(names)))
    assert [names[number] for number in _trie.sorted_order(Strings.of(names))] == sorted(names)
    for kind, listed in zip((b"U", b"B"), crfpp_binary._list_trie(units), strict=True):
        expected = {name: number for number, name in enumerate(names) if name.startswith(kind)}
        assert dict(zip(listed.names, listed.ids.tolist(), strict=True)) == expected


def test_a_trie_that_is_listed_in_parts(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    words = np.random.default_rng(0).integers(10**9, size=60_000)
    model = random_model("U:%x[0,0]\nB:%x[0,0]", [[[str(word)] for word in words]], 1)
    assert by_name(pycrfpp.load(saved(tmp_path, "crfpp", model))) == by_name(model)


@given(st.lists(st.floats(-(2.0**49), 2.0**49, width=32) | st.floats(-1, 1, width=32)))
def test_weights_are_printed_and_parsed_as_python_does(values):
    values = [value + 0.0 for value in values]  # a zero has no sign in the file
    text = _lines.format_weights(np.array(values, np.float32))
    assert text.tobytes().decode() == "".join(f"{value:.16f}\n" for value in values)
    expected = np.array([float(line) for line in text.tobytes().split()], np.float32)
    assert _lines.parse_weights(text, 0, len(values)).tolist() == expected.tolist()


TEXT = b"""version: 100
cost-factor: 1
maxid: 8
xsize: 1

A
B

U:%x[0,0]
B

4 B
0 U:New York
2 U:b

1.5
-2e-1
0
3.0000000000000000
0.25
-0.25
.5
-1.
"""


@pytest.mark.parametrize(
    "text", [TEXT, TEXT.rstrip(), TEXT + b"\n\n", b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")]
)
def test_a_text_model_from_elsewhere(tmp_path, text):
    (tmp_path / "model").write_bytes(text)
    assert by_name(pycrfpp.load(tmp_path / "model")) == {
        b"U:New York": [1.5, np.float32(-0.2)],
        b"U:b": [0, 3],
        b"B": [[0.25, -0.25], [0.5, -1]],
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"100", b"200", "version 100 header"),
        (b"maxid: 8", b"maxid: 10", "cut short"),
        (b"maxid: 8", b"maxid: 9999999999", "cut short"),
        (b"maxid: 8", b"maxid: 6", "line 22 is past the number of weights"),
        (b"2 U:b", b"U:b", "line 14 is not an id"),
        (b"2 U:b", b"8 U:b", "outside the weights"),
        (b"2 U:b", b"1 U:b", "outside the weights"),
        (b"4 B", b"6 B", "outside the weights"),
        (b"1.5", b"1,5", "line 16 is not a weight"),
        (b"1.5", b"nan", "not a number"),
    ],
)
def test_a_damaged_text_model_is_refused(tmp_path, old, new, message):
    (tmp_path / "model").write_bytes(TEXT.replace(old, new))
    with pytest.raises(ModelError, match=message):
        pycrfpp.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text"])
def test_a_model_that_is_cut_short_is_refused(tmp_path, name):
    data = saved(tmp_path, name).read_bytes()
    for size in range(0, len(data) - 30, 331):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(ModelError):
            pycrfpp.load(tmp_path / "cut")


def test_a_trie_that_runs_in_a_circle_is_refused():
    units = np.zeros((600, 2), np.int32)
    units[0], units[5], units[9], units[12] = (1, 0), (-1, 5), (10, 5), (5, 10)
    with pytest.raises(ModelError, match="damaged"):
        crfpp_binary._list_trie(units)


def test_the_binary_header(tmp_path):
    header = struct.unpack_from("<IidII", saved(tmp_path, "crfpp").read_bytes())
    assert header == (100, 0, 1.0, MODEL.parameters.weights.matrix().size, 2)


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text"])
def test_carriage_returns_from_windows_files_change_nothing(tmp_path, name):
    old = changed(
        MODEL,
        labels=tuple(label + b"\r" for label in MODEL.parameters.labels),
        template=Template.of_model(bytes(line) + b"\r" for line in MODEL.template.lines),
        states=Strings.of(state + b"\r" for state in MODEL.parameters.states),
        edges=Strings.of(edge + b"\r" for edge in MODEL.parameters.edges),
    )
    loaded = pycrfpp.load(saved(tmp_path, name, old))
    assert loaded.labels == MODEL.labels
    assert loaded.tag_many(CORPUS) == MODEL.tag_many(CORPUS)


@pytest.mark.parametrize(
    ("model", "name", "reason"),
    [
        (random_model("U:%x[9,0]", CORPUS, 2), "crfpp", "beyond 8 rows"),
        (changed(MODEL, template=None), "crfpp", "no template"),
        (MODEL.constrained(forbid=[("L0", "L1")]), "crfpp-text", "constraints"),
        (random_model("U:%x[0,0]", [[["a\0"]]], 2), "crfpp", "holds a NUL"),
        (random_model("U:%x[0,0]", [[["a\n"]]], 2), "crfpp-text", "holds a line break"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_nothing_is_lost(tmp_path, model, name, reason):
    source, target = saved(tmp_path, "pycrfpp", model), saved(tmp_path, name)
    before = target.read_bytes()
    result = run("pycrfpp", "convert", source, target, "--format", name, check=False)
    assert (result.returncode, target.read_bytes()) == (1, before)
    assert reason in result.stderr.decode()


def test_convert_goes_round_all_formats(tmp_path):
    path = saved(tmp_path, "pycrfpp")
    for name in ("crfpp-text", "crfpp", "pycrfpp"):
        run("pycrfpp", "convert", "--format", name, path, path)
        assert formats.format_of(path) == name
    assert by_name(pycrfpp.load(path)) == by_name(MODEL)


def with_labels_rotated(model):
    """The same model, with its labels in another order."""
    order, parameters = [1, 2, 0], model.parameters
    matrix = parameters.weights.matrix()[:, order]
    edges = matrix[: parameters.first_state_row].reshape(-1, 3, 3)[:, order].reshape(-1, 3)
    weights = Weights.of(np.concatenate([edges, matrix[len(edges) :]]))
    return changed(model, labels=tuple(parameters.labels[k] for k in order), weights=weights)


@pytest.mark.parametrize("sparse", [0, 1, 3])
def test_merge_averages_by_name_whatever_the_order_of_labels(sparse):
    models = [random_model(WITH_EDGES, CORPUS[k::3], 3, seed=k) for k in range(3)]
    parts = [by_name(model) for model in models]
    models[2] = with_labels_rotated(models[2])
    models[:sparse] = [Model(model.parameters.without_zeros()) for model in models[:sparse]]
    merged = by_name(merge(models))
    assert set(merged) == set().union(*parts) > set(parts[0])
    for name, weights in merged.items():
        total = sum(np.array(part.get(name, 0.0)) for part in parts)
        np.testing.assert_allclose(weights, total / 3, atol=1e-6)


def test_merge_keeps_shared_constraints():
    first, second = (
        model.constrained(forbid=[("L0", "L1")], forbid_end=["L2"])
        for model in (MODEL, with_labels_rotated(MODEL))
    )
    assert merge([first, second]).tag_many(CORPUS) == first.tag_many(CORPUS)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (random_model(TEMPLATE, CORPUS, 3), "templates differ"),
        (random_model(WITH_EDGES, CORPUS, 4), "the label 'L3'"),
        (MODEL.constrained(forbid_start=["L0"]), "constraints differ"),
        (changed(MODEL, encoding="gbk"), "different encodings"),
    ],
)
def test_merge_refuses_models_of_different_kinds(other, reason):
    with pytest.raises(ModelError, match=reason):
        merge([changed(MODEL, encoding="utf-8"), other])


@pytest.mark.parametrize("models", [[], MODEL, ["model.crf"]])
def test_merge_needs_a_list_of_models(models):
    with pytest.raises(OptionError, match="list of one or more models"):
        merge(models)


def test_the_merge_command_never_replaces_a_model(tmp_path):
    paths = [saved(tmp_path, name) for name in ("pycrfpp", "crfpp", "crfpp-text")]
    assert b"it exists" in run("pycrfpp", "merge", *paths, check=False).stderr
    run("pycrfpp", "merge", *paths[:2], tmp_path / "mean", "--format", "crfpp")
    assert by_name(pycrfpp.load(tmp_path / "mean")) == by_name(MODEL)


@pytest.mark.parametrize("name", ["crfpp", "crfpp-text"])
def test_one_thread_holds_while_a_model_loads(tmp_path, monkeypatch, name):
    random_model(TEMPLATE, make_corpus(5), 3).save(tmp_path / "model", name)
    (tmp_path / "data").write_text("w1 c1\n")
    asked = []
    monkeypatch.setattr(threads, "thread_count", lambda count: asked.append(count) or 1)
    assert crf_test.main(["-p1", "-m", str(tmp_path / "model"), str(tmp_path / "data")]) == 0
    assert len(asked) > 1
    assert set(asked) == {1}
