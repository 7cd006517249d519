"""Fuzz the parsers, each in a process of its own. Faulty inputs are left in build/fuzz/TARGET."""

import argparse
import faulthandler
import os
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pycrfpp
from fuzz.campaign import ending, outcomes
from fuzz.targets import TARGETS

HANG_SECONDS = 120


def fuzz(name, seconds, seed):
    folder = Path("build/fuzz", name)
    folder.mkdir(parents=True, exist_ok=True)
    deadline, executions, accepted, faults = time.process_time() + seconds, 0, 0, set()
    for data, error in outcomes(name, folder, seed):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        executions += 1
        accepted += error is None
        if not isinstance(error, pycrfpp.Error | None) and ending(error) not in faults:
            faults.add(ending(error))
            (folder / f"fault-{len(faults)}").write_bytes(data)
            print(f"{folder}/fault-{len(faults)}:", *traceback.format_exception(error), flush=True)
        if time.process_time() > deadline:
            break
    print(
        f"{name}: {executions:,} inputs in {time.process_time():.0f} s of CPU, "
        f"{accepted:,} accepted, {len(faults)} kinds of fault"
    )
    return bool(faults)


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="run only this one")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time, for each")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.target:
        return fuzz(arguments.target, arguments.seconds, arguments.seed)
    command = [sys.executable, "-m", "fuzz", *sys.argv[1:], "--target"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        statuses = pool.map(subprocess.call, ([*command, name] for name in TARGETS))
    failed = [name for name, status in zip(TARGETS, statuses, strict=True) if status]
    return f"failed: {', '.join(failed)}" if failed else 0


sys.exit(main())
