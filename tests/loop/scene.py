from dispatcher.config import Experiment
from dispatcher.fleets.pace import CLOUD_PACE
from dispatcher.fleets.protocol import (
    FleetUnreachable,
)
from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.prices import Prices
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.loop.workers.link import WorkerLink
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.store import MemoryStore
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.messages import Heartbeat
from measurer.shared.results import Host
from tests.support.worlds import SPOT


class Requests:
    """A fleet that only notes what it is asked. Each test gives the listings."""

    pools, name_prefix, is_down = (SPOT,), "vm", False

    def __init__(self):
        self.asked = []

    def launch(self, pool, names):
        self._note("launch", names)

    def delete(self, pool, names):
        self._note("delete", names)

    def console(self, name):
        return "no such image"

    def _note(self, verb, names):
        if self.is_down:
            raise FleetUnreachable
        self.asked += [(verb, name) for name in names]


class Scene:
    def __init__(self, ledger=None, pools=(SPOT,), pace=CLOUD_PACE, **keys):
        self.fleet, self.losses, self.now = Requests(), [], 0.0
        self.fleet.pools = pools
        self.ledger = ledger or Ledger(MemoryStore(), "writer")
        self.bill = Bill(Prices(pools, self.ledger), 0.0, None, VirtualClock())
        self.vms = Tracker(
            self.fleet,
            Experiment(experiment="e", **keys),
            pace,
            self.bill,
            self.ledger,
            self.now,
            lambda vm, cause, detail: self.losses.append(cause),
        )

    def add(self, pool=SPOT):
        self.vms.add(pool, 1, "a test", self.now)
        self.tick()
        return list(self.vms.by_name.values())[-1]

    def tick(self, listing=None, after_s=1.0):
        self.now += after_s
        self.vms.review(listing, self.now, self.now)
        self.vms.apply(self.vms.requests(self.now), self.now)

    def hear(self, vm):
        heartbeat = Heartbeat(worker="w", host=Host(name=vm.name), sequence=1, slots=1)
        vm.heard_at = self.now
        self.vms.connect(vm, WorkerLink(heartbeat, 1, self.now), self.now)
