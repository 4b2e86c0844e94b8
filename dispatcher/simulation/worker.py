"""A model of `measure-worker`: the real `WorkerState`, with attempts that only take time."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import msgspec

from dispatcher.planning.pools import Pool
from dispatcher.simulation.attempt import ModelAttempt
from dispatcher.simulation.bus import MemoryBus
from dispatcher.simulation.clock import VirtualClock
from dispatcher.simulation.scenario import Scenario
from dispatcher.simulation.store import MemoryStore
from measurer.shared.messages import Abandoned, Ended, Event, LossCause, Orders
from measurer.shared.recipe import FINAL_HEARTBEATS_FOLDER
from measurer.shared.results import Host
from measurer.shared.tasks import Task
from measurer.shared.worker_state import SLOW_TASK_S, WorkerState


class Surroundings(Protocol):
    scenario: Scenario
    clock: VirtualClock
    bus: MemoryBus
    store: MemoryStore

    def note_news(self, worker: "ModelWorker", events: Sequence[Event]) -> None:
        """Something has changed, and these events are new."""

    def note_orphaned(self, worker: "ModelWorker") -> None: ...


class ModelWorker:
    """Taking a job, and freezing or killing an attempt, take it no time."""

    def __init__(self, name: str, instance: str, pool: Pool, world: Surroundings) -> None:
        self.name = name
        self.host = Host(name=instance, zone=pool.zone, machine_type=pool.machine_type)
        self.state = WorkerState[ModelAttempt](name, self.host, world.clock.now())
        self.busy_slots = 0
        self.has_exited = False
        self._pool = pool
        self._world, self._clock = world, world.clock
        self._attempts = 0
        self._holders = 0  # attempts that have slots
        self._sent_at = self._beat_at = self._clock.now()
        self._fresh: list[Event] = []
        self._is_announcing = False
        self._too_wide: dict[str, deque[Task]] = {}  # jobs whose next task waits for slots
        world.bus.listeners[name] = self
        self._announce()

    @property
    def wants_job(self) -> bool:
        if not self._has_room(1) or not self.state.open_for_jobs or self.has_exited:
            return False
        # What the worker has taken goes first, so narrow tasks cannot starve a wide one.
        if self._too_wide and any(map(self.state.holds, self._too_wide)):
            return False
        attempts = self.state.attempts.values()
        return len(attempts) == self._holders or all(a.has_slot or a.waits for a in attempts)

    def take(self, job: str, tasks: Sequence[Task]) -> None:
        self.state.start_taking()
        self.state.hold(job, self._clock.now())
        self.state.stop_taking()
        self._start_next(job, deque(tasks))

    def obey(self, orders: Orders) -> None:
        state = self.state
        generation, was_in_touch = state.generation, state.in_touch
        state.obey(orders, self._clock.now())
        if state.generation != generation or not was_in_touch or orders.revoked or orders.rows:
            self._announce()
            self._carry_on()
        elif state.has_news:
            self._announce()

    def beat(self, heartbeat_s: float) -> None:
        now = self._clock.now()
        skipped_s, self._beat_at = now - self._beat_at, now
        if self.has_exited or now - self._sent_at < heartbeat_s:
            return
        self._tick(skipped_s)
        if not self.has_exited:
            self._send()
            self._look_for_job()

    def leave(self, cause: LossCause) -> None:
        """Shut down in good order."""
        if not self.has_exited:
            now = self._clock.now()
            self.state.leave(cause, "its VM was shut down")
            for event in self.state.abandon_all(now):
                self._note(event)
            self._send_news()
            if final_heartbeat := self.state.final_heartbeat(now, self._pool.slots):
                path = f"{FINAL_HEARTBEATS_FOLDER}/{self.name}.json"
                self._world.store.write(path, msgspec.json.encode(final_heartbeat))
            self.kill()

    def kill(self) -> None:
        self.has_exited, self.busy_slots = True, 0
        self._world.bus.listeners.pop(self.name, None)

    def _has_room(self, width: int) -> bool:
        slots = self._pool.slots
        return self.busy_slots + self.state.taking + min(width, slots) <= slots

    def _tick(self, skipped_s: float = 0.0) -> None:
        """Time that the world has skipped is no silence of the dispatcher's."""
        self.state.tick(self._clock.now(), self._world.scenario.orphan_s + skipped_s)
        if self.state.leaving:
            self._world.note_orphaned(self)

    def _carry_on(self) -> None:
        # Those with a slot first, since one that is killed leaves it to a parent.
        for attempt in sorted(self.state.attempts.values(), key=lambda each: not each.has_slot):
            self._follow(attempt)
        jobs, self._too_wide = self._too_wide, {}
        for job, rest in jobs.items():
            self._start_next(job, rest)
        self._look_for_job()

    def _look_for_job(self) -> None:
        if self.wants_job:
            self._world.bus.ask_for_job(self._pool.lane, self)

    def _follow(self, attempt: ModelAttempt) -> None:
        """Run, freeze or kill it, as the state says."""
        state = self.state
        if loss := state.loss_of(attempt):
            self._end(attempt, attempt.abandoned(loss))
            return
        if attempt.waits and not attempt.waiting:
            state.stop_waiting(attempt, attempt.waits[0])
        if not attempt.has_slot and not attempt.waits and self._has_room(attempt.task.width):
            self._set_slot(attempt, True)
        self._set_running(attempt, attempt.has_slot and state.may_run(attempt))
        state.comply(attempt, state.generation)

    def _set_slot(self, attempt: ModelAttempt, has_slot: bool) -> None:
        change = has_slot - attempt.has_slot
        self._holders += change
        self.busy_slots += change * min(attempt.task.width, self._pool.slots)
        attempt.has_slot = has_slot

    def _set_running(self, attempt: ModelAttempt, runs: bool) -> None:
        if runs != attempt.runs:
            now = self._clock.now()
            time_s, attempt.runs, attempt.timer = attempt.time_s(now), runs, attempt.timer + 1
            attempt.set_time(time_s, running_since=now if runs else None)
            if runs:
                step = partial(self._step, attempt, attempt.timer)
                self._clock.after(attempt.step.time_s - time_s, step)

    def _start_next(self, job: str, rest: deque[Task]) -> None:
        if self.state.holds(job) and not self._has_room(rest[0].width):
            self._too_wide[job] = rest
            return
        now, self._attempts = self._clock.now(), self._attempts + 1
        attempt = ModelAttempt(rest, f"{self.name}x{self._attempts}", job, self._world.scenario)
        if started := self.state.begin(attempt, now, unix_time=now, last=not rest):
            self._note(started)
            self._set_slot(attempt, True)
            self._set_running(attempt, True)
            self.state.comply(attempt, self.state.generation)
            if rest and attempt.step.time_s - attempt.time_s(now) > SLOW_TASK_S:
                self._clock.after(SLOW_TASK_S, self._notice_slow_job)

    def _notice_slow_job(self) -> None:
        if not self.has_exited:
            self._tick(self._clock.now() - self._beat_at)
            if self.state.has_news:
                self._announce()

    def _step(self, attempt: ModelAttempt, timer: int) -> None:
        if timer != attempt.timer or self.has_exited:
            return
        self._set_running(attempt, False)
        for event in attempt.step.events:
            if isinstance(event, Ended):
                self._end(attempt, event)
                break
            self.state.record(event)
            self._note(event)
        else:
            if attempt.step.children:
                self._wait_for_children(attempt)
            attempt.step = next(attempt.steps)
            self._follow(attempt)
        if self._too_wide or len(self.state.attempts) > self._holders:  # they wait for this slot
            self._carry_on()
        else:
            self._look_for_job()

    def _wait_for_children(self, attempt: ModelAttempt) -> None:
        spawns = [self.state.spawn(attempt, params) for params in attempt.step.children]
        for event in spawns:
            self._note(event)
        self.state.start_waiting(attempt, [event.child for event in spawns])
        self._set_slot(attempt, False)

    def _end(self, attempt: ModelAttempt, event: Ended | Abandoned) -> None:
        self._set_running(attempt, False)
        self._set_slot(attempt, False)
        self.state.end(event, self._clock.now())
        self._note(event)
        if attempt.rest:
            self._start_next(attempt.job, attempt.rest)

    def _note(self, event: Event) -> None:
        self._fresh.append(event)
        self._announce()

    def _announce(self) -> None:
        """Send one heartbeat for all that changes at this instant."""
        if not self._is_announcing:
            self._is_announcing = True
            self._clock.after(0.0, self._send_news)

    def _send_news(self) -> None:
        if not self.has_exited:
            fresh, self._fresh, self._is_announcing = self._fresh, [], False
            self._send()
            self._world.note_news(self, fresh)

    def _send(self) -> None:
        self._sent_at = self._clock.now()
        self._world.bus.publish(self.state.heartbeat(self._sent_at, self._pool.slots))
