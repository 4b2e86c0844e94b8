"""The work that travels in RQ jobs. Every path is relative to the experiment's filestore."""

import hashlib
import json
from collections.abc import Mapping

from msgspec import Struct

MAX_DEPTH = 8
MAX_CHILDREN = 10_000


class Checkpoint(Struct, frozen=True, kw_only=True):
    """A saved state of a trial, with the clocks that its next attempt goes on from."""

    archive: str
    time_s: float
    snapshots: int  # how many of the trial's snapshots came before it
    cpu_s: float | None = None
    paused_s: float = 0.0
    max_rss_bytes: int | None = None
    peak_memory_bytes: int | None = None
    frozen_s: float = 0.0


class TaskSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a task's cell has in place of the recipe's. `env` adds to the recipe's."""

    env: dict[str, str] = {}
    command: str | tuple[str, ...] | None = None
    timeout_s: float | None = None
    cpu_timeout_s: float | None = None
    cores: int | None = None
    memory_bytes: int | None = None
    source: str | None = None  # the archive of a build step's checkout


class _Task(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    id: str
    number: int  # of the attempt that is asked for, from 1
    params: dict[str, str]
    builds: tuple[str, ...] = ()  # archives that make up BUILD, later ones over earlier ones
    settings: TaskSettings | None = None
    width: int = 1  # how many of its lane's slots it takes
    expected_s: float = 0.0  # how long it is likely to take; 0 if that is short or unknown


class TrialTask(_Task, frozen=True, kw_only=True, tag="trial"):
    repetition: int
    seed: int
    depth: int = 0  # how many ancestors it has
    restore: Checkpoint | None = None
    # The next task of its job is of the same block, and waits for these cores however long.
    keeps_job: bool = False
    benchmarks: tuple[str, ...] | None = None  # of a suite: those to run, which may be none
    layout: int | None = None  # None: its programs run as they were built
    layout_seed: int | None = None  # decides where that layout puts their code


class BlockTask(_Task, frozen=True, kw_only=True, tag="block"):
    """Trials that run in this order, back to back on the same cores, as one attempt.

    Each has the folder of its own id and that attempt. One that fails does not stop the others.
    """

    trials: tuple[TrialTask, ...]


class BuildTask(_Task, frozen=True, kw_only=True, tag="build"):
    step: int  # an index into `Recipe.build`
    earlier: "tuple[BuildTask, ...]" = ()  # that made `builds`, in case they have to run again
    gives_revision: bool = False  # trials get their revision only by what is in $BUILD after it
    lists: bool = False  # it is the last step of a suite, so its outcome has the benchmarks
    records_links: bool = False  # trials may ask for its programs in other layouts


class MeasureTask(_Task, frozen=True, kw_only=True, tag="measure"):
    """Run `measure` on one stored snapshot or, without `Recipe.snapshot`, on stored outputs."""

    trial: str
    repetition: int
    seed: int
    snapshot: str | None = None  # None when no file was new
    time_s: float | None = None  # of the snapshot
    state: str | None = None  # what the measurement of the snapshot before left in STATE
    sets: tuple[str, ...] = ()  # the files of the trial's sets after that measurement
    outputs: str | None = None  # a folder


Task = TrialTask | BlockTask | BuildTask | MeasureTask


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def digest_of(value: object) -> str:
    """Sixteen hex digits that stand for a JSON value, the same in every release."""
    return hashlib.blake2b(_CANONICAL.encode(value).encode(), digest_size=8).hexdigest()


def child_id(parent: str, params: Mapping[str, str], occurrence: int) -> str:
    """Name a child by what was asked for, so that a retried parent finds the same one."""
    return f"child-{digest_of([parent, dict(params), occurrence])}"


def attempt_folder(task: str, attempt: str) -> str:
    """Where an attempt keeps `stdout`, `stderr`, `outputs/` and its archives."""
    return f"attempts/{task}/{attempt}"
