"""The loop itself."""

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.errors import DispatcherError
from dispatcher.fleets.pace import Pace
from dispatcher.fleets.site import Site
from dispatcher.loop.bill import Bill
from dispatcher.loop.books import Books
from dispatcher.loop.committer import Committer
from dispatcher.loop.crew import Crew
from dispatcher.loop.feeder import Feeder
from dispatcher.loop.link import Wishes
from dispatcher.loop.machines import Machine, Machines
from dispatcher.loop.ports import Bus, BusUnreachable, Clock
from dispatcher.loop.publisher import Publisher
from dispatcher.loop.scaler import Scaler
from dispatcher.loop.work import LANES
from dispatcher.planning.planner import plan
from dispatcher.planning.views import Planner
from dispatcher.store.control import Control, read_control
from dispatcher.store.ledger.records import Closing
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import State, Status, ended, tearing_down, write_status
from dispatcher.store.worker_files import check_refusals, parting_reports
from measurer.shared.filestore import Filestore, FilestoreUnavailable
from measurer.shared.messages import LossCause

REDIS_PATIENCE_S = 300.0
# For the filestore: before the teardown VMs are billing, and after it only results are at stake.
CLAIM_PATIENCE_S = 20.0
CLOSING_PATIENCE_S = 120.0
# Each takes two calls of the filestore, and a whole fleet may be preempted at once.
LETTERS_PER_PLAN = 4


@dataclass(frozen=True)
class Ending:
    state: State
    reason: str = ""


