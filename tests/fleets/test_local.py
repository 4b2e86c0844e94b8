import json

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


@pytest.mark.parametrize(
    ("error_s", "state"), [(0, "running"), (0.01, "stopped"), (-60, "stopped")], ids=str
)
def test_a_recorded_pid_is_the_worker_only_if_it_started_then(tmp_path, error_s, state):
    fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
    try:
        fleet.launch(fleet.pools[0], ["local-1"])
        path = tmp_path / "workers" / "local-1.json"
        record = json.loads(path.read_text())
        path.write_text(json.dumps({**record, "started_s": record["started_s"] + error_s}))
        successor = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
        assert [vm.state for vm in successor.observe()] == [state]
        assert successor.teardown() == ()
        assert is_alive(record["pid"]) == (state == "stopped"), "a stranger is left alone"
    finally:
        fleet.teardown()


def test_what_a_worker_leaves_behind_when_told_to_go_is_ended_too(tmp_path, monkeypatch):
    careless = ("sh", "-c", "sleep 600 & echo $!; wait")
    monkeypatch.setattr("dispatcher.fleets.local.fleet._WORKER", careless)
    fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
    try:
        fleet.launch(fleet.pools[0], ["local-1"])
        child = int(wait_until(lambda: fleet.console("local-1")))
    finally:
        assert fleet.teardown() == ()
    assert not is_alive(child)
