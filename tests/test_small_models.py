"""Training and pruning to a file size."""

import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import pycrfpp
from pycrfpp import OptionError, Template
from pycrfpp.formats import native
from tests.helpers import TEMPLATE, as_text, make_corpus, random_model, run

CORPUS = make_corpus(1500, labels=5, words=3000, noise=0.05)
TEST = make_corpus(600, labels=5, words=3000, noise=0, seed=1)
TIGHT = 0.003  # megabytes; the plain model takes 70 times as much


def train(data=CORPUS, template=TEMPLATE, labels=None, **options):
    return pycrfpp.train(template and Template(template), data, labels, threads=1, **options)


def size_of(model):
    return len(native.to_bytes(model.parameters))


def accuracy(model, *data):
    return pycrfpp.evaluate(model, *(data or [TEST])).token_accuracy


@pytest.fixture(scope="module")
def plain():
    return train()


@pytest.fixture(scope="module")
def small():
    return train(megabytes=TIGHT)


def test_the_file_is_filled_and_beats_pruning(small, plain):
    assert 2900 < size_of(small) <= 3000
    assert accuracy(small) > accuracy(pycrfpp.prune(plain, megabytes=TIGHT))
    assert accuracy(small) > accuracy(plain) - 0.02


def test_the_file_holds_the_very_model_and_stays_small(small, tmp_path):
    small.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size == size_of(small)
    for copy in (
        pycrfpp.load(tmp_path / "model"),
        pycrfpp.load(tmp_path / "model", mmap=True),
        pickle.loads(pickle.dumps(small)),
    ):
        assert size_of(copy) == size_of(small)
        assert_array_equal(copy.marginals(TEST[0]), small.marginals(TEST[0]))


def test_it_can_be_inspected_explained_exported_and_trained_on(small, tmp_path):
    assert "U0:w1" in str(pycrfpp.inspect(small))
    assert "U0:w1" in str(pycrfpp.explain(small, [["w1", "c1"]]))
    small.save(tmp_path / "model", "crfpp")
    assert pycrfpp.load(tmp_path / "model").tag_many(TEST) == small.tag_many(TEST)
    cold, warm = (
        train(warm_start=start, solver="lbfgs", max_iterations=1, warn_at_limit=False)
        for start in (None, small)
    )
    assert warm.training["objective"] < cold.training["objective"] / 2


def test_a_warm_start_is_where_the_last_fit_starts(plain):
    options = {"megabytes": 1, "solver": "lbfgs", "max_iterations": 1, "warn_at_limit": False}
    assert accuracy(train(warm_start=plain, **options)) > accuracy(plain) - 0.02


def test_noisy_labels_get_a_smaller_c_than_clean_ones():
    clean, noisy = (
        train(make_corpus(8000, words=3000, noise=noise), megabytes=1) for noise in (0, 0.5)
    )
    assert noisy.training["options"]["c"] < 4 <= clean.training["options"]["c"]


def test_the_options_that_are_given_stand():
    usual = train(megabytes=TIGHT, c=1, l1_ratio=0).training["options"]  # the plain defaults
    assert (usual["c"], usual["l1_ratio"]) == (1, 0)
    options = train(megabytes=TIGHT, c=2, l1_ratio=0.9).training["options"]
    assert (options["c"], options["l1_ratio"], options["megabytes"]) == (2, 0.9, TIGHT)


@pytest.mark.parametrize(
    "options",
    [
        {"dev": TEST},
        {"dev": TEST, "patience": 2},
        {"sparse": True, "cutoff": 2},
        {"algorithm": "perceptron"},
        {"solver": "lbfgs"},
        {"template": TEMPLATE + "B1:%x[0,1]\n"},
        {"template": "U0:%x[0,0]\nU1:%x[0,1]\n"},
        {"weights": [0, 1, 2] * 500},
        {"data": [[row for rows in CORPUS for row in rows]]},
        {"data": [[[*rows[0][:2], "?"], *rows[1:]] for rows in CORPUS], "unknown": "?"},
    ],
    ids=lambda options: "-".join(options),
)
def test_it_goes_with_other_options(options):
    model = train(megabytes=0.004, **options)
    assert size_of(model) <= 4000
    assert accuracy(model) > 0.7


def test_labels_with_parts():
    data, test = (
        [[[word, kind, f"{label}:{kind}"] for word, kind, label in rows] for rows in corpus]
        for corpus in (CORPUS[:600], TEST)
    )
    model = train(data, label_parts=":", megabytes=0.005)
    assert size_of(model) <= 5000
    assert accuracy(model, test) > 0.8


