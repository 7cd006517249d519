"""Python threads over kernels that release the GIL. A pool lasts for one call, so fork is safe."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pycrfpp.support import cgroups
from pycrfpp.support.settings import require_count

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

_SMALLEST_SLICE = 1 << 18  # elements of an array: fewer take less time than a thread does to wake
_MOST_SLICES = 16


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
    return math.ceil(min(len(os.sched_getaffinity(0)), _cpu_quota()))


@cache
def _cpu_quota() -> float:
    """A container may see all of its host's CPUs, and have time on only a few."""
    return cgroups.cpu_quota()


class Workers:
    """A pool that starts its threads on first need, and returns results in a fixed order."""

    def __init__(self, threads: int | None) -> None:
        self.count = thread_count(threads)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> "Future[Result]":
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.count, "pycrfpp")
        return self._pool.submit(function, *arguments)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `function` to a few items at once.

        Each thread, the calling one too, takes the next item when it is free. So on a busy
        machine nothing waits for a thread that has not been given a CPU yet.
        """
        waiting, results = deque(enumerate(items)), {}

        def work() -> None:
            while True:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                results[number] = function(item)

        others = [self.submit(work) for _ in range(1, min(self.count, len(waiting)))]
        try:
            work()
        finally:
            waiting.clear()  # after Ctrl-C or an error, the others take no more
        for other in others:
            if not other.cancel():
                other.result()
        return [results[number] for number in range(len(results))]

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
        self,
        function: Callable[[int, int], Result],
        size: int,
        width: int = 1,
        most: int = _MOST_SLICES,
    ) -> list[Result]:
        """Call function(start, stop) on equal slices of a long array with rows of this width.

        The slices do not depend on the number of threads, and so neither does a sum over them.
        """
        parts = 1
        while parts < most and size * width >= parts * _SMALLEST_SLICE:
            parts *= 2
        bounds = [size * part // parts for part in range(parts + 1)]
        return self.map(lambda part: function(bounds[part], bounds[part + 1]), range(parts))
