"""The float64 loss against the float32 one, and its Hessian against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pycrfpp
from pycrfpp.solvers import choice, newton, precise
from pycrfpp.solvers.precise import LocalPreciseLoss
from tests import helpers
from tests.test_gradient import TEMPLATES, evaluate, labelled, slope

LABELS = 5
# Weights of 3000 put most chains in log space, even in float64.
each_scale = pytest.mark.parametrize("scale", [1.0, 3000.0])
each_template = pytest.mark.parametrize("template", TEMPLATES)
each_extra = pytest.mark.parametrize("extra", ["plain", "costs", "partial", "costs and partial"])


def case(template, scale, extra):
    """Return a corpus with weighted sequences, and float32 weights for it."""
    sequences = helpers.make_corpus(6, labels=LABELS, longest=12, words=5)
    model = helpers.random_model(TEMPLATES[template], sequences, LABELS, scale)
    corpus, random = labelled(model, sequences), np.random.default_rng(0)
    corpus.sequence_weights = random.uniform(0.5, 2, len(sequences)).astype(np.float32)
    if "costs" in extra:
        corpus.costs = (random.uniform(1, 3, (LABELS,) * 2) * (1 - np.eye(LABELS))).astype("f4")
    if "partial" in extra:
        corpus.label_sets = np.zeros((2, LABELS), np.float32)
        corpus.label_sets[1, ::2] = -np.inf
        corpus.labels[::3], corpus.labels[1::4] = -1, -2
    return corpus, model.parameters.weights


@each_extra
@each_scale
@each_template
def test_it_agrees_with_the_float32_loss(template, scale, extra):
    corpus, weights = case(template, scale, extra)
    evaluation, expected = evaluate(corpus, weights)
    loss, gradient = LocalPreciseLoss(corpus), np.empty(len(weights.values))
    value = loss.precise_value(weights, gradient)
    assert value == loss.precise_value(weights, None) == pytest.approx(evaluation.value, rel=1e-5)
    # Float32 scores of some thousands are rounded to a few thousandths.
    tolerance = 2e-5 if scale == 1 else 5e-3
    assert_allclose(weights.with_values(gradient).matrix(), expected, rtol=0, atol=tolerance)


@each_extra
@each_scale
@each_template
def test_the_hessians_product_is_the_slope_of_the_gradient(template, scale, extra):
    corpus, weights = case(template, scale, extra)
    loss, values = LocalPreciseLoss(corpus), weights.values.astype(np.float64)
    table = values.reshape(-1, LABELS)
    table[:, 1] = table[:, 0]  # so that some labels stay in doubt, however large the weights
    weights, direction = (
        weights.with_values(values),
        np.random.default_rng(1).normal(size=table.size),
    )

    def gradient():
        loss.precise_value(weights, out := np.empty_like(values))
        return out

    loss.multiply(weights, direction, product := np.empty_like(values))
    assert_allclose(product, slope(gradient, values, direction), rtol=0, atol=1e-5)


def test_labels_with_parts_never_reach_it(monkeypatch):
    """It would take the columns of the parts for labels."""
    reached, minimise = [], newton.minimise
    monkeypatch.setattr(precise, "PreciseLikelihood", None)
    monkeypatch.setattr(newton, "minimise", lambda *given: reached.append(1) or minimise(*given))
    data = [[{"size": 1000.0 + n % 4, "bias": 1}] for n in range(40)]
    labels = [[f"{'ab'[n % 2]}:{'xy'[n // 2 % 2]}"] for n in range(40)]
    steps = choice.minimise

    def never_converged(*given):
        for step in steps(*given):
            step.converged = False
            yield step

    monkeypatch.setattr(choice, "minimise", never_converged)
    with pytest.warns(pycrfpp.ConvergenceWarning):
        pycrfpp.train(None, data, labels, label_parts=":")
    assert reached
