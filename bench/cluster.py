"""Time training on a cluster against one thread, and estimate from that a billion tokens.

    python -m bench.cluster

Worker processes on this machine train on a generated corpus. Two Markdown tables are printed:
what was measured, and the estimates. Bytes are those that cross Linux's loopback interface, so
nothing else should be using that.

A round is estimated as the sum of these, with no overlap:
- Dask's overhead, as a line through the times of a tiny corpus on 2, 4 and 8 workers;
- one shard's work, on one thread, with the exchanges of its frequent rows;
- the driver's step, in proportion to the weights;
- the bytes on the longest path down and up the tree, at the measured cost or the link's speed.
The rounds are the sample's, times a power of the number of workers that is fitted to a smaller
corpus on 2, 4 and 8 of them. The total adds reading: the workers' part is divided among them, and
the driver's is not.
The features, and those that a shard uses, are expected from the generator's law; the output checks
that on the sample. All times for each token are taken to be the sample's.
"""

import argparse
import contextlib
import logging
import math
import statistics
import tempfile
import time
from dataclasses import dataclass
from unittest import mock

import dask
import numpy as np
import psutil
from distributed import Client, LocalCluster
from scipy.special import gammainc

import pycrfpp
from bench.generate import LABELS, feature_rates, generate
from pycrfpp.distributed.tree import Tree
from pycrfpp.solvers.problem import Evaluation

CUTOFF = 3
ROW_BYTES = 4 * LABELS
LINK_BYTES = 10e9 / 8  # a second
WORKERS = 2, 4, 8
TINY_TOKENS, SMALL_TOKENS = 2000, 200_000
WORKER_SETTINGS = {  # as docs/large-corpora.md advises
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}


