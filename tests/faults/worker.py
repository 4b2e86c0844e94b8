"""A model worker that can be slow or stand still, and that shows the audit all that it does."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from dispatcher.planning.pools import Pool
from dispatcher.simulation.attempt import ModelAttempt
from dispatcher.simulation.worker import ModelWorker
from measurer.shared.messages import Event, LossCause, Orders
from measurer.shared.tasks import BlockTask, Task
from tests.faults.worker_audit import WorkerAudit

if TYPE_CHECKING:
    from tests.faults.world import FaultyWorld


class FaultyWorker(ModelWorker):
    """As on a real one, orders can overtake a dequeue, and a tree takes a while to obey."""

    _world: "FaultyWorld"

    def __init__(self, name: str, instance: str, pool: Pool, world: "FaultyWorld") -> None:
        super().__init__(name, instance, pool, world)
        self.audit = WorkerAudit(name, world.audit)
        self._is_frozen = False
        self._postponed: deque[Callable[[], object]] = deque()
        self._lagging: set[ModelAttempt] = set()

    @property
    def unacknowledged(self) -> list[Event]:
        return self.audit.unacknowledged

    @property
    def wants_job(self) -> bool:
        return super().wants_job and not (self._is_frozen or self.state.taking)

    def freeze(self, frozen: bool) -> None:
        """As if its VM stood still. What was due meanwhile waits."""
        if self.has_exited or frozen == self._is_frozen:
            return
        self._is_frozen = frozen
        if frozen:
            running = [attempt for attempt in self.state.attempts.values() if attempt.runs]
            for attempt in running:
                self._set_running(attempt, False)
            self._postponed.extend(partial(self._set_running, attempt, True) for attempt in running)
            self._postponed.append(self._look_for_job)
        while self._postponed and not self._is_frozen:
            self._when_awake(self._postponed.popleft())

    def take(self, job: str, tasks: Sequence[Task]) -> None:
        if lag_s := self._world.lag_s():
            self.state.start_taking()
            self._after(lag_s, partial(self._finish_taking, job, tasks))
        else:
            super().take(job, tasks)

    def obey(self, orders: Orders) -> None:
        self._when_awake(partial(self._obey, orders))

    def beat(self, heartbeat_s: float) -> None:
        if self._is_frozen:
            self._beat_at = self._clock.now()
        else:
            super().beat(heartbeat_s)

    def leave(self, cause: LossCause) -> None:
        if self._is_frozen or self.has_exited:
            self.kill()
        else:
            super().leave(cause)
            self.audit.check_final_heartbeat(self._world.store)

    def _obey(self, orders: Orders) -> None:
        self.audit.note_orders(orders)
        super().obey(orders)

    def _finish_taking(self, job: str, tasks: Sequence[Task]) -> None:
        self.state.hold(job, self._clock.now())
        self._send()
        self.state.stop_taking()
        self._start_next(job, deque(tasks))
        self._announce()
        self._carry_on()

    def _follow(self, attempt: ModelAttempt) -> None:
        if attempt in self._lagging:
            return
        has_to_change = attempt.revoked or self.state.is_behind(attempt)
        if has_to_change and (lag_s := self._world.lag_s()):
            self._lagging.add(attempt)
            self._after(lag_s, partial(self._catch_up, attempt))
        else:
            super()._follow(attempt)
            self._check_whole(attempt)

    def _catch_up(self, attempt: ModelAttempt) -> None:
        self._lagging.remove(attempt)
        if attempt.id in self.state.attempts:
            super()._follow(attempt)
            self._check_whole(attempt)
            self._announce()
            self._carry_on()

    def _check_whole(self, attempt: ModelAttempt) -> None:
        is_frozen = attempt.id in self.state.attempts and not attempt.runs
        if is_frozen and isinstance(attempt.task, BlockTask):
            self._world.audit.fail(f"the worker {self.name} paused the block {attempt.task.id}")

    def _notice_slow_job(self) -> None:
        self._when_awake(super()._notice_slow_job)

    def _note(self, event: Event) -> None:
        self.audit.note_event(event)
        super()._note(event)

    def _send(self) -> None:
        self._sent_at = self._clock.now()
        if not self._world.bus.is_up:
            self.state.lose_touch()
            return
        heartbeat = self.state.heartbeat(self._sent_at, self._pool.slots)
        running = [attempt.id for attempt in self.state.attempts.values() if attempt.runs]
        self.audit.check_heartbeat(heartbeat, running, [attempt.id for attempt in self._lagging])
        self._world.bus.publish(heartbeat)

    def _after(self, seconds: float, action: Callable[[], object]) -> None:
        self._clock.after(seconds, partial(self._when_awake, action))

    def _when_awake(self, action: Callable[[], object]) -> None:
        if self._is_frozen:
            self._postponed.append(action)
        elif not self.has_exited:
            action()
