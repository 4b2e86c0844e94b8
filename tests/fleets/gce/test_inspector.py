"""How often the inspector asks Google about preemptions, on a clock that the test moves."""

import pytest

from dispatcher.fleets.gce.workers import inspector
from dispatcher.fleets.gce.workers.members import STOPPING
from dispatcher.fleets.protocol import Vm, VmStatus
from dispatcher.planning.pools import Pool


class Zones:
    """Lists every VM as preempted from `listed_at` on."""

    def __init__(self, monkeypatch, listed_at=float("inf")):
        self.now, self.asked, self._listed_at = 1.0, [], listed_at
        monkeypatch.setattr(inspector, "monotonic", lambda: self.now)
        self._inspector = inspector.Inspector(self, 600)

    def preempted(self, zone):
        self.asked.append(zone)
        return {zone} if self.now >= self._listed_at else set()

    def watch(self, seconds, zones="a", state=VmStatus.STOPPED, detail=""):
        """Each zone has one VM. Gives the states that the loop was shown, in order."""
        pools = [Pool(zone, "n2-standard-2", "main", 1, 0.1, True) for zone in zones]
        listed = [(Vm(p.zone, p, state, detail=detail, id=p.zone), True) for p in pools]
        shown = []
        for _ in range(seconds):
            shown += (vm.state for vm in self._inspector.refine(listed))
            self._inspector.look_for_preemptions()
            self.now += 1
        return [*dict.fromkeys(shown)]


def test_nothing_is_asked_while_vms_run(monkeypatch):
    zones = Zones(monkeypatch)
    zones.watch(60, state=VmStatus.RUNNING)
    assert zones.asked == []


def test_a_slow_shutdown_is_asked_about_less_and_less(monkeypatch):
    zones = Zones(monkeypatch)
    zones.watch(60, detail=STOPPING)
    assert 5 <= len(zones.asked) <= 15


def test_zones_take_turns(monkeypatch):
    zones = Zones(monkeypatch)
    zones.watch(4, "abcd")
    assert sorted(zones.asked) == [*"abcd"]


@pytest.mark.parametrize("names", ["a", "abcdefgh"])
def test_a_record_that_comes_at_the_last_moment_is_seen(monkeypatch, names):
    zones = Zones(monkeypatch, listed_at=1 + inspector.RECORD_LAG_S)
    assert zones.watch(40, names) == [VmStatus.RUNNING, VmStatus.PREEMPTED]


def test_a_stop_with_no_record_ends_the_asking(monkeypatch):
    zones = Zones(monkeypatch)
    assert zones.watch(60) == [VmStatus.RUNNING, VmStatus.STOPPED]
    assert len(zones.asked) <= 6
