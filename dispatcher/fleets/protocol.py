"""What the loop needs from the machines of one run."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dispatcher.errors import DispatcherError
from dispatcher.planning.pools import Pool


class VmStatus(enum.StrEnum):
    """What a listing says, which may be behind."""

    PENDING = "pending"  # asked for, but no machine exists and nothing is billed
    QUEUED = "queued"  # likewise, and waiting its turn for as long as that takes; see the detail
    RUNNING = "running"  # from the start of its boot
    PREEMPTED = "preempted"  # stopping or stopped; it stays listed until it is deleted
    STOPPED = "stopped"  # likewise, but not known to be preempted
    DELETING = "deleting"


class Obstacle(enum.StrEnum):
    STOCKOUT = "stockout"
    QUOTA = "quota"
    BROKEN = "broken"  # it runs, but its worker is known to have failed to start
    ERROR = "error"  # anything else that holds up its creation or deletion; see the detail


@dataclass(frozen=True)
class Vm:
    name: str
    pool: Pool
    state: VmStatus
    obstacle: Obstacle | None = None
    detail: str = ""
    is_off: bool = field(default=False, compare=False)  # for good, so it bills only for its disk
    id: str = field(default="", compare=False)  # unlike its name, no other VM ever has it


class FleetUnreachable(Exception):
    """A call failed in a way that may pass. Nothing follows about what exists."""


class PartlyListed(FleetUnreachable):
    """Nothing is known of some pools, each for a reason. `vms` are those of the others."""

    def __init__(self, vms: tuple[Vm, ...], unlisted: Mapping[Pool, str]) -> None:
        super().__init__("; ".join(unlisted.values()))
        self.vms, self.unlisted = vms, unlisted


class FleetBroken(DispatcherError):
    """A fault that waiting will not mend. The message gives the remedy."""


class Fleet(Protocol):
    """One run's VMs. Calls but `teardown` return promptly, and all are safe to repeat.

    Any call may raise `FleetUnreachable` or `FleetBroken`. A listing may lag behind the truth, and
    an accepted request may come to nothing: the loop asks again until a listing shows the effect.
    """

    @property
    def pools(self) -> Sequence[Pool]: ...

    @property
    def name_prefix(self) -> str:
        """The loop adds at most 16 of `[-a-z0-9]` to make a name, and never uses one twice."""

    def observe(self) -> tuple[Vm, ...]:
        """Every VM, failed launches and those of an earlier dispatcher included."""

    def launch(self, pool: Pool, names: Sequence[str]) -> None:
        """Request these VMs. Stockouts and quotas appear in a later observation."""

    def delete(self, pool: Pool, names: Sequence[str]) -> None:
        """Remove exactly these VMs. Missing ones count as removed."""

    def console(self, name: str) -> str:
        """The last lines that a VM printed, or "" if they cannot be had."""

    def teardown(self) -> tuple[str, ...]:
        """Remove all that the fleet made, wait until it is gone, and name what is not."""

    def close(self) -> None:
        """Stop acting, and remove nothing: another dispatcher has the fleet now."""
