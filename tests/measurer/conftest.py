import pytest

from tests.measurer.stand_in import StandIn


@pytest.fixture
def boss():
    stand_in = StandIn()
    yield stand_in
    stand_in.close()


@pytest.fixture
def other_boss():
    """A second experiment on the same machine."""
    stand_in = StandIn()
    yield stand_in
    stand_in.close()
