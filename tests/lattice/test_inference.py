"""Every answer of the public lattice against enumeration, in both precisions."""

import doctest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from pycrfpp.lattice import Lattice
from tests.lattice.enumeration import Enumeration, cases, log_sum

pytestmark = pytest.mark.filterwarnings("error")
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def close(found, expected, tolerance):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


@given(cases())
def test_sums_over_labellings(kernel, case):
    lattice, truths, tolerance, *_ = case
    close(lattice.log_partition(), [truth.log_z for truth in truths], tolerance)
    for *found, truth in zip(lattice.marginals(), lattice.pair_marginals(), truths, strict=True):
        for array, expected in zip(found, truth.expectations(), strict=True):
            assert array.dtype == lattice.dtype
            close(array, expected, tolerance)


@given(cases(scales=[1e8, 1e15, 1e29]))
@settings(max_examples=20)
def test_huge_scores_still_give_distributions(kernel, case):
    lattice, truths, tolerance, *_ = case
    close(lattice.log_partition(), [truth.log_z for truth in truths], tolerance)
    for *found, truth in zip(lattice.marginals(), lattice.pair_marginals(), truths, strict=True):
        for array, expected in zip(found, truth.expectations(), strict=True):
            close(array, expected, 1e-6)


@given(cases())
def test_best_labellings(kernel, case):
    lattice, truths, tolerance, *_ = case
    best, ranked = lattice.viterbi(), lattice.nbest(12)
    assert_array_equal(best.scores, ranked.scores[:, 0])
    for first, labellings, scores, truth in zip(best.labels, *ranked, truths, strict=True):
        close(scores, np.sort(np.append(truth.scores, [-np.inf] * 12))[::-1][:12], tolerance)
        real = scores > -np.inf
        close([truth.score(labels) for labels in labellings[real]], scores[real], tolerance)
        assert len({*map(tuple, labellings[real])}) == real.sum()
        assert (labellings[~real] == -1).all()
        assert_array_equal(first, labellings[0])


@pytest.mark.parametrize("kind", ["none", "whole", "unknown", "sets"])
@given(case=cases())
@settings(max_examples=40)
def test_probabilities_and_gradients(kind, case):
    lattice, truths, tolerance, generator, paths_vary = case
    count, weights = truths[0].shape[1], generator.uniform(-1, 1, len(truths))
    labels = [  # mostly possible ones
        generator.choice(t.labellings, p=t.probabilities() if t.possible and n < 3 else None)
        for n, t in enumerate(truths)
    ]
    if kind == "whole":
        close(lattice.score(labels), [*map(Enumeration.score, truths, labels)], tolerance)
    if kind == "unknown":
        labels = [np.where(generator.random(len(y)) < 0.5, -1, y) for y in labels]
    sets = [(y[:, None] == np.arange(count)) | (y[:, None] < 0) for y in labels]
    if kind == "sets":
        labels = sets = [each | (generator.random(each.shape) < 0.3) for each in sets]

    values, nodes, pairs = [], [], []
    for truth, allowed, weight in zip(truths, sets, weights, strict=True):
        value, counts = truth.log_z, truth.expectations()
        if kind != "none":
            chosen = truth.agreeing(allowed)
            value = log_sum(truth.scores[chosen]) - (value if truth.possible else 0)
            counts = [a - b for a, b in zip(truth.expectations(chosen), counts, strict=True)]
        values.append(value)
        nodes.append(counts[0] * weight * (value > -np.inf))
        pairs.append(counts[1] * weight * (value > -np.inf))
    found = lattice.gradient(None if kind == "none" else labels, weights)
    close(found.value, values, tolerance)
    close(np.concatenate(found.node), np.concatenate(nodes), tolerance)
    if paths_vary:
        close(np.concatenate(found.path), np.concatenate(pairs), tolerance)
    else:
        close(found.path, np.concatenate(pairs).sum(0), tolerance)
    close(found.start, sum(node[:1].sum(0) for node in nodes), tolerance)
    close(found.end, sum(node[-1:].sum(0) for node in nodes), tolerance)
    if kind != "none":
        assert_array_equal(lattice.log_probability(labels), found.value)
        for marginals, truth, allowed in zip(
            lattice.given(labels).marginals(), truths, sets, strict=True
        ):
            close(marginals, truth.expectations(truth.agreeing(allowed))[0], tolerance)


@given(cases())
@settings(max_examples=30)
def test_samples_follow_the_distribution(kernel, case):
    draws = 2000
    for samples, truth in zip(case.lattice.sample(draws, seed=0), case.truths, strict=True):
        tokens, labels = truth.shape
        assert samples.shape == (draws, tokens)
        if not truth.possible:
            assert (samples == -1).all()
            continue
        numbers = samples @ labels ** np.arange(tokens)[::-1]  # in the order of enumeration
        assert (truth.scores[numbers] > -np.inf).all()
        found = np.bincount(numbers, minlength=len(truth.scores)).cumsum() / draws
        # By the Dvoretzky-Kiefer-Wolfowitz inequality, chance passes this once in a million.
        close(found, truth.probabilities().cumsum(), 0.06)


