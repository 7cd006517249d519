"""Wapiti's models. PYCRFPP_WAPITI names the real program, for the tests that compare with it."""

import os
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pycrfpp
from pycrfpp import Model, ModelError, Template, TemplateError
from pycrfpp.formats import _wapiti
from tests.helpers import TEMPLATE, as_text, make_corpus, run

# Every kind of line and macro, rows beyond the markers' reach, and classes that meet UTF-8.
PATTERNS = r"""
*
U:word=%x[ 0,0]  # a comment
u:far=%x[-7,1]/%x[6,1]#another
*:class=%X[-1,0]
u:ends=%m[1,0,".?.?$"]/%M[-2,0,"^.?.?.?"]
u:tests=%t[-1,0,"\p"]%t[1,0,"^\a*$"]%T[0,0,"^...$"]%t[0,0,"é"]
b:number=%m[2,0,"-?\d*$"]
u:anchors=%x[@1,1]%x[@-2,1]
"""
WORDS = ["Élan", "élan", "ÉLAN", "盐", "a", "McCoy", "-12", "_x-1", "a_B-1", "x/y", "«", "abc"]


def wordy(seed):
    corpus = make_corpus(80, longest=12, words=len(WORDS), seed=seed)
    return [[[WORDS[int(word[1:])], *rest] for word, *rest in rows] for rows in corpus]


def model_text(patterns, labels, names, weights, header="#mdl#2#{}\n#rdr#{}/0/0\n"):
    def strings(items):
        return "".join(f"{len(item.encode())}:{item},\n" for item in items)

    text = header.format(len(weights), len(patterns)) + strings(patterns)
    text += f"#qrk#{len(labels)}\n{strings(labels)}#qrk#{len(names)}\n{strings(names)}"
    return (text + "".join(f"{index}={value}\n" for index, value in weights.items())).encode()


def fires(pattern, name, tokens):
    """Return the positions at which a pattern makes this name."""
    model = pycrfpp.load(model_text([pattern], ["no", "yes"], [name], {1: "1.0"}))
    return [at for at, label in enumerate(model.tag(tokens)) if label == "yes"]


SMALL = model_text(
    ["u:%x[0,0]", "*"],
    ["A", "B"],
    ["u:a", "*", "u:unused", "u:b"],
    {0: "0x1.8p+1", 3: "0.25", 5: "-1.5e+00", 11: "0x1p+0"},
)


@pytest.fixture(scope="module")
def wapiti():
    if not os.environ.get("PYCRFPP_WAPITI"):
        pytest.skip("PYCRFPP_WAPITI is not set")
    return Path(os.environ["PYCRFPP_WAPITI"])


def labels_from(wapiti, model, corpus):
    text = as_text([[row[:-1] for row in rows] for rows in corpus])
    output = run(wapiti, "label", "-l", "-m", model, stdin=text.encode()).stdout.decode()
    return [block.split() for block in output.strip().split("\n\n")]


def test_each_weight_reaches_its_feature_and_labels():
    parameters = pycrfpp.load(SMALL).parameters
    assert list(parameters.states) == [b"U:a", b"U*", b"U:b"]
    assert list(parameters.edges) == [b"B*"]
    assert parameters.weights.matrix().tolist() == [[0, -1.5], [0, 0], [3, 0], [0, 0.25], [0, 1]]


@pytest.mark.parametrize(
    "variant",
    [
        SMALL.replace(b"#mdl#2#", b"#mdl#").replace(b"/0/0", b"/0"),
        SMALL.replace(b"#mdl#2#", b"#mdl#0#"),
        SMALL.rstrip(),
        b"\xef\xbb\xbf" + SMALL.replace(b"\n", b"\r\n") + b"\r\n",
    ],
)
def test_older_headers_and_windows_line_ends_give_the_same_model(variant):
    tokens = ["a", "b", "c"]
    assert np.array_equal(*(pycrfpp.load(data).marginals(tokens) for data in (variant, SMALL)))


