"""Takes a job whenever cores are free to start it, and runs it in a slot of its own."""

import functools
import time
from collections.abc import Callable, Sequence

from measurer import jobs
from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.slot import Slot
from measurer.jobs import Job
from measurer.processes.core_pool import Lease
from measurer.processes.polling import next_look_s
from measurer.shared.messages import Abandoned, Ended
from measurer.shared.tasks import Task
from measurer.worker.allocation import Allocation
from measurer.worker.link import JobSource, Link


class Intake:
    """An idle worker holds no cores, since another experiment on the machine may want them."""

    def __init__(
        self,
        monitor: StateMonitor,
        link: Link,
        resources: Resources,
        in_background: Callable[[Callable[[], None]], None],
        allocation: Allocation | None = None,
    ) -> None:
        self._allocation = allocation
        self._monitor = monitor
        self._link = link
        self._resources = resources
        self._in_background = in_background
        self._idle_slots: list[Slot] = []

    def serve(self) -> None:
        monitor = self._monitor
        empty_since: float | None = time.monotonic()
        while True:
            monitor.wait_for(lambda: monitor.state.open_for_jobs)
            if (queue := self._link.queue) and (empty_since is None or queue.has_jobs()):
                empty_since = None if self._take_job(queue) else time.monotonic()
                continue
            empty_since = empty_since or time.monotonic()
            monitor.wait_for_change(next_look_s(time.monotonic() - empty_since))

    def _take_job(self, queue: JobSource) -> bool:
        monitor = self._monitor
        lease = monitor.start_taking(give_up=lambda: self._link.queue is not queue)
        if lease is None:
            return False
        leases = [lease]
        # Where widths differ, `_fit` may wait for the very cores that further leases would hold.
        if monitor.cores.widest == monitor.cores.per_trial:
            leases += monitor.cores.take_spare(queue.most_at_once - 1)
        taken: Sequence[Job] = ()
        try:
            if taken := queue.take_up_to(len(leases)):
                for job in taken:
                    monitor.hold(job.id)
                self._link.publish()
        finally:
            monitor.stop_taking()
            for unused in leases[len(taken) :]:
                monitor.cores.release(unused)
        for job, lease in zip(taken, leases, strict=False):
            if fitting := self._fit(lease, job):
                self._in_background(functools.partial(self._perform, job, fitting))
        return bool(taken)

    def _fit(self, lease: Lease, job: Job) -> Lease | None:
        """Get the first task's cores before another job can take the free ones."""
        monitor = self._monitor
        if monitor.cores.widest == monitor.cores.per_trial or not (task := jobs.first_task(job)):
            return lease
        count = monitor.cores_for(task, self._link.worker_setup.recipe)
        return lease if count == len(lease.cores) else monitor.trade(lease, count, job.id)

    def _perform(self, job: Job, lease: Lease) -> None:
        monitor = self._monitor
        with monitor.lock:
            slot = self._idle_slots.pop() if self._idle_slots else None
        slot = slot or Slot(monitor, self._resources, secret=self._link.password)
        slot.take_over(lease)
        try:
            jobs.perform(job, functools.partial(self._run_tasks, slot, job.id))
        finally:
            monitor.give_back(job.id)
        self._link.publish()
        slot.tidy()
        with monitor.lock:
            slot.release_cores()
            # Parents that waited have left more slots than can run at once.
            if len(self._idle_slots) < monitor.cores.slots:
                self._idle_slots.append(slot)
                return
        slot.close()

    def _run_tasks(self, slot: Slot, job: str, tasks: Sequence[Task]) -> None:
        monitor, allocation = self._monitor, self._allocation
        for index, task in enumerate(tasks):
            if allocation and not allocation.fits(tasks, index, time.monotonic()):
                monitor.retire("preempted", "its Slurm job had too little time left")
                return
            planned = slot.plan(self._link.worker_setup.recipe, task, job)
            attempt = planned.attempt
            if not slot.make_room_for(attempt):
                return
            if not monitor.begin(attempt, last=task is tasks[-1]):
                return
            self._link.publish()
            is_last_short_one = index > 0 and task is tasks[-1] and not task.expected_s
            if is_last_short_one and (queue := self._link.queue):
                queue.ask_ahead()
            event = slot.carry_out(planned)
            if allocation and isinstance(event, Abandoned):
                waited = bool(attempt.children)
                event = allocation.explained(event, task, attempt.began_at, waited=waited)
            elif allocation and isinstance(event, Ended):
                allocation.learn(task, event.outcome.slot_s or event.outcome.wall_s or 0.0)
            monitor.end(attempt, event)
