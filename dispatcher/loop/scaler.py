"""Shows the planner the fleet, and carries out its plan."""

from dispatcher.config import Experiment
from dispatcher.errors import DispatcherError
from dispatcher.loop.accounts import FALLBACK_AFTER_LOSSES
from dispatcher.loop.bill import Bill
from dispatcher.loop.books import Books
from dispatcher.loop.machines import Machine, Machines
from dispatcher.loop.work import LANES
from dispatcher.planning.outlook import time_left_s
from dispatcher.planning.views import (
    Action,
    AddVms,
    Delete,
    Drain,
    Phase,
    Planner,
    RunView,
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
        self._was_paused = False

    def scale(self, now: float, *, paused: bool) -> None:
        self._escape_barren_spot()
        run = self._view_run(now, paused)
        plan = self._planner(run)
        self.reason, self.time_left_s = plan.reason, time_left_s(run)
        self._was_paused = paused
        room = run.room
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
        if isinstance(action, AddVms):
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

    def _view_run(self, now: float, paused: bool) -> RunView:
        machines = self._machines.by_name.values()
        room = max(0, self._experiment.max_instances - len(machines))
        affordable = self._affordable(now)
        is_running = not (paused or self._was_paused)
        supply = [m for m in machines if m.is_supply and not (is_running and _is_held(m))]
        running = [self._running_on(machine, now) for machine in supply]
        self._books.work.watch(task for tasks in running for task in tasks)
        return RunView(
            demand={lane: self._books.work.demand(lane) for lane in LANES},
            vms=tuple(self._view(m, tasks, now) for m, tasks in zip(supply, running, strict=True)),
            pools=self._machines.shortages.views(now),
            room=room if affordable is None else min(room, affordable),
            max_instances=self._experiment.max_instances,
            boot_s=self._machines.boot_s,
            paused=paused,
            has_results=bool(self._books.ledger.state.done or self._books.ledger.state.failed),
        )

    def _affordable(self, now: float) -> int | None:
        budget = self._experiment.budget_usd
        if budget is None:
            return None
        return self._bill.affordable_vms(budget, now, self._machines.boot_s)

    def _running_on(self, machine: Machine, now: float) -> list[tuple[str, float]]:
        """The tasks that hold a slot, and for how long they have."""
        if (link := machine.link) is None:
            granted = self._books.ledger.state.running_on.get(machine.name, {}).values()
            return [(began.task, max(0.0, now - began.at)) for began in granted]
        since_s = 0.0 if link.report.paused else max(0.0, now - link.reported_at)
        return [(a.task, a.elapsed_s + since_s) for a in link.report.running if not a.waiting]

    def _view(self, machine: Machine, running: list[tuple[str, float]], now: float) -> VmView:
        link, expected_s = machine.link, self._books.work.expected_s
        return VmView(
            name=machine.name,
            pool=machine.pool,
            phase=machine.phase,
            slots=link.report.slots if link else machine.pool.slots,
            age_s=now - machine.since,
            tasks=tuple([TaskView(elapsed_s, expected_s(task)) for task, elapsed_s in running]),
            waiting_parents=len(link.report.running) - len(running) if link else 0,
        )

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


def _is_held(machine: Machine) -> bool:
    """Paused on the machine itself. It takes no work, and whoever paused it wants it kept."""
    return machine.link is not None and machine.link.report.paused and machine.link.has_obeyed
