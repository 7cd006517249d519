"""Agreement with the real CRF++, on made-up data and on other people's corpora and models."""

import json
import sys
from pathlib import Path

import pytest

import pycrfpp
from tests import reference
from tests.helpers import TEMPLATE, as_text, make_corpus, run
from tests.oracle import accuracy, assert_same_tagging, feature_count, passes

CORPUS = make_corpus(120, labels=4)
MODES = ["", "-v1", "-v2", "-n5", "-n3 -v2", "-v1 -c0.3"]
RECIPES = {
    "plain": (TEMPLATE, ""),
    "edges that read the input": (TEMPLATE + "B1:%x[0,1]\nB2:%x[-1,0]/%x[1,1]\n", "-c 4"),
    "cut-off": (TEMPLATE + "B1:%x[0,0]\n", "-f 3"),
    "no edges, one prefix": ("U:%x[-1,0]\nU:%x[0,0]\nU:%x[8,0]\nU%x[0,0]%x[-8,1]\nU\n", "-f2"),
    "two bare edges": ("U0:%x[0,0] x\nB\nB\nB again\n", "-c 0.1"),
}


def write(folder, template, corpus):
    (folder / "template").write_text(template)
    (folder / "data").write_text(as_text(corpus))
    return folder / "template", folder / "data"


def head(path, target, sequences):
    """Copy the first sequences of a real corpus."""
    target.write_bytes(b"\n\n".join(path.read_bytes().split(b"\n\n", sequences)[:-1]) + b"\n\n")
    return target


def learn_both(oracle, folder, *words):
    """Train `ours` and `theirs` in the folder, and return the two logs."""
    programs = {"ours": "crf_learn", "theirs": oracle / "crf_learn"}
    return [run(programs[name], "-p1", *words, folder / name).stdout for name in programs]


def tag_both(oracle, model, data, mode=""):
    ours, theirs = (
        run(program, "-m", model, *mode.split(), data)
        for program in ("crf_test", oracle / "crf_test")
    )
    assert ours.stdout and not ours.stderr
    assert_same_tagging(ours.stdout, theirs.stdout, pycrfpp.load(model), mode.split())


@pytest.fixture(scope="module", params=RECIPES)
def trained(request, oracle, tmp_path_factory):
    folder, (template, options) = tmp_path_factory.mktemp("trained"), RECIPES[request.param]
    logs = learn_both(oracle, folder, "-t", *options.split(), *write(folder, template, CORPUS))
    (folder / "unseen").write_text(as_text(make_corpus(30, labels=4, words=80, seed=1)))
    return folder, logs, float(options.partition("-c ")[2] or 1)


def test_the_same_features(trained):
    folder, logs, _ = trained
    assert feature_count(logs[0]) == feature_count(logs[1])
    ours, theirs = (
        (folder / name).read_bytes().split(b"\n\n") for name in ("ours.txt", "theirs.txt")
    )
    assert ours[:3] == theirs[:3]
    names = [[line.partition(b" ")[2] for line in text[3].split(b"\n")] for text in (ours, theirs)]
    assert names[0] == names[1]


def test_the_same_objective_for_the_same_weights(trained):
    folder, logs, c = trained
    for name, log in zip(("ours", "theirs"), logs, strict=True):
        model = pycrfpp.load(folder / name)
        named = reference.Reference(model)
        loss = -sum(model.log_probability(rows, [row[-1] for row in rows]) for rows in CORPUS)
        objectives = [named.objective(CORPUS, c), loss + (named.weights**2).sum() / (2 * c)]
        assert objectives == pytest.approx([passes(log)[-1]["obj"]] * 2, rel=1e-5)
    assert passes(logs[0])[-1]["obj"] <= 1.0005 * passes(logs[1])[-1]["obj"]


def test_each_reads_the_other_ones_models(oracle, trained):
    folder, _, _ = trained
    for name, mode in zip(("ours", "theirs", "theirs"), ("-v2", "-n4 -v1 -c2", ""), strict=True):
        tag_both(oracle, folder / name, folder / "unseen", mode)
    answers = [
        run("crf_test", "-m", folder / name, folder / "unseen").stdout
        for name in ("theirs", "theirs.txt")
    ]
    assert answers[0] == answers[1]


