"""The solvers reach the minimum that SciPy finds in float64, on every shape of corpus."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import logsumexp

import pycrfpp
from pycrfpp import Model
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers import choice, lbfgs, mistake_driven
from pycrfpp.solvers.cycles import Cycles
from pycrfpp.solvers.problem import Problem
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus
from tests.reference import Reference, as_bytes, expand, read_columns

EDGES = TEMPLATE + "B1:%x[0,1]\n"
TWINS = TEMPLATE + "U4:%x[0,0]\nU5:%x[0,0]/%x[0,1]\nB2\n"  # features that always fire together


def minimum(model, corpus, c):
    """Minimise the L2 objective over the model's features, with a naive float64 gradient."""
    reference = Reference(model)
    count, lengths = len(reference.labels), np.array([len(rows) for rows in corpus])
    names = [token for rows in corpus for token in expand(reference.template, as_bytes(rows))]
    gold = np.array([reference.labels.index(row[-1].encode()) for rows in corpus for row in rows])

    def design(ids):
        pairs = [(t, ids[name]) for t, token in enumerate(names) for name in token if name in ids]
        at = np.array(pairs, int).reshape(-1, 2).T
        return csr_matrix((np.ones(len(pairs)), tuple(at)), (len(names), len(ids)))

    states, edges = design(reference.state_ids), design(reference.edge_ids)
    firsts, tokens = np.cumsum(lengths) - lengths, np.arange(len(names))
    steps = [firsts[lengths > step] + step for step in range(1, lengths.max())]
    later = np.setdiff1d(tokens, firsts)

    def objective(weights):
        split = states.shape[1] * count
        node = states @ weights[:split].reshape(-1, count)
        path = (edges @ weights[split:].reshape(-1, count**2)).reshape(-1, count, count)
        alpha, beta = node.copy(), np.zeros_like(node)
        for t in steps:
            alpha[t] += np.logaddexp.reduce(alpha[t - 1, :, None] + path[t], axis=1)
        for t in reversed(steps):
            beta[t - 1] = np.logaddexp.reduce(path[t] + (node[t] + beta[t])[:, None], axis=2)
        log_z = logsumexp(alpha + beta, axis=1, keepdims=True)
        singles = np.exp(alpha + beta - log_z)
        pairs = np.zeros_like(path)
        ahead = (node + beta - log_z)[later, None]
        pairs[later] = np.exp(alpha[later - 1, :, None] + path[later] + ahead)
        singles[tokens, gold] -= 1
        pairs[later, gold[later - 1], gold[later]] -= 1
        score = node[tokens, gold].sum() + path[later, gold[later - 1], gold[later]].sum()
        slopes = [states.T @ singles, edges.T @ pairs.reshape(len(names), -1)]
        gradient = np.concatenate([slope.reshape(-1) for slope in slopes]) + weights / c
        return log_z[firsts].sum() - score + weights @ weights / (2 * c), gradient

    start = np.concatenate([reference.states.reshape(-1), reference.edges.reshape(-1)])
    options = {"ftol": 1e-11, "maxiter": 3000}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options).fun


def sticky_corpus():
    """Long sequences whose labels come in long runs, with many features that say the same."""
    generator, corpus = random.Random(1), []
    for _ in range(4):
        rows = []
        for _ in range(8):
            label = generator.randrange(4)
            rows += [
                [f"w{generator.randrange(30) + 5 * label}", f"c{label // 2}", f"L{label}"]
                for _ in range(generator.randint(10, 50))
            ]
        corpus.append(rows)
    return corpus


CASES = {
    "usual": (TEMPLATE, make_corpus(150), {}),
    "small C": (TEMPLATE, make_corpus(150), {"c": 0.1}),
    "large C": (TEMPLATE, make_corpus(150), {"c": 100}),
    "cut-off": (TEMPLATE, make_corpus(150), {"cutoff": 3}),
    "B macros": (EDGES, make_corpus(150), {"c": 4}),
    "only B macros": ("B0:%x[0,0]", make_corpus(80), {}),
    "no B line": ("U0:%x[0,0]\nU1:%x[1,0]", make_corpus(150), {}),
    "twins": (TWINS, make_corpus(150), {"c": 2}),
    "few sentences": (TEMPLATE, make_corpus(3), {}),
    "single tokens": (TEMPLATE, make_corpus(100, longest=1), {}),
    "many labels": (TEMPLATE, make_corpus(100, labels=37, words=200), {}),
    "one long sequence": (TEMPLATE, [[row for rows in make_corpus(150) for row in rows]], {}),
    "long, with B macros": (EDGES, [[row for rows in make_corpus(80) for row in rows]], {}),
    "sorted by label": (TEMPLATE, sorted(make_corpus(200, longest=3), key=lambda r: r[0][-1]), {}),
    "long runs": (TWINS + "U6:%x[-1,1]\nU7:%x[2,1]\nU8", sticky_corpus(), {"c": 10}),
}


