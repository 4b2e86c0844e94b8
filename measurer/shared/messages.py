"""What workers and the dispatcher tell each other.

Any message may be lost, late or doubled, so each carries its sender's whole state and a number.
`worker_state.py` is the worker's side.

Only events are history: a worker numbers them from 0, and sends them again until they are
acknowledged, which happens once the ledger has them.
"""

from typing import Literal

from msgspec import Struct

from measurer.shared.recipe import PROTOCOL
from measurer.shared.results import Host, Outcome, Row
from measurer.shared.tasks import Checkpoint

# The key of one RQ queue. A worker serves one lane, and does not know what it is for.
Lane = str

LossCause = Literal["preempted", "crashed", "silent", "stopped"]
# The detail of a loss to a signal. Only the loop knows whether the signal was its own doing.
TOLD_TO_STOP = "the worker was told to stop"


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    task: str
    attempt: str  # `<number>-<token>`, chosen by the worker and never used twice


class Started(_Event, frozen=True, kw_only=True, tag="started"):
    """Sent before the attempt's first process exists, so a crash is blamed on the right task."""

    number: int
    at: float
    restore: Checkpoint | None = None
    launch: str | None = None  # of the worker's last orders; another may be the one to hear this
    trials: tuple[str, ...] = ()  # of a block, in their order


class Captured(_Event, frozen=True, kw_only=True, tag="captured"):
    """A snapshot is in the filestore."""

    index: int  # within the trial, from 0; after a restore, from `Checkpoint.snapshots`
    time_s: float
    archive: str | None = None  # None when no file was new


class Checkpointed(_Event, frozen=True, kw_only=True, tag="checkpointed"):
    checkpoint: Checkpoint


class Spawned(_Event, frozen=True, kw_only=True, tag="spawned"):
    child: str
    params: dict[str, str]


class Ended(_Event, frozen=True, kw_only=True, tag="ended"):
    """The attempt's processes are gone, and its files are in the filestore."""

    outcome: Outcome


class Abandoned(_Event, frozen=True, kw_only=True, tag="abandoned"):
    """The attempt was cut short by something other than its own command."""

    cause: LossCause
    detail: str = ""
    damaged_build: str | None = None  # an archive that has to be made again
    damaged_checkpoint: bool = False  # the one that it was to start from
    outlasted_s: float = 0.0  # how long it had run, if the time limit of a Slurm job ended it
    never_fits: bool = False  # it had a whole Slurm job, so another attempt would end the same way


Event = Started | Captured | Checkpointed | Spawned | Ended | Abandoned


class Running(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task: str
    attempt: str
    elapsed_s: float = 0.0  # trial time, without pauses
    waiting: bool = False  # frozen in `wait`, holding no cores
    needs_rows: tuple[str, ...] = ()  # children whose rows have not arrived
    width: int = 1  # its task's


class CoreHolder(Struct, frozen=True, kw_only=True):
    """A process that has the cores for which a worker waits. One that does not answer has a pid."""

    pid: int
    experiment: str | None = None
    filestore: str | None = None
    is_orphan: bool = False  # no dispatcher is in touch with it


class Heartbeat(Struct, frozen=True, kw_only=True):
    """A worker's state at one instant, and events up to that instant.

    `events` ends with the last event so far: `first_event + len(events)` is the number that the
    next one will get. An attempt is in `running` from its `Started` to its `Ended` or `Abandoned`.
    """

    protocol: int = PROTOCOL
    worker: str  # new at every start, since instance names come back
    host: Host  # `host.name` is the name that the fleet gave this instance
    sequence: int
    slots: int  # how many of the narrowest tasks it can run at once
    obeyed: tuple[int, int] = (0, 0)  # the `stamp` of the last orders that are fully in force
    cpus: tuple[int, ...] | None = None  # those in force, once orders have named any
    paused: bool = False  # by orders, or by `measure-worker pause`
    leaving: bool = False  # it is shutting down, and takes nothing more
    jobs: tuple[str, ...] = ()  # RQ jobs with tasks that it still means to start
    running: tuple[Running, ...] = ()
    cores_held_by: tuple[CoreHolder, ...] = ()  # if it has none, and has waited a while
    acknowledged: int = 0  # it has forgotten the events below this number
    first_event: int = 0
    events: tuple[Event, ...] = ()


class Orders(Struct, frozen=True, kw_only=True):
    """All that the dispatcher wants of one worker. A worker takes no job before its first."""

    protocol: int = PROTOCOL
    stamp: tuple[int, int]  # the dispatcher's term, and a count; lower stamps are ignored
    launch: str | None = None
    acknowledged: int = 0  # the ledger has dealt with every event below this number
    resend: bool = False  # there is a gap: send every unacknowledged event again
    paused: bool = False
    drain: bool = False  # start nothing more; later orders may lift it
    cpus: tuple[int, ...] | None = None  # None: all that the worker was started with
    dismissal: str | None = None  # why it will never be given work
    revoked: tuple[str, ...] = ()  # attempts to kill
    rows: tuple[Row, ...] = ()  # of children that were asked for and have ended
