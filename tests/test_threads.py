"""How many threads there are, and that nothing depends on it."""

import math
import os
import random
import threading
from types import SimpleNamespace

import pytest

import pycrfpp
from pycrfpp import OptionError
from pycrfpp.solvers import team
from pycrfpp.support import cgroups, threads
from tests.dicts import make_dicts
from tests.helpers import TEMPLATE, make_corpus

linux_only = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="cgroups are Linux's")
V1 = {"cpu.cfs_quota_us": "250000\n", "cpu.cfs_period_us": "100000\n"}
V1_UNLIMITED = V1 | {"cpu.cfs_quota_us": "-1\n"}


def fake_groups(folder, monkeypatch, version, files, root="/"):
    """Put the process in the group /a/b, under a hierarchy whose `root` is mounted."""
    kind, controllers = ("cgroup", "cpu,cpuacct,memory") if version == 1 else ("cgroup2", "")
    (folder / "cgroup").write_text(f"5:cpuset:/other\n1:{controllers}:/a/b\n")
    (folder / "mountinfo").write_text(
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"37 36 0:33 {root} {folder}/top rw shared:9 - {kind} cgroup rw,{controllers}\n"
    )
    for group, contents in files.items():
        (folder / "top" / group).mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (folder / "top" / group / name).write_text(text)
    monkeypatch.setattr(cgroups, "PROCESS", folder)


@linux_only
@pytest.mark.parametrize(
    ("version", "files", "root", "expected"),
    [
        (2, {"a/b": {"cpu.max": "150000 100000\n"}}, "/", 2),
        (2, {"a/b": {"cpu.max": "max 100000\n"}}, "/", 64),
        (2, {"a": {"cpu.max": "50000 100000"}, "a/b": {"cpu.max": "400000 100000"}}, "/", 1),
        (2, {"": {"cpu.max": "400000 100000"}}, "/a/b", 4),
        (2, {"other": {"cpu.max": "50000 100000"}}, "/", 64),
        (1, {"a/b": V1}, "/", 3),
        (1, {"a": V1, "a/b": V1_UNLIMITED}, "/", 3),
        (1, {"": V1}, "/a/b", 3),
        (1, {"": V1_UNLIMITED}, "/", 64),
    ],
)
def test_the_default_keeps_to_any_groups_quota(
    tmp_path, monkeypatch, version, files, root, expected
):
    fake_groups(tmp_path, monkeypatch, version, files, root)
    monkeypatch.setattr(threads, "_cpu_quota", cgroups.cpu_quota)  # without the cache
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count(None) == expected


@linux_only
@pytest.mark.parametrize(("version", "name"), [(1, "memory.limit_in_bytes"), (2, "memory.max")])
def test_a_parent_groups_memory_limit_holds(tmp_path, monkeypatch, version, name):
    fake_groups(tmp_path, monkeypatch, version, {"a": {name: "1000\n"}, "a/b": {name: "max\n"}})
    assert cgroups.memory_limit() == 1000


def test_without_control_groups_there_is_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    assert cgroups.cpu_quota() == cgroups.memory_limit() == math.inf


def saved(path, template, *data, **options):
    pycrfpp.train(template and pycrfpp.Template(template), *data, **options).save(path / "model")
    return (path / "model").read_bytes()


@pytest.fixture(scope="module")
def corpus():
    return make_corpus(2000, labels=20, longest=20, words=3000)


@pytest.fixture(autouse=True)
def small_corpora_are_shared_among_threads(monkeypatch):
    monkeypatch.setattr(team, "_SHARED_PASS", 0)
    monkeypatch.setattr(team, "_WAKING_SECONDS", 0)