def test_word_lists_count_and_a_small_bonus_for_recall_stays():
    marks = {"L0": "B-X", "L1": "B-Y"}
    data = [[[*row[:2], marks.get(row[2], "O")] for row in rows] for rows in CORPUS[:600]]
    words = [f"{random.Random(number).getrandbits(64):x}" for number in range(500)]
    options = {"lexicons": {"noise": words}, "softmax_margin": 1, "recall": 0.01}
    template, steps = TEMPLATE + "U4:%lexicon[0,0]\n", []
    with pytest.raises(OptionError, match="word lists"):
        train(data, template, megabytes=0.005, progress=steps.append, **options)
    assert steps == []
    model = train(data, template, megabytes=0.0085, **options)
    assert 8200 < size_of(model) <= 8500  # after the last refit, the same weights may pack tighter
    row = model.parameters.first_state_row + list(model.parameters.states).index(b"Urecall1:")
    assert model.parameters.weights.matrix()[row].max() == pytest.approx(0.01, rel=0.01)


def test_real_values_and_vectors_keep_their_effect():
    generator = np.random.default_rng(0)
    prices, vectors = generator.uniform(0, 1e5, (300, 4)), generator.normal(0, 0.01, (300, 4, 3))
    labels = [[f"{p > 5e4}{v[0] > 0}" for p, v in zip(*pair, strict=True)] for pair in
              zip(prices, vectors, strict=True)]  # fmt: skip
    data = [
        [
            {"bias": 1, "price": p, "vector": 100 * v, "id": str(generator.integers(900))}
            for p, v in zip(*pair, strict=True)
        ]
        for pair in zip(prices, vectors, strict=True)
    ]
    model = train(data[:200], None, labels[:200], megabytes=0.0022)
    assert size_of(model) <= 2200
    assert accuracy(model, data[200:], labels[200:]) > 0.9


def test_the_model_is_the_same_on_any_number_of_threads(small):
    other = pycrfpp.train(Template(TEMPLATE), CORPUS, megabytes=TIGHT, threads=3)
    assert native.to_bytes(other.parameters) == native.to_bytes(small.parameters)


def test_a_size_that_cannot_be_met_is_refused_before_the_first_iteration():
    steps = []
    with pytest.raises(OptionError, match=r"too few: .* alone take 0\.00\d+") as refusal:
        train(megabytes=0.001, progress=steps.append)
    assert steps == []
    least = float(str(refusal.value).split()[-1])
    model = train(megabytes=least, dev=TEST)
    assert size_of(model) <= least * 1e6
    assert len(model.parameters.states) > 0


def test_progress_runs_forwards_through_all_the_fits():
    steps = []
    train(megabytes=TIGHT, progress=steps.append)
    assert [step.iteration for step in steps] == list(range(1, len(steps) + 1))
    assert len({step.tokens for step in steps}) == 2  # without the held-out fold, and with it
    assert all(0 <= step.fraction <= 1 for step in steps)


def test_ctrl_c_gives_a_model_that_fits():
    def interrupt(step):
        if step.iteration == 3:
            raise KeyboardInterrupt

    with pytest.raises(pycrfpp.Interrupted) as interruption:
        train(megabytes=TIGHT, progress=interrupt)
    assert size_of(interruption.value.model) <= 3000
    assert accuracy(interruption.value.model) > 0.7


def test_the_command(tmp_path, small):
    (tmp_path / "template").write_text(TEMPLATE)
    (tmp_path / "train").write_text(as_text(CORPUS))
    words = "pycrfpp", "train", "--megabytes", TIGHT, tmp_path / "template", tmp_path / "train"
    run(*words, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size <= 3000
    assert accuracy(pycrfpp.load(tmp_path / "model")) == pytest.approx(accuracy(small), abs=0.01)
    refused = run(*words, tmp_path / "other", "--format", "crfpp", check=False)
    assert b"a size in our own format" in refused.stderr
    assert not (tmp_path / "other").exists()


def test_tune_does_not_ignore_a_size():
    with pytest.raises(OptionError, match="megabytes"):
        pycrfpp.tune(Template(TEMPLATE), CORPUS, megabytes=1)


def test_pruning_to_a_size_that_suffices_only_compresses(plain):
    compressed = pycrfpp.prune(plain, megabytes=10)
    assert size_of(compressed) < 0.7 * size_of(plain)
    assert_array_equal(compressed.marginals(TEST[0]), plain.marginals(TEST[0]))


@settings(max_examples=25, deadline=None)
@given(
    size=st.integers(900, 4000),
    scale=st.sampled_from([0, 1e-30, 1e-3, 1, 1e12]),
    tied=st.booleans(),
    seed=st.integers(0, 3),
)
def test_no_file_is_over_its_size(size, scale, tied, seed):
    model = random_model(TEMPLATE, random.Random(seed).sample(CORPUS, 50), 3, scale, seed)
    if tied:  # as the perceptron's whole numbers are
        values = model.parameters.weights.values
        values.flags.writeable = True
        values[:] = np.sign(values) * scale
    pruned = pycrfpp.prune(model, megabytes=size / 1e6)
    assert size_of(pruned) <= size
    assert len(pruned.parameters.states) > 0 or not scale
