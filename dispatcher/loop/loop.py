"""The loop itself."""

import contextlib
import itertools
import math
from collections.abc import Callable

import msgspec

from dispatcher.errors import DispatcherError
from dispatcher.fleets.pace import NextTick, Pace
from dispatcher.fleets.site import Site
from dispatcher.loop.committer import Committer
from dispatcher.loop.ports import Bus, BusUnreachable, Clock
from dispatcher.loop.publisher import Publisher
from dispatcher.loop.tasks.host_faults import HostFaults
from dispatcher.loop.tasks.work import Work
from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.prices import Prices
from dispatcher.loop.vms.scaler import Scaler
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.loop.workers.feeder import Feeder
from dispatcher.loop.workers.heartbeats import Heartbeats
from dispatcher.loop.workers.link import Steering
from dispatcher.planning.planner import plan
from dispatcher.planning.views import Planner
from dispatcher.planning.vm_states import VmState
from dispatcher.store.control import Control, is_stop_requested, read_control
from dispatcher.store.ledger.records import Closing
from dispatcher.store.ledger.writer import Superseded
from dispatcher.store.manifest import Manifest
from dispatcher.store.removals import first_removal_after
from dispatcher.store.status import (
    STOPPED_ON_REQUEST,
    State,
    Status,
    ended,
    tearing_down,
    write_status,
)
from dispatcher.store.worker_files import check_refusals, final_heartbeats
from measurer.shared.messages import LossCause
from measurer.shared.stored.filestore import Filestore, FilestoreUnavailable

REDIS_PATIENCE_S = 300.0
# For the filestore: before the teardown VMs are billing, and after it only results are at stake.
CLAIM_PATIENCE_S = 20.0
CLOSING_PATIENCE_S = 120.0
# Each takes two calls of the filestore, and a whole fleet may be preempted at once.
FINAL_HEARTBEATS_PER_PLAN = 4


class Ending(msgspec.Struct, frozen=True):
    state: State
    reason: str = ""
    at_a_limit: bool = False  # the deadline or the budget


