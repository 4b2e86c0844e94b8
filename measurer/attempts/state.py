"""All that a worker's threads share: what it was told, what it holds, and what it has to report."""

import os
import sys
import threading
import time
from dataclasses import dataclass

from measurer.attempts.attempt import Attempt
from measurer.errors import Interrupted, Unfit
from measurer.processes.core_pool import CorePool
from measurer.processes.lock_folder import lock_folder
from measurer.processes.wakeup import Wakeup
from measurer.shared.cores import allowed_cpus, count_slots, format_cpus, read_cores
from measurer.shared.messages import Abandoned, Ended, Event, Heartbeat, LossCause, Orders, Started
from measurer.shared.outbox import Outbox
from measurer.shared.recipe import Recipe
from measurer.shared.results import Host
from measurer.shared.tasks import TrialTask

# The rest of a job goes back to the queue once one task, or the whole job, has taken this long.
_SLOW_TASK_S = 0.4
_SLOW_JOB_S = 2.0


@dataclass
class HeldJob:
    id: str
    taken_at: float
    announced: bool = False  # a report has said that it was taken; only then can it go back
    attempt: Attempt | None = None  # the latest


class Board:
    """Guarded by `changed`. `wakeup` rings when there may be something to report."""

    def __init__(
        self, recipe: Recipe, host: Host, *, cpus: frozenset[int] | None, most_slots: int | None
    ) -> None:
        self.recipe = recipe
        self.host = host
        self.worker = f"{host.name}-{os.urandom(4).hex()}"
        self.lock = threading.RLock()  # that of `changed`, and quicker to take
        self.changed = threading.Condition(self.lock)
        self.wakeup = Wakeup()
        self.outbox = Outbox()
        self.attempts: dict[str, Attempt] = {}
        self.jobs: dict[str, HeldJob] = {}
        self.orders = Orders(stamp=(0, 0))
        self.paused = False
        self.paused_here = False
        self.in_touch = False  # orders have come since Redis was last lost
        self.dequeuing = False
        self.leaving: Interrupted | None = None
        self.refusal: str | None = None
        self.generation = 0  # counts the changes that running trees have to follow
        self.needed_at = time.monotonic()  # when it last had orders, or anything to run
        self._obeyed = (0, 0)
        self._obedience_is_news = False
        self._has_news = False
        self._sequence = 0
        self._allowed = allowed_cpus()
        self._first_cpus = cpus or self._allowed
        try:
            count_slots(cpus, recipe.cores)
        except ValueError as error:
            raise Unfit(str(error)) from None
        self.cores = CorePool(
            read_cores(self._first_cpus),
            per_trial=recipe.cores,
            most_slots=most_slots,
            pinned=self._allowed is not None,
            folder=lock_folder(),
            changed=self.changed,
        )

    @property
    def open_for_jobs(self) -> bool:
        return self.in_touch and not (self.paused or self.orders.drain or self.leaving)

    def obey(self, orders: Orders) -> None:
        with self.changed:
            former = self.orders
            if orders.stamp < former.stamp:
                return
            self.orders, self.in_touch, self.needed_at = orders, True, time.monotonic()
            self.outbox.acknowledge(orders.acknowledged, self.needed_at)
            if orders.resend or orders.stamp[0] != former.stamp[0]:
                self.outbox.rewind()
                self._has_news = self._has_news or orders.resend
            if orders.cpus != former.cpus:
                self._move_to(orders.cpus)
            if (orders.paused, orders.drain, orders.cpus) != (
                former.paused,
                former.drain,
                former.cpus,
            ):
                self._obedience_is_news = True
                self._redirect()
            for attempt in self.attempts.values():
                attempt.hear(orders)
            self._announce()

    def pause_here(self, paused: bool) -> None:
        with self.changed:
            self.paused_here, self._has_news = paused, True
            self._redirect()

    def leave(self, cause: LossCause, detail: str) -> None:
        with self.changed:
            if self.leaving is None:
                self.leaving, self._has_news = Interrupted(cause, detail), True
                self._redirect()

    def refuse(self, reason: str) -> None:
        with self.changed:
            self.refusal = self.refusal or reason
            self.leave("stopped", reason)

    def lose_touch(self) -> None:
        with self.changed:
            self.in_touch = False
            self.outbox.rewind()
            self.jobs.clear()
            self.changed.notify_all()

    def comply(self, attempt: Attempt, generation: int) -> None:
        """The attempt's tree now is as that generation of changes wants it."""
        with self.changed:
            if attempt.complied != generation:
                attempt.complied = generation
                self._announce()

    @property
    def all_complied(self) -> bool:
        return all(a.complied == self.generation for a in self.attempts.values() if a.has_tree)

    def hold(self, job_id: str) -> HeldJob:
        with self.changed:
            job = self.jobs[job_id] = HeldJob(job_id, time.monotonic())
            return job

    def give_back(self, job_id: str) -> None:
        with self.changed:
            if self.jobs.pop(job_id, None):
                self.note_news()

    def give_back_slow_jobs(self, now: float) -> None:
        with self.changed:
            for job in list(self.jobs.values()):
                if job.attempt and (
                    now - job.attempt.began_at > _SLOW_TASK_S or now - job.taken_at > _SLOW_JOB_S
                ):
                    self.give_back(job.id)

    def begin(self, job: HeldJob, attempt: Attempt, *, last: bool) -> bool:
        """Start an attempt, unless its job has been given back."""
        task = attempt.task
        with self.lock:
            if job.id not in self.jobs:
                return False
            if last:
                del self.jobs[job.id]
            attempt.began_at = time.monotonic()
            self.attempts[attempt.id] = job.attempt = attempt
            self.outbox.add(
                Started(
                    task=task.id,
                    attempt=attempt.id,
                    number=task.number,
                    at=time.time(),
                    restore=task.restore if isinstance(task, TrialTask) else None,
                )
            )
            return True

    def record(self, attempt: Attempt, event: Event) -> int | None:
        """Returns the event's number, or None if the attempt is over."""
        with self.changed:
            if attempt.id not in self.attempts:
                return None
            self.wakeup.set()
            return self.outbox.add(event)

    def end(self, attempt: Attempt, event: Ended | Abandoned) -> None:
        """Rings no wakeup, so that one report can carry this and the next start."""
        with self.lock:
            if self.attempts.pop(attempt.id, None):
                self.outbox.add(event)
                self.needed_at = time.monotonic()
                if attempt.waits or self.leaving:
                    self.changed.notify_all()

    def note_news(self) -> None:
        self._has_news = True
        self.wakeup.set()

    def has_news(self) -> bool:
        with self.changed:
            obeyed_at_last = self._obedience_is_news and self._in_force()
            return self._has_news or self.outbox.has_unsent or obeyed_at_last

    def report(self) -> Heartbeat:
        """The next report. Its events count as sent."""
        with self.lock:
            now = time.monotonic()
            if self._obeyed != self.orders.stamp or self._obedience_is_news:
                self._catch_up()
            self._has_news = False
            self._sequence += 1
            first_event, events = self.outbox.take_unsent(now)
            return Heartbeat(
                worker=self.worker,
                host=self.host,
                sequence=self._sequence,
                slots=self.cores.slots,
                obeyed=self._obeyed,
                paused=self.paused,
                leaving=self.leaving is not None,
                jobs=tuple(self.jobs),
                running=tuple([attempt.describe(now) for attempt in self.attempts.values()]),
                acknowledged=self.outbox.acknowledged,
                first_event=first_event,
                events=events,
            )

    def _catch_up(self) -> None:
        if self._in_force():
            self._obeyed, self._obedience_is_news = self.orders.stamp, False

    def _in_force(self) -> bool:
        return self.all_complied and (self.open_for_jobs or not self.dequeuing)

    def _redirect(self) -> None:
        self.paused = self.orders.paused or self.paused_here
        self.generation += 1
        if not self.open_for_jobs:
            self.jobs = {job.id: job for job in self.jobs.values() if not job.announced}
        for attempt in self.attempts.values():
            attempt.wakeup.set()
        self._announce()

    def _announce(self) -> None:
        self.changed.notify_all()
        self.wakeup.set()

    def _move_to(self, cpus: tuple[int, ...] | None) -> None:
        if self._allowed is None:
            return
        try:
            wanted = self._first_cpus if cpus is None else self._allowed.intersection(cpus)
            self.cores.move_to(read_cores(wanted))
        except ValueError as error:
            print(
                f"measure-worker: not moving to CPUs {format_cpus(cpus or ())}: {error}",
                file=sys.stderr,
            )
