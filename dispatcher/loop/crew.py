"""Reports in and orders out, for all workers."""

from collections.abc import Iterable, Iterator

from dispatcher.loop.accounts import Accounts
from dispatcher.loop.feeder import Feeder
from dispatcher.loop.link import Wishes, WorkerLink
from dispatcher.loop.machines import Machine, Machines
from dispatcher.loop.work import Work
from dispatcher.store.ledger.writer import Ledger
from measurer.shared.messages import Heartbeat, Lane, Orders, Started
from measurer.shared.results import Row

# A late report can make a dead worker seem the newer of two. If it then says no more, it was not.
GHOST_S = 4.0


class Crew:
    def __init__(
        self, ledger: Ledger, machines: Machines, work: Work, accounts: Accounts, feeder: Feeder
    ) -> None:
        self.wishes = Wishes()
        self._ledger = ledger
        self._machines = machines
        self._work = work
        self._accounts = accounts
        self._feeder = feeder
        self._replaced: dict[str, WorkerLink] = {}
        self._waiting_for_rows: dict[WorkerLink, None] = {}

    def links(self) -> Iterator[tuple[Machine, WorkerLink]]:
        return ((m, m.link) for m in self._machines.by_name.values() if m.link is not None)

    def hear(self, reports: Iterable[Heartbeat], now: float) -> None:
        heard: dict[WorkerLink, Machine] = {}
        for report in reports:
            machine = self._machines.find(report.host.name, now)
            link = machine.link
            if link is None or link.worker != report.worker:
                if link and report.worker in self._replaced and now - link.reported_at < GHOST_S:
                    continue
                link = self._greet(machine, report, now)
            machine.heard_at = now
            heard[link] = machine
            self._take_events(machine, link, report, now)
        for link, machine in heard.items():
            if machine.link is link and link.is_in_step:
                self._compare(machine, link)

    def hear_parting(self, report: Heartbeat, now: float) -> None:
        """From a worker that has exited, though another may run under its instance's name."""
        machine = self._machines.by_name.get(report.host.name)
        if machine and machine.link and machine.link.worker == report.worker:
            self._take_events(machine, machine.link, report, now)
            return
        for event in report.events:
            if isinstance(event, Started):
                self._accounts.start(event, report.worker, report.host)
            else:
                self._accounts.accept(event)

    def capacity(self, lane: Lane) -> tuple[int, int]:
        """The slots that take jobs, and how many of them are free."""
        slots = free = 0
        for machine, link in self.links():
            if machine.pool.lane == lane and machine.is_supply and not machine.draining:
                slots += link.report.slots
                free += max(0, link.report.slots - link.busy_slots)
        return slots, free

    @property
    def has_obeyed(self) -> bool:
        return all(
            machine.link.has_obeyed if machine.link else not machine.expected_to_speak
            for machine in self._machines.by_name.values()
            if not machine.condemned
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

    def orders(self, now: float, heartbeat_s: float) -> dict[str, Orders]:
        due = {}
        for machine, link in self.links():
            link.wish(self.wishes, drain=machine.draining or machine.condemned)
            if orders := link.orders(now, heartbeat_s):
                due[link.worker] = orders
        return due

    def release(self, link: WorkerLink) -> None:
        self._feeder.note_holding(link.worker, ())
        self._waiting_for_rows.pop(link, None)

    def _greet(self, machine: Machine, report: Heartbeat, now: float) -> WorkerLink:
        if machine.link is None:
            self._machines.note_first_report(machine, now)
        else:
            self._replaced[machine.link.worker] = machine.link
            self.release(machine.link)
        for began in list(self._ledger.state.running_on.get(machine.name, {}).values()):
            if began.worker != report.worker:
                self._accounts.lose(began, "crashed", "its worker was restarted")
        machine.expected_to_speak = True
        former = self._replaced.pop(report.worker, None)
        machine.link = former or WorkerLink(report, self._ledger.term, now)
        return machine.link

    def _take_events(
        self, machine: Machine, link: WorkerLink, report: Heartbeat, now: float
    ) -> None:
        for event in link.receive(report, now):
            if not isinstance(event, Started):
                self._accounts.accept(event)
            elif not machine.condemned:
                self._feeder.note_taken(link.worker, self._work.job_of(event.task))
                if self._accounts.start(event, link.worker, report.host):
                    self._machines.note_work(machine)

    def _compare(self, machine: Machine, link: WorkerLink) -> None:
        """Settle any difference between what the worker holds and what the ledger grants it."""
        if machine.condemned:
            link.revoked = tuple(attempt.attempt for attempt in link.report.running)
            return
        granted = self._ledger.state.running_on.get(machine.name, {})
        held = {(attempt.task, attempt.attempt) for attempt in link.report.running}
        for began in [b for b in granted.values() if (b.task, b.attempt) not in held]:
            self._accounts.lose(began, "crashed", "its worker dropped it")
        link.revoked = tuple(
            running.attempt
            for running in link.report.running
            if running.task not in granted or granted[running.task].attempt != running.attempt
        )
        self._feeder.note_holding(link.worker, link.report.jobs)
        if any(attempt.needs_rows for attempt in link.report.running):
            self._waiting_for_rows[link] = None
        else:
            self._waiting_for_rows.pop(link, None)

    def _rows_for(self, link: WorkerLink) -> tuple[Row, ...]:
        rows: list[Row] = []
        for attempt in link.report.running:
            ended = self._ledger.state.child_rows.get(attempt.task, {})
            if all(child in ended for child in attempt.needs_rows):
                rows += (ended[child] for child in attempt.needs_rows)
        return tuple(rows)
