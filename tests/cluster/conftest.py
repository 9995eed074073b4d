import os
from unittest.mock import patch

import pytest
from scan_cases import scan as scan


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. With other settings, Dask probes an outside address."""
    from distributed import Client, LocalCluster

    with (
        patch.dict(os.environ),  # Dask sets variables here for its workers to inherit.
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tcp://",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
