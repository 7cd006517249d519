import json

import numpy as np
import pytest

import pycrfpp
from pycrfpp import Template
from tests.helpers import TEMPLATE, as_text, make_corpus, run

CORPUS, DEV = make_corpus(150, noise=0.4), make_corpus(100, seed=1)
PATH = [0.001, 0.3, 300]
EDGES = Template(TEMPLATE + "B1:%x[0,1]\n")


def accuracy(data, held, **options):
    return pycrfpp.evaluate(pycrfpp.train(EDGES, data, **options), held).token_accuracy


def test_on_a_dev_set_it_agrees_with_separate_runs():
    trials = []
    tuning = pycrfpp.tune(
        EDGES, iter(CORPUS), dev=DEV, candidates=PATH[::-1], progress=trials.append
    )
    assert tuning.accuracies == pytest.approx(
        {c: accuracy(CORPUS, DEV, c=c) for c in PATH}, abs=0.01
    )
    assert trials == [pycrfpp.Trial(c, None, tuning.accuracies[c]) for c in PATH]
    assert tuning.c == tuning.model.training["options"]["c"] == 0.3
    assert pycrfpp.evaluate(tuning.model, DEV).token_accuracy == tuning.accuracies[0.3]


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"l1_ratio": 0.5}], ids=str)
def test_cross_validation_agrees_with_separate_runs(options):
    weights = np.resize([1, 3, 0.2], 150)
    trials = []
    tuning = pycrfpp.tune(
        EDGES, CORPUS, folds=3, candidates=[0.5, 3], weights=weights, progress=trials.append,
        tolerance=1e-7, **options,
    )  # fmt: skip
    assert [(t.fold, t.c) for t in trials] == [(f, c) for f in (1, 2, 3) for c in (0.5, 3)]
    right = dict.fromkeys(tuning.accuracies, 0)
    for trial in trials:
        start, stop = 50 * trial.fold - 50, 50 * trial.fold
        rest, held = CORPUS[:start] + CORPUS[stop:], CORPUS[start:stop]
        kept = np.delete(weights, slice(start, stop))
        copies = np.repeat(range(50), (5 * weights[start:stop]).astype(int))
        held = [held[number] for number in copies]
        expected = accuracy(rest, held, c=trial.c, weights=kept, tolerance=1e-7, **options)
        assert trial.accuracy == pytest.approx(expected, abs=0.005)
        right[trial.c] += (
            trial.accuracy * sum(map(len, held)) / (5 * weights @ list(map(len, CORPUS)))
        )
    assert tuning.accuracies == pytest.approx(right)
    assert tuning.model.training["sequences"] == 150
    assert tuning.model.training["options"]["c"] == max(right, key=right.get)


def test_dicts_vectors_and_partial_labels():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(60, 4, 2))
    sequences = [[{"point": point, "bias": 0.5} for point in rows] for rows in points]
    labels = [["AB"[int(x > y)] for x, y in rows[:2]] + ["?", "A|B"] for rows in points]
    trials = []
    tuning = pycrfpp.tune(
        None, sequences, labels, candidates=[10], unknown="?", either="|", progress=trials.append
    )
    assert tuning.accuracies[10] > 0.9
    with pytest.raises(pycrfpp.DataError, match="vector of 2"):
        tuning.model.tag([{"point": np.ones(3)}])
    assert [trial.accuracy * 24 for trial in trials] == pytest.approx(
        [round(trial.accuracy * 24) for trial in trials]
    )  # each fold has 24 tokens whose label is not open


@pytest.mark.parametrize("options", [{"algorithm": "mira"}, {"l1_ratio": 1}], ids=str)
def test_models_that_keep_other_features_for_each_c(options):
    tuning = pycrfpp.tune(EDGES, CORPUS, dev=DEV, candidates=[0.01, 0.3], **options)
    assert tuning.accuracies[0.3] == pytest.approx(
        accuracy(CORPUS, DEV, c=0.3, **options), abs=0.004
    )


