"""The decoder against the enumeration of all labellings, under each kernel variant."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from pycrfpp import DataError, Model, kernels, limits
from pycrfpp.parameters.weights import Weights
from tests import helpers, reference
from tests.lattices import (
    LABEL_COUNTS,
    encode,
    enumerated,
    marginals_of,
    model_with,
    names,
    recurrences,
)

pytestmark = pytest.mark.usefixtures("kernel")
either_path = pytest.mark.parametrize("varying", [False, True], ids=["shared", "B-macro"])


def random_scores(length, labels, varying, scale=1.0, seed=0):
    generator = np.random.default_rng([seed, labels])
    node = generator.normal(0, scale, (length, labels))
    path = generator.normal(0, scale, (length,) * varying + (labels, labels))
    return node.astype(np.float32), path.astype(np.float32)


def enumerable_length(labels):
    return 6 if labels <= 5 else 4 if labels <= 17 else 3


def decode(model, tokens, ranks=1, factor=1.0):
    corpus = encode(model, [tokens])
    return model.predictor.decode(corpus, ranks, normalise=True, marginals=True, factor=factor)


def assert_matches(decoded, scores, magnitude=1.0):
    """A float32 has seven digits, so errors grow with the `magnitude` of the scores."""
    expected = -np.sort(-scores, axis=None)[: decoded.scores.shape[1]]
    expected = expected[np.isfinite(expected)]
    labellings = [tuple(labels) for labels in decoded.labels[: len(expected)]]
    close = {"rtol": 0, "atol": 1e-5 * magnitude}
    assert len(set(labellings)) == len(labellings)
    assert_allclose([scores[labels] for labels in labellings], expected, **close)
    assert_allclose(decoded.scores[0, : len(expected)], expected, **close)
    assert np.isneginf(decoded.scores[0, len(expected) :]).all()
    assert_allclose(decoded.log_z[0], logsumexp(scores), **close)
    assert_allclose(decoded.marginals, marginals_of(scores), rtol=0, atol=2e-6 * magnitude)


def test_the_variant_under_test_is_the_one_in_use(kernel):
    decoder = model_with([[0, 0]], np.zeros((2, 2))).predictor.new_decoder()
    assert decoder.lattice.variant.__name__ == f"pycrfpp.kernels._{kernel}"


@either_path
@pytest.mark.parametrize("labels", LABEL_COUNTS)
def test_nbest_log_z_and_marginals(labels, varying):
    node, path = random_scores(enumerable_length(labels), labels, varying)
    model = model_with(node, path)
    for length in (len(node), 1, 2):  # a used workspace must leave no trace
        scores = enumerated(node[:length], path[:length] if varying else path)
        assert_matches(decode(model, names(range(length)), ranks=40), scores)


@either_path
def test_every_label_count_in_a_batch_of_mixed_lengths(varying):
    for labels in range(1, 71):
        node, path = random_scores(9, labels, varying)
        lengths = [3, 9, 0, 1, 7, 2, 9, 4, 5] * 8  # more than the lattice takes at once
        model = model_with(node, path)
        corpus = encode(model, [names(range(length)) for length in lengths])
        decoded = model.predictor.decode(corpus, normalise=True, marginals=True)
        expected = {0: (0, 0, np.empty((0, labels)))}
        for length in set(lengths) - {0}:
            alpha, beta, best = recurrences(node[:length], path[:length] if varying else path)
            log_z = np.logaddexp.reduce(alpha[-1])
            expected[length] = best[-1].max(), log_z, np.exp(alpha + beta - log_z)
        tops, log_z, marginals = zip(*map(expected.get, lengths), strict=True)
        assert_allclose(decoded.scores[:, 0], tops, rtol=0, atol=1e-9)
        assert_allclose(decoded.log_z, log_z, rtol=0, atol=1e-5)
        assert_allclose(decoded.marginals, np.concatenate(marginals), rtol=0, atol=2e-6)


@either_path
@pytest.mark.parametrize("labels", [1, 3, 8, 9, 17, 33])
def test_tables(labels, varying):
    node, path = random_scores(enumerable_length(labels), labels, varying)
    model = model_with(node, path)
    tables = model.predictor.tables(encode(model, [names(range(len(node)))]))
    assert_array_equal(tables[0], node)
    assert_array_equal(tables[1][varying:], path[1:] if varying else path[None])
    for t in range(len(node)):
        heads = enumerated(node[: t + 1], path[: t + 1] if varying else path).reshape(-1, labels)
        tails = enumerated(node[t:], path[t:] if varying else path).reshape(labels, -1)
        assert_allclose(tables[2][t], logsumexp(heads, axis=0), rtol=0, atol=1e-5)
        assert_allclose(tables[3][t], logsumexp(tails, axis=1) - node[t], rtol=0, atol=1e-5)
        assert_allclose(tables[4][t], heads.max(axis=0), rtol=0, atol=1e-9)


@st.composite
def small_lattices(draw, scores):
    length, labels = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    shapes = (length, labels), (length,) * draw(st.booleans()) + (labels, labels)
    return [draw(arrays(np.float32, shape, elements=scores)) for shape in shapes]


@given(small_lattices(st.integers(-1, 1)))
def test_ties_go_to_the_lowest_label_and_nbest_lists_each_labelling_once(lattice):
    scores = enumerated(*lattice)
    decoded = decode(model_with(*lattice), names(range(scores.ndim)), ranks=scores.size + 2)
    assert_matches(decoded, scores)
    winners = np.argwhere(scores == scores.max()).tolist()
    assert decoded.labels[0].tolist() == min(winners, key=lambda labels: labels[::-1])


@pytest.mark.parametrize("labels", [5, 17, 70])
def test_a_tie_across_vectors_goes_to_the_lowest_label(labels):
    node = np.zeros((3, labels))
    node[1, [labels - 2, labels - 1]] = node[2, [1, labels - 1]] = 1
    model = model_with(node, np.zeros((labels, labels)))
    assert model.tag("012") == names([0, labels - 2, 1])


@given(small_lattices(st.sampled_from([0, 1, -30, 30, -36, -80, -88, 100, -400, 1000])))
def test_scores_around_the_range_of_a_float32_exponential(lattice):
    scores = enumerated(*lattice)
    assert_matches(decode(model_with(*lattice), names(range(scores.ndim)), 5), scores, 100)


@either_path
@pytest.mark.parametrize("scale", [5, 12, 30, 100, 1000])
@pytest.mark.parametrize("labels", [2, 5, 17])
def test_widely_spread_scores(labels, scale, varying):
    for seed in range(10):
        node, path = random_scores(enumerable_length(labels), labels, varying, scale, seed)
        decoded = decode(model_with(node, path), names(range(len(node))), ranks=5)
        assert_matches(decoded, enumerated(node, path), magnitude=scale / 3)


def test_a_path_that_underflows_and_then_wins():
    """A scaled recursion loses the second label early, and says that log Z is -1200."""
    model = model_with([[0, -400], [-300, 0]], [[0, -1000], [-1000, 0]])
    decoded = decode(model, list("001111"))
    assert decoded.log_z[0] == pytest.approx(-800, abs=1e-4)
    assert decoded.labels[0].tolist() == [1] * 6
    assert_allclose(decoded.marginals, [[0, 1]] * 6, rtol=0, atol=1e-6)


def test_a_path_that_fades_by_small_steps_and_then_wins():
    node, path = [[0, -2], [-2, 0]], [[0, -500], [-500, 0]]
    decoded = decode(model_with(node, path), ["0"] * 100 + ["1"] * 101)
    assert decoded.log_z[0] == pytest.approx(np.logaddexp(-200, -202), abs=1e-4)
    assert_allclose(decoded.marginals[:, 1], 1 / (1 + np.exp(-2)), rtol=0, atol=1e-5)


@either_path
def test_the_largest_weights_give_finite_results(varying):
    node, path = (np.tanh(s) * limits.WEIGHT for s in random_scores(4, 5, varying))
    scores = enumerated(node, path) * limits.COST_FACTOR
    decoded = decode(model_with(node, path), list("0123"), factor=limits.COST_FACTOR)
    assert scores[tuple(decoded.labels[0])] == scores.max()
    assert decoded.log_z[0] == pytest.approx(scores.max(), rel=1e-6)
    assert_allclose(decoded.marginals, np.eye(5)[decoded.labels[0]], rtol=0, atol=1e-6)


@either_path
def test_the_cost_factor_multiplies_every_score(varying):
    node, path = random_scores(4, 5, varying)
    model = model_with(node, path)
    for factor in (0.25, 1.0, 3.0):
        assert_matches(decode(model, list("0123"), 9, factor), enumerated(node, path) * factor)


@either_path
@pytest.mark.parametrize("labels", [2, 3, 9, 17])
def test_forbidden_transitions(labels, varying):
    for seed in range(12):
        node, path = random_scores(4, labels, varying, seed=seed)
        permitted = np.random.default_rng(seed).random((labels + 2, labels)) < 0.5
        model = model_with(node, path, permitted)
        bounds = np.where(permitted, 0, -np.inf)
        ends = np.zeros(node.shape)
        ends[[0, -1]] = bounds[-2:]
        scores = enumerated(node + ends, path + bounds[:-2])
        if np.isfinite(scores).any():
            assert_matches(decode(model, list("0123"), ranks=30), scores)
        else:
            with pytest.raises(DataError, match="no labelling"):
                decode(model, list("0123"), ranks=30)


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("labels", [2, 5, 9, 17, 33])
def test_features_add_up_as_in_the_reference(labels, sparse):
    corpus = helpers.make_corpus(6, labels, longest=3, words=8)
    template = helpers.TEMPLATE + "B1:%x[0,1]\nB2:%x[-1,0]\n"
    model = helpers.random_model(template, corpus[:4], labels)
    weights = model.parameters.weights
    if sparse:
        matrix = weights.matrix() * (weights.matrix() > 0.5)
        matrix[::5] = weights.matrix()[::5]  # full rows take another branch
        weights = Weights.of(matrix).without_zeros()
        model = Model(replace(model.parameters, weights=weights))
    predictor = model.predictor.with_weights(weights)  # or a small model would be made dense
    for rows in corpus:
        node, path = reference.Reference(model).scores(rows)
        decoded = predictor.decode(encode(model, [rows]), 10, normalise=True, marginals=True)
        assert_matches(decoded, enumerated(node, path))


@either_path
@pytest.mark.parametrize(("labels", "scale"), [(3, 1), (9, 4), (5, 40)])
def test_errors_do_not_add_up_along_a_chain(labels, scale, varying):
    node, path = random_scores(50, labels, varying, scale)
    tokens = np.random.default_rng(0).integers(50, size=8000)
    alpha, beta, best = recurrences(node[tokens], path[tokens] if varying else path)
    log_z = np.logaddexp.reduce(alpha[-1])
    model = model_with(node, path)
    decoded = decode(model, names(tokens), ranks=3)
    assert decoded.log_z[0] == pytest.approx(log_z, rel=1e-7)
    assert decoded.scores[0, 0] == pytest.approx(best[-1].max(), rel=1e-12)
    assert_allclose(decoded.marginals, np.exp(alpha + beta - log_z), rtol=0, atol=2e-6 * scale)
    steps = path[tokens] if varying else [path] * len(tokens)
    for labelling, score in zip(decoded.labels, decoded.scores[0], strict=True):
        exact = reference.score(node[tokens].astype(float), np.array(steps, float), labelling)
        assert score == pytest.approx(exact, rel=1e-12)


def test_a_million_tokens_against_the_leading_eigenvector():
    """With one token repeated, Z is a matrix power and the marginals reach a fixed point."""
    length = 1_000_000
    node, path = random_scores(1, 3, False)
    transfer = np.exp(path.astype(float) + node)
    values, right = np.linalg.eig(transfer)
    top = values.real.argmax()
    right, left = right[:, top].real, np.linalg.inv(right)[top].real
    log_z = (length - 1) * np.log(values[top].real) + np.log(np.exp(node[0]) @ right * left.sum())
    decoded = decode(model_with(node, path), "0" * length)
    assert decoded.log_z[0] == pytest.approx(log_z, rel=1e-6)
    assert np.abs(decoded.marginals[200:-200] - left * right).max() < 2e-6


def test_a_variant_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("PYCRFPP_KERNEL", "sve")
    with pytest.raises(ValueError, match="this CPU runs baseline"):
        kernels.variant_for(3)