@pytest.mark.parametrize(
    ("template", "options"),
    [
        (TEMPLATE, {}),
        (TEMPLATE, {"l1_ratio": 1}),
        (TEMPLATE, {"solver": "lbfgs", "max_iterations": 8}),
        (TEMPLATE, {"unknown": "L3", "sparse": True, "max_iterations": 8}),
        (TEMPLATE + "B1:%x[0,1]", {"max_iterations": 2}),
        (TEMPLATE + "B1:%x[0,1]", {"sparse": True, "l1_ratio": 0.5, "max_iterations": 2}),
        (TEMPLATE, {"label_parts": "characters", "max_iterations": 4}),
        (TEMPLATE + "B1:%x[0,1]", {"solver": "lbfgs", "max_iterations": 2}),
    ],
)
def test_the_model_is_the_same_on_any_number_of_threads(tmp_path, corpus, template, options):
    options |= {"warn_at_limit": False}
    assert len({saved(tmp_path, template, corpus, threads=n, **options) for n in (1, 2, 3)}) == 1


def test_so_is_a_model_of_real_values_in_a_deeper_pipeline(tmp_path, monkeypatch):
    monkeypatch.setattr(team, "_USUAL_BATCH", 1)
    data = make_dicts(3000, labels=20, longest=20)
    options = {"max_iterations": 3, "warn_at_limit": False}
    assert len({saved(tmp_path, None, *data, threads=n, **options) for n in (1, 2, 4)}) == 1


def test_threads_may_join_late_and_leave_early(tmp_path, monkeypatch, corpus):
    def come_and_go(self, left):
        """A pace of minus infinity makes a thread leave after one turn."""
        for thread in random.Random(left).choices([0, 1], k=left):
            self._pipeline.run(thread, self._pipeline.turns, -math.inf)
        turns.append(left)

    alone, turns = saved(tmp_path, TEMPLATE, corpus, threads=1), []
    monkeypatch.setattr(team.Team, "_run_together", come_and_go)
    assert saved(tmp_path, TEMPLATE, corpus, threads=2) == alone
    assert sum(turns) > 100


@pytest.mark.parametrize("pause", [0, 0.5])
def test_threads_that_are_slower_than_one_alone_are_rested(tmp_path, monkeypatch, corpus, pause):
    """By this clock, to start a thread takes longer than a whole visit does on one.

    That must be seen even if the one loses its CPU for a `pause` while it is first timed.
    """
    clock, submit, starts, readings = [0.0], threads.Workers.submit, [], []
    time_alone = team.Team._time_alone
    monkeypatch.setattr(
        team.Team, "_time_alone", lambda *call: readings.clear() or time_alone(*call)
    )

    def now():
        readings.append(clock[0])
        clock[0] += pause if len(readings) == 3 and not starts else 1e-7
        return clock[0]

    def slow(self, function, *arguments):
        if function.__name__ == "run":
            clock[0] += 1e-3
            starts.append(arguments)
        return submit(self, function, *arguments)

    monkeypatch.setattr(team, "time", SimpleNamespace(perf_counter=now))
    monkeypatch.setattr(threads.Workers, "submit", slow)
    saved(tmp_path, TEMPLATE, corpus, threads=2)
    assert len(starts) == 1


def test_a_map_does_not_wait_for_threads_that_have_not_started():
    release = threading.Event()
    with threads.Workers(2) as workers:
        for _ in range(2):
            workers.submit(release.wait, 60)
        ran_on = workers.map(lambda _: threading.current_thread(), range(5))
        release.set()
    assert ran_on == [threading.current_thread()] * 5


def test_a_request_beats_the_variable_which_beats_the_machine(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert [threads.thread_count(request) for request in (None, 0, 3)] == [7, 7, 3]


@pytest.mark.parametrize("request_", [-1, 1.5, "2"])
def test_a_bad_request_is_refused(request_):
    with pytest.raises(OptionError, match="threads"):
        threads.thread_count(request_)


@pytest.mark.parametrize("count", [1, 3])
def test_a_stream_keeps_its_order_and_the_items_before_a_fault(count):
    def items():
        yield from [1, 2, None, *range(3, 20)]
        raise KeyError

    results = []
    with threads.Workers(count) as workers, pytest.raises(KeyError):
        results.extend(workers.stream(lambda item: -item, items()))
    assert results == [-item for item in range(1, 20)]
