"""The perceptron, PA and AROW beside CRFsuite's. With one sequence, no shuffling can differ."""

import numpy as np
import pytest

import pycrfpp
from pycrfpp import crfsuite as ours
from tests.helpers import run

peer = pytest.importorskip("pycrfsuite")

_random = np.random.default_rng(0)
# Real values, so that no two labellings tie once the weights have moved.
TOKENS = [{f"f{k}": _random.random() for k in _random.choice(6, 3)} for _ in range(25)]
LABELS = [f"L{label}" for label in _random.integers(3, size=25)]


def trained(module, path, algorithm, params, tokens=TOKENS):
    trainer = module.Trainer(algorithm, {"max_iterations": 8, **params}, verbose=False)
    trainer.append(tokens, LABELS)
    trainer.train(str(path))
    losses = [each["loss"] for each in trainer.logparser.iterations]
    with module.Tagger().open(str(path)) as tagger:
        return losses, tagger.info().state_features | tagger.info().transitions


def assert_same_weights(mine, theirs, scale=1.0):
    pairs = sorted({*mine, *theirs})
    found, wanted = ([weights.get(pair, 0) for pair in pairs] for weights in (mine, theirs))
    assert np.abs(wanted).max() > 1e-3
    np.testing.assert_allclose(np.multiply(found, scale), wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("ap", {}),
        ("ap", {"epsilon": 0.65}),
        ("pa", {}),
        ("pa", {"type": 0, "averaging": False}),
        ("pa", {"c": 0.01, "feature.possible_states": True}),
        ("pa", {"type": 2, "c": 0.01, "error_sensitive": False}),
        ("arow", {}),
        ("arow", {"variance": 0.1, "gamma": 5, "feature.possible_transitions": True}),
    ],
    ids=str,
)
def test_the_updates_are_crfsuites(tmp_path, algorithm, params):
    (losses, mine), (wanted, theirs) = (
        trained(module, tmp_path / "model", algorithm, params) for module in (ours, peer)
    )
    assert losses == pytest.approx(wanted, rel=1e-4)
    assert (len(losses) < 8) == ("epsilon" in params)
    # CRFsuite's mean also counts the zeros that it starts from.
    averaged = algorithm != "arow" and params.get("averaging", True)
    assert_same_weights(mine, theirs, len(losses) / (len(losses) + averaged))


@pytest.mark.parametrize("algorithm", ["ap", "pa"])
def test_ending_early_gives_the_mean_over_all_the_iterations(tmp_path, algorithm):
    tokens = [token | {f"own{at}": 3.0} for at, token in enumerate(TOKENS)]
    (losses, mine), (_, theirs) = (
        trained(module, tmp_path / "model", algorithm, {"max_iterations": 40}, tokens)
        for module in (ours, peer)
    )
    assert len(losses) < 40
    assert_same_weights(mine, theirs, 40 / 41)


@pytest.mark.parametrize("options", [{"algorithm": "pa", "pa_type": 0}, {"algorithm": "arow"}])
def test_sequences_of_weight_zero_or_with_nothing_to_learn_do_no_harm(options):
    sequences, labels = [[["a"]], [["b"]], [["b"]], [[]]], ["A", "B", "A", "B"]
    model = pycrfpp.train(None, sequences, labels, weights=[1, 1, 0, 1], **options)
    assert model.tag_many(sequences[:2]) == [["A"], ["B"]]


def test_the_command_takes_their_options(folder):
    run("pycrfpp", "train", "-a", "pa", "--no-averaging", "template", "train.txt", "model")
    options = pycrfpp.load("model").training["options"]
    assert (options["averaging"], options["error_sensitive"]) == (False, True)
