import itertools

import psutil
import pytest

from dispatcher.fleets.local.fleet import LocalFleet
from tests.support.fleet_contract import FleetContract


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
