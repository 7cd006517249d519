"""The training loss and its gradient against finite differences, under each kernel variant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from pycrfpp.features.corpus import Corpus, Firings
from pycrfpp.parameters.weights import Weights
from pycrfpp.solvers.loss import LocalLoss
from pycrfpp.support.arrays import offsets_of
from pycrfpp.support.threads import Workers
from tests import helpers, reference
from tests.lattices import LABEL_COUNTS, encode, enumerated, marginals_of, model_with, names

pytestmark = pytest.mark.usefixtures("kernel")
TEMPLATES = {
    "no-B": "U0:%x[0,0]\nU1:%x[-1,1]\n",
    "B": helpers.TEMPLATE,
    "B-macro": "U0:%x[0,0]\nB1:%x[0,1]\n",
    "both": "U0:%x[0,0]\nB\nB0\nB1:%x[-1,1]\n",
}


def evaluate(corpus, weights, threads=1, **options):
    """Return the evaluation, and the gradient as a matrix."""
    gradient = np.full_like(weights.values, np.nan)
    with Workers(threads) as workers:
        loss = LocalLoss(corpus, weights, workers)
        alone = loss.evaluate(weights).value
        evaluation = loss.evaluate(weights, gradient, **options)
    assert evaluation.value == alone or options.get("curvature")
    return evaluation, weights.with_values(gradient).matrix()


def labelled(model, sequences):
    corpus = encode(model, sequences)
    gold = [model.labels.index(row[-1]) for rows in sequences for row in rows]
    corpus.labels = np.array(gold, np.int32)
    return corpus


def slope(function, point, direction, step=1e-5):
    """Return the central difference of a function that reads the array `point`."""
    start, values = point.copy(), []
    for sign in (1, -1):
        point[:] = start + sign * step * direction
        values.append(function())
    point[:] = start
    return (values[0] - values[1]) / (2 * step)


def slopes(function, point):
    units = np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([slope(function, point, unit) for unit in units], point.shape)


@pytest.mark.parametrize("scale", [0.0, 1.0, 40.0])
@pytest.mark.parametrize("template", TEMPLATES)
def test_each_partial_derivative(template, scale):
    sequences = helpers.make_corpus(4, labels=3, longest=5, words=5)
    model = helpers.random_model(TEMPLATES[template], sequences, 3, scale)
    naive = reference.Reference(model)

    def loss():
        return sum(map(naive.loss, sequences))

    evaluation, gradient = evaluate(labelled(model, sequences), model.parameters.weights)
    assert evaluation.value == pytest.approx(loss(), rel=1e-6)
    assert_allclose(gradient, slopes(loss, naive.weights), rtol=0, atol=1e-5)


@pytest.mark.parametrize("template", ["B", "both"])
@pytest.mark.parametrize("labels", LABEL_COUNTS)
def test_derivatives_in_random_directions(labels, template):
    sequences = helpers.make_corpus(5, labels, longest=5, words=90, noise=0.5)
    model = helpers.random_model(TEMPLATES[template], sequences, labels)
    naive = reference.Reference(model)

    def loss():
        return sum(map(naive.loss, sequences))

    evaluation, gradient = evaluate(labelled(model, sequences), model.parameters.weights)
    assert evaluation.value == pytest.approx(loss(), rel=1e-6, abs=1e-5)
    for direction in np.random.default_rng(1).normal(size=(2, *gradient.shape)):
        expected = slope(loss, naive.weights, direction)
        assert np.vdot(gradient, direction) == pytest.approx(expected, abs=3e-5)


@pytest.mark.parametrize("template", ["B", "both"])
@pytest.mark.parametrize("labels", [3, 9, 33])
def test_sparse_weights_get_their_part_of_the_dense_gradient(labels, template):
    sequences = helpers.make_corpus(8, labels)
    model = helpers.random_model(TEMPLATES[template], sequences, labels)
    matrix = model.parameters.weights.matrix()
    kept = matrix > 0.3
    kept[::4] = True
    dense, corpus = Weights.of(matrix * kept), labelled(model, sequences)
    expected, full = evaluate(corpus, dense)
    evaluation, gradient = evaluate(corpus, dense.without_zeros())
    assert evaluation.value == pytest.approx(expected.value, rel=1e-6)
    assert_allclose(gradient, full * kept, rtol=0, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_batches_with_chains_in_both_recursions(threads):
    """Weights of this size send some chains of a batch to log space, and not others."""
    sequences = helpers.make_corpus(25, labels=9, longest=12)
    model = helpers.random_model(helpers.TEMPLATE, sequences, 9, scale=11.0)
    naive, copies = reference.Reference(model), 300
    corpus = labelled(model, sequences * copies)
    evaluation, gradient = evaluate(corpus, model.parameters.weights, threads, count_errors=True)

    def loss():
        return sum(map(naive.loss, sequences))

    assert evaluation.value / copies == pytest.approx(loss(), rel=1e-6)
    direction = np.random.default_rng(1).normal(size=gradient.shape)
    expected = slope(loss, naive.weights, direction)
    assert np.vdot(gradient, direction) / copies == pytest.approx(expected, abs=2e-3)
    wrong = [np.not_equal(model.tag(rows), [row[-1] for row in rows]) for rows in sequences]
    assert evaluation.token_errors == copies * sum(map(np.sum, wrong))
    assert evaluation.sequence_errors == copies * sum(map(np.any, wrong))


def test_a_path_that_underflows_and_then_wins():
    model = model_with([[0, -400], [-300, 0]], [[0, -1000], [-1000, 0]])
    corpus = labelled(model, [[[token, "0"] for token in "001111"]])
    evaluation, gradient = evaluate(corpus, model.parameters.weights)
    assert evaluation.value == pytest.approx(400, abs=1e-4)
    assert_allclose(gradient, [[-5, 0], [0, 5], [-2, 2], [-4, 4]], rtol=0, atol=1e-5)


@pytest.mark.parametrize("template", ["B", "both"])
def test_a_long_chain(template):
    rows = [row for rows in helpers.make_corpus(400, labels=5) for row in rows]
    model = helpers.random_model(TEMPLATES[template], [rows], 5)
    naive = reference.Reference(model)
    evaluation, gradient = evaluate(labelled(model, [rows]), model.parameters.weights)
    assert evaluation.value == pytest.approx(naive.loss(rows), rel=1e-6)
    direction = np.random.default_rng(1).normal(size=gradient.shape)
    expected = slope(lambda: naive.loss(rows), naive.weights, direction)
    assert np.vdot(gradient, direction) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("partial", [False, True], ids=["known", "partial"])
@pytest.mark.parametrize(("labels", "scale"), [(2, 1.0), (5, 1.0), (9, 0.5), (3, 30.0)])
def test_values_vectors_sequence_weights_and_sets_of_labels(labels, scale, partial):
    generator = np.random.default_rng(labels)
    lengths, tokens = [3, 1, 2, 3], 9
    rows = generator.integers(labels, labels + 3, (tokens, 2), np.int32)
    values, vectors = generator.normal(size=(2, tokens, 2)).astype(np.float32)
    gold = generator.integers(-2 * partial, labels, tokens, np.int32)
    gold[:2] = [-1, -2] if partial else 0
    sets = np.array([[0] * labels, [0, 0] + [-np.inf] * (labels - 2)], np.float32)
    corpus = Corpus(
        offsets_of(lengths),
        Firings(offsets_of([2] * tokens), rows.ravel(), values.ravel()),
        None,
        np.zeros(1, np.int32),
        vectors=vectors,
        vector_rows=np.array([labels + 3, labels + 4], np.int32),
        labels=gold,
        label_sets=sets if partial else None,
        sequence_weights=np.array([1, 2.5, 0, 0.5], np.float32),
    )
    weights = Weights.of(generator.normal(0, scale, (labels + 5, labels)))
    matrix = weights.matrix().astype(np.float64)
    agreeing = np.vstack([np.where(np.eye(labels), 0, -np.inf), sets[::-1]])[gold]

    def loss():
        node = (matrix[rows] * values[..., None]).sum(axis=1) + vectors @ matrix[-2:]

        def log_z(node):
            parts = np.split(node, corpus.sequences[1:-1])
            return [np.logaddexp.reduce(enumerated(p, matrix[:labels]), None) for p in parts]

        return corpus.sequence_weights @ np.subtract(log_z(node), log_z(node + agreeing))

    evaluation, gradient = evaluate(corpus, weights)
    assert evaluation.value == pytest.approx(loss(), rel=1e-6)
    assert_allclose(gradient, slopes(loss, matrix), rtol=0, atol=1e-5)


def test_the_curvature_of_a_node_weight_is_the_variance_of_its_count():
    generator = np.random.default_rng(0)
    node, path = generator.normal(size=(4, 5)), generator.normal(size=(5, 5))
    model = model_with(node, path)
    corpus = labelled(model, [[[token, "0"] for token in names(range(4))]])
    scores = enumerated(node, path)
    evaluation, curvature = evaluate(corpus, model.parameters.weights, curvature=True)
    marginals = marginals_of(scores)
    assert evaluation.value == pytest.approx(logsumexp(scores) - scores[0, 0, 0, 0], rel=1e-6)
    assert_allclose(curvature[5:], marginals * (1 - marginals), rtol=0, atol=1e-6)
