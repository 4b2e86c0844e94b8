from dispatcher.loop.publisher import Publisher
from dispatcher.loop.vms.scaler import Scaler
from dispatcher.loop.workers.feeder import Feeder
from dispatcher.loop.workers.heartbeats import Heartbeats
from dispatcher.planning.views import Plan
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from measurer.shared.messages import Heartbeat, Running, Started
from measurer.shared.results import Host
from tests.loop.driver import Driver
from tests.loop.scene import Scene


class Parts(Scene):
    """The parts of a loop with no loop around them. Each test is their planner and their worker."""

    def __init__(self, **keys):
        self.driver, clock = Driver(**keys), VirtualClock()
        work, manifest = self.driver.work, self.driver.manifest
        super().__init__(work.ledger, **keys)
        self.actions = ()
        feeder = Feeder(MemoryBus(clock), work, "job", most_slots=1, job_s=0.75)
        self.heartbeats = Heartbeats(work, self.vms, feeder)
        self.scaler = Scaler(manifest.experiment, work, self.vms, self.bill, self._plan, clock)
        self.publisher = Publisher(
            manifest, self.driver.store, work, self.vms, self.scaler, self.bill, None, clock, 1.0
        )

    def carry_out(self, *actions):
        self.actions = actions
        self.scaler.scale(self.now, paused=False)

    def beat(self, vm, worker="w", sequence=1, **fields):
        host = Host(name=vm.name)
        heartbeat = Heartbeat(worker=worker, host=host, sequence=sequence, slots=1, **fields)
        self.heartbeats.hear([heartbeat], self.now)

    def busy_vm(self):
        vm, task = self.add(), self.driver.take()
        started = Started(task=task, attempt="1-a", number=1, at=0.0)
        self.beat(vm, events=(started,), running=(Running(task=task, attempt="1-a"),))
        return vm

    def _plan(self, run):
        return Plan(actions=self.actions, reason="a test")