@pytest.mark.parametrize(
    ("pattern", "name", "tokens", "expected"),
    [
        ("u%x[-6,0]", "u_x-#", list("abcdefg"), [0, 1]),
        ("u%x[6,0]", "u_x+4", list("abcdefg"), [4]),
        ('u%m[-1,0,"^.."]', "u_x", ["ab", "cd"], [0]),
        ('u%t[1,0,"\\d"]', "utrue", ["a", "b", "c"], [2]),
        ("u%X[0,0]", "uÉa", ["éa", "ÉA", "Éa"], [1, 2]),
        ('u%t[0,0,"^..$"]', "utrue", ["é", "ab", "éa", "a"], [0, 1]),
        ('u%t[0,0,"\\a"]', "utrue", ["é", "盐", "éa"], [2]),
    ],
)
def test_macros_read_markers_and_bytes_as_wapitis_do(pattern, name, tokens, expected):
    assert fires(pattern, name, tokens) == expected


def test_a_tie_goes_to_the_first_label_of_the_file():
    model = pycrfpp.load(model_text(["u%x[0,0]", "b"], ["Z", "A"], ["ua", "b"], {0: 1, 1: 1}))
    assert model.tag(["a", "b", "a"]) == ["Z"] * 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SMALL.replace(b"#mdl#2", b"#mdl#1"), "MEMM"),
        (model_text([], ["A"], ["ua"], {}), "ready-made features"),
        (SMALL.replace(b"/0/0", b"/0/1"), "ready-made features"),
        (SMALL.replace(b"3:u:a,", b"4:u:a,"), "line 9 is not a length"),
        (SMALL.replace(b"0.25", b"0,25"), "line 14 is not an index"),
        (SMALL.replace(b"0.25", b"nan"), "not a number"),
        (SMALL.replace(b"11=", b"12="), "belongs to no feature"),
        (SMALL.replace(b"3=", b"0="), "out of order"),
        (SMALL + b"12=1\n", "line 17 is past"),
        (model_text(['u%m[0,0,"a?a"]'], ["A"], ["ua"], {}), "beyond the match"),
        (model_text(["u%x[010,0]"], ["A"], ["ua"], {}), "octal"),
        (model_text(["u*", "*"], ["A"], ["u*", "*"], {}), "start with u\\*"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(data, cause):
    with pytest.raises(ModelError, match=cause):
        pycrfpp.load(data)


def test_a_file_that_is_cut_anywhere_is_refused():
    for size in range(len(SMALL) - 1):
        with pytest.raises(ModelError):
            pycrfpp.load(SMALL[:size])


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False).filter(bool)))
def test_weights_are_written_exactly(values):
    indices = np.arange(len(values)) * 10**15
    text = _wapiti.format_weights(indices, np.array(values, np.float32)).tobytes().decode()
    pairs = [line.split("=") for line in text.splitlines()]
    assert [(int(i), float.fromhex(v)) for i, v in pairs] == list(zip(indices, values, strict=True))


@pytest.fixture(scope="module")
def rich():
    return pycrfpp.train(Template(PATTERNS, wapiti=True), wordy(0), threads=1)


@pytest.fixture(scope="module")
def plain():
    text = TEMPLATE + "U4:%x[-5,0]/%x[5,0]\nB1:%x[1,0]\nU5:%x[@3,0]"
    corpus = [rows for rows in wordy(0) if not any(row[0] == "_x-1" for row in rows)]
    return pycrfpp.train(Template(text), corpus, threads=1)


def test_wapitis_rules_survive_saving_and_pickling(rich, tmp_path):
    copies = [pickle.loads(pickle.dumps(rich))]
    for name in ("wapiti", "pycrfpp"):
        rich.save(tmp_path / name, name)
        copies.append(pycrfpp.load(tmp_path / name))
    for copy in copies:
        assert copy.template == rich.template == Template(str(rich.template))
        for rows in wordy(1)[:10]:
            assert np.allclose(copy.marginals(rows), rich.marginals(rows), atol=1e-5)
    assert pickle.loads(pickle.dumps(rich.template)) == rich.template


def test_markers_are_renamed_both_ways_and_tokens_are_left_alone(plain, tmp_path):
    plain.save(tmp_path / "wapiti", "wapiti")
    written = (tmp_path / "wapiti").read_bytes()
    assert b":u4:_x-#/_x+#," in written and b":u1:a_B-1," in written
    without_anchor = pycrfpp.train(Template(TEMPLATE), make_corpus(), threads=1)
    without_anchor.save(tmp_path / "there", "wapiti")
    pycrfpp.load(tmp_path / "there").save(tmp_path / "back", "crfpp-text")
    back = pycrfpp.load(tmp_path / "back")
    assert back.template == without_anchor.template
    assert set(back.parameters.states) == set(without_anchor.parameters.states)


