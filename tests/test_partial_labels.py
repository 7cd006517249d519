"""Partial labels and sequence weights, against enumeration and finite differences."""

import json
import random
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import pycrfpp
from pycrfpp import DataError, Model, Template
from pycrfpp.datasets.dataset import read_dataset
from pycrfpp.features.featurizer import Featurizer
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.options import Options
from tests.helpers import TEMPLATE, as_text, make_corpus, run
from tests.reference import Reference

MARKERS = {"unknown": "?", "either": "|"}
EDGES = TEMPLATE + "B1:%x[0,1]\n"


def blurred(corpus, seed=0):
    generator = random.Random(seed)
    return [
        [[*row[:2], generator.choice([row[2], row[2], "?", row[2] + "|L1"])] for row in rows]
        for rows in corpus
    ]


def enumerated_loss(model, corpus, weights):
    reference, total = Reference(model), 0.0
    for rows, weight in zip(corpus, weights, strict=True):
        scores = reference.labellings(rows)
        agreeing = [
            score
            for labels, score in scores.items()
            if all(row[2] == "?" or f"L{n}" in row[2] for row, n in zip(rows, labels, strict=True))
        ]
        log_z, log_agreeing = map(np.logaddexp.reduce, ([*scores.values()], agreeing))
        total += weight * (log_z - log_agreeing)
    return total


@pytest.mark.parametrize("scale", [0.5, 20])
@pytest.mark.parametrize("partial", [True, False], ids=["partial", "whole"])
@pytest.mark.parametrize("template", [TEMPLATE, EDGES], ids=["shared", "input edges"])
def test_loss_and_gradient(kernel, template, partial, scale):
    corpus = make_corpus(8, longest=4, words=8, noise=0.4)
    corpus = blurred(corpus) if partial else corpus
    weights = [1, 0.5, 0, 3, 1, 1, 2, 0.25]
    featurizer, generator = Featurizer(Template(template), None), np.random.default_rng(0)
    with Workers(1) as workers:
        options = Options(solver="lbfgs", **MARKERS)
        dataset = read_dataset(featurizer, corpus, None, weights, Dialect(), options, workers)
        values = generator.normal(0, scale, len(dataset.layout.values)).astype(np.float32)
        gradient = np.empty_like(values)
        loss = dataset.loss.evaluate(dataset.layout.with_values(values), gradient).value

    def expected(values):
        matrix = dataset.layout.with_values(values.astype(np.float32))
        return enumerated_loss(Model(dataset.vocabulary.parameters(matrix, None)), corpus, weights)

    assert loss == pytest.approx(expected(values), rel=1e-5)
    for entry in [*range(9), *generator.choice(len(values), 16)]:
        step = np.eye(1, len(values), entry)[0] / 64
        slope = (expected(values + step) - expected(values - step)) * 32
        assert gradient[entry] == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize("sparse", [False, True])
def test_training_minimises_the_marginal_likelihood(kernel, sparse):
    corpus = blurred(make_corpus(20, longest=4))
    model = pycrfpp.train(Template(TEMPLATE), corpus, c=2, sparse=sparse, **MARKERS)
    assert model.labels == ("L0", "L1", "L2")
    penalty = np.square(Reference(model).weights).sum() / 4
    objective = enumerated_loss(model, corpus, np.ones(20)) + penalty
    assert model.training["objective"] == pytest.approx(objective, rel=1e-4)
    assert objective < 0.7 * sum(
        np.log(3 / len(set(row[2].split("|")))) for rows in corpus for row in rows if row[2] != "?"
    )


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}], ids=str)
def test_half_the_labels_teach_nearly_as_much_as_all(options):
    corpus, test = make_corpus(300), make_corpus(100, noise=0, seed=1)
    generator = random.Random(0)
    hidden = [[[*row[:2], generator.choice([row[2], "?"])] for row in rows] for rows in corpus]
    whole, half = (
        pycrfpp.evaluate(pycrfpp.train(Template(TEMPLATE), data, unknown="?", **options), test)
        for data in (corpus, hidden)
    )
    assert half.token_accuracy == pytest.approx(whole.token_accuracy, abs=0.04)


def assert_same_marginals(first, second, sequences):
    ours, theirs = (np.vstack(model.marginals_many(sequences)) for model in (first, second))
    np.testing.assert_allclose(ours, theirs, atol=5e-3)


def test_a_sequence_with_no_known_label_changes_nothing():
    corpus = make_corpus(40)
    blank = [[[*row[:2], "?"] for row in rows] for rows in make_corpus(10, seed=1)]
    models = [
        pycrfpp.train(Template(TEMPLATE), data, unknown="?", tolerance=1e-7)
        for data in (corpus, corpus + blank)
    ]
    assert_same_marginals(*models, corpus + blank)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_weight_is_a_number_of_copies(solver, sparse):
    corpus = make_corpus(45)
    weights = [number % 3 + sparse for number in range(45)]
    copies = [rows for rows, weight in zip(corpus, weights, strict=True) for _ in range(weight)]
    options = {"solver": solver, "sparse": sparse, "tolerance": 1e-6}
    weighted = pycrfpp.train(Template(TEMPLATE), corpus, weights=weights, **options)
    copied = pycrfpp.train(Template(TEMPLATE), copies, **options)
    assert weighted.training["objective"] == pytest.approx(copied.training["objective"], rel=1e-4)
    assert_same_marginals(weighted, copied, corpus)


