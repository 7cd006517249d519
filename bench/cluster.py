"""Measure a round of training on a cluster, and estimate from that a billion tokens.

    python -m bench.cluster

Worker processes on this machine train on a generated corpus. Two Markdown tables are printed:
what was measured, and the estimates. Bytes are those that cross Linux's loopback interface, so
nothing else should be using that.

A round is estimated as the sum of these, with no overlap:
- Dask's overhead, as a line through the times of a tiny corpus on 2, 4 and 8 workers;
- one shard's pass, on one thread;
- the driver's step, in proportion to the weights;
- the bytes on the longest path down and up the tree, at the measured cost or the link's speed.
The total adds reading, and the training of each shard alone that gives the start.
The features, and those that a shard uses, are expected from the generator's law; the output checks
that on the sample. The rounds, and all times for each token, are taken to be the sample's.
"""

import argparse
import contextlib
import logging
import math
import statistics
import tempfile
import time
from dataclasses import asdict, dataclass, replace

import dask
import numpy as np
import psutil
from distributed import Client, LocalCluster
from scipy.special import gammainc

from bench import large
from bench.generate import LABELS, feature_rates, generate
from pycrfpp.datasets.dataset import read_dataset
from pycrfpp.distributed.dataset import cluster_dataset
from pycrfpp.support.threads import Workers
from pycrfpp.text.dialect import Dialect
from pycrfpp.training.fitting import Fit
from pycrfpp.training.options import Options
from pycrfpp.training.train import featurizer_for