def train(template, corpus, **options):
    return pycrfpp.train(pycrfpp.Template(template), corpus, **options)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("case", CASES)
def test_the_default_tolerance_ends_close_to_the_minimum(case, solver):
    template, corpus, options = CASES[case]
    model, c = train(template, corpus, solver=solver, **options), options.get("c", 1)
    objective = Reference(model).objective(corpus, c)
    assert model.training["objective"] == pytest.approx(objective, rel=1e-5)
    assert objective <= 1.0005 * minimum(model, corpus, c)


@pytest.mark.parametrize("case", ["usual", "B macros", "many labels", "one long sequence"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5, "sparse": True}])
def test_both_solvers_agree_under_each_kernel(kernel, case, options):
    template, corpus, _ = CASES[case]
    tight = train(template, corpus, solver="lbfgs", tolerance=1e-7, **options)
    lowest = Reference(tight).objective(corpus, 1, options.get("l1_ratio", 0))
    found = Reference(train(template, corpus, **options))
    assert found.objective(corpus, 1, options.get("l1_ratio", 0)) == pytest.approx(lowest, rel=1e-3)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_a_smaller_tolerance_gets_closer(solver):
    corpus = make_corpus(150)
    models = [train(TEMPLATE, corpus, tolerance=e, solver=solver) for e in (1e-2, 1e-4, 1e-7)]
    loose, usual, tight = (Reference(model).objective(corpus) for model in models)
    assert loose > usual > tight
    assert tight == pytest.approx(minimum(models[-1], corpus, 1), rel=2e-6)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_l1_leaves_exact_zeros_that_are_not_stored(solver):
    corpus = make_corpus(150)
    dense = train(TEMPLATE, corpus).parameters.weights
    weights = train(TEMPLATE, corpus, l1_ratio=1, solver=solver).parameters.weights
    assert weights.values.all()
    assert 0 < len(weights.values) < len(dense.values) / 2


@pytest.mark.parametrize("damage", [1e3, np.nan])
def test_stochastic_passes_that_go_wrong_are_finished_by_lbfgs(monkeypatch, damage):
    run, cycles = Cycles.run, itertools.count()

    def broken(self, team, enough):
        gap = run(self, team, enough)
        if next(cycles) > 1:
            team.state.weights.values[::7] = damage
        return gap

    monkeypatch.setattr(Cycles, "run", broken)
    corpus, steps = make_corpus(150), []
    model = train(TEMPLATE, corpus, progress=lambda step: steps.append(step.objective))
    assert steps == sorted(steps, reverse=True)
    assert Reference(model).objective(corpus) <= 1.0005 * minimum(model, corpus, 1)


def test_stopping_short_is_said():
    with pytest.warns(pycrfpp.ConvergenceWarning, match="after 1 iteration"):
        model = train(TEMPLATE, make_corpus(), max_iterations=1)
    assert model.training["ending"] == "limit"


def test_a_single_label_needs_no_weights():
    model = train(TEMPLATE, make_corpus(labels=1))
    assert model.training["objective"] == pytest.approx(0, abs=1e-4)
    assert model.tag([["w1", "c1"]]) == ["L0"]


def test_a_job_that_cannot_fit_is_refused_with_the_line_to_blame(monkeypatch):
    monkeypatch.setattr("pycrfpp.training.memory.memory_limit", lambda: 1e6)
    corpus = make_corpus(300, labels=30, words=500)
    with pytest.raises(pycrfpp.LimitError, match=r"cut-off.*sparse.*template:6: 'B1:%x\[0,0\]'"):
        train(TEMPLATE + "B1:%x[0,0]", corpus)


@pytest.mark.parametrize(
    ("name", "crfpp_objective"),
    [("conll2000", 7713.39), ("nyt_ingredients", 17344.60), ("zh_pd1998", 37723.99)],
)
def test_real_corpora_reach_the_objective_of_crfpp(real_data, name, crfpp_objective):
    folder = real_data / "corpora" / name
    model = pycrfpp.train(folder / "template", folder / "train.txt")
    assert (
        Reference(model).objective(read_columns(folder / "train.txt")) <= 1.0005 * crfpp_objective
    )


