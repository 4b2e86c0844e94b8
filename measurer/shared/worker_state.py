"""The worker's side of the protocol in `messages.py`, with no threads, clocks or I/O.

The real worker drives it from its threads, and the simulation from its virtual clock. Every `now`
is monotonic.
"""

import math
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

import msgspec

from measurer.shared.messages import (
    Abandoned,
    Ended,
    Event,
    Heartbeat,
    LossCause,
    Orders,
    Running,
    Spawned,
    Started,
)
from measurer.shared.results import Host, Row
from measurer.shared.tasks import MAX_CHILDREN, BlockTask, Task, TrialTask, child_id

# The rest of a job goes back to the queue once one task, or the whole job, has taken this long.
SLOW_TASK_S = 0.4
SLOW_JOB_S = 2.0
RESEND_AFTER_S = 5.0
NO_DISPATCHER = "the worker had no work and no dispatcher"

NO_CHILDREN_IN_BLOCKS = "`spawn` cannot be combined with `trials: auto`, which runs pairs"


class Loss(NamedTuple):
    """Why attempts are cut short."""

    cause: LossCause
    detail: str


class AttemptState:
    """What the protocol knows of an attempt. A driver adds what it needs to carry one out."""

    def __init__(self, task: Task, token: str, job: str) -> None:
        self.task = task
        self.id = f"{task.number}-{token}"
        self.job = job
        self.revoked = False
        self.is_split = False  # a block, by a pause or a move to other CPUs
        self.complied: int | None = None  # the generation that its processes, if any, follow
        self.children: set[str] = set()
        self.spawn_counts: dict[str, int] = {}  # by the id of the first child with those params
        self.waits: list[frozenset[str]] = []
        self.rows: dict[str, Row] = {}
        # One attribute, so that another thread never reads half a change.
        self._clock: tuple[float, float | None] = (0.0, None)

    @property
    def waiting(self) -> bool:
        return bool(self.waits) and any(not self.rows.keys() >= wanted for wanted in self.waits)

    def time_s(self, now: float) -> float:
        counted_s, since = self._clock
        return counted_s if since is None else counted_s + max(now - since, 0.0)

    def set_time(self, time_s: float, *, running_since: float | None) -> None:
        self._clock = (time_s, running_since)

    def describe(self, now: float) -> Running:
        needs_rows = sorted(set().union(*self.waits) - self.rows.keys()) if self.waits else ()
        return Running(
            task=self.task.id,
            attempt=self.id,
            elapsed_s=self.time_s(now),
            waiting=bool(needs_rows),
            needs_rows=tuple(needs_rows),
            width=self.task.width,
        )

    def abandoned(self, loss: Loss) -> Abandoned:
        return Abandoned(task=self.task.id, attempt=self.id, cause=loss.cause, detail=loss.detail)


class _HeldJob(msgspec.Struct):
    taken_at: float
    slow_at: float = math.inf
    announced: bool = False  # a heartbeat has said that it was taken; only then can it go back


A = TypeVar("A", bound=AttemptState)


