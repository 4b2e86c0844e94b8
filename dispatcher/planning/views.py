"""What the planner sees, and what it may answer."""

import math
from collections.abc import Callable, Mapping

import msgspec
from msgspec import Struct

from dispatcher.planning.advice import Advice
from dispatcher.planning.pools import Pool
from dispatcher.planning.vm_states import COMING, LEAVING, VmState
from measurer.shared.messages import Lane


# Every plan makes thousands of these two, and a frozen dataclass is slow to make.
class TaskView(Struct, frozen=True, gc=False):
    elapsed_s: float
    expected_s: float | None


class VmView(msgspec.Struct):
    name: str
    pool: Pool
    state: VmState
    slots: int
    age_s: float
    tasks: tuple[TaskView, ...] = ()  # those that hold slots, each once for each slot
    waiting_parents: int = 0

    @property
    def is_busy(self) -> bool:
        return bool(self.tasks or self.waiting_parents)

    @property
    def is_leaving(self) -> bool:
        return self.state in LEAVING

    @property
    def is_booting(self) -> bool:
        return self.state in COMING


class PoolView(msgspec.Struct, frozen=True):
    pool: Pool
    open: bool  # False while backing off
    troubled: bool  # it refused a VM not long ago
    trouble: str = ""  # what is said of its type then
    preemptions_per_hour: float = 0.0  # of a VM of its type, of late
    vm_hours: float = 0.0  # over which that was seen
    has_delivered: bool = False  # one of its VMs has booted
    usd_per_hour: float | None = None  # today's price, if it is not the pool's own
    advice: Advice | None = None


class Demand(msgspec.Struct, frozen=True):
    """Tasks that could start now, and have not. A wide one counts once for each slot."""

    tasks: int = 0
    work_s: float | None = 0.0
    longest_s: float = 0.0  # of those whose duration is known
    unranked: int = 0  # of cells that have no ended trial yet, where that will change the order
    behind_builds: int = 0  # further trials, which could start once the builds have ended
    later_s: float = 0.0  # further work that open comparisons are likely to ask for
    widest: int = 1  # the most slots that one of those which are on offer takes
    begun: float = 0.0  # the share of the lane's trials that has been handed out


class RunView(msgspec.Struct, frozen=True):
    demand: Mapping[Lane, Demand]  # in the order in which they get VMs
    vms: tuple[VmView, ...]
    pools: tuple[PoolView, ...]
    room: int  # how many more VMs `max_instances` and the budget allow now
    max_instances: int
    boot_s: float
    paused: bool = False
    has_results: bool = False  # some trial has ended, so estimates no longer rest on the hint
    builds: tuple[TaskView, ...] = ()  # those that are running, in any lane
    checkpoint_s: float = math.inf  # the most of a trial that a preemption can cost
    barred_hosts: frozenset[str] = frozenset()  # they get no work for now


class AddVms(msgspec.Struct, frozen=True):
    pool: Pool
    count: int
    reason: str


class Drain(msgspec.Struct, frozen=True):
    name: str
    reason: str


class Undrain(msgspec.Struct, frozen=True):
    name: str
    reason: str


class Delete(msgspec.Struct, frozen=True):
    """Only for a VM that is booting or drained."""

    name: str
    reason: str


Action = AddVms | Drain | Undrain | Delete


class Plan(msgspec.Struct, frozen=True):
    actions: tuple[Action, ...]
    reason: str  # why the fleet has the size that it has
    notes: tuple[str, ...] = ()  # what is still worth knowing when the run has ended


Planner = Callable[[RunView], Plan]
