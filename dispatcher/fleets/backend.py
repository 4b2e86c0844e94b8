"""All that differs between the kinds of place in which an experiment can run."""

import abc
import contextlib
import logging
from collections.abc import Iterator
from typing import Literal, Protocol

import msgspec

from dispatcher.config import Experiment, LoadedExperiment
from dispatcher.config.secret_values import Secrets, in_shell
from dispatcher.fleets.pace import Pace
from dispatcher.fleets.site import Site
from dispatcher.planning.pools import Pool
from dispatcher.store.manifest import Manifest
from dispatcher.store.registry import RunEntry
from dispatcher.store.run_folder import RunFolder
from dispatcher.store.status import Status
from measurer.shared.stored.filestore import Filestore


def tell_of_wait(text: str) -> None:
    """Why a removal takes long. Unless the caller has set up logging, it goes to stderr."""
    logging.getLogger("dispatcher").warning(text)


class Capacity(msgspec.Struct, frozen=True):
    pools: tuple[Pool, ...]
    max_instances: int
    overhead_per_hour: float = 0.0


class Removal(msgspec.Struct, frozen=True):
    removed: tuple[str, ...]
    left: tuple[str, ...]  # each with the reason; empty only if absence was confirmed


class Finding(msgspec.Struct, frozen=True):
    """A problem stops a run. A warning may slow or stop one. Unknown was not checked."""

    level: Literal["ok", "unknown", "warning", "problem"]
    text: str
    remedy: str = ""


class RemoteLoop(Protocol):
    """A loop on a machine of its own, which commands reach only through the filestore."""

    def start(self, manifest: Manifest, store: Filestore, *, redis_password: str | None) -> None:
        """Return once that machine exists."""

    def trouble(self, manifest: Manifest) -> str | None:
        """Why the run has no dispatcher; None while it has one, or if that cannot be learnt."""

    def overdue(self, manifest: Manifest, waited_s: float) -> str | None:
        """For a loop that has not begun after so long: why to give up, or None to wait on."""

    def await_departure(self, manifest: Manifest) -> tuple[str, ...]:
        """After a last status: wait until the machine has gone, and name whatever is left."""


class Backend(abc.ABC):
    """Where one experiment runs. Making one changes nothing, and uses no network."""

    pace: Pace
    runs_trials_here: bool
    pause_warning = ""
    is_emulated = False
    remote: RemoteLoop | None = None  # without one, the process that launches a run is its loop

    def __init__(self, entry: RunEntry) -> None:
        self.entry, self.folder = entry, RunFolder(entry.filestore)
        self.needs_this_machine = entry.has_process_here  # for its loop, or its emulator

    @abc.abstractmethod
    def check(self, experiment: Experiment, cpus: frozenset[int] | None) -> list[str]:
        """Refuse CPUs or machines on which a trial does not fit, and return warnings. Offline."""

    @abc.abstractmethod
    def check_name(self, experiment: Experiment) -> None:
        """Refuse a name under which another experiment has machines."""

    def check_ready(self, loaded: LoadedExperiment) -> list[str]:
        """Refuse a place in which workers are sure to fail, and return warnings."""
        return []

    @abc.abstractmethod
    def examine(self, experiment: Experiment, file: str) -> Iterator[tuple[str, Finding]]:
        """What `doctor` finds, each with the name of its check."""

    @abc.abstractmethod
    def capacity(self, experiment: Experiment) -> Capacity:
        """The pools that the experiment may use. Offline."""

    @abc.abstractmethod
    def describe(self, experiment: Experiment, *, emulated: bool = False) -> str:
        """What follows "runs", as in "runs on this machine"."""

    @abc.abstractmethod
    def describe_size(self, instances: int) -> str:
        """Such as "3 VMs", or "" if there is no fleet to speak of."""

    def notes_on_resuming(self, manifest: Manifest) -> list[str]:
        """What the user may not expect of a launch that is prepared. It changes nothing."""
        return []

    def secrets(self, experiment: Experiment) -> Secrets:
        """The values of `secrets`, for a loop in this process."""
        return in_shell(experiment)

    def connected(self) -> contextlib.AbstractContextManager["Backend"]:
        """The backend to open, for as long as a launch lasts."""
        return contextlib.nullcontext(self)

    @abc.abstractmethod
    def open(self, manifest: Manifest, store: Filestore, redis_password: str | None) -> Site:
        """Set up what a loop in this process needs, adopting what an earlier one left."""

    def find_filestore(self) -> str:
        """Where a running loop looks for requests, or "" if nothing says."""
        return self.entry.filestore

    @abc.abstractmethod
    def is_dispatcher_gone(self, status: Status | None) -> bool:
        """Whether `remove` need wait no longer for a loop that was asked to stop."""

    @abc.abstractmethod
    def leftovers(self) -> tuple[str, ...]:
        """What this run has running, and why there may be more. It changes nothing."""

    @abc.abstractmethod
    def remove(self) -> Removal:
        """Remove all that runs under the experiment's name. Safe to repeat."""
