"""The fleet, against a real Slurm."""

import pytest

from dispatcher.fleets.protocol import FleetUnreachable, Obstacle, VmStatus
from dispatcher.fleets.slurm import commands, jobs
from dispatcher.fleets.slurm.fleet import SlurmFleet
from dispatcher.planning.pools import MAIN, Pool
from tests.support.fleet_contract import FleetContract
from tests.support.waiting import wait_until

POOL = Pool("main", "slurm", MAIN, 1, spot=False)


@pytest.fixture
def open_fleet(slurm_on_path, tmp_path, monkeypatch):
    """Its jobs only sleep. test_runs.py has real workers."""
    monkeypatch.setattr(jobs, "script", lambda *_: "#!/bin/sh\nexec sleep 600\n")
    opened = []

    def open_fleet(*requests, folder="run"):
        opened.append(SlurmFleet(str(tmp_path / folder), POOL, [*requests], commands.environment()))
        return opened[-1]

    yield open_fleet
    for fleet in opened:
        assert fleet.teardown() == ()


def listing(fleet):
    try:
        return {vm.name: vm for vm in fleet.observe()}
    except FleetUnreachable:
        return {}


class TestSlurmFleet(FleetContract):
    @pytest.fixture
    def fleet(self, open_fleet):
        return open_fleet()


def test_a_later_fleet_adopts_its_own_jobs_and_cancels_no_others(open_fleet, cluster, monkeypatch):
    first = open_fleet("--partition=closed", "--job-name=mine", folder="a/run")
    other = open_fleet("--partition=closed", folder="b/run")
    own, others = first.name_prefix + "-1", other.name_prefix + "-1"
    first.launch(POOL, [own])
    other.launch(POOL, [others])
    wait_until(lambda: sorted(cluster.queue("%j")) == sorted([own, others]))
    first.close()

    monkeypatch.setenv("SQUEUE_PARTITION", "main")
    later = open_fleet(folder="a/run")
    wait_until(lambda: [vm.detail for vm in listing(later).values()] == ["PartitionDown"])
    assert listing(later)[own].state is VmStatus.QUEUED
    assert later.teardown() == ()
    assert cluster.queue("%j") == [others]


def test_a_submission_whose_answer_is_lost_makes_one_job(open_fleet, cluster, monkeypatch):
    call = commands.call

    def losing_answers(command, *rest):
        done = call(command, *rest)
        if command[0] == "sbatch":
            raise FleetUnreachable("Socket timed out on send/recv operation")
        return done

    monkeypatch.setattr(commands, "call", losing_answers)
    fleet = open_fleet()
    fleet.launch(POOL, [name := fleet.name_prefix + "-1"])
    wait_until(lambda: [vm.state for vm in listing(fleet).values()] == [VmStatus.RUNNING])
    assert cluster.queue("%j") == [name]


def test_a_limit_on_submissions_only_slows_a_run_that_has_a_job(open_fleet, monkeypatch):
    call, fleet = commands.call, open_fleet()
    first, second = names = [fleet.name_prefix + "-1", fleet.name_prefix + "-2"]

    def limited(command, *rest):  # a real limit would need Slurm's database
        if f"--job-name={second}" in command:
            raise commands.Refused("sbatch: error: QOSMaxSubmitJobPerUserLimit")
        return call(command, *rest)

    monkeypatch.setattr(commands, "call", limited)
    fleet.launch(POOL, names)
    wait_until(lambda: [vm.obstacle for vm in listing(fleet).values()].count(Obstacle.QUOTA))
    fleet.delete(POOL, [second])
    wait_until(lambda: [*listing(fleet)] == [first])
