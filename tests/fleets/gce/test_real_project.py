"""A smoke test on real Compute Engine. It costs a few cents, and is off unless asked for.

Set up the project as in docs/compute-engine.md, and put its cloud keys in a file. Then:

    dispatcher image smoke.yaml
    DISPATCHER_SMOKE_FILE=smoke.yaml pytest --noconftest tests/cloud/test_real_project.py

`--noconftest` leaves out the guard that keeps every other test on loopback.
"""

import os
import time

import pytest

from dispatcher.config import load_experiment
from tests.support.cli import dispatcher, results

FILE = os.environ.get("DISPATCHER_SMOKE_FILE")


@pytest.mark.skipif(not FILE, reason="DISPATCHER_SMOKE_FILE names no real project's file")
@pytest.mark.timeout(2400)
def test_a_small_run_finishes_and_leaves_nothing():
    assert "DISPATCHER_GCP_ENDPOINT" not in os.environ, "unset it, and pass --noconftest"
    experiment = load_experiment(FILE).experiment
    name, project = experiment.experiment, experiment.cloud_project
    limits = ["--set", "max_instances=2", "--set", "deadline=25m"]
    dispatcher("doctor", FILE, *limits)
    began_at = time.time()
    try:
        dispatcher("run", FILE, "--restart", *limits, timeout=1800)
        assert name not in dispatcher("gc", "--project", project, "--dry-run").stdout
    finally:
        dispatcher("stop", name, "--project", project, timeout=600)
    rows = results(name)
    assert rows
    assert all(row["state"] == "done" and row["started_at"] > began_at - 60 for row in rows)
    assert not any(row["emulated"] for row in rows)
