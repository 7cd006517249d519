"""The stochastic solver's kernels and guards. L-BFGS is taken away, so it cannot come to help."""

import numpy as np
import pytest

import pycrfpp
from pycrfpp.solvers import cycles, dual, lbfgs, packing
from pycrfpp.solvers.dual_state import DualState
from pycrfpp.solvers.stopping import StoppingRule
from pycrfpp.solvers.team import Team
from pycrfpp.support.threads import Workers
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus


def assert_at_minimum(monkeypatch, template, *data, **options):
    template = template and pycrfpp.Template(template)
    with monkeypatch.context() as plain:
        plain.setattr(packing, "_MASK_BITS", 0)
        best = pycrfpp.train(template, *data, solver="lbfgs", tolerance=1e-5, **options)
    monkeypatch.delattr(lbfgs, "minimise")
    model = pycrfpp.train(template, *data, **options)
    assert model.training["objective"] == pytest.approx(best.training["objective"], rel=5e-4)
    return model


def problem_of(monkeypatch, template, corpus, **options):
    problems, minimise = [], dual.minimise
    monkeypatch.setattr(dual, "minimise", lambda *call: problems.append(call[0]) or minimise(*call))
    pycrfpp.train(pycrfpp.Template(template), corpus, **options)
    return problems[0]


@pytest.mark.parametrize("labels", [3, 8, 9, 16, 17, 25, 32, 33, 48, 49, 64])
def test_sparse_rows_are_read_and_moved_by_masks_of_each_size(monkeypatch, kernel, labels):
    corpus = make_corpus(120, labels=labels, noise=0.5)
    model = assert_at_minimum(monkeypatch, TEMPLATE, corpus, sparse=True, l1_ratio=labels % 2 / 4)
    assert len(model.labels) == labels


def test_so_are_those_of_features_with_values(monkeypatch, kernel):
    assert_at_minimum(monkeypatch, None, *make_dicts(100, labels=20), sparse=True, l1_ratio=0.2)


def test_blocks_that_all_push_the_same_rare_rows_do_not_overshoot(monkeypatch):
    """Each word fires only within a few blocks, which the estimate of the curvature misses."""
    corpus = [[[f"w{s // 3}", f"L{(s // 3 + (t == s)) % 3}"] for t in range(30)] for s in range(90)]
    assert_at_minimum(monkeypatch, "U0:%x[0,0]\nU1:%x[1,0]", corpus, c=10)


def test_a_weak_l1_term_does_not_let_the_weights_run_away(monkeypatch):
    corpus = make_corpus(300, labels=5, words=1000, noise=0)
    assert_at_minimum(monkeypatch, TEMPLATE, corpus, l1_ratio=1, c=100)


def test_a_weight_that_is_far_out_counts_by_the_way_that_it_has_to_go(monkeypatch):
    state = DualState(problem_of(monkeypatch, TEMPLATE, make_corpus(), l1_ratio=1, c=10))
    state.weights.values[-1] = 50
    state.centres[-1] = 50 + state.l1 / state.proximal_weights[-1]  # so only the L1 term pulls
    gap = state.gap_of_centres(Workers(1)) + state.gap_of_outliers()
    assert 2 * gap == pytest.approx(50 * state.l1, rel=1e-4)


@pytest.mark.parametrize(("rise", "stalled"), [(1e-4, False), (1e-2, True)])
def test_an_objective_that_only_wanders_is_no_reason_to_give_up(monkeypatch, rise, stalled):
    rule = StoppingRule(problem_of(monkeypatch, TEMPLATE, make_corpus(words=1000)), 0)
    for cycle in range(10):
        rule.is_due(gap := 10 / 2**cycle)
        rule.compare(gap, 100 * (1 + rise * bool(cycle)))
    assert rule.stalled == stalled


def test_the_first_bound_on_the_transitions_does_not_last(monkeypatch):
    monkeypatch.setattr(cycles, "_FIRST_BOUND", 0)
    corpus = [[["w", "x", f"L{s % 3}"]] * 20 for s in range(60)] + make_corpus(40, labels=3)
    model = assert_at_minimum(monkeypatch, TEMPLATE, corpus)
    assert np.abs(model.parameters.weights.matrix()[:3]).max() > 1


def test_a_rare_feature_with_large_values_may_join_the_working_set_late(monkeypatch):
    sequences, labels = make_dicts(400, labels=5, words=2000)
    sequences = [[{k: v for k, v in t.items() if isinstance(v, str)} for t in s] for s in sequences]
    for number, sequence in enumerate(sequences):
        sequence[0][f"rare{number}"] = 4.0
    assert_at_minimum(monkeypatch, None, sequences, labels, l1_ratio=0.5)


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("template", ["U0:%x[0,0]", "B0:%x[0,0]"])
def test_changes_under_the_last_bit_of_a_frequent_weight_add_up(monkeypatch, template, options):
    corpus = [[["w", label] for label in "aaaaaaabba"]] * 2000
    problem = problem_of(monkeypatch, template, corpus, **options)
    moves = []
    for weight in 0, 1:  # equal weights give the same marginals, however large they are
        state = DualState(problem)
        state.steps[:], state.unshrunk.values[:] = 2**-25, weight
        state.shrink()
        Team(problem, state).sweep(np.arange(len(state.blocks), dtype=np.int64), 0)
        moves.append(state.unshrunk.values - weight)
    assert moves[1][0] == pytest.approx(moves[0][0], rel=0.1)


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"l1_ratio": 0.5}], ids=str)
def test_a_warm_start_finds_the_residuals_of_its_weights(monkeypatch, options):
    """At the minimum they explain the weights, so the centres have nothing left to hold."""
    template, corpus = pycrfpp.Template(TEMPLATE), make_corpus(100)
    start_from, distances = dual._start_from, []

    def measured(problem, state, start):
        start_from(problem, state, start)
        distances.append(np.linalg.norm(state.centres - start) / np.linalg.norm(start))

    monkeypatch.setattr(dual, "_start_from", measured)
    best = pycrfpp.train(template, corpus, tolerance=1e-7, **options)
    pycrfpp.train(template, corpus, warm_start=best, **options)
    assert distances[0] < 0.1