@pytest.mark.parametrize(
    ("template", "rows", "cause"),
    [
        ("U:%lower[0,0]", [["a", "A"]], "other than %x.*--format wapiti"),
        ("U:%x[6,0]", [["a", "A"]], "beyond 5 rows"),
        ("U: %x[0,0]", [["a b", "A"], ["c", "B"]], "'U: a b' is from a token with white space"),
        ("U:%x[0,0]", [["a\0", "A"]], "NUL"),
        ("U:%x[0,0]", [["a", "A B"]], "label 'A B'"),
        ("U:%x[-1,0]", [["_x-1", "A"], ["b", "B"]], "would become a marker"),
    ],
)
def test_what_wapiti_could_not_reproduce_is_refused(template, rows, cause, tmp_path):
    model = pycrfpp.train(Template(template), [rows], threads=1)
    with pytest.raises(ModelError, match=cause):
        model.save(tmp_path / "model", "wapiti")
    assert not os.listdir(tmp_path)


def test_constraints_dicts_and_our_own_macros_are_refused(plain, tmp_path):
    with pytest.raises(ModelError, match="constraints"):
        plain.constrained(forbid=[("L0", "L1")]).save(tmp_path / "model", "wapiti")
    with pytest.raises(ModelError, match="no template"):
        pycrfpp.train(None, [[["a"]]], [["A"]]).save(tmp_path / "model", "wapiti")
    with pytest.raises(TemplateError, match=r"template:2: .*Wapiti has no %shape"):
        Template("#!wapiti\nU:%shape[0,0]")


def test_the_real_wapiti_gives_our_labels_with_what_we_write(wapiti, rich, plain, tmp_path):
    weights = plain.parameters.weights
    empty = Model(replace(plain.parameters, weights=weights.with_values(0 * weights.values)))
    for model in (rich, plain, empty):
        corpus = wordy(1)
        if model is not rich:  # under CRF++'s rules, this is a token like any other
            corpus = [[row for row in rows if row[0] != "_x-1"] or [["a"] * 3] for rows in corpus]
        model.save(tmp_path / "model", "wapiti")
        assert labels_from(wapiti, tmp_path / "model", corpus) == model.tag_many(corpus)


def test_we_make_the_features_and_give_the_labels_of_the_real_wapiti(wapiti, rich, tmp_path):
    (tmp_path / "patterns").write_text(PATTERNS, encoding="utf-8")
    (tmp_path / "train").write_text(as_text(wordy(0)), encoding="utf-8")
    path = tmp_path / "model"
    run(wapiti, "train", "-i", 5, "-p", tmp_path / "patterns", tmp_path / "train", path)
    assert pycrfpp.load(path).tag_many(wordy(1)) == labels_from(wapiti, path, wordy(1))
    theirs = re.findall(rb"(?m)^\d+:(u.*),$", path.read_bytes().rpartition(b"#qrk#")[2])
    ours = {b"u" + name[1:] for name in rich.parameters.states if not name.startswith(b"U*")}
    assert ours == set(theirs)


@pytest.mark.parametrize(
    "name", ["grobid-date", "grobid-name-citation", "grobid-affiliation-address", "wapiti-ruby-ch"]
)
def test_published_models_give_wapitis_labels(real_data, name):
    stem = real_data / "wapiti" / name
    model = stem.with_suffix(".wapiti" if name.startswith("grobid") else ".mod")
    output = run("pycrfpp", "tag", "-m", model, stem.with_suffix(".data")).stdout
    expected = stem.with_suffix(".wapiti-labels").read_bytes().split()
    assert [line.split()[-1] for line in output.split(b"\n") if line] == expected


def test_training_for_wapiti_reads_the_template_by_its_rules(rich, tmp_path):
    patterns, data, path = tmp_path / "patterns", tmp_path / "train", tmp_path / "model"
    patterns.write_text(PATTERNS, encoding="utf-8")
    data.write_text(as_text(wordy(0)), encoding="utf-8")
    run("pycrfpp", "train", "--format", "wapiti", patterns, data, path)
    assert set(pycrfpp.load(path).parameters.states) == set(rich.parameters.states)
