"""The limits that Linux's control groups put on this process, as a container's are.

A limit on any parent group holds too. The files are those of cgroups(7) and proc(5).
"""

import contextlib
import math
import os
from collections.abc import Iterator

PROCESS = "/proc/self"


def cpu_quota() -> float:
    """Return how many CPUs' worth of time the process may use, or infinity."""
    quotas = []
    for folder in _groups("cpu"):
        version_1 = _numbers(folder, "cpu.cfs_quota_us") + _numbers(folder, "cpu.cfs_period_us")
        quotas += [_numbers(folder, "cpu.max"), version_1]
    return min((each[0] / each[1] for each in quotas if len(each) == 2), default=math.inf)


def memory_limit() -> float:
    """Return how many bytes the process may use, or infinity."""
    names = "memory.max", "memory.limit_in_bytes"
    limits = [_numbers(folder, name) for folder in _groups("memory") for name in names]
    return min((limit[0] for limit in limits if limit), default=math.inf)


def _groups(controller: str) -> Iterator[str]:
    """Yield the folders of the process's groups and their parents, in versions 1 and 2."""
    paths: dict[str, str] = {}  # by controller; version 2 names none
    for line in _lines(f"{PROCESS}/cgroup"):
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), path)
    for line in _lines(f"{PROCESS}/mountinfo"):
        if " - cgroup" not in line:
            continue
        fields = line.split(" ")
        root, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        name = "" if kind == "cgroup2" else controller
        if name in paths and (not name or name in options):
            # A container often sees only its own group, mounted as if it were the top one.
            steps = os.path.relpath(paths[name], root).split(os.sep)
            for depth in range(1 if steps[0] in (".", "..") else len(steps) + 1):
                yield os.path.join(mount, *steps[:depth])


def _numbers(folder: str, name: str) -> list[int]:
    """Return the positive numbers in a file. No limit is written as "max" or -1."""
    words = " ".join(_lines(os.path.join(folder, name))).split()
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _lines(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read()).splitlines()
    return []