@pytest.mark.parametrize(
    ("template", "options"),
    [(TEMPLATE + "B1:%x[0,1]", ""), ("U\nB", ""), (TEMPLATE, "-a CRF-L1 -c 0.0001")],
    ids=["usual", "no columns", "no weights"],
)
def test_crfpp_converts_our_text_model(oracle, tmp_path, template, options):
    run("crf_learn", "-t", *options.split(), *write(tmp_path, template, CORPUS), tmp_path / "ours")
    run(oracle / "crf_learn", "-C", tmp_path / "ours.txt", tmp_path / "theirs")
    answers = [
        run(oracle / "crf_test", "-v2", "-m", tmp_path / name, tmp_path / "data").stdout
        for name in ("ours", "theirs")
    ]
    assert answers[0] == answers[1] != b""


def test_crfpp_reads_a_template_that_we_respelled(oracle, tmp_path):
    template = "\ufeff u0:%x[+1, 0]\r\nu1:%x[ 0,0]\r\n\tb\r\n"
    run("crf_learn", *write(tmp_path, template, CORPUS), tmp_path / "model")
    tag_both(oracle, tmp_path / "model", tmp_path / "data", "-v2")


def test_a_model_that_crfpp_made_from_a_windows_template(oracle, tmp_path):
    files = write(tmp_path, "", CORPUS)
    files[0].write_bytes(TEMPLATE.replace("\n", "\r\n").encode())
    run(oracle / "crf_learn", *files, tmp_path / "model")
    tag_both(oracle, tmp_path / "model", files[1], "-v2")


def test_the_module_answers_as_crfpps_does(oracle, trained):
    words = [Path(__file__).with_name("binding_probe.py"), trained[0] / "theirs"]
    words += ["w1 c1 L0", "w4\tc4\tL1", " w2  c2 L2", "w3 c3 L3 more"]
    ours, theirs = (
        json.loads(run(python, *words).stdout)
        for python in (Path(sys.executable), oracle / "python")
    )
    for our_answers, their_answers in zip(ours, theirs, strict=True):
        assert our_answers == pytest.approx(their_answers, abs=1e-5)


@pytest.mark.parametrize("c", [0.5, 1, 4])
def test_l1_reaches_crfpps_objective_with_exact_zeros(oracle, tmp_path, c):
    logs = learn_both(oracle, tmp_path, "-aCRF-L1", f"-c{c}", *write(tmp_path, TEMPLATE, CORPUS))
    ours, theirs = (
        reference.Reference(pycrfpp.load(tmp_path / name)) for name in ("ours", "theirs")
    )
    assert theirs.objective(CORPUS, c, 1) == pytest.approx(passes(logs[1])[-1]["obj"], rel=1e-5)
    assert ours.objective(CORPUS, c, 1) <= 1.001 * theirs.objective(CORPUS, c, 1)
    active, their_active = (passes(log)[-1]["act"] for log in logs)
    assert (ours.weights != 0).sum() == active < feature_count(logs[0])
    if c == 1:  # with any other C, CRF++ stops far from the minimum of what it prints
        assert active == pytest.approx(their_active, rel=0.05)
    tag_both(oracle, tmp_path / "ours", tmp_path / "data", "-v1")


def assert_same_passes(logs, count):
    ours, theirs = (passes(log)[:count] for log in logs)
    assert len(ours) == count
    assert ours == [pytest.approx(figures, rel=1e-4, abs=2e-5) for figures in theirs]


@pytest.mark.parametrize(("options", "count"), [("-m1", 1), ("-c 0.05 -H 1", 3)])
def test_miras_first_passes(oracle, tmp_path, options, count):
    """Later, rounding decides a near tie differently, and the two go their own ways."""
    files = write(tmp_path, TEMPLATE + "B1:%x[0,1]\n", CORPUS)
    assert_same_passes(learn_both(oracle, tmp_path, "-aMIRA", *options.split(), *files), count)


