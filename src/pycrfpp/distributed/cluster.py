"""All that we ask of Dask: run a task near a shard, and give back its result.

Nothing is scattered, since Dask cannot rebuild scattered data. Every input travels inside a task,
which the scheduler keeps, so whatever a lost worker held can be computed again. The one
exception is the content of a `Slot`, whose users must be able to do without it.
"""

import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar, cast

from pycrfpp.errors import DataError, Error, OptionError, warn

try:
    import dask
    import distributed
    from dask.bag import Bag
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from distributed.comm.core import CommClosedError
except ImportError as error:
    raise OptionError(f"a cluster needs the extra 'dask' of pycrfpp: {error}") from None

Future = Any  # Dask's has no annotations
Content = TypeVar("Content")

_KEY_PREFIX = "pycrfpp"  # tells our tasks from others on a shared cluster
_WATCH_SECONDS = 1.0  # between looks at the scheduler, while a result is slow to come
_QUIET_SECONDS = 30.0  # without any worker before the user is told; a restart takes less


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Give a client of a scheduler. Certificates and time-outs come from Dask's configuration."""
    client_class: Any = distributed.Client
    try:
        client = client_class(address, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"cannot use the scheduler {address}: {error}") from None
    with client:
        yield client


def partitions_of(data: Any, labels: Any) -> list[tuple[object, object]] | None:
    """Pair the partitions of the data with those of its labels. Return None for local data."""
    if isinstance(data, Bag) and isinstance(labels, Bag):
        data, labels = _in_one_graph(data, labels)
    pieces = _pieces_of(data, optimize=labels is None)
    if pieces is None:
        return None
    label_pieces = [None] * len(pieces) if labels is None else _pieces_of(labels, optimize=False)
    if label_pieces is None or len(label_pieces) != len(pieces):
        raise DataError(f"the data has {len(pieces)} partitions, so the labels must have too")
    return list(zip(pieces, label_pieces, strict=True))


def _in_one_graph(data: Any, labels: Any) -> list[list[Any]]:
    """Return the partitions of two bags, such that the tasks they share run only once.

    Optimised apart, each bag would get its own copy of those tasks, and a shuffle among them would
    part the sequences from their labels.
    """
    core: Any = dask.core
    first, second = dict(data.dask), dict(labels.dask)
    shared = {k: (_listed, task) for k, task in first.items() if k in second and core.istask(task)}
    keys = data.__dask_keys__(), labels.__dask_keys__()
    graph = data.__dask_optimize__(first | second | shared, [*keys[0], *keys[1]])
    # As one named layer, the graph is not copied for each partition.
    layer, delayed = f"{_KEY_PREFIX}-{uuid.uuid4().hex}", cast(Any, Delayed)
    graph = cast(Any, HighLevelGraph).from_collections(layer, graph)
    return [[delayed(key, graph, layer=layer) for key in some] for some in keys]


def _listed(partition: object) -> object:
    """Two tasks cannot both read one generator."""
    return list(partition) if isinstance(partition, Iterator) else partition


def _pieces_of(data: Any, optimize: bool) -> list[Any] | None:
    items = data.to_delayed(optimize_graph=optimize) if hasattr(data, "to_delayed") else data
    if not (isinstance(items, list | tuple) and items):
        return None
    return list(items) if all(isinstance(i, distributed.Future | Delayed) for i in items) else None


class Slot(Generic[Content]):
    """A place in a worker's memory, where one task leaves something large for a later one.

    If Dask computes a slot again, moves it or spills it to disk, it comes out empty.
    """

    content: Content | None = None

    def take(self) -> Content | None:
        content, self.content = self.content, None
        return content

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Slot, ()


