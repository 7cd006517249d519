"""All that we ask of Dask: run a task near a shard, and give back its result.

Nothing is scattered, since Dask cannot rebuild scattered data. Every input travels inside a task,
which the scheduler keeps, so whatever a lost worker held can be computed again.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from pycrfpp.errors import Error, OptionError

try:
    import distributed
    from dask.delayed import Delayed
    from distributed.comm.core import CommClosedError
except ImportError as error:
    raise OptionError(f"a cluster needs the extra 'dask' of pycrfpp: {error}") from None

Future = Any  # Dask's has no annotations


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


def partitions_of(data: Any) -> list[object] | None:
    """Return the pieces of `data` if the cluster computes them, or None if it is here."""
    items = data.to_delayed() if hasattr(data, "to_delayed") else data
    if not (isinstance(items, list | tuple) and items):
        return None
    return list(items) if all(isinstance(i, distributed.Future | Delayed) for i in items) else None


class Cluster:
    """There is a shard for each worker of the moment, and each shard has a home."""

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

    def submit(self, shard: int, function: Callable[..., object], *arguments: object) -> Future:
        with self._watched(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # it advises scattering
            return self._client.submit(
                function,
                *arguments,
                workers=[self._homes[shard]],
                allow_other_workers=True,
                pure=False,
            )

    def hold(self, shard: int, value: object) -> Future:
        """Send once what many tasks will use."""
        return self.submit(shard, _held, value)

    def computed(self, partition: object) -> Future:
        return self._client.compute(partition)

    def results(self, futures: list[Future]) -> list[Any]:
        with self._watched():
            return list(self._client.gather(futures))

    def result(self, future: Future) -> Any:
        return self.results([future])[0]


def _held(value: object) -> object:
    return value
