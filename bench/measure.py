"""Run one process and record its wall time, peak memory and timed output.

Nothing here imports NumPy: a child's peak memory starts at its parent's.
"""

import json
import os
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    megabytes: float
    lines: list  # (seconds since the start, text) for each line of standard output

    def save(self, path):
        Path(path).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path):
        return cls(**json.loads(Path(path).read_text()))


def run_once(command):
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE)
    with process.stdout:
        lines = [
            (time.perf_counter() - start, line.decode(errors="replace").rstrip())
            for line in process.stdout
        ]
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Run(seconds, usage.ru_maxrss / 1024, lines)


def measure(command, patience=10.0):
    """Return the median of three runs, or a first run that took over `patience` seconds."""
    runs = [run_once(command)]
    if runs[0].seconds < patience:
        runs += [run_once(command), run_once(command)]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
