import os

import pytest

from pycrfpp import OptionError
from pycrfpp.support import threads


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "expected"), [("150000 100000", 2), ("max 100000", 64)])
def test_the_default_keeps_to_a_containers_quota(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(threads, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count(None) == expected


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