def test_mira_and_the_perceptron_on_a_real_corpus(oracle, real_data, tmp_path):
    folder = real_data / "corpora/conll2000"
    files = folder / "template", head(folder / "train.txt", tmp_path / "train", 100)
    logs = learn_both(oracle, tmp_path, "-aMIRA", "-c0.3", "-H2", *files)
    assert_same_passes(logs, 5)
    pycrfpp.train(*files, algorithm="perceptron").save(tmp_path / "perceptron", "crfpp")
    ours, theirs, perceptron = (
        accuracy(run(oracle / "crf_test", "-m", tmp_path / name, folder / "test.txt").stdout)
        for name in ("ours", "theirs", "perceptron")
    )
    assert ours == pytest.approx(theirs, abs=0.002)
    assert perceptron > theirs - 0.01


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "name", ["nyt_ingredients", "big5_person_ner", "th_cr_labels", "zh_binary_and_text"]
)
def test_other_peoples_models(oracle, real_data, name, mode):
    folder = real_data / "models" / name
    tag_both(oracle, folder / "model", folder / "input", mode)


def test_a_published_text_model_tags_as_its_binary_does(real_data):
    folder = real_data / "models/zh_binary_and_text"
    answers = [
        run("crf_test", "-v2", "-m", folder / name, folder / "input").stdout
        for name in ("model", "model.txt")
    ]
    assert answers[0] == answers[1] != b""


WILD = {
    "euc_jp": ("euc_jp/template", "euc_jp/train"),
    "one_long_sequence": ("one_long_sequence/template", "one_long_sequence/train"),
    "stray_template_line": ("stray_template_line/template", "stray_template_line/train"),
    "spaces_in_template": ("spaces_in_template/template", "spaces_in_template/train"),
    "blank_lines": ("blank_lines_with_spaces/template", "blank_lines_with_spaces/train"),
    "bom_template": ("bom_template/template", "../corpora/zh_pd1998/test.txt"),
    "comment_after_b": ("comment_after_b/template", "../corpora/zh_pd1998/test.txt"),
}


@pytest.mark.filterwarnings("ignore:.*skipped 'T'")
@pytest.mark.parametrize("name", WILD)
def test_files_from_the_wild(oracle, real_data, tmp_path, name):
    template, data = (real_data / "wild" / part for part in WILD[name])
    lines = data.read_bytes().splitlines(keepends=True)
    whole = pycrfpp.train(template, data, algorithm="perceptron", max_iterations=1)
    assert whole.training["tokens"] == sum(bool(line.strip()) for line in lines)
    (tmp_path / "start").write_bytes(b"".join(lines[:3000]))
    logs = learn_both(oracle, tmp_path, "-aMIRA", "-m1", "-f3", template, tmp_path / "start")
    assert feature_count(logs[0]) == feature_count(logs[1])
    sentences = [log.partition(b"sentences:")[2].split()[0] for log in logs]
    assert sentences[0] == sentences[1]
    if data.with_name("test").exists():
        tag_both(oracle, tmp_path / "ours", data.with_name("test"))


def test_a_template_in_the_wild_that_reads_the_label(real_data, tmp_path):
    files = (real_data / "wild/stray_template_line" / name for name in ("template2", "train"))
    refused = run("crf_learn", *files, tmp_path / "model", check=False)
    assert refused.returncode == 1
    assert b"template2:58: 'U42:%x[-2,18]' reads column 18, which is the label" in refused.stderr


def test_tokens_that_are_a_space_in_the_wild(real_data, tmp_path):
    template, data = (real_data / "wild/space_tokens" / name for name in ("template", "data"))
    refused = run("crf_learn", template, data, tmp_path / "model", check=False)
    assert refused.returncode == 1 and b"data:2: " in refused.stderr
    assert b"If its token is a space, use --delimiter tab" in refused.stderr
    run("crf_learn", "-aMIRA", "-m9", "--delimiter", "tab", template, data, tmp_path / "model")
    output = run("crf_test", "--delimiter", "tab", "-m", tmp_path / "model", data).stdout
    rows = [line for line in data.read_bytes().splitlines() if line.strip()]
    assert [line.rpartition(b"\t")[0] for line in output.splitlines() if line] == rows
    assert accuracy(output) > 0.98