class WorkerState(Generic[A]):
    """Anyone may read its attributes. Only its methods change them."""

    def __init__(self, name: str, host: Host, now: float) -> None:
        self.name = name
        self.host = host
        self.attempts: dict[str, A] = {}
        self.orders = Orders(stamp=(0, 0))
        self.paused_here = False
        self.cpus: tuple[int, ...] | None = None
        self.in_touch = False  # orders have come since Redis was last lost
        self.taking = False  # a job may have left the queue, and be in no heartbeat yet
        self.leaving: Loss | None = None
        self._retiring: Loss | None = None  # why it will leave once it holds nothing
        self.generation = 0  # counts the changes that attempts' processes have to follow
        self.acknowledged = 0  # the ledger has every event below this number
        self._events: list[Event] = []  # those from that number on
        self._sent = 0  # how many of them
        self._resend_at = now
        self._jobs: dict[str, _HeldJob] = {}
        self._needed_at = now  # when it last had orders, or anything to run
        self._obeyed = (0, 0)
        self._obedience_is_news = False
        self._has_news = False
        self._sequence = 0

    # Orders, and what else steers a worker.

    @property
    def paused(self) -> bool:
        return self.orders.paused or self.paused_here

    def obey(self, orders: Orders, now: float) -> None:
        former = self.orders
        if orders.stamp < former.stamp:
            return
        self.orders, self.in_touch, self._needed_at = orders, True, now
        if orders.dismissal:
            self.leave("stopped", orders.dismissal)
        if (count := min(orders.acknowledged - self.acknowledged, len(self._events))) > 0:
            del self._events[:count]
            self.acknowledged += count
            self._sent, self._resend_at = max(self._sent - count, 0), now + RESEND_AFTER_S
        if orders.resend or orders.stamp[0] != former.stamp[0]:
            self._sent = 0
            self._has_news |= orders.resend
        if (orders.paused, orders.drain, orders.cpus) != (former.paused, former.drain, former.cpus):
            self._obedience_is_news = True
            self._redirect(moves=orders.cpus != former.cpus)
        if orders.revoked or orders.rows:
            for attempt in self.attempts.values():
                attempt.revoked |= attempt.id in orders.revoked
                attempt.rows.update(
                    (row.trial, row) for row in orders.rows if row.trial in attempt.children
                )

    def pause_here(self, paused: bool) -> None:
        self.paused_here, self._has_news = paused, True
        self._redirect()

    def note_cpus(self, cpus: tuple[int, ...] | None) -> None:
        """Those that are in force, which may not be those that were ordered."""
        self.cpus = cpus

    def leave(self, cause: LossCause, detail: str) -> None:
        if self.leaving is None:
            self.leaving, self._has_news = Loss(cause, detail), True
            self._redirect()

    def retire(self, cause: LossCause, detail: str) -> None:
        """Take no more jobs, and leave when those that it has are done."""
        self._retiring, self._has_news = Loss(cause, detail), True

    def lose_touch(self) -> None:
        self.in_touch = False
        self._sent = 0
        self._jobs.clear()

    def tick(self, now: float, orphan_s: float) -> None:
        """Do what the passing of time asks for."""
        for job in [job for job, held in self._jobs.items() if now >= held.slow_at]:
            self.give_back(job)
        if now >= self._resend_at:
            self._sent = 0
        if self._retiring and not (self.attempts or self._jobs or self.taking):
            self.leave(*self._retiring)
        elif any(map(self.may_run, self.attempts.values())):
            self._needed_at = now
        elif now - self._needed_at > orphan_s:
            self.leave("stopped", NO_DISPATCHER)

    # Jobs. Taking one is `start_taking`, `hold`, a heartbeat, and `stop_taking`.

    @property
    def open_for_jobs(self) -> bool:
        return self._may_hold_jobs and not self._retiring

    @property
    def _may_hold_jobs(self) -> bool:
        return self.in_touch and not (self.paused or self.orders.drain or self.leaving)

    def start_taking(self) -> None:
        self.taking = True

    def hold(self, job: str, now: float) -> None:
        self._jobs[job] = _HeldJob(now)

    def stop_taking(self) -> None:
        self.taking = False
        for held in self._jobs.values():
            held.announced = True
        self._give_back_if_closed()

    def holds(self, job: str) -> bool:
        return job in self._jobs

    def give_back(self, job: str) -> None:
        """Heartbeats no longer name it, so the loop offers its unstarted tasks again."""
        if self._jobs.pop(job, None):
            self._has_news = True

    # Attempts.

    def begin(self, attempt: A, now: float, *, unix_time: float, last: bool) -> Started | None:
        """None if its job has been given back. `last` says that the job has no more tasks."""
        if (held := self._jobs.get(attempt.job)) is None:
            return None
        task = attempt.task
        if last:
            del self._jobs[attempt.job]
        elif isinstance(task, TrialTask) and task.keeps_job:
            held.slow_at = math.inf
        else:
            held.slow_at = min(now + SLOW_TASK_S, held.taken_at + SLOW_JOB_S)
        self.attempts[attempt.id] = attempt
        event = Started(
            task=task.id,
            attempt=attempt.id,
            number=task.number,
            at=unix_time,
            launch=self.orders.launch,
            restore=task.restore if isinstance(task, TrialTask) else None,
            trials=tuple(trial.id for trial in task.trials) if isinstance(task, BlockTask) else (),
        )
        self._events.append(event)
        return event

    def may_run(self, attempt: A) -> bool:
        """If not, it has to be frozen."""
        return not (self.paused or attempt.waiting)

    def loss_of(self, attempt: A) -> Loss | None:
        """Why it has to be killed, if it has to."""
        if attempt.revoked:
            return Loss("stopped", "the dispatcher revoked it")
        if attempt.is_split:
            return Loss("stopped", "a pause or a move to other CPUs cut its block short")
        return self.leaving

    def is_behind(self, attempt: A) -> bool:
        return attempt.complied is not None and attempt.complied != self.generation

    def comply(self, attempt: A, generation: int | None) -> None:
        """Its processes now are as that generation wants them. None says that it has none."""
        attempt.complied = generation

    @property
    def all_complied(self) -> bool:
        return not any(map(self.is_behind, self.attempts.values()))

    def record(self, event: Event) -> int | None:
        """Returns the event's number, or None if its attempt is over."""
        if event.attempt not in self.attempts:
            return None
        self._events.append(event)
        return self.acknowledged + len(self._events) - 1

    def end(self, event: Ended | Abandoned, now: float) -> None:
        if self.attempts.pop(event.attempt, None):
            self._events.append(event)
            self._needed_at = now

    # Children.

    def spawn(self, attempt: A, params: dict[str, str]) -> Spawned:
        """Raises `ValueError` if the attempt may have no more."""
        if isinstance(attempt.task, BlockTask):
            raise ValueError(NO_CHILDREN_IN_BLOCKS)
        parent = attempt.task.id
        first = child_id(parent, params, 0)
        count = attempt.spawn_counts.get(first, 0)
        child = child_id(parent, params, count)
        if child not in attempt.children and len(attempt.children) >= MAX_CHILDREN:
            raise ValueError(
                f"a trial can have {MAX_CHILDREN} children, and this one has that many"
            )
        attempt.spawn_counts[first] = count + 1
        attempt.children.add(child)
        self.record(event := Spawned(task=parent, attempt=attempt.id, child=child, params=params))
        return event

    def start_waiting(self, attempt: A, children: Iterable[str]) -> None:
        attempt.waits.append(frozenset(children))
        if attempt.waiting:
            self.give_back(attempt.job)
            self._has_news = True

    def stop_waiting(self, attempt: A, children: Iterable[str]) -> None:
        attempt.waits.remove(frozenset(children))
        self._has_news = True

    # Heartbeats.

    @property
    def has_news(self) -> bool:
        obeyed_at_last = self._obedience_is_news and self._orders_are_in_force()
        return self._has_news or self._sent < len(self._events) or obeyed_at_last

    def heartbeat(self, now: float, slots: int) -> Heartbeat:
        """The next one. Its events count as sent."""
        is_pending = self._obedience_is_news or self._obeyed != self.orders.stamp
        if is_pending and self._orders_are_in_force():
            self._obeyed, self._obedience_is_news = self.orders.stamp, False
        self._has_news = False
        self._sequence += 1
        first, self._sent = self._sent, len(self._events)
        if not first:
            self._resend_at = now + RESEND_AFTER_S
        return Heartbeat(
            worker=self.name,
            host=self.host,
            sequence=self._sequence,
            slots=slots,
            obeyed=self._obeyed,
            cpus=self.cpus,
            paused=self.paused,
            leaving=bool(self.leaving or self._retiring),
            jobs=tuple(self._jobs),
            running=tuple([attempt.describe(now) for attempt in self.attempts.values()]),
            acknowledged=self.acknowledged,
            first_event=self.acknowledged + first,
            events=tuple(self._events[first:]),
        )

    def abandon_all(self, now: float) -> list[Abandoned]:
        """For a worker that is leaving, once it has killed what was left of its attempts."""
        assert self.leaving
        events = [attempt.abandoned(self.leaving) for attempt in self.attempts.values()]
        for event in events:
            self.end(event, now)
        return events

    def final_heartbeat(self, now: float, slots: int) -> Heartbeat | None:
        """What to leave in the filestore. None if the ledger has every event."""
        self._sent = 0
        heartbeat = self.heartbeat(now, slots)
        return heartbeat if heartbeat.events else None

    def _orders_are_in_force(self) -> bool:
        return self.all_complied and (self.open_for_jobs or not self.taking)

    def _redirect(self, *, moves: bool = False) -> None:
        self.generation += 1
        if moves or self.paused:
            for attempt in self.attempts.values():
                attempt.is_split = isinstance(attempt.task, BlockTask)
        self._give_back_if_closed()

    def _give_back_if_closed(self) -> None:
        if not self._may_hold_jobs:
            for job in [job for job, held in self._jobs.items() if held.announced]:
                self.give_back(job)
