import itertools

import psutil
import pytest

from dispatcher.fleets.local.fleet import LocalFleet
from tests.measurer.stand_in import is_alive
from tests.support.fleet_contract import FleetContract
from tests.support.waiting import wait_until


class TestLocalFleet(FleetContract):
    @pytest.fixture
    def fleet(self, tmp_path):
        fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
        yield fleet
        fleet.teardown()


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_worker_is_adopted_while_the_wall_clock_is_being_stepped(tmp_path, monkeypatch, step_s):
    fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
    try:
        fleet.launch(fleet.pools[0], ["local-1"])
        # Linux gives the date of its boot by the wall clock.
        boot_times = itertools.count(psutil.boot_time(), step_s)
        monkeypatch.setattr("psutil._pslinux.boot_time", lambda: next(boot_times))
        successor = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
        assert [vm.state for vm in successor.observe()] == ["running"]
    finally:
        monkeypatch.undo()
        fleet.teardown()


def test_what_a_worker_leaves_behind_when_told_to_go_is_ended_too(tmp_path, monkeypatch):
    careless = ("sh", "-c", "sleep 600 & echo $!; wait")
    monkeypatch.setattr("dispatcher.fleets.local.standby.WORKER", careless)
    fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
    try:
        fleet.launch(fleet.pools[0], ["local-1"])
        child = int(wait_until(lambda: fleet.console("local-1")))
    finally:
        assert fleet.teardown() == ()
    assert not is_alive(child)
