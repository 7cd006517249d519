"""Run one process and record its wall time, peak memory and timed output.

Nothing here imports NumPy: a child's peak memory starts at its parent's.
"""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

OURS = Path(sys.executable).parent


@dataclass
class Run:
    seconds: float
    megabytes: float
    lines: list  # (seconds since the start, text) for each line of standard output
    stopped: bool = False  # at the time limit

    def objectives(self):
        """Return (seconds, objective) for each pass that a trainer logged."""
        logged = [(at, text.partition("obj=")[2]) for at, text in self.lines]
        return [(at, float(text.split()[0])) for at, text in logged if text]

    def result(self):
        """Return what a client printed last, as JSON."""
        return json.loads(self.lines[-1][1])

    def timings(self):
        """Return the seconds of each call that a client timed, by name."""
        return dict(json.loads(text) for _, text in self.lines)


def cost(run):
    if run.stopped:
        passes = f", {len(run.objectives())} passes" if run.lines else ""
        return f"stopped at {run.seconds:.0f} s{passes}"
    return f"{run.seconds:.3g} s" if run.seconds >= 0.1 else f"{1000 * run.seconds:.3g} ms"


def ratio(peer, ours):
    faster = peer.seconds / ours.seconds
    return f"{'over ' * peer.stopped}{faster:.{2 - (faster >= 1) - (faster >= 10)}f}x"


def module(name, *arguments):
    return [sys.executable, "-m", f"bench.{name}", *arguments]


def run_once(command, threads=None, limit=None, keep_output=True, folder=None):
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    output = subprocess.PIPE if keep_output else subprocess.DEVNULL
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=output, env=environment, cwd=folder)
    timer = threading.Timer(limit or threading.TIMEOUT_MAX, os.kill, (process.pid, 9))
    timer.start()
    try:
        lines = [
            (time.perf_counter() - start, line.decode(errors="replace").rstrip())
            for line in process.stdout or ()
        ]
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        timer.cancel()
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    stopped = bool(limit) and seconds >= limit
    if process.returncode and not stopped:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(seconds, usage.ru_maxrss / 1024, lines, stopped)


def measure(command, **settings):
    """Return the median of up to five runs, as many as fit in about ten seconds."""
    runs = [run_once(command, **settings)]
    while len(runs) < 5 and sum(run.seconds for run in runs) < 10:
        runs += [run_once(command, **settings), run_once(command, **settings)]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


class Session:
    """Runs jobs one at a time, and keeps their results and models in a folder."""

    def __init__(self, folder, oracle, limit, reuse, threads):
        self.folder, self.oracle, self.limit, self.reuse = Path(folder), Path(oracle), limit, reuse
        self.threads, self.reused = threads, 0
        self.curves = defaultdict(dict)  # (corpus, threads) -> tool -> run
        self.folder.mkdir(parents=True, exist_ok=True)

    def model(self, name):
        return self.folder / f"{name}.model"

    def plain(self, corpus, name):
        """Return a corpus's file, unzipped if need be, since CRF++ reads no gzip."""
        if (corpus / name).exists():
            return corpus / name
        path = self.folder / f"{corpus.name}.{name}"
        path.write_bytes(gzip.decompress((corpus / f"{name}.gz").read_bytes()))
        return path

    def peer(self, name, command, once=False, **settings):
        """Measure another tool, or with `reuse` take its result from an earlier run."""
        path = self.folder / f"{name}.json"
        if self.reuse and path.exists():
            self.reused += 1
            return Run(**json.loads(path.read_text()))
        run = (run_once if once else measure)(command, **{"limit": self.limit} | settings)
        path.write_text(json.dumps(asdict(run)))
        return run
