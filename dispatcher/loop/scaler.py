"""Shows the planner the fleet, and carries out its plan."""

import math

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.loop.accounts import FALLBACK_AFTER_LOSSES
from dispatcher.loop.bill import Bill
from dispatcher.loop.books import Books
from dispatcher.loop.machines import Machine, Machines
from dispatcher.loop.work import LANES
from dispatcher.planning.snapshot import (
    Action,
    Delete,
    Drain,
    Launch,
    Phase,
    Planner,
    Snapshot,
    TaskView,
    Undrain,
    VmView,
)


class Scaler:
    def __init__(
        self, experiment: Experiment, books: Books, machines: Machines, bill: Bill, planner: Planner
    ) -> None:
        self.reason = "starting"
        self.time_left_s: float | None = None
        self._experiment = experiment
        self._books = books
        self._machines = machines
        self._bill = bill
        self._planner = planner
        self._barren_rounds = 0

    def scale(self, now: float, *, paused: bool) -> None:
        self._escape_barren_spot()
        snapshot = self._snapshot(now, paused)
        plan = self._planner(snapshot)
        self.reason, self.time_left_s = plan.reason, _time_left_s(snapshot)
        room = snapshot.room
        for action in plan.actions:
            room -= self._carry_out(action, room, now)

    def check_budget(self, now: float) -> None:
        budget = self._experiment.budget_usd
        if budget is None or not self._bill.is_priced:
            return
        cannot_start = not self._machines.by_name and self._affordable(now) == 0
        if self._bill.headroom_usd(budget, now) <= 0 or cannot_start:
            raise DispatcherError(
                f"out of budget: an estimated ${self._bill.spend_usd(now):.2f} is spent, and going "
                f"on would pass budget_usd (${budget:.2f})\n"
                "  -> raise budget_usd and run again to continue"
            )

    def _carry_out(self, action: Action, room: int, now: float) -> int:
        """Returns the number of VMs added. The limits hold here, whatever a planner asks."""
        if isinstance(action, Launch):
            count = min(action.count, room)
            self._machines.launch(action.pool, count, action.reason, now)
            return count
        machine = self._machines.by_name[action.name]
        match action:
            case Drain() | Undrain():
                machine.draining, machine.reason = isinstance(action, Drain), action.reason
            case Delete() if machine.phase in (Phase.BOOTING, Phase.DRAINED):
                self._machines.condemn(machine, action.reason)
        return 0

    def _snapshot(self, now: float, paused: bool) -> Snapshot:
        machines = self._machines.by_name.values()
        room = max(0, self._experiment.max_instances - len(machines))
        affordable = self._affordable(now)
        return Snapshot(
            demand={lane: self._books.work.demand(lane) for lane in LANES},
            vms=tuple(self._view(machine, now) for machine in machines if machine.is_supply),
            pools=self._machines.shortages.views(now),
            room=room if affordable is None else min(room, affordable),
            max_instances=self._experiment.max_instances,
            boot_s=self._machines.boot_s,
            paused=paused,
        )

    def _affordable(self, now: float) -> int | None:
        budget = self._experiment.budget_usd
        if budget is None:
            return None
        return self._bill.affordable_vms(budget, now, self._machines.boot_s)

    def _view(self, machine: Machine, now: float) -> VmView:
        link, expected_s = machine.link, self._books.work.expected_s
        if link is None:
            granted = self._books.ledger.state.running_on.get(machine.name, {}).values()
            tasks = tuple(TaskView(max(0.0, now - b.at), expected_s(b.task)) for b in granted)
            slots, parents = machine.pool.slots, 0
        else:
            since_s, running = now - link.reported_at, link.report.running
            tasks = tuple(
                TaskView(a.elapsed_s + since_s, expected_s(a.task))
                for a in running
                if not a.waiting
            )
            slots, parents = link.report.slots, len(running) - len(tasks)
        age_s = now - machine.since
        return VmView(machine.name, machine.pool, machine.phase, slots, age_s, tasks, parents)

    def _escape_barren_spot(self) -> None:
        """Spot VMs that never live to start a trial lose none, so no other limit sees them."""
        rounds, before = self._machines.barren_rounds, self._barren_rounds
        self._barren_rounds = rounds
        if rounds <= before or rounds < FALLBACK_AFTER_LOSSES:
            return
        work, moved = self._books.work, False
        while (task := work.take("main", job="")) is not None:
            work.offer(task)
            if not self._books.accounts.fall_back(task):
                break
            moved = True
        if not moved and rounds >= self._experiment.max_lost_attempts:
            raise DispatcherError(
                f"VMs were preempted {rounds} times in a row before any trial started, which is "
                "the limit (max_lost_attempts)\n"
                "  -> add zones, set on_demand_fallback, or set preemptible_runners: false"
            )


def _time_left_s(snapshot: Snapshot) -> float | None:
    works = [demand.work_s for demand in snapshot.demand.values()]
    tasks = [task for vm in snapshot.vms for task in vm.tasks]
    slots = sum(vm.slots for vm in snapshot.vms if vm.phase in (Phase.BOOTING, Phase.READY))
    if None in works or any(task.expected_s is None for task in tasks) or not snapshot.vms:
        return None
    remaining = [max(0.0, (task.expected_s or 0.0) - task.elapsed_s) for task in tasks]
    work_s = math.fsum(work or 0.0 for work in works) + math.fsum(remaining)
    return round(max([work_s / slots if slots else 0.0, *remaining]), 1)
