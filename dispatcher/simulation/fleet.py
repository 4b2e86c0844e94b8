"""A fleet that boots, bills, runs out of stock and is preempted, all on the virtual clock."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from dispatcher.config.families import family_of
from dispatcher.fleets.protocol import Obstacle, Vm, VmStatus
from dispatcher.loop.vms.bill import MINIMUM_BILLED_S
from dispatcher.planning.pools import Pool
from dispatcher.simulation.worker import ModelWorker, Surroundings
from measurer.shared.messages import LossCause


@dataclass(eq=False)
class SimulatedVm:
    listed: Vm
    created_at: float | None = None
    stopped_at: float | None = None
    worker: ModelWorker | None = None

    @property
    def is_running(self) -> bool:
        return self.listed.state is VmStatus.RUNNING

    def billed_s(self, now: float) -> float:
        if self.created_at is None:
            return 0.0
        end = now if self.stopped_at is None else self.stopped_at
        return max(MINIMUM_BILLED_S, end - self.created_at)


class Cloud(Surroundings, Protocol):
    def new_worker(self, name: str, vm: Vm) -> ModelWorker: ...

    def note_fleet(self, vm: SimulatedVm) -> None:
        """It was created, refused, stopped or removed."""

    def note_deletion(self, vm: SimulatedVm) -> None:
        """The dispatcher has asked for it, by name."""


class SimulatedFleet:
    name_prefix = "vm"

    def __init__(self, world: Cloud, seed: int) -> None:
        self.pools = world.scenario.pools
        self.vms: dict[str, SimulatedVm] = {}
        self.history: list[SimulatedVm] = []  # every VM that was ever created
        self._world, self._scenario, self._clock = world, world.scenario, world.clock
        self._lifetimes, self._boots = Random(f"lifetimes {seed}"), Random(f"boots {seed}")
        self._worker_names = (f"w{number}" for number in itertools.count(1))

    def observe(self) -> tuple[Vm, ...]:
        return tuple([vm.listed for vm in self.vms.values()])

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.vms:
                vm = self.vms[name] = SimulatedVm(Vm(name, pool, VmStatus.PENDING))
                self._create(vm)
                self._world.note_fleet(vm)

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        for name in names:
            if (vm := self.vms.get(name)) and vm.listed.pool == pool:
                self._world.note_deletion(vm)
                self._delete(vm)

    def console(self, name: str) -> str:
        return "" if self._scenario.boots or name not in self.vms else "the worker did not start"

    def close(self) -> None:
        """It does nothing unasked, so there is nothing to stop."""

    def teardown(self) -> tuple[str, ...]:
        doomed = list(self.vms.values())
        for vm in doomed:
            self._delete(vm)
        self._clock.run_until(lambda: not any(self._exists(vm) for vm in doomed), math.inf)
        return ()

    def preempt(self, name: str, *, notice: bool = True) -> None:
        if (vm := self.vms.get(name)) and vm.is_running:
            self._stop(vm, VmStatus.PREEMPTED, "preempted" if notice else None)

    def power_off(self, name: str) -> None:
        self._stop(self.vms[name], VmStatus.STOPPED, "stopped")

    def vanish(self, name: str) -> None:
        """Remove a VM behind the dispatcher's back."""
        if vm := self.vms.get(name):
            self._stop(vm, VmStatus.DELETING, None)
            self._remove(vm)

    def start_worker(self, vm: SimulatedVm) -> None:
        """In place of the one before, if there was one."""
        if vm.worker:
            vm.worker.kill()
        if vm.is_running:
            vm.worker = self._world.new_worker(next(self._worker_names), vm.listed)

    def vm_seconds(self) -> float:
        return sum(vm.billed_s(self._clock.now()) for vm in self.history)

    def cost_usd(self) -> float:
        now = self._clock.now()
        lives = ((vm.listed.pool, vm.created_at or 0.0, vm.billed_s(now)) for vm in self.history)
        return sum(self._scenario.cost_usd(pool, at, at + billed_s) for pool, at, billed_s in lives)

    def _create(self, vm: SimulatedVm) -> None:
        name, pool, scenario = vm.listed.name, vm.listed.pool, self._scenario
        if obstacle := self._obstacle(pool):
            vm.listed = Vm(name, pool, VmStatus.PENDING, obstacle)
            return
        vm.listed, vm.created_at = Vm(name, pool, VmStatus.RUNNING), self._clock.now()
        self.history.append(vm)
        if scenario.boots:
            boot_s = scenario.boot_s * (1 + scenario.boot_spread * self._boots.uniform(-1, 1))
            self._clock.after(boot_s, lambda: self.start_worker(vm))
        if scenario.lifetime_s and pool.spot:
            risk = scenario.risks.get(pool.machine_type, 1.0)
            lifetime_s = scenario.lifetime_s(self._lifetimes) / risk
            self._clock.after(lifetime_s, lambda: self.preempt(name))

    def _obstacle(self, pool: Pool) -> Obstacle | None:
        scenario, family = self._scenario, family_of(pool.machine_type)
        if any(stockout.hits(pool, self._clock.now()) for stockout in scenario.stockouts):
            return Obstacle.STOCKOUT
        if scenario.quota is None and family not in scenario.family_quotas:
            return None
        made = (vm.listed.pool for vm in self.vms.values() if vm.created_at is not None)
        families = Counter(family_of(each.machine_type) for each in made)
        is_full = scenario.quota is not None and families.total() >= scenario.quota
        if is_full or families[family] >= scenario.family_quotas.get(family, math.inf):
            return Obstacle.QUOTA
        return None

    def _stop(self, vm: SimulatedVm, state: VmStatus, notice: LossCause | None) -> None:
        if vm.worker and notice:
            vm.worker.leave(notice)
        elif vm.worker:
            vm.worker.kill()
        vm.listed, vm.worker = Vm(vm.listed.name, vm.listed.pool, state), None
        if state is not VmStatus.DELETING:
            vm.stopped_at = self._clock.now()
        self._world.note_fleet(vm)

    def _delete(self, vm: SimulatedVm) -> None:
        if vm.listed.state is not VmStatus.DELETING:
            self._stop(vm, VmStatus.DELETING, "stopped")
            self._clock.after(self._scenario.delete_s, lambda: self._remove(vm))

    def _remove(self, vm: SimulatedVm) -> None:
        if self._exists(vm):
            del self.vms[vm.listed.name]
            if vm.stopped_at is None:
                vm.stopped_at = self._clock.now()
            self._world.note_fleet(vm)

    def _exists(self, vm: SimulatedVm) -> bool:
        return self.vms.get(vm.listed.name) is vm
