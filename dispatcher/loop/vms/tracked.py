"""What the loop knows of one VM. Only the tracker changes it."""

import math

import msgspec

from dispatcher.fleets.protocol import Vm, VmStatus
from dispatcher.loop.workers.link import WorkerLink
from dispatcher.planning.pools import Pool
from dispatcher.planning.vm_states import GIVEN_UP, VmState


class TrackedVm(msgspec.Struct, eq=False):
    name: str
    pool: Pool
    state: VmState
    since: float
    heard_at: float
    listed_by: float = -math.inf  # until then, a listing that lacks it may only be behind
    given_up_at: float = math.inf
    deleted_at: float = -math.inf  # when the fleet last accepted that
    listed: Vm | None = None
    link: WorkerLink | None = None
    reason: str = ""

    @property
    def is_supply(self) -> bool:
        return self.state not in GIVEN_UP and not (self.link and self.link.heartbeat.leaving)

    @property
    def is_held(self) -> bool:
        """Paused on the VM itself. It takes no work, and whoever paused it wants it kept."""
        return self.link is not None and self.link.heartbeat.paused and self.link.has_obeyed

    @property
    def is_queued(self) -> bool:
        is_unheard = self.link is None and self.state not in GIVEN_UP
        return is_unheard and self.is_listed_as(VmStatus.QUEUED)

    def is_listed_as(self, *states: VmStatus) -> bool:
        return self.listed is not None and self.listed.state in states
