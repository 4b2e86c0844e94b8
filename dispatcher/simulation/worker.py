"""A model of `measure-worker`: it follows `measurer.shared.messages`, and runs nothing."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import msgspec

from dispatcher.planning.pools import Pool
from dispatcher.simulation.attempt import Attempt
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.store import MemoryStore
from measurer.shared import messages
from measurer.shared.messages import Event, Heartbeat, LossCause, Orders, Running
from measurer.shared.recipe import PARTING_FOLDER
from measurer.shared.results import Host
from measurer.shared.tasks import Task, TrialTask

# The rest of a job goes back to the queue once one task has taken this long.
SLOW_TASK_S = 0.4


class Surroundings(Protocol):
    scenario: Scenario
    clock: VirtualClock
    bus: MemoryBus
    store: MemoryStore

    def note_report(self, worker: "ModelWorker", events: Sequence[Event]) -> None:
        """Something has changed, and these events are new."""

    def note_acknowledged(self, worker: "ModelWorker", events: Sequence[Event]) -> None: ...

    def note_orphaned(self, worker: "ModelWorker") -> None: ...


class ModelWorker:
    def __init__(self, name: str, instance: str, pool: Pool, world: Surroundings) -> None:
        self.name = name
        self.host = Host(name=instance, zone=pool.zone, machine_type=pool.machine_type)
        self.running: dict[str, Attempt] = {}
        self.unacknowledged: list[Event] = []
        self.idle_since: float | None = world.clock.now()
        self.is_frozen = self.has_exited = False
        self._pool = pool
        self._world, self._clock = world, world.clock
        self._orders: Orders | None = None
        self._jobs: dict[str, deque[Task]] = {}
        self._inbox: list[Orders] = []
        self._attempts = self._sequence = self._acknowledged = self._sent = self._noted = 0
        self._reported_at = self._clock.now()
        self._unanswered_since: float | None = None
        self._has_news = False
        world.bus.listeners[name] = self
        self._announce()

    @property
    def busy_slots(self) -> int:
        return sum(not attempt.waiting for attempt in self.running.values())

    @property
    def stamp(self) -> tuple[int, int]:
        return self._orders.stamp if self._orders else (0, 0)

    @property
    def wants_job(self) -> bool:
        return self._may_start and self.busy_slots < self._pool.slots

    def take(self, job: str, tasks: Sequence[Task]) -> None:
        self._jobs[job] = deque(tasks)
        self._start_next(job)

    def obey(self, orders: Orders) -> None:
        if self.is_frozen:
            self._inbox.append(orders)
            return
        before = self._orders
        if before and orders.stamp < before.stamp:
            return
        self._orders, self._unanswered_since = orders, None
        if (count := orders.acknowledged - self._acknowledged) > 0:
            self._world.note_acknowledged(self, self.unacknowledged[:count])
            del self.unacknowledged[:count]
            self._acknowledged = orders.acknowledged
        if orders.resend or self._sent < self._acknowledged:
            self._sent = self._acknowledged
        for name in orders.revoked:
            if attempt := self.running.get(name):
                self._abandon(attempt, "stopped")
                self._start_next(attempt.job)
        for row in orders.rows:
            for attempt in self.running.values():
                if row.trial in attempt.needs_rows:
                    attempt.needs_rows.remove(row.trial)
        has_changed = not before or (before.paused, before.drain) != (orders.paused, orders.drain)
        if has_changed or orders.resend or orders.revoked or orders.rows:
            self._announce()
            self._carry_on()

    def beat(self, heartbeat_s: float) -> None:
        now = self._clock.now()
        if self.is_frozen or self.has_exited or now - self._reported_at < heartbeat_s:
            return
        if self._unanswered_since is None:
            self._unanswered_since = now
        elif now - self._unanswered_since > self._world.scenario.orphan_s and not self.busy_slots:
            self._world.note_orphaned(self)
            return
        self._report()
        if self._has_news:
            self._note_events()
        if self.wants_job:
            self._world.bus.ask_for_job(self._pool.lane, self)

    def freeze(self, frozen: bool) -> None:
        """As if its VM stood still. What was sent to it meanwhile waits."""
        self.is_frozen = frozen
        self._carry_on()
        while self._inbox and not frozen and not self.has_exited:
            self.obey(self._inbox.pop(0))

    def leave(self, cause: LossCause) -> None:
        """Shut down in good order, with a last report and, if need be, a parting one."""
        if self.is_frozen or self.has_exited:
            return self.kill()
        self._jobs.clear()
        for attempt in list(self.running.values()):
            self._abandon(attempt, cause)
        self._sent = self._acknowledged
        self._note_events()
        report = self._report(leaving=True)
        if report.events:
            path = f"{PARTING_FOLDER}/{self.name}.json"
            self._world.store.write(path, msgspec.json.encode(report))
        return self.kill()

    def kill(self) -> None:
        self.has_exited = True
        self._world.bus.listeners.pop(self.name, None)
        self._jobs.clear()
        for attempt in self.running.values():
            attempt.timer += 1
        self.running.clear()

    @property
    def _may_start(self) -> bool:
        orders = self._orders
        return not (
            orders is None or orders.paused or orders.drain or self.is_frozen or self.has_exited
        )

    def _carry_on(self) -> None:
        """Let exactly those attempts run that should, and look for more."""
        is_held = self.is_frozen or bool(self._orders and self._orders.paused)
        for attempt in self.running.values():
            if attempt.waiting and not attempt.needs_rows and self.busy_slots < self._pool.slots:
                attempt.waiting = False
            self._set_running(attempt, not (is_held or attempt.waiting))
        if self.wants_job:
            self._world.bus.ask_for_job(self._pool.lane, self)

    def _set_running(self, attempt: Attempt, runs: bool) -> None:
        if runs == (attempt.since is not None):
            return
        now = self._clock.now()
        attempt.elapsed_s, attempt.since = attempt.time_s(now), now if runs else None
        attempt.timer += 1
        if runs:
            step = partial(self._step, attempt, attempt.timer)
            self._clock.after(attempt.step[0] - attempt.elapsed_s, step)

    def _start_next(self, job: str) -> None:
        tasks = self._jobs.pop(job, None)
        if not tasks or not self._may_start:
            return  # the rest is given back, by no longer naming the job
        task = tasks.popleft()
        if tasks:
            self._jobs[job] = tasks
        self._attempts += 1
        name = f"{task.number}-{self.name}x{self._attempts}"
        attempt = self.running[name] = Attempt.of(task, name, job, self._world.scenario)
        restore = task.restore if isinstance(task, TrialTask) else None
        self.unacknowledged.append(
            messages.Started(
                task=task.id,
                attempt=name,
                number=task.number,
                at=self._clock.now(),
                restore=restore,
            )
        )
        self._announce()
        self._set_running(attempt, True)
        if tasks and attempt.step[0] - attempt.elapsed_s > SLOW_TASK_S:
            self._clock.after(SLOW_TASK_S, partial(self._give_back, job))

    def _give_back(self, job: str) -> None:
        if job in self._jobs and not self.is_frozen:
            del self._jobs[job]
            self._announce()

    def _step(self, attempt: Attempt, timer: int) -> None:
        if timer != attempt.timer:
            return
        self._set_running(attempt, False)
        events = attempt.step[1]
        self.unacknowledged += events
        self._announce()
        if isinstance(events[-1], messages.Ended):
            del self.running[attempt.id]
            self._start_next(attempt.job)
        else:
            attempt.step = next(attempt.steps)
            attempt.needs_rows = [e.child for e in events if isinstance(e, messages.Spawned)]
            if attempt.needs_rows:
                attempt.waiting = True
                self._jobs.pop(attempt.job, None)
        self._carry_on()

    def _abandon(self, attempt: Attempt, cause: LossCause) -> None:
        attempt.timer += 1
        del self.running[attempt.id]
        event = messages.Abandoned(task=attempt.task.id, attempt=attempt.id, cause=cause)
        self.unacknowledged.append(event)

    def _announce(self) -> None:
        """Heartbeat once for all that changes at this instant."""
        if not self._has_news:
            self._has_news = True
            self._clock.after(0.0, self._report_news)

    def _report_news(self) -> None:
        self._has_news = False
        if not self.has_exited:
            if self.running or self.idle_since is None:
                self.idle_since = None if self.running else self._clock.now()
            self._report()
            self._note_events()

    def _note_events(self) -> None:
        fresh = self.unacknowledged[max(0, self._noted - self._acknowledged) :]
        self._noted = self._acknowledged + len(self.unacknowledged)
        self._world.note_report(self, fresh)

    def _report(self, *, leaving: bool = False) -> Heartbeat:
        now = self._reported_at = self._clock.now()
        self._sequence += 1
        report = Heartbeat(
            worker=self.name,
            host=self.host,
            sequence=self._sequence,
            slots=self._pool.slots,
            obeyed=self.stamp,
            paused=bool(self._orders and self._orders.paused),
            leaving=leaving,
            jobs=tuple(self._jobs),
            running=tuple(
                Running(
                    task=attempt.task.id,
                    attempt=attempt.id,
                    elapsed_s=attempt.time_s(now),
                    waiting=attempt.waiting,
                    needs_rows=tuple(attempt.needs_rows),
                )
                for attempt in self.running.values()
            ),
            acknowledged=self._acknowledged,
            first_event=self._sent,
            events=tuple(self.unacknowledged[self._sent - self._acknowledged :]),
        )
        if self._world.bus.is_up:
            self._world.bus.report(report)
            self._sent += len(report.events)
        return report