class Loop:
    """Call `tick` until it gives an ending, and then `close`. Both may raise `Superseded`."""

    def __init__(
        self,
        manifest: Manifest,
        store: Filestore,
        books: Books,
        site: Site,
        bus: Bus,
        clock: Clock,
        pace: Pace,
        *,
        planner: Planner = plan,
        on_status: Callable[[Status], None] | None = None,
    ) -> None:
        experiment, ledger, now = manifest.experiment, books.ledger, clock.now()
        self._store, self._books, self._bus = store, books, bus
        self._clock, self._pace, self._fleet = clock, pace, site.fleet
        self._manifest = manifest
        bill = Bill(site.fleet.pools, site.overhead_per_hour, ledger.state.last_sample, now)
        self._bill = bill
        self._machines = Machines(site.fleet, experiment, pace, bill, ledger, now, self._on_loss)
        self._feeder = Feeder(bus, books.work, books.accounts, f"{manifest.uid}-{ledger.term}")
        self._crew = Crew(ledger, self._machines, books.work, books.accounts, self._feeder)
        self._scaler = Scaler(experiment, books, self._machines, bill, planner)
        self._committer = Committer(ledger, store, now)
        self._publisher = Publisher(
            manifest, store, books, self._machines, self._scaler, bill, on_status, now
        )
        self._control, self._obeyed = Control(), Control()
        self._deadline_at = manifest.deadline_at
        self._opened_at = self._ticked_at = self._redis_heard_at = now
        self._planned_at = self._controlled_at = -math.inf
        self._has_adopted = self._has_read_letters = False

    def tick(self, wait_s: float = 0.0) -> Ending | None:
        try:
            return self._tick(wait_s)
        except Superseded:
            raise
        except DispatcherError as error:
            return Ending("stopped", str(error))
        except OSError as error:
            return Ending("stopped", self._cannot_write(error))

    def close(self, ending: Ending) -> Status:
        """Remove the fleet, keeping every result that arrives meanwhile."""
        ledger, now = self._books.ledger, self._clock.now()
        ledger.add(Closing(at=now, reason=ending.reason))
        with contextlib.suppress(OSError):
            self._committer.insist(self._clock, CLAIM_PATIENCE_S)
            self._note_committed()
            status = self._publisher.status(now, "running")
            write_status(self._store, tearing_down(status))
        with contextlib.suppress(BusUnreachable):
            self._bus.send(self._crew.orders(now, self._pace.heartbeat_s))
        left = self._fleet.teardown()

        now = self._clock.now()
        with contextlib.suppress(BusUnreachable):
            self._crew.hear(self._bus.receive(0.0), now)
        with contextlib.suppress(OSError):
            self._read_letters(now)
        for machine in list(self._machines.by_name.values()):
            self._machines.condemn(machine, "the run ended")
            self._on_loss(machine, "stopped", "the run was stopped")
            self._machines.forget(machine, now)
        self._publisher.sample(now, closing=True)
        try:
            self._committer.insist(self._clock, CLOSING_PATIENCE_S)
            self._publisher.durable_counts = self._books.counts()
        except OSError as error:
            ending = Ending("stopped", self._cannot_write(error))
        if left:
            name = self._manifest.experiment.experiment
            warning = f"could not remove: {', '.join(left)}\n  -> run `dispatcher stop {name}`"
            ending = Ending("stopped", f"{ending.reason}\n{warning}".strip())
        status = self._publisher.status(self._clock.now(), "running")
        return ended(status, ending.state, ending.reason)

    def _tick(self, wait_s: float) -> Ending | None:
        began = self._clock.now()
        is_plan_due = began - self._planned_at >= self._pace.plan_s
        listing = self._machines.list_vms() if is_plan_due else None
        now = self._listen(wait_s)
        self._read_control(now)
        if self._control.stop:
            return Ending("stopped", "stopped on request")
        if is_plan_due:
            self._planned_at = began
            self._look_for_letters(now)
            self._machines.review(listing, began, now)
        if self._books.is_complete:
            return Ending("finished")
        if is_plan_due:
            self._check_limits(now)
            if listing is not None:
                self._scaler.scale(now, paused=self._control.paused)
            self._publisher.sample(now)
        requests = self._machines.requests(now) if is_plan_due else []
        if self._committer.commit(now, urgent=self._crew.wants_commit, force=bool(requests)):
            self._note_committed()
            self._machines.apply(requests, now)
        self._speak(now, sweep=is_plan_due)
        if self._obeyed != self._control and self._machines.has_listing and self._crew.has_obeyed:
            self._obeyed = self._control
        state: State = "paused" if self._obeyed.paused else "running"
        self._publisher.publish(now, state, self._obeyed.token, self._deadline_at)
        return None

    def _listen(self, wait_s: float) -> float:
        try:
            reports = self._bus.receive(wait_s)
        except BusUnreachable as error:
            self._clock.sleep(wait_s)
            now = self._clock.now()
            self._machines.excuse_silence(now)
            if now - self._redis_heard_at > REDIS_PATIENCE_S:
                raise DispatcherError(f"Redis has not answered for 5 minutes: {error}") from error
        else:
            now = self._redis_heard_at = self._clock.now()
            self._crew.hear(reports, now)
        gap_s, self._ticked_at = now - self._ticked_at, now
        if gap_s > self._pace.stall_s:
            self._machines.excuse_silence(now)
        if self._deadline_at and self._obeyed.paused and self._pace.pause_extends_deadline:
            self._deadline_at += gap_s
        return now

    def _speak(self, now: float, *, sweep: bool) -> None:
        with contextlib.suppress(BusUnreachable):
            if sweep:
                self._feeder.sweep(now)
            if not self._control.paused and self._is_adoption_over(now):
                for lane in LANES:
                    self._feeder.feed(lane, *self._crew.capacity(lane))
            # No orders before the control file is read, or a paused run would start trials.
            if self._controlled_at > -math.inf:
                self._bus.send(self._crew.orders(now, self._pace.heartbeat_s))

    def _is_adoption_over(self, now: float) -> bool:
        """Workers of an earlier dispatcher get a moment to say what they hold and have done."""
        if not self._has_adopted and self._machines.has_listing and self._has_read_letters:
            self._has_adopted = now - self._opened_at > 5 * self._pace.heartbeat_s or all(
                machine.condemned or (machine.link and machine.link.is_in_step)
                for machine in self._machines.by_name.values()
                if machine.inherited
            )
        return self._has_adopted

    def _read_control(self, now: float) -> None:
        if now - self._controlled_at >= self._pace.control_s:
            with contextlib.suppress(FilestoreUnavailable):
                self._control = read_control(self._store, self._manifest.launch)
                self._controlled_at = now
            cpus = self._control.cpus or self._manifest.cpus
            self._crew.wishes = Wishes(paused=self._control.paused, cpus=cpus)

    def _look_for_letters(self, now: float) -> None:
        """Only a worker that is coming or going writes one."""
        with contextlib.suppress(FilestoreUnavailable):
            if not self._has_read_letters:
                self._read_letters(now)
            elif not all(m.link and m.is_supply for m in self._machines.by_name.values()):
                self._read_letters(now, LETTERS_PER_PLAN)
                check_refusals(self._store)

    def _read_letters(self, now: float, most: int | None = None) -> None:
        for path, report in itertools.islice(parting_reports(self._store), most):
            self._crew.hear_parting(report, now)
            self._committer.delete_when_committed(path)
        self._has_read_letters = True

    def _note_committed(self) -> None:
        self._crew.acknowledge()
        self._publisher.durable_counts = self._books.counts()

    def _check_limits(self, now: float) -> None:
        if self._deadline_at is not None and now >= self._deadline_at:
            raise DispatcherError("the deadline was reached\n  -> run again to continue")
        self._scaler.check_budget(now)

    def _on_loss(self, machine: Machine, cause: LossCause, detail: str) -> None:
        self._books.accounts.lose_all_on(machine.name, cause, detail)
        if machine.link is not None:
            self._crew.release(machine.link)

    def _cannot_write(self, error: OSError) -> str:
        return (
            f"cannot use {self._store.url}: {error.strerror or error}\n"
            "  -> mend that, and run again to continue"
        )
