"""A world in which things go wrong, and every promise is checked."""

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any, cast

import msgspec

from dispatcher.fleets.protocol import Fleet, FleetUnreachable, Vm
from dispatcher.loop.ports import Bus, BusUnreachable
from dispatcher.simulation.fleet import SimulatedVm
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.world import SimulatedRun, World
from dispatcher.store import control
from dispatcher.store.ledger.writer import Superseded
from measurer.shared.messages import Heartbeat
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable
from tests.faults.audit import Audit
from tests.faults.bus import FaultyBus
from tests.faults.worker import FaultyWorker

LONGEST_DELAY_S = 8.0
LONGEST_LAG_S = 4.0
LONGEST_STALL_S = 25.0
LONGEST_ABSENCE_S = 40.0


@dataclass(frozen=True, kw_only=True)
class Faults:
    """Chances, which all fall to nothing at `until_s`."""

    until_s: float = 0.0
    # For each message.
    lost: float = 0.0
    late: float = 0.0
    doubled: float = 0.0
    # For each call of the filestore, the bus or the fleet, before or after its effect.
    failure: float = 0.0
    stall: float = 0.0
    crash: float = 0.0
    # For each listing of the fleet.
    stale: float = 0.0
    # For each job that a worker takes, and each attempt that it has to freeze, thaw or kill.
    slow: float = 0.0


class Crash(BaseException):
    """The dispatcher's process is gone, with no chance to tidy up."""


@dataclass(eq=False)
class _Dispatcher:
    name: str
    ticks: Iterator[None] = field(default_factory=lambda: iter(()))
    heard_at: dict[str, float] = field(default_factory=dict)
    is_killed: bool = False
    slept_through_takeover: bool = False  # in this tick


class _Port:
    """Sends every call of an object through `route`."""

    def __init__(self, target: object, route: Callable[..., object]) -> None:
        self._target, self._route = target, route

    def __getattr__(self, name: str) -> object:
        found = getattr(self._target, name)
        setattr(self, name, partial(self._route, found) if callable(found) else found)
        return getattr(self, name)