@pytest.mark.parametrize("algorithm", ["crf", "mira", "perceptron"])
def test_weights_settle_a_disagreement(algorithm):
    data = [[["a", "X"]], [["a", "Y"]]]
    for weights, winner in (([1, 0], "X"), ([0, 1], "Y")):
        model = pycrfpp.train(Template("U:%x[0,0]"), data, weights=weights, algorithm=algorithm)
        assert model.tag(["a"]) == [winner]


def test_partial_labels_with_feature_dicts():
    sequences = [[{"w": "a"}, {"w": "b"}, {"w": "c"}]] * 4
    labels = [["A", "?", "B|C"], ["?", "B", "A|C"]] * 2
    assert pycrfpp.train(None, sequences, labels, **MARKERS).tag(sequences[0]) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "2 sequences but 1 weights"),
        ({"weights": [1, -1]}, "sequence 1: its weight"),
        ({"weights": [1, float("nan")]}, "sequence 1: its weight"),
        ({"unknown": "X"}, "every label of the training data is unknown"),
        ({"unknown": "?", "algorithm": "mira"}, "needs the algorithm 'crf'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pycrfpp.Error, match=message):
        pycrfpp.train(Template("U:%x[0,0]"), [[["a", "X"]], [["b", "X"]]], **options)


def test_the_command(tmp_path):
    corpus, weights = blurred(make_corpus(20)), [1, 2.5] * 10
    files = {"template": TEMPLATE, "data": as_text(corpus), "weights": "1\n2.5\n" * 10}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run(
        "pycrfpp", "train", tmp_path / "template", tmp_path / "data", tmp_path / "model",
        "--unknown", "?", "--either", "|", "--weights", tmp_path / "weights",
    )  # fmt: skip
    expected = pycrfpp.train(Template(TEMPLATE), corpus, weights=weights, **MARKERS)
    assert_same_marginals(pycrfpp.load(tmp_path / "model"), expected, corpus)


@pytest.mark.parametrize("cutoff", [None, 1.1])
def test_sparse_weights_are_those_of_known_labels_and_of_sets(cutoff):
    corpus = blurred(make_corpus(30, labels=4, words=15), seed=1)
    weights = [number % 3 for number in range(30)]
    sums = Counter()
    for rows, weight in zip(corpus, weights, strict=True):
        sets = [set(row[2].split("|")) - {"?"} for row in rows]
        for t, (word, kind, _) in enumerate(rows if weight else ()):
            for label in sets[t]:
                sums[f"U{word}", label] += weight / len(sets[t])
                for before, name in product(sets[t - 1] if t else (), ("B", f"B{kind}")):
                    sums[name, before, label] += weight / len(sets[t]) / len(sets[t - 1])

    template = Template("U%x[0,0]\nB\nB%x[0,1]")
    options = {"weights": weights, "sparse": True, "pair_cutoff": cutoff, **MARKERS}
    model = pycrfpp.train(template, corpus, **options)
    parameters, labels = model.parameters, model.labels
    rows = [(name.decode(), before) for name in parameters.edges for before in labels]
    rows += [(name.decode(),) for name in parameters.states]
    found = {(*rows[cell // 4], labels[cell % 4]) for cell in parameters.weights.cells()}
    assert found == {pair for pair, total in sums.items() if total >= (cutoff or 0)}


def test_a_sparse_model_learns_from_sets_alone():
    corpus = [[["a", "X|Y"]], [["a", "X|Z"]], [["b", "Y|X"]], [["b", "Y|Z"]]]
    model = pycrfpp.train(Template("U%x[0,0]"), corpus, sparse=True, either="|")
    assert model.tag(["a", "b"]) == ["X", "Y"]


def test_partial_labels_are_not_scored_as_mistakes(folder):
    Path("data").write_text("a A\nb B\n\na ?\nb A|B\n\na B|?\n")
    model = pycrfpp.train("words", "data", unknown="?", either="|")
    assert model.labels == ("A", "B")
    for heir in (model, pycrfpp.merge([model, model])):
        with pytest.raises(DataError, match=r"'(\?|A\|B)' is a partial one"):
            pycrfpp.evaluate(heir, "data")
    model.save("model")
    words = "pycrfpp", "explain", "-m", "model", "--mistakes", "--json"
    shown = run(*words, "data", "-", stdin=b"a B\n").stdout.splitlines()
    assert [json.loads(line)["where"] for line in shown] == ["<stdin>:1"]


@pytest.mark.parametrize("shape", ["short sequences", "one long sequence"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"sparse": True}])
def test_the_stochastic_solver_reaches_the_minimum_of_lbfgs(monkeypatch, shape, options):
    corpus = make_corpus(300, labels=4)
    for number, row in enumerate(row for rows in corpus for row in rows):
        row[-1] = {0: "?", 1: "?", 2: f"{row[-1]}|L0"}.get(number % 7, row[-1])
    if shape == "one long sequence":
        corpus = [[row for rows in corpus for row in rows]]
    template, options = pycrfpp.Template(TEMPLATE), options | {"unknown": "?", "either": "|"}
    options["weights"] = [1 + number % 3 for number in range(len(corpus))]
    best = pycrfpp.train(template, corpus, solver="lbfgs", tolerance=1e-6, **options)
    monkeypatch.delattr("pycrfpp.solvers.lbfgs.minimise")  # it may not come to the rescue
    found = pycrfpp.train(template, corpus, **options).training["objective"]
    assert found == pytest.approx(best.training["objective"], rel=5e-4)
