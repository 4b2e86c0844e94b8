"""Which cloud resources belong to which experiment.

Names are for people and for narrowing a listing. Only the id in a label or a mark proves
ownership. Both must stay the same in every release, so that any release can stop any run.
"""

import hashlib
import re
from dataclasses import dataclass

import msgspec

from measurer.shared.messages import Lane

MARK_VERSION = 1
MARK_KEY = "measure-dispatcher"
ID_LABEL = "measure-dispatcher-id"
NAME_PREFIX = "md-"


@dataclass(frozen=True)
class Owner:
    """An experiment or a schedule. All follows from its name, so `stop` needs nothing else."""

    name: str
    is_schedule: bool = False

    @property
    def id(self) -> str:
        kind = b"schedule" if self.is_schedule else b"experiment"
        text = self.name.encode(errors="surrogatepass")
        return hashlib.blake2b(text, digest_size=8, person=kind).hexdigest()

    @property
    def stem(self) -> str:
        """At most 40 characters that start the name of each of its resources."""
        readable = "-".join(re.findall("[a-z0-9]+", self.name.lower()))[:20].rstrip("-")
        return f"{NAME_PREFIX}{readable or 'x'}-{self.id}"

    @property
    def labels(self) -> dict[str, str]:
        return {ID_LABEL: self.id}

    @property
    def dispatcher_vm(self) -> str:
        return f"{self.stem}-dispatcher"


class VmSpec(msgspec.Struct, frozen=True, kw_only=True):
    """What the VMs of one group have in common, besides their zone."""

    machine_type: str
    lane: Lane
    spot: bool
    slots: int


class Mark(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Kept as JSON in a resource's description. Later versions may add fields, and no more."""

    version: int = msgspec.field(name=MARK_KEY)
    id: str
    name: str
    is_schedule: bool = False
    filestore: str | None = None
    deadline_at: float | None = None
    launch: str | None = None
    spec: VmSpec | None = msgspec.field(default=None, name="flavour")

    @property
    def owner(self) -> Owner:
        return Owner(self.name, self.is_schedule)

    @property
    def is_newer(self) -> bool:
        """Such a mark is still read, so that any release can stop any run."""
        return self.version > MARK_VERSION

    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    def short_text(self) -> str:
        """For Cloud Scheduler, whose 500 characters a filestore's URL could fill."""
        return msgspec.structs.replace(self, filestore=None, launch=None, spec=None).text()


def mark_for(
    owner: Owner, filestore: str, deadline_at: float | None = None, launch: str | None = None
) -> Mark:
    return Mark(
        version=MARK_VERSION,
        id=owner.id,
        name=owner.name,
        is_schedule=owner.is_schedule,
        filestore=filestore,
        deadline_at=deadline_at,
        launch=launch,
    )


def read_mark(description: str | None) -> Mark | None:
    """None if the resource is not one of ours."""
    try:
        mark = msgspec.json.decode(description or "", type=Mark)
    except msgspec.DecodeError:
        return None
    return mark if mark.id == mark.owner.id else None
