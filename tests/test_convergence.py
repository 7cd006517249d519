"""A run that ends as "converged" is within 0.1% of the minimum, whatever the feature values are."""

import warnings

import numpy as np
import pytest

import pycrfpp
from pycrfpp.solvers import choice, newton
from pycrfpp.solvers.cycles import Cycles
from tests.helpers import TEMPLATE, make_corpus
from tests.measurements import FORMS, KINDS, Case
from tests.reference import Reference


def assert_at_minimum(case):
    model = case.train()
    assert model.training["ending"] == "converged"
    assert case.excess(model) < 1e-3


@pytest.mark.parametrize("seed", range(40))
def test_random_measurements_reach_the_minimum(seed):
    assert_at_minimum(Case.of(seed, heaviest=1))


@pytest.mark.parametrize("seed", range(40, 55))
def test_with_a_heavy_sequence_too(seed):
    assert_at_minimum(Case.of(seed, heaviest=1e6))


@pytest.mark.parametrize("seed", [416, 443])
def test_a_heavy_sequence_does_not_hide_the_other_sequences_gradient(seed):
    assert_at_minimum(Case.of(seed))


@pytest.mark.parametrize("seed", range(55, 65))
def test_with_partial_labels_too(seed):
    assert_at_minimum(Case.of(seed, heaviest=1, unknown=0.3, sparse=False))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_measurement_in_each_form(kind, form):
    case = Case.of(100, [kind], heaviest=1, c=30, l1_ratio=0.5, sparse=True, solver="auto")
    case.form = form
    assert_at_minimum(case)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_many_columns_get_a_hessian_for_each_label(monkeypatch, l1_ratio):
    monkeypatch.setattr("pycrfpp.solvers.hessian._ONE_GROUP", 6)
    kinds = ["offset", "pair", "outlier", "offset", "partly"]
    assert_at_minimum(Case.of(101, kinds, heaviest=1, c=1, l1_ratio=l1_ratio))


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("c", [1e5, 1e9])
def test_almost_no_penalty(solver, c):
    for l1_ratio in (0, 1):
        assert_at_minimum(Case.of(102, [], 20, heaviest=1, c=c, l1_ratio=l1_ratio, solver=solver))


def test_a_minimum_that_float32_weights_cannot_hold_is_not_called_converged():
    """The label is in the difference of two huge values, and the best ratio of their weights is
    between two that float32 has."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=(300, 3))
    case = Case.of(0, [], 300, heaviest=1, c=1e6, l1_ratio=0, sparse=False)
    start = np.float32(2**24 - 1e3 * random.random(900)).round()
    sizes = 2.0 ** random.integers(12, size=900)
    case.labels, case.columns = labels, np.c_[start, start + labels.reshape(-1)] * sizes[:, None]
    case.columns = case.columns.astype(np.float32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = case.train()
    converged = model.training["ending"] == "converged"
    assert converged == (not caught)
    assert not converged or case.excess(model) < 1e-3


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("template", [TEMPLATE, TEMPLATE + "B1:%x[0,1]\n"], ids=["B", "B macro"])
def test_newtons_method_alone_agrees_with_the_default(monkeypatch, template, options):
    corpus, template = make_corpus(60), pycrfpp.Template(template)
    usual = pycrfpp.train(template, corpus, **options)

    def alone(problem, *_):
        return newton.minimise(problem, np.zeros_like(problem.layout.values))

    monkeypatch.setattr(choice, "minimise", alone)
    model = pycrfpp.train(template, corpus, **options)
    objective = Reference(model).objective(corpus, 1, options.get("l1_ratio", 0))
    assert model.training["objective"] == pytest.approx(objective, rel=1e-6)
    assert objective == pytest.approx(usual.training["objective"], rel=5e-4)
    assert model.training["iterations"] < 40, "a wrong Hessian would converge slowly"
    assert len(model.parameters.weights.values) <= 1.1 * len(usual.parameters.weights.values)


def test_few_features_and_a_large_c_soon_go_to_lbfgs(monkeypatch):
    run, gaps = Cycles.run, []

    def counted(*arguments):
        gaps.append(run(*arguments))
        return gaps[-1]

    monkeypatch.setattr(Cycles, "run", counted)
    template, corpus = pycrfpp.Template("U:%x[0,1]\nB"), make_corpus(600, labels=12)
    model = pycrfpp.train(template, corpus, c=5e4)
    assert model.training["ending"] == "converged"
    assert 0 < len(gaps) < 15
