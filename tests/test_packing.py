"""The sparse products and the packed label pairs, against the dense lattice."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pycrfpp
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers import packing
from pycrfpp.solvers.packing import PackedWeights
from pycrfpp.support.arrays import arange
from tests import helpers
from tests.test_gradient import evaluate, labelled

pytestmark = pytest.mark.usefixtures("kernel")


def problem(labels, scale=1.0, sequences=40):
    """Return a corpus, and weights in which a tenth of the label pairs are not zero."""
    data = helpers.make_corpus(sequences, labels, longest=25, words=200, noise=0.5)
    model = helpers.random_model(helpers.TEMPLATE, data, labels, scale)
    matrix, random = model.parameters.weights.matrix().copy(), np.random.default_rng(0)
    matrix[:labels] = random.normal(0, 2, (labels, labels)) * (random.random((labels,) * 2) < 0.1)
    return labelled(model, data), matrix


def assert_as_dense(corpus, matrix, tolerance=2e-5):
    sparse = Weights.of(matrix).without_zeros()
    assert PackedWeights.of_layout(sparse, corpus).pairs.bundles
    expected, full = evaluate(corpus, Weights.of(matrix), count_errors=True)
    evaluation, gradient = evaluate(corpus, sparse, count_errors=True)
    assert evaluation.value == pytest.approx(expected.value, rel=1e-6)
    assert evaluation[1:] == expected[1:]
    assert_allclose(gradient, full * (matrix != 0), rtol=1e-5, atol=tolerance)


@pytest.mark.parametrize("labels", [64, 65, 79, 130])
def test_the_loss_and_its_gradient(labels):
    assert_as_dense(*problem(labels))


def test_weighted_sequences_and_partial_labels():
    corpus, matrix = problem(70)
    random = np.random.default_rng(1)
    corpus.sequence_weights = random.integers(0, 4, len(corpus.sequences) - 1).astype(np.float32)
    assert_as_dense(corpus, matrix)
    sets = np.where(random.random((1, 70)) < 0.5, 0, -np.inf).astype(np.float32)
    labels = np.where(random.random(corpus.tokens) < 0.5, np.int32(-1), corpus.labels)
    assert_as_dense(replace(corpus, labels=labels, label_sets=sets), matrix)


@pytest.mark.parametrize("weight", [-14.9, -40, 14.9, 40])
def test_extreme_transitions_do_not_cancel_or_overflow(weight):
    """Nearly all the probability is on label 0, which is then followed by itself."""
    corpus, matrix = problem(70)
    matrix[70:, 0] += 25
    matrix[0, 0] = weight
    assert_as_dense(corpus, matrix, tolerance=2e-4)


def test_a_corpus_with_no_pair_of_tokens():
    corpus, matrix = problem(70)
    assert_as_dense(replace(corpus, sequences=arange(corpus.tokens + 1)), matrix)


def test_training_reaches_the_minimum_of_the_unpacked_solver(monkeypatch):
    data = helpers.make_corpus(80, labels=90, longest=12, words=300)
    data.append([row for rows in data[:40] for row in rows] * 2)  # long enough to be cut
    template = pycrfpp.Template(helpers.TEMPLATE)
    options = {"sparse": True, "tolerance": 1e-5}
    one, two = (pycrfpp.train(template, data, threads=n, **options) for n in (1, 2))
    assert_array_equal(one.parameters.weights.values, two.parameters.weights.values)
    labels = len(one.labels)
    assert packing._is_sparse(one.parameters.weights.start_of(labels), labels)
    resumed = pycrfpp.train(template, data, warm_start=one, **options)
    monkeypatch.setattr(packing, "_FEWEST_LABELS", 10**6)
    expected = pycrfpp.train(template, data, **options).training["objective"]
    for model in (one, resumed):
        assert model.training["objective"] == pytest.approx(expected, rel=1e-4)