class FaultyWorld(World):
    """It skips no time. A dispatcher that dies is started again, as on its VM."""

    def __init__(self, scenario: Scenario, seed: int = 0, faults: Faults | None = None) -> None:
        super().__init__(replace(scenario, skip_idle=False), seed)
        self.faults = faults or Faults()
        self.random = Random(f"faults {seed}")
        self.audit = Audit(self)
        self.injected: Counter[str] = Counter()
        self.out_until = {"filestore": 0.0, "fleet": 0.0}
        self._dispatchers: list[_Dispatcher] = []
        self._numbers = itertools.count(1)
        self._listings: deque[tuple[float, tuple[Vm, ...]]] = deque()
        self._acted_at = 0.0
        self.store.on_create = self.audit.check_new_file
        self.bus: FaultyBus = FaultyBus(self.clock, self._delays)
        self.clock.at(0.0, self._pulse)

    def run(self, limit_s: float = 3600.0) -> SimulatedRun:
        """To the end, where one that was taken over gets the time to do any harm that it would."""
        run = super().run(limit_s)
        self.clock.run_until(lambda: not self._dispatchers, limit_s)
        self.audit.check_end()
        return run

    def start_dispatcher(self) -> None:
        """Beside any that is running."""
        if self.status is not None:
            return
        dispatcher = _Dispatcher(f"d{next(self._numbers)}")
        store = _Port(self.store, partial(self._call, dispatcher, "filestore"))
        bus = _Port(self.bus, partial(self._call, dispatcher, "bus"))
        fleet = _Port(self.fleet, partial(self._call, dispatcher, "fleet"))
        dispatcher.ticks = self.dispatch(
            dispatcher.name, cast(Filestore, store), cast(Bus, bus), cast(Fleet, fleet)
        )
        self._dispatchers.append(dispatcher)
        self.clock.after(0.0, partial(self._turn, dispatcher))

    def kill_dispatchers(self) -> None:
        for dispatcher in self._dispatchers:
            dispatcher.is_killed = True

    def request(self, *, paused: bool = False, stop: bool = False) -> None:
        wanted = control.Control(token=f"{self.now}", paused=paused)
        self.store.write(control.PATH, msgspec.json.encode(wanted))
        if stop:
            control.request_stop(self.store, self.manifest.launch)

    def run_again(self) -> None:
        """After a run that stopped, as its user would."""
        self.status = None
        self.manifest = msgspec.structs.replace(self.manifest, launch=f"at {self.now}")
        self.request()
        self.start_dispatcher()

    def new_worker(self, name: str, vm: Vm) -> FaultyWorker:
        return FaultyWorker(name, vm.name, vm.pool, self)

    def lag_s(self) -> float:
        is_slow = self._happens("slow worker", self.faults.slow)
        return self.random.uniform(0, LONGEST_LAG_S) if is_slow else 0.0

    def note_fleet(self, vm: SimulatedVm) -> None:
        self.audit.check_fleet()
        self._listings.append((self.now, self.fleet.observe()))

    def note_deletion(self, vm: SimulatedVm) -> None:
        self.audit.check_deletion(vm)

    def _pulse(self) -> None:
        self.beat()
        if self.now - self._acted_at > 1.5:
            self.audit.unwatched_s += 1.0
        self.clock.after(1.0, self._pulse)

    def _turn(self, dispatcher: _Dispatcher) -> None:
        self._acted_at, dispatcher.slept_through_takeover = self.now, False
        with contextlib.suppress(StopIteration, Superseded, Crash, FilestoreUnavailable):
            next(dispatcher.ticks)
            self.clock.after(self.scenario.step_s, partial(self._turn, dispatcher))
            return
        self._dispatchers.remove(dispatcher)
        if not self._dispatchers and self.status is None:
            absence_s = self.random.choice([0.0, 1.0, self.random.uniform(0, LONGEST_ABSENCE_S)])
            self.clock.after(absence_s, self._restart)

    def _restart(self) -> None:
        if not self._dispatchers:
            self.start_dispatcher()

    def _call(self, caller: _Dispatcher, port: str, method: Callable[..., Any], *args: Any) -> Any:
        if caller.is_killed:
            raise Crash
        fault = self._choose_fault(port)
        if fault is None:
            return self._perform(caller, method, args)
        self.injected[f"{fault} of a {port} call"] += 1
        is_early = self.random.random() < 0.5 or self.now < self.out_until.get(port, 0.0)
        result = None if is_early else self._perform(caller, method, args)
        if fault == "crash":
            raise Crash
        # A teardown tries again by itself, so it never fails in this way.
        if fault == "failure" and method != self.fleet.teardown:
            errors = {"filestore": FilestoreUnavailable, "bus": BusUnreachable}
            raise errors.get(port, FleetUnreachable)("an injected fault")
        term = self.audit.term
        self.clock.sleep(self.random.uniform(0, LONGEST_STALL_S))
        caller.slept_through_takeover |= self.audit.term != term
        return self._perform(caller, method, args) if is_early else result

    def _choose_fault(self, port: str) -> str | None:
        now, faults = self.now, self.faults
        if now < self.out_until.get(port, 0.0):
            return "failure"
        if now >= faults.until_s:
            return None
        roll = self.random.random()
        if roll >= faults.failure + faults.stall + faults.crash:
            return None
        return (
            "crash"
            if roll < faults.crash
            else "stall"
            if roll < faults.crash + faults.stall
            else "failure"
        )

    def _perform(self, caller: _Dispatcher, method: Callable[..., Any], args: Sequence[Any]) -> Any:
        if method.__name__ == "launch" and caller.slept_through_takeover:
            self.audit.strays.update(set(args[1]) - self.fleet.vms.keys())
        result = method(*args)
        if method.__name__ == "receive":
            self._note_heard(caller, result)
        elif method.__name__ == "observe" and self._happens("stale listing", self.faults.stale):
            then = self.now - self.random.uniform(0, self.pace.lag_s)
            return next((vms for at, vms in reversed(self._listings) if at <= then), ())
        return result

    def _note_heard(self, listener: _Dispatcher, heartbeats: Sequence[Heartbeat]) -> None:
        now = self.now
        for heartbeat in heartbeats:
            listener.heard_at[heartbeat.host.name] = now
            self.audit.note_heard(heartbeat.events)
        for worker in self.workers():
            quiet_s = now - listener.heard_at.setdefault(worker.host.name, now)
            if quiet_s > self.scenario.experiment.worker_timeout - self.scenario.step_s:
                self.audit.silent.add(worker.host.name)

    def _delays(self) -> Sequence[float]:
        if self._happens("lost message", self.faults.lost):
            return ()
        copies = 1 + self._happens("doubled message", self.faults.doubled)
        return [
            self.random.uniform(0, LONGEST_DELAY_S)
            if self._happens("late message", self.faults.late)
            else 0.0
            for _ in range(copies)
        ]

    def _happens(self, fault: str, chance: float) -> bool:
        if not chance or self.now >= self.faults.until_s or self.random.random() >= chance:
            return False
        self.injected[fault] += 1
        return True
