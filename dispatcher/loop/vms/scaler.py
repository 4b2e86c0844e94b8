"""Shows the planner the fleet, and carries out its plan. This is where a VM is replaced."""

import math
from itertools import chain, islice, repeat
from operator import itemgetter

from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.loop.ports import Clock
from dispatcher.loop.tasks.counting import FALLBACK_AFTER_LOSSES
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.work import Work
from dispatcher.loop.vms.bill import Bill
from dispatcher.loop.vms.preemptions import Preemptions
from dispatcher.loop.vms.tracked import TrackedVm
from dispatcher.loop.vms.tracker import Tracker
from dispatcher.planning.outlook import time_left_s
from dispatcher.planning.views import (
    Action,
    AddVms,
    Delete,
    Drain,
    Planner,
    PoolView,
    RunView,
    TaskView,
    Undrain,
    VmView,
)
from dispatcher.planning.vm_states import COMING, EMPTY, LEAVING, VmEvent
from dispatcher.wording import dollars


class Scaler:
    def __init__(
        self,
        experiment: Experiment,
        work: Work,
        vms: Tracker,
        bill: Bill,
        planner: Planner,
        clock: Clock,
    ) -> None:
        self.reason = "starting"
        self.time_left_s: float | None = None
        self.preemptions = Preemptions(clock.now())
        self._experiment = experiment
        self._work = work
        self._vms = vms
        self._bill = bill
        self._planner = planner
        self._clock = clock
        self._preempted_rounds = 0
        self._was_paused = False

    def scale(self, now: float, *, paused: bool) -> None:
        self._escape_preemptions()
        self._note_stranded_lanes(now)
        run = self._view_run(now, paused)
        plan = self._planner(run)
        self.reason, self.time_left_s = plan.reason, time_left_s(run)
        self._was_paused = paused
        self._vms.shortages.notes.update({note: f"scarcity: {note}" for note in plan.notes})
        room = run.room
        for action in plan.actions:
            room -= self._carry_out(action, room, now)

    def check_budget(self, now: float) -> None:
        budget = self._experiment.budget_usd
        if budget is None or not self._bill.is_priced:
            return
        cannot_start = not self._vms.by_name and self._affordable(now) == 0
        if self._bill.headroom_usd(budget, now) <= 0 or cannot_start:
            raise DispatcherError(self._out_of_budget(budget, now))

    def _out_of_budget(self, budget: float, now: float) -> str:
        spent, start = self._bill.spend_usd(now), self._bill.start_usd(self._vms.boot_s)
        committed = budget - self._bill.headroom_usd(budget, now)
        held, why = committed - spent, "to pay for the VMs until they are removed"
        if not self._vms.by_name:
            held, why = held + start, "to start one VM and remove it, at the dearest pool's price"
        return (
            f"out of budget: an estimated {dollars(spent)} is spent, and {dollars(held)} is held "
            f"back {why}. Together they reach budget_usd (${budget:g})\n"
            f"  -> raise budget_usd above {dollars(committed + start)}, plus the cost of the "
            "trials that are left, and run again to continue"
        )

    def _carry_out(self, action: Action, room: int, now: float) -> int:
        """Returns the number of VMs added. The limits hold here, whatever a planner asks."""
        if isinstance(action, AddVms):
            count = min(action.count, room)
            self._vms.add(action.pool, count, action.reason, now)
            return count
        vm = self._vms.by_name[action.name]
        before = vm.state
        match action:
            case Drain():
                self._vms.change(vm, VmEvent.DRAIN, now, action.reason)
            case Undrain():
                self._vms.change(vm, VmEvent.UNDRAIN, now, action.reason)
            case Delete() if vm.state in EMPTY:
                self._vms.change(vm, VmEvent.CONDEMN, now, action.reason)
        if isinstance(action, Undrain):
            self._vms.news["kept", vm.pool, action.reason] += 1
        elif vm.state is not before and before not in LEAVING:  # or its drain was the news
            self._vms.news["released", vm.pool, action.reason] += 1
        return 0

    def _view_run(self, now: float, paused: bool) -> RunView:
        vms = self._vms.by_name.values()
        room = self._vms.room(now)
        affordable = self._affordable(now)
        is_running = not (paused or self._was_paused)
        supply = [vm for vm in vms if vm.is_supply and not (is_running and vm.is_held)]
        on_each = [self._running_on(vm, now) for vm in supply]
        running = list(chain.from_iterable(on_each))
        expected_s = self._work.waiting.backlog.watch(running)
        tasks = list(map(TaskView, map(itemgetter(1), running), expected_s))
        in_turn = iter(tasks)
        self.preemptions.watch((vm.pool for vm in supply), now)
        experiment = self._experiment
        building = zip(running, tasks, strict=True) if self._work.tasks.builds.outstanding else ()
        return RunView(
            demand={lane: self._work.waiting.demand(lane) for lane in self._work.waiting.lanes},
            vms=tuple(
                self._view(vm, own, tuple(islice(in_turn, len(own))), now)
                for vm, own in zip(supply, on_each, strict=True)
            ),
            pools=tuple(map(self._view_pool, self._vms.shortages.views(now))),
            builds=tuple(view for (task, _), view in building if kind_of(task) is Kind.BUILD),
            checkpoint_s=experiment.snapshot_period if experiment.checkpoint else math.inf,
            room=room if affordable is None else min(room, affordable),
            max_instances=self._experiment.max_instances,
            boot_s=self._vms.boot_s,
            paused=paused,
            barred_hosts=self._work.counting.host_faults.barred_hosts(),
            has_results=bool(self._work.ledger.state.done or self._work.ledger.state.failed),
        )

    def _view_pool(self, view: PoolView) -> PoolView:
        return replace(
            view,
            preemptions_per_hour=self.preemptions.per_hour(view.pool),
            vm_hours=self.preemptions.vm_hours(view.pool),
            usd_per_hour=self._bill.prices.of(view.pool).usd_per_hour,
            advice=self._bill.prices.advice_on(view.pool),
        )

    def _affordable(self, now: float) -> int | None:
        budget = self._experiment.budget_usd
        if budget is None:
            return None
        return self._bill.affordable_vms(budget, now, self._vms.boot_s)

    def _running_on(self, vm: TrackedVm, now: float) -> list[tuple[str, float]]:
        """The tasks that hold a slot, and for how long they have."""
        if (link := vm.link) is None:
            granted = self._work.ledger.state.running_on.get(vm.name, {}).values()
            return [(began.task, max(0.0, self._clock.wall() - began.at)) for began in granted]
        since_s = 0.0 if link.heartbeat.paused else max(0.0, now - link.heard_at)
        return [(a.task, a.elapsed_s + since_s) for a in link.heartbeat.running if not a.waiting]

    def _view(
        self,
        vm: TrackedVm,
        running: list[tuple[str, float]],
        tasks: tuple[TaskView, ...],
        now: float,
    ) -> VmView:
        link, waiting = vm.link, self._work.waiting
        if not waiting.lanes.has_one_width:
            widths = [waiting.routing.width_of(task) for task, _ in running]
            tasks = tuple(chain.from_iterable(map(repeat, tasks, widths)))
        return VmView(
            name=vm.name,
            pool=vm.pool,
            state=vm.state,
            slots=link.heartbeat.slots if link else vm.pool.slots,
            age_s=now - vm.since,
            tasks=tasks,
            waiting_parents=len(link.heartbeat.running) - len(running) if link else 0,
        )

    def _note_stranded_lanes(self, now: float) -> None:
        waiting = self._work.waiting
        if len(waiting.lanes.machines) > 1:
            vms, views = self._vms.by_name.values(), self._vms.shortages.views(now)
            served = {vm.pool.lane for vm in vms if vm.is_supply and vm.state not in COMING}
            hopeful = {view.pool.lane for view in views if not view.troubled}
            waiting.note_stranded(frozenset(waiting.lanes) - served - hopeful)

    def _escape_preemptions(self) -> None:
        """Spot VMs that never live to start a trial lose none, so no other limit sees them."""
        rounds, before = self._vms.failed_starts.preempted_rounds, self._preempted_rounds
        self._preempted_rounds = rounds
        if rounds <= before or rounds < FALLBACK_AFTER_LOSSES:
            return
        waiting, moved = self._work.waiting, False
        for machines in waiting.lanes.machines:
            while taken := waiting.take(machines.main, job=""):
                (task,) = taken
                waiting.offer(task)
                if not self._work.counting.fall_back(task):
                    break
                moved = True
        if not moved and rounds >= self._experiment.max_lost_attempts:
            raise DispatcherError(
                f"VMs were preempted {rounds} times in a row before any trial started, which is "
                "the limit (max_lost_attempts)\n"
                "  -> add zones, set on_demand_fallback, or set preemptible_runners: false"
            )