@pytest.mark.parametrize("good_objectives", [0, 1])
def test_a_failed_stochastic_run_with_no_room_for_lbfgs(monkeypatch, good_objectives):
    evaluate, calls = Problem.evaluate, itertools.count()

    def fail_in_the_end(problem, values):
        found = evaluate(problem, values)
        return found if next(calls) < good_objectives else found._replace(value=np.nan)

    monkeypatch.setattr(Problem, "evaluate", fail_in_the_end)
    monkeypatch.setattr(lbfgs, "VECTORS", 10**12)
    if good_objectives:
        with pytest.warns(pycrfpp.ConvergenceWarning):
            assert train(TEMPLATE, make_corpus(50)).training["iterations"] == 1
    else:
        with pytest.raises(pycrfpp.LimitError, match="GB of memory"):
            train(TEMPLATE, make_corpus(50))


def test_a_rare_label_is_brought_back_from_far_out_on_a_large_value():
    sequences, labels = make_dicts(200, longest=20)
    sequences = [[{"word": t["word"], "at": 100 * i} for i, t in enumerate(s)] for s in sequences]
    max(labels, key=len)[2] = "rare"
    best = pycrfpp.train(None, sequences, labels, solver="lbfgs")
    matrix = best.parameters.weights.matrix().copy()
    row = best.parameters.first_state_row + list(best.parameters.states).index(b"at")
    matrix[row, best.labels.index("rare")] -= 0.1
    start = Model(replace(best.parameters, weights=Weights.of(matrix)))
    again = pycrfpp.train(None, sequences, labels, solver="lbfgs", warm_start=start)
    assert again.training["objective"] == pytest.approx(best.training["objective"], rel=1e-3)


@pytest.mark.parametrize("sparse", [False, True])
def test_one_outlier_does_not_hold_its_feature_still(sparse):
    sequences, labels = make_dicts(100, seed=2)
    sizes = [
        [
            {"word": t["word"], "size": int(label[1:]) + len(t["word"])}
            for t, label in zip(*pair, strict=True)
        ]
        for pair in zip(sequences, labels, strict=True)
    ]
    usual = pycrfpp.train(None, sizes, labels, sparse=sparse)
    label = usual.tag([{"size": 1e6}])[0]  # so the outlier costs next to nothing
    data = [*sizes, [{"size": 1e6}]], [*labels, [label]]
    objective = pycrfpp.train(None, *data, sparse=sparse).training["objective"]
    assert objective == pytest.approx(usual.training["objective"], rel=1e-3)


def test_a_stall_warns_even_where_the_limit_would_not(monkeypatch):
    steps = choice.minimise
    monkeypatch.setattr(choice, "minimise", lambda *given: itertools.islice(steps(*given), 2))
    with pytest.warns(pycrfpp.ConvergenceWarning, match="after 2 iterations"):
        model = pycrfpp.train(None, *make_dicts(), solver="lbfgs", warn_at_limit=False)
    assert model.training["ending"] == "stalled"


@pytest.mark.parametrize(
    "options", [{"algorithm": "mira"}, {"algorithm": "perceptron"}, {"solver": "lbfgs"}, {}]
)
def test_an_interrupt_keeps_the_weights_of_the_last_whole_iteration(monkeypatch, options):
    """The interrupt comes when the third iteration has done its work, but is not yet reported."""
    corpus, options = make_corpus(150), {"warn_at_limit": False, **options}
    two = train(TEMPLATE, corpus, max_iterations=2, **options)

    def interrupting(function):
        def call(*arguments):
            found = function(*arguments)
            if len(reported) == 2:
                raise KeyboardInterrupt
            return found

        return call

    reported = []
    monkeypatch.setattr(Problem, "evaluate", interrupting(Problem.evaluate))
    monkeypatch.setattr(mistake_driven._Passes, "run", interrupting(mistake_driven._Passes.run))
    with pytest.raises(pycrfpp.Interrupted) as caught:
        train(TEMPLATE, corpus, max_iterations=9, progress=reported.append, **options)
    kept = caught.value.model.parameters.weights.values
    assert np.array_equal(kept, two.parameters.weights.values)


def test_a_weak_penalty_does_not_make_the_gap_swing(real_data, monkeypatch):
    folder = real_data / "wild" / "blank_lines_with_spaces"
    corpus = [rows for number, rows in enumerate(read_columns(folder / "train")) if number % 10 < 9]
    monkeypatch.delattr(lbfgs, "minimise")  # it may not come to the rescue
    template = (folder / "template").read_text(encoding="utf-8").rstrip() + "\nB\n"
    assert train(template, corpus, c=30).training["ending"] == "converged"
