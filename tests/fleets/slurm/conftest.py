import os

import pytest

from tests.support.slurm import running_cluster, why_no_slurm


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if reason := why_no_slurm():
        pytest.skip(reason)
    with running_cluster(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def slurm_on_path(cluster, monkeypatch):
    monkeypatch.setenv("PATH", f"{cluster.clients()}:{os.environ['PATH']}")
