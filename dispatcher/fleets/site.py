"""What an opened backend gives the loop."""

from collections.abc import Callable, Mapping, Set
from pathlib import Path

import msgspec

from dispatcher.fleets.protocol import Fleet
from dispatcher.planning.advice import AdviceByPlace
from dispatcher.planning.views import Planner

ADMIT_VMS = (
    "let the workers' VMs reach that port: a Shared VPC or a firewall policy needs a rule, and "
    "--here needs a machine in their network"
)


class Site(msgspec.Struct, frozen=True, kw_only=True):
    fleet: Fleet
    # Where the embedded Redis listens: a Unix socket, or an address and port.
    redis_bind: Path | tuple[str, int] | None = None
    redis_password: str | None = None
    # Where workers find that password: one of these.
    password_file: str | None = None
    password_secret: str | None = None
    secrets_version: str | None = None  # where VMs find the values of `secrets`
    published_secrets: dict[str, str] = {}  # or those values, for workers to hear through Redis
    if_redis_is_out_of_reach: str = ADMIT_VMS  # the remedy
    image_digest: str | None = None  # of the workers' image, where that is known
    arm_image_digests: dict[str, str | None] = msgspec.field(
        default_factory=dict
    )  # by machine type
    # What the dispatcher's own VM adds to the bill.
    overhead_per_hour: float = 0.0
    # Gives the latest advice on Spot VMs. It returns at once, and never fails.
    advice: Callable[[], AdviceByPlace] = dict
    planner: Planner | None = None  # in place of the one that weighs boots against work
    notes: Callable[[], Mapping[str, str]] = dict  # for the status, each under a key of its own
    # With `hosts`: those that could take a task soon, and how to stop using one, for a reason.
    usable_hosts: Callable[[], Set[str]] = frozenset
    set_aside: Callable[[str, str], None] = lambda host, reason: None