@contextlib.contextmanager
def local_client(workers, **options):
    """Start worker processes on loopback. Dask always opens HTTP ports; these get no routes."""
    no_pages = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    options = {
        "host": "127.0.0.1",
        "threads_per_worker": 1,
        "dashboard_address": None,
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
        **options,
    }
    with (
        dask.config.set(no_pages | WORKER_SETTINGS),
        LocalCluster(n_workers=workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@dataclass
class Run:
    """One training, from the file to the model in memory."""

    seconds: float = 0.0
    objective: float = 0.0
    rounds: int = 0  # the exchanges that sent all the weights to the workers
    exchange_seconds: float = 0.0  # spent waiting for the workers, after reading
    reading_seconds: float = 0.0  # before the first exchange
    driver_reading_seconds: float = 0.0  # the driver's CPU time in that
    tree: Tree | None = None
    rows: int = 0
    frequent_rows: int = 0  # which are also exchanged before and between a round's stretches
    # CPU seconds in reading and in all: of this process, with the scheduler, and of each worker.
    reading_cpu: np.ndarray | None = None
    cpu: np.ndarray | None = None


def cpu_seconds(client):
    workers = client.run(time.process_time) if client else {}
    return np.array([time.process_time(), *(workers[name] for name in sorted(workers))])


def train(sample, client=None):
    run, exchange = Run(), Tree.exchange

    def timed(tree, task, values, target):
        now = time.perf_counter()
        if not run.tree:
            run.tree, run.reading_seconds = tree, now - began
            run.driver_reading_seconds = time.thread_time() - cpu
            run.reading_cpu = cpu_seconds(client) - all_cpu
        found = exchange(tree, task, values, target)
        run.exchange_seconds += time.perf_counter() - now
        if values is not None and target is None:
            run.rounds, run.rows = run.rounds + 1, len(values)
        elif values is not None:
            run.frequent_rows = len(values)
        return found

    with mock.patch.object(Tree, "exchange", timed):
        all_cpu = cpu_seconds(client)
        began, cpu = time.perf_counter(), time.thread_time()
        model = pycrfpp.train(*sample, client=client, cutoff=CUTOFF, threads=1)
    run.seconds, run.objective = time.perf_counter() - began, model.training["objective"]
    run.cpu = cpu_seconds(client) - all_cpu
    return run


def _echo(values):
    return Evaluation(0.0, 0, 0), values


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def empty_round(run):
    """Return the seconds and the bytes of sending the weights down the tree and up again."""
    tree, values = run.tree, np.ones((run.rows, LABELS), np.float32)
    found = []
    for _ in range(3):
        sent, began = _loopback_bytes(), time.perf_counter()
        tree.exchange(lambda leaf, own: tree.cluster.submit(leaf.home, _echo, own), values, values)
        found.append((time.perf_counter() - began, _loopback_bytes() - sent))
    return tuple(map(statistics.median, zip(*found, strict=True)))


def measure_scaling(folder):
    """Return, by the number of workers, a round's seconds on a tiny corpus and a small's rounds."""
    overheads, rounds = {}, {}
    for workers in WORKERS:
        with local_client(workers) as client:
            tiny = train(generate(folder, TINY_TOKENS), client)
            overheads[workers] = tiny.exchange_seconds / tiny.rounds
            rounds[workers] = train(generate(folder, SMALL_TOKENS), client).rounds
    return overheads, rounds


def measure_sample(sample, folder):
    """Return the runs on one thread and on two workers, and an empty round of the second."""
    with local_client(2) as client:
        train(generate(folder, TINY_TOKENS), client)  # so that the workers have imported all
        spread = train(sample, client)
        moving = empty_round(spread)
        spread.tree = None
    return train(sample), spread, *moving


@dataclass
class Measured:
    tokens: int
    overheads: dict
    small_rounds: dict
    local: Run
    spread: Run
    moving_seconds: float
    round_bytes: int

    @property
    def seconds_per_byte(self):
        return self.moving_seconds / (self.round_bytes / 2)  # each crosses loopback twice

    @property
    def work_seconds_per_token(self):
        waiting = self.spread.exchange_seconds / self.spread.rounds
        return (waiting - self.moving_seconds - self.overheads[2]) / (self.tokens / 2)

    @property
    def step_seconds_per_row(self):
        run = self.spread
        return (run.seconds - run.reading_seconds - run.exchange_seconds) / run.rounds / run.rows

    def rounds(self, workers):
        logarithms = np.log([list(self.small_rounds), list(self.small_rounds.values())]).tolist()
        power = statistics.linear_regression(*logarithms).slope
        return round(self.spread.rounds * (workers / 2) ** power)


def expected_rows(tokens, cutoff, share=1.0):
    """Return how many features pass the cut-off, and fire in a given share of the corpus."""
    rates, features = feature_rates()
    mean = rates * tokens  # of a Poisson count; gammainc(n, mean) is its chance of reaching n
    elsewhere_only = np.exp(-mean * share) * gammainc(cutoff, mean * (1 - share))
    return float(features @ (gammainc(cutoff, mean) - elsewhere_only))


def path_bytes(tokens, cutoff, workers):
    """Down and up: both halves pass the driver's link, and then one branch at each level."""
    shares = [0.5] + [0.5**level for level in range(1, int(math.log2(workers)) + 1)]
    return 2 * ROW_BYTES * sum(expected_rows(tokens, cutoff, share) for share in shares)


def estimate(measured, tokens, cutoff, workers):
    """Return the rows, the bytes on a round's longest path, its seconds, and the total seconds."""
    rows, sent = expected_rows(tokens, cutoff), path_bytes(tokens, cutoff, workers)
    line = statistics.linear_regression(*zip(*measured.overheads.items(), strict=True))
    seconds = (
        line.intercept
        + line.slope * workers
        + measured.work_seconds_per_token * tokens / workers
        + measured.step_seconds_per_row * rows
        + max(measured.seconds_per_byte, 1 / LINK_BYTES) * sent
    )
    serial = measured.spread.driver_reading_seconds
    divided = (measured.spread.reading_seconds - serial) * 2 / workers
    reading = (serial + divided) * tokens / measured.tokens
    return rows, sent, seconds, reading + measured.rounds(workers) * seconds


def _listed(seconds):
    return ", ".join(f"{each:.1f}" for each in seconds) + " s"


def measurements(measured):
    sample, local, spread = (measured.tokens, CUTOFF), measured.local, measured.spread
    overheads = ", ".join(f"{1e3 * seconds:.0f}" for seconds in measured.overheads.values())
    figures = {
        "Training on one thread, with no cluster": f"{local.seconds:.1f} s",
        "Training on two workers": f"{spread.seconds:.1f} s",
        "Of that, reading; and the driver's part of the reading": (
            f"{spread.reading_seconds:.1f} s; {spread.driver_reading_seconds:.1f} s"
        ),
        "CPU time of the one thread": f"{local.cpu[0]:.1f} s",
        "CPU time of the driver with the scheduler, and of each worker": _listed(spread.cpu),
        "Of those, reading": _listed(spread.reading_cpu),
        "Objective, over that of one thread": f"{spread.objective / local.objective:.5f}",
        "Rounds": spread.rounds,
        "Rows of weights": f"{spread.rows:,} (expected: {expected_rows(*sample):,.0f})",
        "Of those, frequent": f"{spread.frequent_rows:,}",
        "Bytes of all rows, down and up, on both sides of the scheduler": (
            f"{measured.round_bytes / 1e6:.0f} MB "
            f"(expected: {2 * path_bytes(*sample, 2) / 1e6:.0f} MB)"
        ),
        "Moving a byte": f"{1e9 * measured.seconds_per_byte:.1f} ns",
        "A worker's round, for each token": f"{1e9 * measured.work_seconds_per_token:.0f} ns",
        "The driver's step, for each row": f"{1e9 * measured.step_seconds_per_row:.0f} ns",
        "Overhead a round on 2, 4 and 8 workers": f"{overheads} ms",
        f"Rounds for {SMALL_TOKENS:,} tokens on 2, 4 and 8 workers": (
            ", ".join(map(str, measured.small_rounds.values()))
        ),
    }
    yield f"| {measured.tokens:,} tokens, `-f {CUTOFF}`, workers of one thread | Measured |"
    yield "|---|---|"
    yield from (f"| {name} | {figure} |" for name, figure in figures.items())


def estimates(measured, tokens=1e9):
    local_seconds_per_token = measured.local.seconds / measured.tokens
    yield (
        "| `-f` | Weights | Workers | Rounds | Bytes a round | Round | Total | One thread "
        "| Pays from |"
    )
    yield "|---" * 9 + "|"
    for cutoff, workers in ((3, 8), (3, 64), (300, 8), (300, 64)):
        rows, sent, seconds, total = estimate(measured, tokens, cutoff, workers)
        paying = (
            f"{size:,} M tokens"
            for size in (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)
            if estimate(measured, size * 1e6, cutoff, workers)[-1]
            < local_seconds_per_token * size * 1e6
        )
        yield (
            f"| {cutoff} | {rows * LABELS / 1e6:,.0f} M | {workers} | {measured.rounds(workers)} "
            f"| {sent / 1e9:.2g} GB | {seconds:.1f} s | {total / 60:,.0f} min "
            f"| {local_seconds_per_token * tokens / 60:,.0f} min "
            f"| {next(paying, 'not by 10,000 M')} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tokens", type=int, default=10_000_000, help="in the sample")
    size = parser.parse_args().tokens
    with tempfile.TemporaryDirectory() as folder:
        scaling = measure_scaling(folder)
        measured = Measured(size, *scaling, *measure_sample(generate(folder, size), folder))
    print(*measurements(measured), "", *estimates(measured), sep="\n")
