"""The stochastic solver on a cluster: its rounds, and the loss of a worker's state."""

import gc
import itertools
import os
import signal

import numpy as np
import pytest

from pycrfpp import Template
from tests.cluster.test_training import assert_alike, first_steps, kills, train
from tests.helpers import TEMPLATE, make_corpus

pytest.importorskip("distributed")

from pycrfpp.distributed import consensus, shard_solver
from pycrfpp.distributed.cluster import Slot
from pycrfpp.solvers import lbfgs


def test_few_rounds_reach_the_minimum_with_no_other_solver(client, path, monkeypatch):
    monkeypatch.delattr(lbfgs, "minimise")
    model = train(path, None, Template(TEMPLATE), client=client, max_iterations=25)
    monkeypatch.undo()
    assert model.training["ending"] == "converged"
    least = train(path, None, Template(TEMPLATE), tolerance=1e-6).training["objective"]
    assert model.training["objective"] < least * (1 + 3e-4)


def test_a_weak_penalty_does_not_make_the_gap_swing(client, monkeypatch):
    """A few blocks then hold most of the gap, so an even sample of them is no guide."""
    corpus, rounds, gaps = make_corpus(400, words=2000, noise=0.02), consensus._rounds, []

    def recorded(*arguments):
        for gap, pull in rounds(*arguments):
            gaps.append(gap)
            yield gap, pull

    monkeypatch.setattr(consensus, "_rounds", recorded)
    monkeypatch.delattr(lbfgs, "minimise")  # it may not come to the rescue
    model = train(corpus, None, Template(TEMPLATE), client=client, c=100)
    monkeypatch.undo()
    assert model.training["ending"] == "converged"
    assert max(new / old for old, new in itertools.pairwise(gaps[2:])) < 2
    assert_alike(model, train(corpus, None, Template(TEMPLATE), c=100))


def empty_slots():
    for each in gc.get_objects():
        if type(each) is Slot:
            each.take()


def test_lbfgs_finishes_if_the_state_is_lost_too_often(client, path, monkeypatch):
    def forget(progress):
        if progress.iteration <= 2:
            client.run(empty_slots, workers=[min(client.nthreads())])

    monkeypatch.setattr(consensus, "_ATTEMPTS", 1)
    options = {"template": Template(TEMPLATE), "c": 0.01}
    assert_alike(train(path, client=client, progress=forget, **options), train(path, **options))


@kills
def test_a_worker_that_dies_in_the_middle_of_a_round(client, path, monkeypatch):
    """Its pinned task must not wait for it."""
    unharmed, submit = first_steps(path, client=client, solver="auto"), client.submit
    processes = client.run(os.getpid)

    def kill_and_submit(function, *arguments, **keywords):
        if function is shard_solver.take_turn and arguments[1] == 3 and processes:
            process = processes[keywords["workers"][0]]
            os.kill(process, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            processes.clear()
        return submit(function, *arguments, **keywords)

    monkeypatch.setattr(client, "submit", kill_and_submit)
    model = first_steps(path, client=client, solver="auto")
    assert not processes
    np.testing.assert_array_equal(*(m.parameters.weights.values for m in (model, unharmed)))
    client.wait_for_workers(3, timeout=120)


def test_a_task_that_runs_twice_is_refused():
    slot = Slot()
    slot.content = type("Solver", (), {"turn": 0, "threads": 1})()
    assert shard_solver.take_turn(slot, 0, lambda solver, workers: "done") == "done"
    with pytest.raises(shard_solver.StateLostError):
        shard_solver.take_turn(slot, 0, lambda solver, workers: "done")