OPTIONS = Options(cutoff=3, threads=1)
ROW_BYTES = 4 * LABELS
LINK_BYTES = 10e9 / 8  # a second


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
        dask.config.set(no_pages),
        LocalCluster(n_workers=workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class TimedLoss:
    """Records the seconds and the loopback bytes of each round."""

    def __init__(self, loss):
        self.loss, self.seconds, self.bytes = loss, [], []

    def evaluate(self, *arguments, **keywords):
        sent, began = _loopback_bytes(), time.perf_counter()
        found = self.loss.evaluate(*arguments, **keywords)
        self.seconds.append(time.perf_counter() - began)
        self.bytes.append(_loopback_bytes() - sent)
        return found

    def median_round(self, layout):
        weights = layout.with_values(np.zeros(len(layout.values), np.float32))
        for _ in range(15):
            self.evaluate(weights, np.empty_like(weights.values))
        return statistics.median(self.seconds[-12:])


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _spread(client, template, corpus):
    featurizer = featurizer_for(template, Dialect())
    dataset = cluster_dataset(client, featurizer, corpus, None, None, Dialect(), OPTIONS)
    return replace(dataset, loss=TimedLoss(dataset.loss))


def _overhead(workers, tiny):
    with local_client(workers) as client:
        dataset = _spread(client, *tiny)
        return dataset.loss.median_round(dataset.layout)


@dataclass
class Measured:
    tokens: int
    rows: int
    overheads: dict  # the seconds of a round on a tiny corpus, by the number of workers
    rounds: int  # these three on two workers
    round_seconds: float
    round_bytes: int
    seconds_per_byte: float  # of weights and gradients
    pass_seconds_per_token: float
    step_seconds_per_row: float
    indexing_seconds_per_token: float
    local_seconds_per_token: float  # all of training with the default solver, on one thread
    objective_ratio: float  # of the cluster to one machine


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


def measure(tokens, folder):
    tiny, sample = generate(folder, 2000), generate(folder, tokens)
    overheads = {workers: _overhead(workers, tiny) for workers in (2, 4, 8)}
    local = large.train(*sample, asdict(OPTIONS))
    with Workers(1) as workers:
        featurizer = featurizer_for(sample[0], Dialect())
        dataset = read_dataset(featurizer, sample[1], None, None, Dialect(), OPTIONS, workers)
        pass_seconds = TimedLoss(dataset.loss).median_round(dataset.layout)
        with local_client(2) as client:
            dataset = _spread(client, *sample)
            guess = dataset.guess

            def untimed_guess(problem):  # the shards' work, and not the driver's
                nonlocal began
                start = guess(problem)
                began = time.perf_counter()
                return start

            began, dataset.guess = time.perf_counter(), untimed_guess
            objective = Fit(dataset, OPTIONS).run(None, workers).training["objective"]
            driver_seconds = time.perf_counter() - began - sum(dataset.loss.seconds)
    rows, rounds = dataset.vocabulary.rows, len(dataset.loss.seconds)
    round_seconds = statistics.median(dataset.loss.seconds)
    round_bytes = statistics.median(dataset.loss.bytes)
    payload = round_bytes / 2  # it crosses loopback twice, to the scheduler and on from there
    return Measured(
        tokens=tokens,
        rows=rows,
        overheads=overheads,
        rounds=rounds,
        round_seconds=round_seconds,
        round_bytes=int(round_bytes),
        seconds_per_byte=max(0, round_seconds - overheads[2] - pass_seconds / 2) / payload,
        pass_seconds_per_token=pass_seconds / tokens,
        step_seconds_per_row=driver_seconds / rounds / rows,
        indexing_seconds_per_token=local["indexing_seconds_per_token"],
        local_seconds_per_token=local["seconds"] / tokens,
        objective_ratio=objective / local["objective"],
    )


def estimate(measured, tokens, cutoff, workers):
    """Return the rows, the bytes on a round's longest path, its seconds, and the total seconds."""
    rows, sent = expected_rows(tokens, cutoff), path_bytes(tokens, cutoff, workers)
    line = statistics.linear_regression(*zip(*measured.overheads.items(), strict=True))
    seconds = (
        line.intercept
        + line.slope * workers
        + measured.pass_seconds_per_token * tokens / workers
        + measured.step_seconds_per_row * rows
        + max(measured.seconds_per_byte, 1 / LINK_BYTES) * sent
    )
    # Shards are read twice. Merging their counts is taken to cost the driver a third of one read.
    indexing = measured.indexing_seconds_per_token * tokens * (2 / workers + 1 / 3)
    alone = measured.local_seconds_per_token * tokens / workers  # at most, to make the start
    return rows, sent, seconds, indexing + alone + (measured.rounds + 1) * seconds


def measurements(measured):
    sample = measured.tokens, OPTIONS.cutoff
    overheads = ", ".join(f"{1e3 * seconds:.0f}" for seconds in measured.overheads.values())
    figures = {
        "Rows of weights": f"{measured.rows:,} (expected: {expected_rows(*sample):,.0f})",
        "Rounds": measured.rounds,
        "Objective, over that of one machine": f"{measured.objective_ratio:.5f}",
        "A round": f"{1e3 * measured.round_seconds:.0f} ms",
        "Bytes a round, on both sides of the scheduler": (
            f"{measured.round_bytes / 1e6:.1f} MB "
            f"(expected: {2 * path_bytes(*sample, 2) / 1e6:.1f} MB)"
        ),
        "Moving a byte": f"{1e9 * measured.seconds_per_byte:.1f} ns",
        "Overhead a round on 2, 4 and 8 workers": f"{overheads} ms",
        "A pass, for each token": f"{1e9 * measured.pass_seconds_per_token:.0f} ns",
        "The driver's step, for each row": f"{1e9 * measured.step_seconds_per_row:.0f} ns",
    }
    yield f"| {measured.tokens:,} tokens, `-f {OPTIONS.cutoff}`, two workers | Measured |"
    yield "|---|---|"
    yield from (f"| {name} | {figure} |" for name, figure in figures.items())


def estimates(measured, tokens=1e9):
    yield "| `-f` | Weights | Workers | Bytes a round | Round | Total | One thread | Pays from |"
    yield "|---" * 8 + "|"
    for cutoff, workers in ((3, 8), (3, 64), (300, 8), (300, 64)):
        rows, sent, seconds, total = estimate(measured, tokens, cutoff, workers)
        paying = (
            f"{size:,} M tokens"
            for size in (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)
            if estimate(measured, size * 1e6, cutoff, workers)[-1]
            < measured.local_seconds_per_token * size * 1e6
        )
        yield (
            f"| {cutoff} | {rows * LABELS / 1e6:,.0f} M | {workers} | {sent / 1e9:.2g} GB "
            f"| {seconds:.1f} s | {total / 60:,.0f} min "
            f"| {measured.local_seconds_per_token * tokens / 60:,.0f} min "
            f"| {next(paying, 'not by 10,000 M')} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tokens", type=int, default=2_000_000, help="in the sample")
    with tempfile.TemporaryDirectory() as folder:
        measured = measure(parser.parse_args().tokens, folder)
    print(*measurements(measured), "", *estimates(measured), sep="\n")