class Loop:
    """Call `tick` until it gives an ending, and then `close`. Both may raise `Superseded`."""

    def __init__(
        self,
        manifest: Manifest,
        store: Filestore,
        work: Work,
        site: Site,
        bus: Bus,
        clock: Clock,
        pace: Pace,
        *,
        planner: Planner = plan,
        on_status: Callable[[Status], None] | None = None,
    ) -> None:
        experiment, ledger, now = manifest.experiment, work.ledger, clock.now()
        self._store, self._work, self._bus = store, work, bus
        self._clock, self._pace, self._fleet = clock, pace, site.fleet
        self._manifest = manifest
        last, removed_at = ledger.state.last_sample, math.inf
        if last and last.usd_per_hour:
            removed_at = first_removal_after(store, last.sample.at)
        prices = Prices(site.fleet.pools, ledger)
        bill = Bill(prices, site.overhead_per_hour, last, clock, removed_at)
        self._bill, self._advice = bill, site.advice
        self._redis_remedy = site.if_redis_is_out_of_reach
        work.counting.price_by(prices)
        work.counting.host_faults = HostFaults(site.usable_hosts, site.set_aside)
        self._vms = Tracker(site.fleet, experiment, pace, bill, ledger, now, self._on_loss)
        most_slots = experiment.max_instances * max(pool.slots for pool in site.fleet.pools)
        self._most_slots = most_slots
        self._feeder = Feeder(bus, work, f"{manifest.uid}-{ledger.term}", most_slots, pace.job_s)
        self._heartbeats = Heartbeats(work, self._vms, self._feeder)
        self._scaler = Scaler(experiment, work, self._vms, bill, site.planner or planner, clock)
        self._fleet_notes = site.notes
        self._committer = Committer(ledger, store, now)
        self._publisher = Publisher(
            manifest, store, work, self._vms, self._scaler, bill, on_status, clock, pace.status_s
        )
        self._control, self._obeyed = Control(), Control()
        self._must_stop = False
        self._time_allowed_s = (manifest.deadline_at or math.inf) - clock.wall()
        self._extension_s = 0.0
        self._heartbeats_per_s = 0.0
        self._opened_at = self._ticked_at = self._redis_heard_at = now
        self._planned_at = self._controlled_at = -math.inf
        self._has_adopted = self._has_read_final_heartbeats = False

    def tick(self, wait_s: float = 0.0) -> Ending | None:
        try:
            return self._tick(wait_s)
        except Superseded:
            raise
        except DispatcherError as error:
            return Ending("stopped", str(error))
        except OSError as error:
            return Ending("stopped", self._cannot_write(error))

    def next_tick(self) -> NextTick:
        pace = self._pace
        if self._work.ledger.state.children:  # their parents wait for each tick
            return NextTick(pace.tick_s, pace.idle_s)
        queued = self._feeder.queued_tasks
        return pace.next_tick(self._heartbeats_per_s, queued, self._most_slots)

    def close(self, ending: Ending) -> Status:
        """Remove the fleet, keeping every result that arrives meanwhile."""
        ledger, now = self._work.ledger, self._clock.now()
        ledger.add(Closing(at=self._clock.wall(), reason=ending.reason))
        with contextlib.suppress(OSError):
            self._committer.insist(self._clock, CLAIM_PATIENCE_S)
            self._note_committed()
            status = self._publisher.status(now, "running")
            write_status(self._store, tearing_down(status))
        with contextlib.suppress(BusUnreachable):
            self._send_orders(now)
        self._heartbeats.is_closing = True
        left = self._fleet.teardown()

        now = self._clock.now()
        with contextlib.suppress(BusUnreachable):
            self._heartbeats.hear(self._bus.receive(0.0), now)
        with contextlib.suppress(OSError):
            self._read_final_heartbeats(now)
        self._vms.note_teardown(now)
        self._vms.shortages.notes.update(self._fleet_notes())
        self._publisher.sample(now, closing=True)
        try:
            self._committer.insist(self._clock, CLOSING_PATIENCE_S)
            self._publisher.note_committed()
        except OSError as error:
            ending = Ending("stopped", self._cannot_write(error))
        if left:
            name = self._manifest.experiment.experiment
            warning = f"could not remove: {', '.join(left)}\n  -> run `dispatcher stop {name}`"
            ending = Ending("stopped", f"{ending.reason}\n{warning}".strip())
        status = self._publisher.status(self._clock.now(), "running")
        return ended(status, ending.state, ending.reason, at_a_limit=ending.at_a_limit)

    def _tick(self, wait_s: float) -> Ending | None:
        began = self._clock.now()
        is_plan_due = began - self._planned_at >= self._pace.plan_s
        listing = self._vms.list_vms() if is_plan_due else None
        if is_plan_due and self._bill.follow(self._advice()):
            # A successor must find the spend and the rate that go with the new price.
            self._publisher.sample(self._clock.now(), anyway=True)
        now = self._listen(wait_s)
        self._read_control(now)
        if self._must_stop:
            return Ending("stopped", STOPPED_ON_REQUEST)
        if is_plan_due:
            self._planned_at = began
            self._look_for_final_heartbeats(now)
            self._vms.review(listing, began, now)
            self._vms.shortages.notes.update(self._fleet_notes())
        if self._work.is_complete:
            return Ending("finished")
        if is_plan_due:
            try:
                self._check_limits(now)
            except DispatcherError as limit:
                return Ending("stopped", str(limit), at_a_limit=True)
            if listing is not None:
                self._scaler.scale(now, paused=self._control.paused)
            self._publisher.sample(now)
        requests = self._vms.requests(now) if is_plan_due else []
        if self._committer.commit(now, urgent=self._heartbeats.wants_commit, force=bool(requests)):
            self._note_committed()
            self._vms.apply(requests, now)
        self._speak(now, sweep=is_plan_due)
        if self._obeyed != self._control and self._vms.has_listing and self._heartbeats.has_obeyed:
            self._obeyed = self._control
        state: State = "paused" if self._obeyed.paused else "running"
        deadline_at = self._manifest.deadline_at and self._manifest.deadline_at + self._extension_s
        self._publisher.publish(now, state, self._obeyed.token, deadline_at)
        return None

    def _listen(self, wait_s: float) -> float:
        try:
            heartbeats = self._bus.receive(wait_s)
        except BusUnreachable as error:
            self._clock.sleep(wait_s)
            now = self._clock.now()
            self._vms.excuse_silence(now)
            if now - self._redis_heard_at > REDIS_PATIENCE_S:
                raise DispatcherError(f"Redis has not answered for 5 minutes: {error}") from error
        else:
            now = self._redis_heard_at = self._clock.now()
            self._heartbeats.hear(heartbeats, now)
            self._heartbeats_per_s = len(heartbeats) / max(now - self._ticked_at, self._pace.tick_s)
        gap_s, self._ticked_at = now - self._ticked_at, now
        if gap_s > self._pace.stall_s:
            self._vms.excuse_silence(now)
        if self._obeyed.paused and self._pace.pause_extends_deadline:
            self._extension_s += gap_s
        return now

    def _speak(self, now: float, *, sweep: bool) -> None:
        with contextlib.suppress(BusUnreachable):
            if sweep:
                self._feeder.sweep(now)
            if not self._control.paused and self._is_adoption_over(now):
                capacity = self._heartbeats.capacity()
                for lane in self._work.waiting.lanes:
                    self._feeder.feed(lane, *capacity.get(lane, (0, 0)))
            # No orders before the control file is read, or a paused run would start trials.
            if self._controlled_at > -math.inf:
                self._send_orders(now)

    def _send_orders(self, now: float) -> None:
        control, manifest = self._control, self._manifest
        cpus = control.cpus or manifest.cpus
        steering = Steering(paused=control.paused, cpus=cpus, launch=manifest.launch)
        self._bus.send(self._heartbeats.orders(steering, now, self._pace.heartbeat_s))

    def _is_adoption_over(self, now: float) -> bool:
        """Workers of an earlier dispatcher get a moment to say what they hold and have done."""
        if not self._has_adopted and self._vms.has_listing and self._has_read_final_heartbeats:
            self._has_adopted = now - self._opened_at > 5 * self._pace.heartbeat_s or all(
                vm.link.is_in_step if vm.link and vm.is_supply else vm.state is not VmState.ADOPTED
                for vm in self._vms.by_name.values()
            )
        return self._has_adopted

    def _read_control(self, now: float) -> None:
        if now - self._controlled_at >= self._pace.control_s:
            with contextlib.suppress(FilestoreUnavailable):
                self._must_stop = is_stop_requested(self._store, self._manifest.launch)
                self._control = read_control(self._store)
                self._controlled_at = now

    def _look_for_final_heartbeats(self, now: float) -> None:
        """Only a worker that is coming or going writes one."""
        with contextlib.suppress(FilestoreUnavailable):
            if not self._has_read_final_heartbeats:
                self._read_final_heartbeats(now)
            elif not all(vm.link and vm.is_supply for vm in self._vms.by_name.values()):
                self._read_final_heartbeats(now, FINAL_HEARTBEATS_PER_PLAN)
                for refusal in check_refusals(self._store):
                    self._vms.note_cut_off(
                        refusal.instance, refusal.reason, now, self._redis_remedy
                    )

    def _read_final_heartbeats(self, now: float, most: int | None = None) -> None:
        for path, heartbeat in itertools.islice(final_heartbeats(self._store), most):
            self._heartbeats.hear_final_heartbeat(heartbeat, now)
            self._committer.delete_when_committed(path)
        self._has_read_final_heartbeats = True

    def _note_committed(self) -> None:
        self._heartbeats.acknowledge()
        self._publisher.note_committed()

    def _check_limits(self, now: float) -> None:
        if now - self._opened_at >= self._time_allowed_s + self._extension_s:
            raise DispatcherError("the deadline was reached\n  -> run again to continue")
        self._scaler.check_budget(now)

    def _on_loss(self, vm: TrackedVm, cause: LossCause, detail: str) -> None:
        self._work.counting.lose_all_on(vm.name, cause, detail)
        if cause == "preempted":
            self._scaler.preemptions.note(vm.pool)
        if vm.link is not None:
            self._heartbeats.release(vm.link)

    def _cannot_write(self, error: OSError) -> str:
        return (
            f"cannot use {self._store.url}: {error.strerror or error}\n"
            "  -> mend that, and run again to continue"
        )
