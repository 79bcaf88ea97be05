"""Dask on loopback alone. Workers preload this module."""

from contextlib import contextmanager

import dask
import distributed.utils
from distributed import Client, LocalCluster

# Dask finds its own address by pointing a socket at a public one, unless told another.
distributed.utils.get_ip.__defaults__ = ("127.0.0.1", 80)


@contextmanager
def cluster():
    local = "127.0.0.1:0"
    options = {"host": "127.0.0.1", "dashboard_address": local, "worker_dashboard_address": local}
    with (
        dask.config.set(
            {"distributed.worker.preload": [__name__], "distributed.scheduler.allowed-failures": 9}
        ),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        yield client
