"""The stochastic solver with macros on B lines, where a token stores a sample of its pairs."""

import pytest

import pycrfpp
from pycrfpp import Template
from pycrfpp.solvers import lbfgs
from tests.helpers import TEMPLATE, make_corpus, random_model

MACRO = TEMPLATE + "B1:%x[0,1]\n"
# The template, the corpus's shape, and the options.
CASES = {
    "few contexts": (MACRO, {}, {}),
    "rare contexts": (TEMPLATE + "B1:%x[0,0]\nB2:%x[-1,0]/%x[0,0]\nB3:%x[1,1]\n", {}, {}),
    "no node features": ("B1:%x[0,0]\nB2:%x[-1,1]\n", {}, {}),
    "two labels": (MACRO, {"labels": 2}, {}),
    "more pairs than the usual room": (MACRO, {"labels": 37, "words": 400}, {}),
    "sequences that are cut": (MACRO, {"sequences": 3, "longest": 400}, {}),
    "sequences of one token": (MACRO, {"longest": 2}, {}),
    "sparse": (MACRO, {}, {"sparse": True}),
    "sparse, with wide masks": (MACRO, {"labels": 20, "words": 100}, {"sparse": True}),
    "sparse, with many labels": (MACRO, {"labels": 80, "words": 400}, {"sparse": True}),
    "elastic net": (MACRO, {}, {"l1_ratio": 0.5}),
    "sparse elastic net": (MACRO, {}, {"sparse": True, "l1_ratio": 0.5}),
    "a cut-off": (TEMPLATE + "B1:%x[0,0]\n", {}, {"cutoff": 5}),
    "sequence weights": (MACRO, {}, {"weights": [0, 0.1, 1, 5] * 25}),
}


def objective(template, corpus, **options):
    model = pycrfpp.train(Template(template), corpus, threads=1, **options)
    assert model.training["ending"] == "converged"
    return model.training["objective"]


@pytest.mark.parametrize("case", CASES)
def test_it_reaches_the_minimum_without_another_solver(case, monkeypatch):
    template, shape, options = CASES[case]
    corpus = make_corpus(**{"sequences": 100, "labels": 7} | shape)
    least = objective(template, corpus, solver="lbfgs", tolerance=1e-6, **options)
    monkeypatch.delattr(lbfgs, "minimise")
    assert objective(template, corpus, **options) == pytest.approx(least, rel=5e-4)
    assert objective(template, corpus, tolerance=1e-6, **options) == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("scale", [1, 10, 100])
def test_a_warm_start_from_scores_of_any_size(scale):
    """Large ones need scaled potentials, and huge ones log space."""
    corpus = make_corpus(100, labels=7)
    far = random_model(MACRO, corpus, 7, scale)
    least = objective(MACRO, corpus, solver="lbfgs", tolerance=1e-6)
    assert objective(MACRO, corpus, warm_start=far) == pytest.approx(least, rel=5e-4)
