import pytest

from dispatcher.fleets.local import LocalFleet
from tests.support.fleet_contract import FleetContract


class TestLocalFleet(FleetContract):
    @pytest.fixture
    def fleet(self, tmp_path):
        fleet = LocalFleet(tmp_path / "workers", str(tmp_path / "results"), slots=1)
        yield fleet
        fleet.teardown()