@DTYPES
def test_samples_in_log_space_follow_the_distribution(dtype):
    node = np.random.default_rng(0).normal(size=(4, 3)).astype(dtype)
    path = np.array([[0, 1, -1000], [0.5, 0, -1000], [0, 0, -1000]])  # too small to scale
    samples = Lattice(node, path).sample(20_000, seed=1)
    truth = Enumeration(node, np.broadcast_to(path, (4, 3, 3)), np.zeros(3), np.zeros(3))
    found = np.bincount(samples @ [27, 9, 3, 1], minlength=81) / len(samples)
    close(found, truth.probabilities(), 0.015)


@DTYPES
@pytest.mark.parametrize("low", [-1e4, -1e30, np.finfo(np.float32).min])
def test_a_very_low_score_forbids_as_minus_infinity_does(dtype, low):
    generator = np.random.default_rng(0)
    node, path = generator.normal(size=(30, 5)), generator.normal(size=(5, 5))
    banned, kept = generator.random(node.shape) < 0.4, generator.random(path.shape) < 0.7
    banned[:, 0], kept[0, 0] = False, True
    soft, hard = (
        Lattice(np.where(banned, x, node), np.where(kept, path, x), dtype=dtype)
        for x in (low, -np.inf)
    )
    close(soft.log_partition(), hard.log_partition(), 1e-5)
    close(soft.pair_marginals(), hard.pair_marginals(), 1e-6)
    assert_array_equal(soft.nbest(5).labels, hard.nbest(5).labels)
    assert (hard.marginals()[banned] == 0).all()


@DTYPES
@pytest.mark.parametrize("forbidden", [0, -np.inf])  # the second is computed in log space
@pytest.mark.parametrize("huge", [1e9, 1e20, -1e20])
def test_a_huge_score_does_not_swallow_its_neighbours(dtype, forbidden, huge):
    generator = np.random.default_rng(0)
    node, path = generator.normal(size=(6, 4)), generator.normal(size=(4, 4))
    path[:, 3] = forbidden
    node[2], node[4] = [0, -np.inf, -np.inf, -np.inf], 0
    plain = Lattice(node, path)
    node[2], node[4] = [abs(huge), 0, 0, 0], huge  # one pins a label, and the other changes nothing
    lattice = Lattice(node, path, dtype=dtype)
    close(lattice.marginals(), plain.marginals(), 1e-6)
    close(lattice.pair_marginals(), plain.pair_marginals(), 1e-6)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_long_sequence_loses_no_digits(scale):
    generator = np.random.default_rng(0)
    node, path = (scale * generator.normal(size=(n, 4)).astype("f") for n in (200_000, 4))
    single, double = (Lattice(node, path, dtype=dtype).gradient() for dtype in ("f", "d"))
    assert single.value == pytest.approx(double.value, rel=1e-7)
    close(single.node, double.node, 2e-6 * scale)
    assert_allclose(single.path, double.path, rtol=2e-5, atol=1e-4)


def test_empty_batches_and_sequences():
    path = np.zeros((3, 3))
    for node in ([], np.zeros((0, 5, 3))):
        lattice = Lattice(node, path)
        assert len(lattice.log_partition()) == len(lattice.marginals()) == 0
        assert len(lattice.nbest(2).labels) == len(lattice.sample()) == 0
        assert not lattice.gradient().path.any()
    lattice = Lattice(np.zeros((0, 3)), path, start=[1, 2, 3])
    assert lattice.log_partition() == lattice.log_probability([]) == lattice.viterbi().scores == 0


def answers(lattice, labels):
    return [*lattice.gradient(labels), *lattice.nbest(2), lattice.sample(2, seed=7)]


@pytest.fixture(scope="module")
def large():
    """Enough tokens for several tasks."""
    generator = np.random.default_rng(0)
    lengths = generator.integers(0, 60, 500)
    node, path = (generator.normal(size=(n, 60)).astype("f") for n in (lengths.sum(), 60))
    return node, path, lengths, generator.integers(0, 60, len(node))


def test_no_result_depends_on_the_threads(large):
    node, path, lengths, labels = large
    one, three = (answers(Lattice(node, path, lengths=lengths, threads=n), labels) for n in (1, 3))
    for a, b in zip(one, three, strict=True):
        assert_array_equal(a, b)


def test_a_large_batch_equals_its_sequences_on_threads_of_their_own(large):
    node, path, lengths, labels = large
    whole = Lattice(node, path, lengths=lengths).gradient(labels)
    with ThreadPoolExecutor(3) as pool:
        split = (np.split(array, lengths.cumsum()[:-1]) for array in (node, labels))
        parts = [*pool.map(lambda x, y: Lattice(x, path).gradient(y), *split)]
    assert_array_equal(whole.value, [part.value for part in parts])
    assert_array_equal(whole.node, np.concatenate([part.node for part in parts]))
    close(whole.path, sum(part.path.astype(float) for part in parts), 1e-5)


def test_a_seed_fixes_the_samples_and_a_generator_moves_on():
    lattice, generator = Lattice(np.zeros((40, 3)), np.zeros((3, 3))), np.random.default_rng(5)
    assert_array_equal(lattice.sample(seed=generator), lattice.sample(seed=5))
    assert (lattice.sample(seed=generator) != lattice.sample(seed=5)).any()


def test_the_examples_of_the_manual_run():
    failed, attempted = doctest.testfile("../../docs/lattice.md", verbose=False, encoding="utf-8")
    assert attempted and not failed
