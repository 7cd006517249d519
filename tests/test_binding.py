"""The CRFPP module. test_oracle.py also compares it with the real one."""

import math
import subprocess
import sys

import numpy as np
import pytest

import CRFPP
import pycrfpp
from pycrfpp.inference.predictor import Predictor
from tests.helpers import TEMPLATE, as_text, make_corpus, random_model, run
from tests.reference import Reference

CORPUS = make_corpus(20)
MODEL = random_model(TEMPLATE + "B1:%x[0,1]\n", CORPUS, 3)
ROWS = max(CORPUS, key=len)[:4]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my models").mkdir()
    MODEL.save(tmp_path / "my models" / "a - b", "crfpp")
    return tmp_path / "my models" / "a - b"


def parsed(options, rows=ROWS):
    tagger = CRFPP.Tagger(options)
    assert all(tagger.add(" ".join(row)) for row in rows)
    assert tagger.parse() is True
    return tagger


def labels_of(tagger):
    return [tagger.y2(i) for i in range(tagger.size())]


@pytest.mark.parametrize(
    "options",
    [
        "-m {} -v 3 -n2 -c 1.5",
        "-v3 -n 2 -c1.5 -m {} ",
        "-m {} -v 3 -c 1.5 -n2 test.txt",
        "-m '{}' --verbose=3 --nbest 2 --cost-factor=1.5",
        'crf_test --model="{}" -v 3 -n2 -c 1.5 -o ignored',
    ],
)
def test_options_and_paths_with_spaces(path, options):
    options = options.format(path)
    for tagger in (CRFPP.Tagger(options), CRFPP.Model(options).createTagger()):
        assert (tagger.vlevel(), tagger.nbest(), tagger.cost_factor()) == (3, 2, 1.5)


@pytest.mark.parametrize("kind", [CRFPP.Tagger, CRFPP.Model])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "name no model"),
        ("-m {}x", "cannot read the model .*x: (No such file|.*not f[io]u?nd)"),
        (f"-m {__file__}", "not a model"),
        ("-m {} -z", "unrecognized option -z"),
        ("-m {} -n two", "-n needs a number"),
        ("-m {} -c 0", "above 0"),
    ],
)
def test_what_cannot_be_opened_is_a_runtime_error(path, kind, options, message):
    with pytest.raises(RuntimeError, match=message):
        kind(options.format(path))


def test_a_file_is_read_again_only_if_it_changed(path):
    first = CRFPP.Tagger(f"-m {path}")
    assert CRFPP.Tagger(f"-m {path} -v1")._model is first._model
    random_model(TEMPLATE, CORPUS, 5).save(path)
    assert (first.ysize(), CRFPP.Tagger(f"-m {path}").ysize()) == (3, 5)


def test_next_lists_every_labelling_with_its_probability_and_needs_no_option(path):
    scores = Reference(MODEL).labellings(ROWS)
    log_z = np.logaddexp.reduce(list(scores.values()))
    tagger = parsed(f"-m {path}")
    assert labels_of(tagger) == MODEL.tag(ROWS)
    assert tagger.Z() == pytest.approx(log_z, abs=1e-4)
    for labels in sorted(scores, key=scores.get, reverse=True):
        assert tagger.next()
        assert tuple(map(tagger.y, range(4))) == labels
        assert tagger.prob() == pytest.approx(math.exp(scores[labels] - log_z), rel=1e-4)
    assert not tagger.next()


def test_the_lattice_gives_the_marginals(path):
    tagger, marginals = parsed(f"-m {path}"), MODEL.marginals(ROWS)
    node, paths = Reference(MODEL).scores(ROWS)
    for i, y in np.ndindex(4, 3):
        log = tagger.alpha(i, y) + tagger.beta(i, y) - tagger.emission_cost(i, y) - tagger.Z()
        assert tagger.prob(i, y) == marginals[i, y] == pytest.approx(math.exp(log), abs=1e-5)
        assert tagger.emission_cost(i, y) == pytest.approx(node[i, y], abs=1e-5)
    assert tagger.prev_transition_cost(2, 0, 1) == pytest.approx(paths[2][1, 0], abs=1e-5)
    assert tagger.next_transition_cost(2, 0, 1) == pytest.approx(paths[3][0, 1], abs=1e-5)


