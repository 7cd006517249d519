"""Sequences stay with their labels, and training outlives the loss of every worker."""

import random
import threading

import numpy as np
import pytest

import pycrfpp
from tests.cluster.test_training import first_steps, kill_worker, kills

dask = pytest.importorskip("dask")
bags = pytest.importorskip("dask.bag")


def shuffled_pairs(seed):
    """Each call gives another order."""
    words = np.random.default_rng(seed).integers(20, size=(40, 4)).tolist()
    random.Random().shuffle(words)
    return [([{"w": str(w), "v": w} for w in s], ["ABC"[w % 3] for w in s]) for s in words]


def lazy_pairs(seeds):
    for seed in seeds:
        yield from shuffled_pairs(seed)


def plucked(bag):
    return bag.pluck(0), bag.pluck(1)


def persisted(seeds):
    return bags.from_sequence(seeds, 2).map(shuffled_pairs).flatten().persist()


def delayed_halves(seeds):
    halves = dask.delayed(lambda seed: tuple(zip(*shuffled_pairs(seed), strict=True)), nout=2)
    return zip(*map(halves, seeds), strict=True)


@pytest.mark.parametrize(
    "split",
    [
        lambda seeds: plucked(bags.from_sequence(seeds, 1).map(shuffled_pairs).flatten()),
        lambda seeds: bags.from_sequence(seeds, 2).map(shuffled_pairs).flatten().unzip(2),
        lambda seeds: plucked(bags.from_sequence(seeds, 2).map_partitions(lazy_pairs)),
        lambda seeds: plucked(persisted(seeds)),
        delayed_halves,
    ],
)
def test_sequences_and_labels_of_one_shuffled_source(client, split):
    with dask.config.set(scheduler=client):
        sequences, labels = split(range(6))
    model = pycrfpp.train(None, sequences, labels, client=client, tolerance=0.01)
    assert model.training["sequences"] == 240
    assert pycrfpp.evaluate(model, *zip(*shuffled_pairs(9), strict=True)).token_accuracy == 1
    scales = dict(zip(model.parameters.states, model.parameters.scales, strict=True))
    assert (scales[b"v"], scales[b"w:3"]) == (19, 1)


@kills
def test_training_goes_on_after_all_workers_were_killed(path):
    from bench.cluster import local_client

    def kill(progress):
        if progress.iteration == 1:
            kill_worker(client, 0)

    with local_client(1) as client:
        unharmed = first_steps(path, client=client, solver="auto", progress=lambda _: None)
        (timer := threading.Timer(120, client.close)).start()  # so that a hang is a failure
        try:
            model = first_steps(path, client=client, solver="auto", progress=kill)
        finally:
            timer.cancel()
    assert model.training["objectives"] == unharmed.training["objectives"]
