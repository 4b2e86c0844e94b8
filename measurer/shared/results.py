"""What an attempt yields, and the row that a trial's attempts add up to."""

from typing import Any, Literal

from msgspec import Struct

from measurer.shared.causes import AsBuilt, Cause

Metrics = dict[str, Any]

# Longer logs, and those that are not UTF-8, are files in the attempt's folder.
INLINE_LOG_BYTES = 2048

MAX_HARNESS_BYTES = 256 * 2**20
# With `harness`, a benchmark with no numbers has text under `NAME error` or `NAME skipped`.
BENCHMARK_ERROR = "error"
BENCHMARK_SKIPPED = "skipped"
UNREADABLE = "its result could not be read"  # the message of an error that is not the benchmark's


class Host(Struct, frozen=True, kw_only=True):
    name: str
    zone: str | None = None
    machine_type: str | None = None
    cpu_model: str | None = None
    # What its worker gives every trial; see `provenance.py`.
    inputs_digest: str | None = None
    image_digest: str | None = None
    env_digest: str | None = None
    machine: str | None = None  # what rows call it, where a machine outlives its workers' names
    hostname: str | None = None
    kernel: str | None = None
    memory_bytes: int | None = None

    @property
    def in_rows(self) -> str:
        """A VM keeps its fleet's name. A local worker's name would be the same on any machine."""
        return self.machine or (None if self.machine_type else self.hostname) or self.name


class Outcome(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one attempt ended. What could not be measured is None."""

    failure: str | None = None  # one line; None means success
    cause: Cause | None = None
    exit_code: int | None = None
    wall_s: float | None = None
    paused_s: float | None = None
    cpu_s: float | None = None
    max_rss_bytes: int | None = None
    cpus: tuple[int, ...] | None = None
    cpu_wait_s: float | None = None
    killed_processes: int | None = None
    stdout_digest: str | None = None
    peak_memory_bytes: int | None = None
    frozen_s: float | None = None
    had_server: bool = False
    opened_working_copy: bool = False
    slot_s: float | None = None  # how long it kept its cores, but for a slot's first inputs
    metrics: Metrics = {}  # from a Python worker or an instrument
    measured: Metrics = {}  # from `measure` or `harness`
    sets: tuple[str, ...] = ()  # the files of the trial's sets so far; the metrics have the sizes
    unmatched: tuple[str, ...] = ()  # the patterns of `outputs` and `snapshot` that found nothing
    archive: str | None = None  # a build's product, or the STATE that a measurement left
    product_bytes: int | None = None  # of the files in $BUILD after a step
    changed_nothing: bool = False  # a step, in $BUILD
    # After a suite's last build step: its benchmarks in order, each with the program that has it.
    benchmarks: dict[str, str] = {}
    startup_s: float | None = None  # likewise: how long a process takes that runs no benchmark
    # After a step that records its links: the native programs that can be linked again, and not.
    relinked: tuple[str, ...] = ()
    as_built: tuple[str, ...] = ()
    why_as_built: dict[str, AsBuilt] = {}
    link_s: float | None = None  # how long one layout takes to make; in a trial, how long it took
    layout: int | None = None  # that a trial was asked to run
    stdout: str | None = ""  # None: see the file of that name
    stderr: str | None = ""
    trials: "dict[str, Outcome]" = {}  # of a block, by id and in the order in which they ran


class SnapshotRow(Struct, frozen=True, kw_only=True):
    time_s: float
    metrics: Metrics | None  # None when it was not measured
    error: str | None = None


class Row(Struct, frozen=True, kw_only=True):
    """One ended trial, as `dispatcher results` prints it."""

    trial: str
    params: dict[str, str]
    repetition: int
    state: Literal["done", "failed"]
    reason: str | None = None
    exit_code: int | None = None
    attempts: int = 0
    lost_attempts: int = 0
    wall_s: float | None = None
    paused_s: float | None = None
    cpu_s: float | None = None
    max_rss_bytes: int | None = None
    cpus: tuple[int, ...] | None = None
    host: str | None = None
    zone: str | None = None
    machine_type: str | None = None
    cpu_model: str | None = None
    parent: str | None = None
    metrics: Metrics = {}
    snapshots: tuple[SnapshotRow, ...] = ()
    seed: int | None = None
    started_at: float | None = None  # of its last attempt, in Unix time
    restored: bool = False  # its last attempt went on from a checkpoint
    emulated: bool = False
    folder: str | None = None  # of its last attempt, in the filestore
    retried_failures: int | None = None  # its own failed attempts, before the one that counts
    launch: str | None = None  # the `dispatcher run` in which its last attempt started
    inputs_digest: str | None = None
    image_digest: str | None = None
    env_digest: str | None = None
    cpu_wait_s: float | None = None  # for how long it was ready to run, and its core was taken
    killed_processes: int | None = None  # that still ran when its command had ended
    cost_usd: float | None = None  # the price of its slots for `wall_s`, where one is known
    cause: Cause | None = None  # of a failure, which `reason` puts in words
    stdout_digest: str | None = None  # of the command's whole output, if `agree` names it
    peak_memory_bytes: int | None = None  # of the whole tree, with shared pages counted once
    frozen_s: float | None = None  # for snapshots and checkpoints
    had_server: bool = False  # `setup` left processes running, which are not measured
    opened_working_copy: bool = False  # one of `Recipe.working_files` was opened while it ran
    benchmarks: tuple[str, ...] | None = None  # of a suite under `trials: auto`: its block's group
    layout: int | None = None  # of its variant's programs; None if they ran as they were built
    sets: tuple[str, ...] = ()  # the files that hold the names in its sets; see `sets.py`
    kernel: str | None = None
    host_memory_bytes: int | None = None
