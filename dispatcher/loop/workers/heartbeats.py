"""Heartbeats in and orders out, for all workers."""

from collections.abc import Iterable, Iterator

import msgspec

from dispatcher.loop.tasks.work import Work
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.loop.workers.feeder import Feeder
from dispatcher.loop.workers.link import Steering, WorkerLink
from dispatcher.planning.vm_states import GIVEN_UP, TAKING_WORK
from measurer.shared.messages import (
    TOLD_TO_STOP,
    Abandoned,
    Event,
    Heartbeat,
    Lane,
    Orders,
    Started,
)
from measurer.shared.results import Row

# A late heartbeat can make a dead worker seem the newer of two, until it falls silent again.
REPLACED_GRACE_S = 4.0
_NOT_OURS = (
    "this run gives trials only to workers that it has started itself\n"
    "  -> to use this machine, name it under `hosts` in the experiment file"
)


class Heartbeats:
    def __init__(self, work: Work, vms: Tracker, feeder: Feeder) -> None:
        self.is_closing = False
        self._ledger = work.ledger
        self._waiting = work.waiting
        self._counting = work.counting
        self._vms = vms
        self._feeder = feeder
        self._replaced: dict[str, WorkerLink] = {}
        self._dismissed: set[str] = set()  # workers that have yet to be told
        self._waiting_for_rows: dict[WorkerLink, None] = {}

    def links(self) -> Iterator[tuple[TrackedVm, WorkerLink]]:
        return ((vm, vm.link) for vm in self._vms.by_name.values() if vm.link is not None)

    def hear(self, heartbeats: Iterable[Heartbeat], now: float) -> None:
        heard: dict[WorkerLink, TrackedVm] = {}
        for heartbeat in heartbeats:
            if self._vms.is_foreign(heartbeat.host.name):
                if self._vms.has_listing and not heartbeat.leaving:
                    self._dismissed.add(heartbeat.worker)
                continue
            vm = self._vms.find(heartbeat.host.name, now)
            link = vm.link
            if link is None or link.worker != heartbeat.worker:
                if (
                    link
                    and heartbeat.worker in self._replaced
                    and now - link.heard_at < REPLACED_GRACE_S
                ):
                    continue
                link = self._greet(vm, heartbeat, now)
            vm.heard_at = now
            heard[link] = vm
            self._take_events(vm, link, heartbeat, now)
        for link, vm in heard.items():
            if vm.link is link and link.is_in_step:
                self._compare(vm, link)

    def hear_final_heartbeat(self, heartbeat: Heartbeat, now: float) -> None:
        """From a worker that has exited, though another may run under its VM's name."""
        vm = self._vms.by_name.get(heartbeat.host.name)
        if vm and vm.link and vm.link.worker == heartbeat.worker:
            self._take_events(vm, vm.link, heartbeat, now)
        else:
            self._counting.accept_final_heartbeat(heartbeat)

    def capacity(self) -> dict[Lane, tuple[int, int]]:
        """The slots of each lane that take jobs, and how many of them are free."""
        found: dict[Lane, tuple[int, int]] = {}
        for vm, link in self.links():
            if vm.state in TAKING_WORK and vm.is_supply:
                (slots, free), own = found.get(vm.pool.lane, (0, 0)), link.heartbeat.slots
                found[vm.pool.lane] = slots + own, free + max(0, own - link.busy_slots)
        return found

    @property
    def has_obeyed(self) -> bool:
        return all(
            vm.link.has_obeyed if vm.link else not self._vms.has_worker(vm)
            for vm in self._vms.by_name.values()
            if vm.state not in GIVEN_UP
        )

    @property
    def wants_commit(self) -> bool:
        """A frozen parent is given its children's rows only once they are durable."""
        return any(self._rows_for(link) for link in self._waiting_for_rows)

    def acknowledge(self) -> None:
        for _, link in self.links():
            link.acknowledge()
        for link in list(self._waiting_for_rows):
            if rows := self._rows_for(link):
                link.rows = rows
                del self._waiting_for_rows[link]

    def orders(self, steering: Steering, now: float, heartbeat_s: float) -> dict[str, Orders]:
        due, draining = {}, steering._replace(drain=True)
        barred = self._counting.host_faults.barred_hosts()
        for vm, link in self.links():
            takes_work = vm.state in TAKING_WORK and vm.pool.zone not in barred
            link.steer(steering if takes_work else draining)
            if orders := link.orders(now, heartbeat_s):
                due[link.worker] = orders
        while self._dismissed:
            stamp = (self._ledger.term, 1)
            due[self._dismissed.pop()] = Orders(stamp=stamp, drain=True, dismissal=_NOT_OURS)
        return due

    def release(self, link: WorkerLink) -> None:
        self._feeder.note_holding(link.worker, ())
        self._waiting_for_rows.pop(link, None)

    def _greet(self, vm: TrackedVm, heartbeat: Heartbeat, now: float) -> WorkerLink:
        if vm.link is not None:
            self._replaced[vm.link.worker] = vm.link
            self.release(vm.link)
        for began in list(self._ledger.state.running_on.get(vm.name, {}).values()):
            if began.worker != heartbeat.worker:
                self._counting.lose(began, "crashed", "its worker was restarted")
        former = self._replaced.pop(heartbeat.worker, None)
        link = former or WorkerLink(heartbeat, self._ledger.term, now)
        self._vms.connect(vm, link, now)
        return link

    def _take_events(
        self, vm: TrackedVm, link: WorkerLink, heartbeat: Heartbeat, now: float
    ) -> None:
        for event in link.receive(heartbeat, now):
            if not isinstance(event, Started):
                self._counting.accept(event if self.is_closing else _blamed(event))
            elif vm.state not in GIVEN_UP:
                self._feeder.note_taken(link.worker, self._waiting.job_of(event.task))
                if self._counting.start(event, link.worker, heartbeat.host):
                    self._vms.note_start(vm, now)

    def _compare(self, vm: TrackedVm, link: WorkerLink) -> None:
        """Settle any difference between what the worker holds and what the ledger grants it."""
        if vm.state in GIVEN_UP:
            link.revoked = tuple(attempt.attempt for attempt in link.heartbeat.running)
            return
        granted = self._ledger.state.running_on.get(vm.name, {})
        held = {(attempt.task, attempt.attempt) for attempt in link.heartbeat.running}
        for began in [b for b in granted.values() if (b.task, b.attempt) not in held]:
            self._counting.lose(began, "crashed", "its worker dropped it")
        link.revoked = tuple(
            running.attempt
            for running in link.heartbeat.running
            if running.task not in granted or granted[running.task].attempt != running.attempt
        )
        self._feeder.note_holding(link.worker, link.heartbeat.jobs)
        if any(attempt.needs_rows for attempt in link.heartbeat.running):
            self._waiting_for_rows[link] = None
        else:
            self._waiting_for_rows.pop(link, None)

    def _rows_for(self, link: WorkerLink) -> tuple[Row, ...]:
        rows: list[Row] = []
        for attempt in link.heartbeat.running:
            ended = self._ledger.state.child_rows.get(attempt.task, {})
            if all(child in ended for child in attempt.needs_rows):
                rows += (ended[child] for child in attempt.needs_rows)
        return tuple(rows)


def _blamed(event: Event) -> Event:
    """Before its teardown the loop signals no worker with attempts that count. A trial may have."""
    if isinstance(event, Abandoned) and event.detail == TOLD_TO_STOP:
        return msgspec.structs.replace(event, cause="crashed")
    return event