class Cluster:
    """Has one shard for each worker present at the start. A shard's home is its current worker."""

    def __init__(self, client: Any) -> None:
        self._client: Any = client
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise OptionError(f"client must be a blocking distributed.Client, not {client!r:.60}")
        threads = self._threads()
        if not threads:
            raise OptionError("the cluster has no workers. Start them, or wait for them, first")
        self._homes = sorted(threads)
        self.shards = len(threads)
        self.threads = min(threads.values())  # the same everywhere, so sums keep their order

    def _threads(self) -> dict[str, int]:
        with self._watched():
            return dict(self._client.nthreads())

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Report the cluster's own failures as ours. A task's error passes as it is."""
        try:
            yield
        except (distributed.KilledWorker, CancelledError, CommClosedError) as error:
            raise Error(f"the cluster failed: {error}") from None
        except Exception as error:
            if self._client.status == "running":
                raise
            raise Error(f"the cluster failed: its client is {self._client.status}") from error

    def settle(self) -> None:
        """Give new homes to the shards of lost workers, and work to the workers that came since."""
        loads = Counter(dict.fromkeys(sorted(self._threads()), 0))
        loads.update(home for home in self._homes if home in loads)
        for shard, home in enumerate(self._homes if loads else ()):
            idlest = min(loads, key=loads.__getitem__)
            if home not in loads or loads[home] > loads[idlest] + 1:
                if home in loads:
                    loads[home] -= 1
                loads[idlest] += 1
                self._homes[shard] = idlest

    def has_all_homes(self) -> bool:
        return self._threads().keys() >= set(self._homes)

    def submit(
        self, shard: int, function: Callable[..., object], *arguments: object, pinned: bool = False
    ) -> Future:
        """An idle worker may take over the task, unless it is `pinned` to the shard's home."""
        with self._watched(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it advises scattering
            return self._client.submit(
                function,
                *arguments,
                workers=[self._homes[shard]],
                allow_other_workers=not pinned,
                key=f"{_KEY_PREFIX}-{function.__name__.strip('_')}-{uuid.uuid4().hex}",
            )

    def hold(self, shard: int, value: object) -> Future:
        """Send once what many tasks will use."""
        return self.submit(shard, _held, value)

    def compute_each(
        self, function: Callable[..., object], arguments: Iterable[tuple[object, ...]]
    ) -> list[Future]:
        """Call a function on each tuple of partitions, as one graph, so shared tasks run once."""
        delayed = cast(Any, dask).delayed
        with self._watched():
            return list(self._client.compute([delayed(function)(*each) for each in arguments]))

    def results(self, futures: list[Future]) -> list[Any]:
        done = threading.Event()
        threading.Thread(target=self._watch_tasks, args=[done], daemon=True).start()
        try:
            with self._watched():
                return list(self._client.gather(futures))
        finally:
            done.set()

    def _watch_tasks(self, done: threading.Event) -> None:
        """Keep the tasks going until `done`, even if the cluster loses all its workers."""
        idle_seconds = 0.0
        while not done.wait(_WATCH_SECONDS) and self._client.status == "running":
            with suppress(OSError, CancelledError):  # `results` reports a lost scheduler
                has_workers = self._client.run_on_scheduler(_resume_stranded_tasks)
                idle_seconds = 0.0 if has_workers else idle_seconds + _WATCH_SECONDS
            if idle_seconds == _QUIET_SECONDS:
                warn("the cluster has no running worker, so training waits for one")

    def result(self, future: Future) -> Any:
        return self.results([future])[0]


def _held(value: object) -> object:
    return value


def _resume_stranded_tasks(dask_scheduler: Any) -> bool:
    """Run on the scheduler. Return whether it has a worker that is running.

    While there is none, tasks are set aside. When a worker joins, Dask gives it only the tasks
    that prefer it by address, although ours allow any worker, and so the rest would never run.
    A pinned task is set aside for good once its worker is lost, so it is unpinned here.
    """
    if dask_scheduler.running:
        ours = [task for task in dask_scheduler.unrunnable if str(task.key).startswith(_KEY_PREFIX)]
        for task in ours:
            task.loose_restrictions = True
        dask_scheduler.transitions({task.key: "processing" for task in ours}, uuid.uuid4().hex)
    return bool(dask_scheduler.running)
