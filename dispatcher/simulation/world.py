"""Everything around a dispatcher, and the dispatcher in it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.fleets.protocol import Fleet, Vm
from dispatcher.fleets.site import Site
from dispatcher.loop.loop import Loop
from dispatcher.loop.ports import Bus
from dispatcher.loop.tasks.work import Work
from dispatcher.loop.vms.shortages import LONGEST_WAIT_S
from dispatcher.planning.planner import plan
from dispatcher.planning.views import Planner
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.fleet import SimulatedFleet, SimulatedVm
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.store import MemoryStore
from dispatcher.simulation.worker import ModelWorker
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from measurer.shared.messages import Event
from measurer.shared.stored.filestore import Filestore

# Whatever happens is watched for this long, which is enough to commit it, plan and act.
SETTLE_S = 2.0
# A VM that vanished is given up after two heartbeats.
FLEET_SETTLE_S = 6.0
LEAST_SKIP_S = 5.0
SKIP_SHARE = 0.01
YEAR_S = 365 * 86400.0


@dataclass(frozen=True)
class Moment:
    at_s: float
    vms: int
    busy_slots: int


@dataclass(frozen=True)
class SimulatedRun:
    finish_s: float | None  # None if it stopped, or met the limit
    cost_usd: float
    vm_seconds: float
    status: Status | None
    trace: tuple[Moment, ...]


class World:
    def __init__(
        self,
        scenario: Scenario,
        seed: int = 0,
        planner: Planner = plan,
    ) -> None:
        experiment = scenario.experiment
        self.scenario, self.planner = scenario, planner
        self.manifest = Manifest(
            experiment=experiment, uid="sim", seed=seed, deadline_at=experiment.deadline
        )
        self.pace = scenario.pace
        self._heartbeat_s = self.pace.heartbeat_s
        if scenario.skip_idle:
            # Time that is skipped is no stall, and a heartbeat with no news changes no decision.
            self.pace = replace(self.pace, stall_s=math.inf)
            self._heartbeat_s = experiment.worker_timeout / 2
        self.clock = VirtualClock()
        self.store = MemoryStore()
        self.bus = MemoryBus(self.clock)
        self.fleet = SimulatedFleet(self, seed)
        self.status: Status | None = None  # once the run has ended
        self._ending_at = 0.0
        self._trace = [Moment(0.0, 0, 0)]
        self._watch_until = 0.0
        self._tick_at = self._ticked_at = math.inf
        self._ticks: Iterator[None] | None = None
        self.clock.at(0.0, self.start_dispatcher)
        if experiment.deadline is not None:
            self.wake_at(experiment.deadline)

    @property
    def now(self) -> float:
        return self.clock.now()

    def run(self, limit_s: float = YEAR_S) -> SimulatedRun:
        self.run_until(lambda: False, limit_s)
        self._add_to_trace()
        is_finished = self.status is not None and self.status.state == "finished"
        return SimulatedRun(
            finish_s=self._ending_at if is_finished else None,
            cost_usd=self.cost_usd(),
            vm_seconds=self.fleet.vm_seconds(),
            status=self.status,
            trace=tuple(self._trace),
        )

    def run_until(self, condition: Callable[[], object], limit_s: float = YEAR_S) -> bool:
        """Or until the run ends. Says whether the condition holds."""
        self.clock.run_until(lambda: self.status or condition(), limit_s)
        return bool(condition())

    def cost_usd(self) -> float:
        return self.fleet.cost_usd() + self.scenario.overhead_per_hour * self.now / 3600

    def wake_at(self, when: float) -> None:
        """For a planner with a timer: skip no further than this."""
        self.clock.at(when, lambda: self._watch(0.0))

    def new_worker(self, name: str, vm: Vm) -> ModelWorker:
        return ModelWorker(name, vm.name, vm.pool, self)

    def workers(self) -> list[ModelWorker]:
        return [vm.worker for vm in self.fleet.vms.values() if vm.worker]

    def start_dispatcher(self) -> None:
        self._ticks = self.dispatch("first", self.store, self.bus, self.fleet)
        self._tick_by(self.now)

    def dispatch(self, writer: str, store: Filestore, bus: Bus, fleet: Fleet) -> Iterator[None]:
        """One dispatcher's life, a tick at a time."""
        work = Work(self.manifest, store, writer, self.clock.wall())
        work.ledger.commit()
        site = Site(
            fleet=fleet,
            overhead_per_hour=self.scenario.overhead_per_hour,
            advice=lambda: self.scenario.advice(self.now),
        )
        loop = Loop(
            self.manifest, store, work, site, bus, self.clock, self.pace, planner=self.planner
        )
        while (ending := loop.tick()) is None:
            yield
        self._ending_at = self.now
        self.status = loop.close(ending)

    def beat(self) -> None:
        for worker in self.workers():
            worker.beat(self._heartbeat_s)
        self._add_to_trace()

    def note_news(self, worker: ModelWorker, events: Sequence[Event]) -> None:
        # The real loop answers a heartbeat at once, which matters to a slot that has run dry.
        if events and worker.wants_job and self.now - self._ticked_at < self.scenario.step_s:
            self._tick_by(self.now + self.pace.tick_s)
        self._watch(SETTLE_S)

    def note_orphaned(self, worker: ModelWorker) -> None:
        self.fleet.power_off(worker.host.name)

    def note_fleet(self, vm: SimulatedVm) -> None:
        self._watch(LONGEST_WAIT_S + SETTLE_S if vm.listed.obstacle else FLEET_SETTLE_S)

    def note_deletion(self, vm: SimulatedVm) -> None:
        pass

    def _watch(self, seconds: float) -> None:
        self._watch_until = max(self._watch_until, self.now + seconds)
        self._tick_by(self._on_step(self.now))

    def _on_step(self, when: float) -> float:
        return math.ceil(when / self.scenario.step_s) * self.scenario.step_s

    def _tick_by(self, when: float) -> None:
        if when < self._tick_at and self._ticks:
            self._tick_at = when
            self.clock.at(when, lambda: self._tick(when))

    def _tick(self, planned_at: float) -> None:
        if planned_at != self._tick_at or self._ticks is None:
            return  # an earlier tick took its place
        self._tick_at, self._ticked_at = -math.inf, self.now
        self.beat()
        next(self._ticks, None)
        if self.status is None:
            self._tick_at, gap_s = math.inf, self.scenario.step_s / 1000
            if self.scenario.skip_idle and self.now >= self._watch_until:
                gap_s = max(LEAST_SKIP_S, SKIP_SHARE * self.now)
            self._tick_by(self._on_step(self.now + gap_s))

    def _add_to_trace(self) -> None:
        vms = sum(vm.is_running for vm in self.fleet.vms.values())
        busy_slots = sum(worker.busy_slots for worker in self.workers())
        if (vms, busy_slots) != (self._trace[-1].vms, self._trace[-1].busy_slots):
            self._trace.append(Moment(self.now, vms, busy_slots))
