"""What a worker reads from the filestore when it starts: what to run, and where Redis is."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from measurer.shared.stored.profiles import Profiling
from measurer.shared.tasks import TaskSettings

# Raised whenever `WorkerSetup`, a task, a heartbeat or an order changes in a way that the other
# side would misread. Both sides refuse any other number.
PROTOCOL = 3

WORKER_SETUP_PATH = "briefing.json"
REFUSALS_FOLDER = "refusals"
CUT_OFF_SUFFIX = ".no-redis.json"  # of a refusal whose worker keeps trying
FINAL_HEARTBEATS_FOLDER = "parting"

# Text runs in bash; a sequence runs with no shell.
Command = str | tuple[str, ...]
Harness = Literal[
    "google-benchmark", "pytest-benchmark", "go", "cargo", "jmh", "pyperf", "vitest", "catch2"
]
SuiteKind = Literal["go", "cargo", "pytest", "google-benchmark"]


class Recipe(Struct, frozen=True, kw_only=True):
    """How to run any task of one experiment."""

    experiment: str
    axes: tuple[str, ...] = ()
    command: Command | None = None
    worker: str | None = None
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()  # names
    # Commands run here as at a prompt: on every CPU, and with no variables of an experiment.
    # Only the output of one that fails is kept.
    folder: str | None = None
    inputs: str | None = None  # the filestore path of a tar archive
    outputs: tuple[str, ...] = ()
    build: tuple[Command, ...] = ()
    measure: Command | None = None
    harness: Harness | None = None
    suite: SuiteKind | None = None
    only: tuple[str, ...] = ()  # globs of the benchmarks that will be run
    measure_timeout_s: float | None = None  # None: follow `timeout_s`
    timeout_s: float | None = None
    cpu_timeout_s: float | None = None
    max_total_time_s: float | None = None
    snapshot: tuple[str, ...] = ()
    snapshot_period_s: float = 900.0
    snapshots_at_zero: bool = False  # one is taken before the command starts
    sets: tuple[str, ...] = ()  # the metrics whose values are lists of names
    checkpoint: tuple[str, ...] = ()
    warmup: int = 0
    setup: Command | None = None
    teardown: Command | None = None
    success_codes: tuple[int, ...] = (0,)
    stdout_salt: str | None = None  # set if the command's output is to be digested
    instrument: Literal["memcheck", "callgrind"] | None = None
    profiling: Profiling | None = None  # set for `dispatcher explain`
    profiler: Command | None = None  # likewise: a name or a command; None: the best that works
    cores: int = 1  # of the narrowest trial
    memory_bytes: int | None = None
    measures_memory: bool = False  # of the whole tree, even where it has no limit
    # In a local run: the paths in the user's working copy that differ between the revisions.
    working_files: tuple[str, ...] = ()
    machines_may_differ: bool = False  # so a build is shared only among those of one kind
    compares_time: bool = False  # so a trial that was paused runs again
    # Where trials differ: the narrowest and widest on each machine type, or on "" in a local run.
    cores_by_type: dict[str, tuple[int, int]] = {}

    def cores_on(self, machine_type: str | None) -> tuple[int, int]:
        """The cores of the narrowest and of the widest trial that such a machine is given."""
        widest = max((most for _, most in self.cores_by_type.values()), default=self.cores)
        return self.cores_by_type.get(machine_type or "", (self.cores, widest))

    def with_settings(self, settings: TaskSettings | None) -> "Recipe":
        if settings is None:
            return self
        return replace(
            self,
            env=self.env | settings.env,
            command=settings.command or self.command,
            timeout_s=settings.timeout_s or self.timeout_s,
            cpu_timeout_s=settings.cpu_timeout_s or self.cpu_timeout_s,
            cores=settings.cores or self.cores,
            memory_bytes=settings.memory_bytes or self.memory_bytes,
        )


class RedisAddress(Struct, frozen=True, kw_only=True):
    """Where Redis listens. It names the password's place, never the password."""

    url: str
    password_file: str | None = None
    password_secret: str | None = None  # projects/P/secrets/S/versions/V


class WorkerSetup(Struct, frozen=True, kw_only=True):
    """A worker reads this again whenever it loses Redis, so a dispatcher may come back anywhere."""

    protocol: int = PROTOCOL
    uid: str
    recipe: Recipe
    redis: RedisAddress
    heartbeat_s: float
    # With no work and no word from a dispatcher for this long, a worker exits with status 0.
    orphan_s: float
    salt: str = ""
    # Where a VM finds the values of `recipe.secrets`. A worker leaves when this changes.
    secrets_version: str | None = None
    publishes_secrets: bool = False  # in place of that, on a channel of Redis, which stores nothing
    image_digest: str | None = None
    arm_image_digests: dict[str, str | None] = {}  # by machine type, in place of that


class Refusal(Struct, frozen=True, kw_only=True):
    """Why a worker cannot serve this experiment, left at `refusals/<instance>.json`.

    Its fields never change, since it has to be understood across protocol versions.
    """

    protocol: int
    instance: str
    reason: str