def test_a_winner_at_the_edge_is_pointed_out():
    with pytest.warns(pycrfpp.Notice, match="a larger one may win"):
        pycrfpp.tune(EDGES, CORPUS, dev=DEV, candidates=[1e-4, 1e-3, 0.3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": []}, "no candidates"),
        ({"candidates": [0]}, "c must be"),
        ({"candidates": 3}, "candidates"),
        ({"c": 1}, "unknown option: c"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 151}, "too few for 151 folds"),
        ({"folds": 2, "dev": DEV}, "either a dev set or"),
        ({"algorithm": "perceptron"}, "no C to tune"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pycrfpp.Error, match=message):
        pycrfpp.tune(EDGES, CORPUS, **options)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"t": str(EDGES), "data": as_text(CORPUS), "dev": as_text(DEV)}.items():
        (tmp_path / name).write_text(text)
    words = ["pycrfpp", "tune", "t", "data", "-c", "0.001,0.3,300"]
    result = json.loads(run(*words, "--dev", "dev", "--json", "-o", "model").stdout)
    assert result["c"] == 0.3
    scores = pycrfpp.evaluate(pycrfpp.load("model"), DEV)
    assert result["trials"][1] == {"c": 0.3, "accuracy": scores.token_accuracy}
    assert run(*words, "--folds", 2).stdout.splitlines()[2].endswith(b"best")
    assert b"is not a model" in run(*words, "-o", "data", check=False).stderr


def test_held_out_sequences_count_as_their_weights(tmp_path):
    spoilt = [[[*row[:-1], "L0"] for row in rows] for rows in CORPUS]
    mixed = [rows for pair in zip(CORPUS, spoilt, strict=True) for rows in pair]
    (tmp_path / "template").write_text(TEMPLATE)
    (tmp_path / "data").write_text(as_text(mixed))
    (tmp_path / "weights").write_text("1\n0\n" * len(CORPUS))
    files = tmp_path / "template", tmp_path / "data", "--weights", tmp_path / "weights"
    result = json.loads(run("pycrfpp", "tune", *files, "-c", 0.3, "--folds", 3, "--json").stdout)
    clean = pycrfpp.tune(Template(TEMPLATE), CORPUS, candidates=[0.3], folds=3)
    assert result["trials"][0]["accuracy"] == pytest.approx(clean.accuracies[0.3], abs=0.005)


@pytest.mark.filterwarnings("ignore::pycrfpp.errors.ConvergenceWarning")
def test_with_a_limit_on_iterations_each_fit_starts_afresh():
    options = {"solver": "lbfgs", "max_iterations": 2}
    tuning = pycrfpp.tune(EDGES, CORPUS, candidates=[0.3, 3], dev=DEV, **options)
    assert tuning.accuracies == {c: accuracy(CORPUS, DEV, c=c, **options) for c in (0.3, 3)}


def test_candidates_are_given_one_at_a_time(folder):
    words = "tune", "template", "train.txt", "--folds", 2, "-c", 1, "-c", "3,10", "--json"
    trials = json.loads(run("pycrfpp", *words).stdout)["trials"]
    assert [trial["c"] for trial in trials] == [1, 3, 10]


def rare_names(seed):
    """Each cue is followed by a name four times in ten, so finding none is the most accurate."""
    generator = np.random.default_rng(seed)
    return [
        [["the", "O"], ["cue", "O"], [f"w{seed}.{n}", "B-x" if generator.random() < 0.4 else "O"]]
        for n in range(300)
    ]


@pytest.mark.parametrize("held_out", [{"dev": rare_names(1)}, {"folds": 3}], ids=["dev", "folds"])
def test_spans_are_tuned_by_f1(held_out):
    data, trials = rare_names(0), []
    weights = [1 + 1.5 * (rows[2][1] != "O") for rows in data]
    tuning = pycrfpp.tune(
        Template("U:%x[-1,0]\nU1:bias"), data, candidates=[1e-3, 10], weights=weights,
        progress=trials.append, **held_out,
    )  # fmt: skip
    assert tuning.c == 10
    assert tuning.f1s[1e-3] == trials[0].f1 == 0
    if "dev" in held_out:
        assert tuning.accuracies[1e-3] > tuning.accuracies[10]
        assert tuning.f1s[10] == pycrfpp.evaluate(tuning.model, held_out["dev"]).spans.f1


def test_patience_goes_by_f1(real_data):
    train, dev = (real_data / "entities" / "wnut17" / f"{name}.txt" for name in ("train", "dev"))
    model = pycrfpp.train("words", train, dev=dev, solver="lbfgs", patience=3, threads=1)
    record, scores = model.training, pycrfpp.evaluate(model, dev)
    assert scores.spans.f1 == max(record["dev_f1s"]) > 0.15
    assert scores.token_accuracy == record["dev_accuracies"][record["iterations"] - 1]


def test_data_sorted_by_label_is_spread_over_the_folds():
    data = [[[word, word.upper()]] * 2 for word in "abc" for _ in range(30)]
    assert pycrfpp.tune("words", data, candidates=[1], folds=3).accuracies == {1: 1}
