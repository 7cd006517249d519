"""Python threads over kernels that release the GIL. A pool lasts for one call, so fork is safe."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pycrfpp.support.settings import require_count

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

_CPU_QUOTA = "/sys/fs/cgroup/cpu.max"


def thread_count(requested: int | None) -> int:
    """Resolve None or 0 to OMP_NUM_THREADS, or else to the CPUs that this process may use."""
    if requested is not None:
        require_count("threads", requested)
    if requested:
        return requested
    variable = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(variable) if variable.isdecimal() and int(variable) else usable_cpus()


def usable_cpus() -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus = len(os.sched_getaffinity(0))
    # A container may see all of its host's CPUs, and have time on only a few.
    with contextlib.suppress(OSError, ValueError), open(_CPU_QUOTA) as file:
        quota, period = map(int, file.read().split())
        cpus = min(cpus, -(-quota // period))
    return cpus


class Workers:
    """A pool that starts its threads on first need, and returns results in a fixed order."""

    def __init__(self, threads: int | None) -> None:
        self.count = thread_count(threads)
        self.stopping = threading.Event()  # long tasks poll this, so that Ctrl-C is prompt
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> "Future[Result]":
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.count, "pycrfpp")
        return self._pool.submit(function, *arguments)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `function` to a few items at once. The calling thread takes the first."""
        items = list(items)
        if self.count == 1:
            return [function(item) for item in items]
        others = [self.submit(function, item) for item in items[1:]]
        return [function(item) for item in items[:1]] + [other.result() for other in others]

    def stream(
        self, function: Callable[[Item], Result], items: Iterable[Item | None]
    ) -> Iterator[Result]:
        """Apply `function` to many items, holding only a few at a time.

        A None among the items means that the next may be slow to come: all results so far are
        yielded before it is asked for.
        """
        pending: deque[Future[Result]] = deque()
        newest: list[Item] = []  # held back, so that an item that comes alone costs no thread

        def drain() -> Iterator[Result]:
            if newest and pending:
                pending.append(self.submit(function, newest.pop()))
            while pending:
                yield pending.popleft().result()
            if newest:
                yield function(newest.pop())

        source = iter(items)
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception:  # the items before a faulty one still count
                yield from drain()
                raise
            if item is not None:
                if newest:
                    pending.append(self.submit(function, newest.pop()))
                newest.append(item)
            if item is None or self.count == 1:
                yield from drain()
            elif len(pending) > self.count:
                yield pending.popleft().result()
        yield from drain()

    def over_slices(
        self, function: Callable[[int, int], Result], size: int, width: int = 1
    ) -> list[Result]:
        """Call function(start, stop) on equal slices of a long array with rows of this width."""
        parts = max(1, min(self.count, size * width >> 17))
        bounds = [size * part // parts for part in range(parts + 1)]
        return self.map(lambda part: function(bounds[part], bounds[part + 1]), range(parts))
