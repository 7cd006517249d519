import contextlib
import logging

import dask
from distributed import Client, LocalCluster


@contextlib.contextmanager
def local_client(workers, threads=1):
    """Start worker processes on loopback. Dask always opens HTTP ports; these get no routes."""
    no_pages = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
    }
    with (
        dask.config.set(no_pages),
        LocalCluster(n_workers=workers, threads_per_worker=threads, **cluster_options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
