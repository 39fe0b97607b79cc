import logging

import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    with (
        # Or the cluster gives up a worker that two tests kill some seconds apart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