def test_labels_alone_cost_no_marginals_and_no_list(path, monkeypatch):
    calls = []
    monkeypatch.setattr(Predictor, "check_tokens", lambda self, tokens: calls.append(1))
    CRFPP.Model(f"-m {path}")._model.predictor.takes_text = False  # so that each decoding asks
    tagger = parsed(f"-m {path} -v 3 -n2", ["é c1", "w2 c2"])
    assert labels_of(tagger) and len(calls) == 1
    assert tagger.prob(0) and tagger.prob(1, 2) and tagger.prob() and len(calls) == 2


@pytest.mark.parametrize("penalty", [-100, -1e37, -math.inf])
def test_a_penalty_holds_until_clear(path, penalty):
    tagger = parsed(f"-m {path}")
    best, others = labels_of(tagger), set(MODEL.labels) - {tagger.y2(1)}
    tagger.set_penalty(1, y := tagger.y(1), penalty)
    tagger.parse()
    assert labels_of(tagger) == MODEL.tag(ROWS, allowed={1: others})
    assert (tagger.penalty(1, y), tagger.penalty(0, y)) == (penalty, 0)
    assert tagger.prob(1, y) == pytest.approx(0, abs=1e-20)
    tagger.clear()
    assert all(tagger.add("\t".join(row)) for row in ROWS) and tagger.parse()
    assert labels_of(tagger) == best


@pytest.mark.parametrize("options", ["", "-v1", "-v 3 -n2", "-n3 -c 0.5"])
def test_parsing_a_text_gives_what_crf_test_prints(path, options):
    text = as_text(CORPUS[:3])
    printed = run("crf_test", "-m", path, *options.split(), stdin=text.encode()).stdout
    tagger = CRFPP.Tagger(f"-m {path} {options}")
    assert tagger.parse(text.replace("\n", "\r\n")) == printed.decode()
    assert labels_of(tagger) == MODEL.nbest(CORPUS[0], max(tagger.nbest(), 1))[-1][0]


def test_rows(path):
    tagger = CRFPP.Tagger(f"-m {path}")
    assert tagger.empty() and tagger.parse() and not tagger.next()
    assert tagger.add(" \u3000\xa0 \t c1  more\r\n") and tagger.add(b"\xff c2")
    assert [tagger.x(0, j) for j in range(3)] == ["\u3000\xa0", "c1", "more"]
    assert tagger.x(1, 0) == "\udcff"
    assert not tagger.add("") and not tagger.add("\n")
    with pytest.warns(pycrfpp.Notice, match="needs 2 columns"):
        assert not tagger.add("w1")
    assert (tagger.size(), "'w1' was not added" in tagger.what()) == (2, True)
    assert tagger.set_model(CRFPP.Model(f"-m {path} -n 7"))
    assert (tagger.size(), tagger.nbest()) == (2, 7)
    assert tagger.parse("w1 c1\nw2") is None and "token 1" in tagger.what()


@pytest.mark.parametrize(
    "call",
    ["x(0, 3)", "x(4, 0)", "x(-1, 0)", "y2(4)", "yname(3)", "prob(4)", "prob(0, 3)", "alpha(4, 0)",
     "set_penalty(4, 0, 1)", "prev_transition_cost(0, 0, 0)", "next_transition_cost(3, 0, 0)"],
)  # fmt: skip
def test_an_index_out_of_range_is_an_error_and_no_crash(path, call):
    with pytest.raises(IndexError):
        eval(call, {name: getattr(parsed(f"-m {path}"), name) for name in [call.split("(")[0]]})


def test_a_str_never_misses_a_model_in_another_encoding(path):
    rows = [["中".encode("gbk")], ["本".encode("gbk")]]
    model = random_model("U:%x[0,0]", [rows], 3)
    model.save(path, "crfpp")
    with pytest.raises(pycrfpp.DataError, match="Name its encoding"):
        parsed(f"-m {path}", ["中", "本"])
    tagger = parsed(f"-m {path} --encoding gbk", ["中", "本"])
    assert (tagger.prob(1, 0), tagger.x(1, 0)) == (model.marginals(rows)[1, 0], "本")
    with pytest.raises(pycrfpp.DataError, match=r"token 2: .*gbk"):
        tagger.add("\N{SNOWMAN}")


def test_importing_it_loads_no_trainer():
    script = "import CRFPP, sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "argparse", "pycrfpp.training", "pycrfpp.commands"} & set(modules)
