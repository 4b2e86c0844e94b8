"""The Python interface. `dispatcher/__init__.py` names what is public."""

import os
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self

import msgspec

from dispatcher.config import Target, load_experiment
from dispatcher.config.written_secrets import hidden_in_bytes
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.choose import backend_for, backend_of
from dispatcher.revisions.tags import tags_in
from dispatcher.run.complete import complete
from dispatcher.run.detach import detach
from dispatcher.run.signals import stop_on_signals
from dispatcher.run.start import Launch, Options
from dispatcher.run.start import start as start_launch
from dispatcher.run.status_reader import StatusReader
from dispatcher.run.stop import stop as stop_run
from dispatcher.store import control, registry
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.manifest import find_manifest, read_manifest
from measurer.shared.cpu_lists import format_cpus

StrPath = str | os.PathLike[str]
Config = StrPath | Mapping[str, Any]  # a file, or its keys


class Worker(Protocol):
    """What `worker: module:Class` names. It needs no base class, and gets no arguments."""

    def run(self, params: dict[str, str]) -> dict[str, Any]:
        """Run one trial, given its axes and `env`, and return its metrics."""


class Run:
    """A handle on an experiment, by its name. Leaving a `with` block stops what still runs."""

    def __init__(self, name: str) -> None:
        self._entry = registry.locate(name)
        self._status_reader = StatusReader(self._entry)
        self._store, self._backend = self._status_reader.store, backend_of(self._entry)
        self._poll_s = self._backend.pace.control_s / 2

    @property
    def name(self) -> str:
        return self._entry.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def status(self) -> dict[str, Any]:
        """What `dispatcher status --json` prints."""
        return _plain(self._status_reader.status())

    def results(self) -> list[dict[str, Any]]:
        """The rows that `dispatcher results` prints, also in mid-run."""
        find_manifest(self._store)  # it tells which values to mask
        return [_plain(result.row) for result in read_results(self._store)]

    def report(self) -> dict[str, Any]:
        """What `dispatcher report --json` prints, also in mid-run."""
        from dispatcher.analysis.result import analyse
        from dispatcher.reporting.json_report import analysis_json
        from dispatcher.reporting.stored.loading import load_run_data

        state = self._status_reader.status().state
        data = load_run_data(read_manifest(self._store), self._store, state)
        return _plain(analysis_json(analyse(data)))

    def wait(self, timeout: float | None = None) -> dict[str, Any]:
        """Return the last status, or raise `TimeoutError` after `timeout` seconds."""
        began, folder = time.monotonic(), self._backend.folder
        while folder.is_locked() or not self._status_reader.status().has_ended:
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"{self.name} is still running after {timeout} s")
            time.sleep(self._poll_s)
        return self.status()

    def pause(self) -> None:
        """Return once every process of every trial is stopped."""
        self._ask("pause", paused=True)

    def resume(self) -> None:
        self._ask("resume", paused=False)

    def pin(self, cpus: Iterable[int]) -> None:
        """Move the run to these CPUs of each of its machines."""
        chosen = frozenset(cpus)
        experiment = read_manifest(self._store).experiment
        if not chosen:
            raise UsageError("pin needs at least one CPU")
        backend_for(experiment).check(experiment, chosen)
        self._ask("pin", cpus=tuple(sorted(chosen)))
        for instance in self._status_reader.status().instances:
            if instance.cpus and not chosen.issuperset(instance.cpus):
                self._ask("pin", cpus=instance.cpus)  # or the next worker would try too
                raise UsageError(
                    f"{self.name} stays on CPUs {format_cpus(instance.cpus)}: no trial fits on "
                    f"those of {format_cpus(chosen)} that its worker may use\n"
                    "  -> choose among the CPUs that `dispatcher run` was allowed, as by taskset"
                )

    def stop(self) -> None:
        stop_run(self._entry.filestore)

    def _ask(
        self, verb: str, paused: bool | None = None, cpus: tuple[int, ...] | None = None
    ) -> None:
        status = self._status_reader.status()
        if status.has_ended:
            remedy = "\n  -> `dispatcher run FILE` continues it" * (status.state != "finished")
            raise UsageError(f"cannot {verb} {self.name}: it is {status.state}{remedy}")
        asked = control.request(self._store, paused=paused, cpus=cpus)
        # Workers obey, or are given up as silent, so this ends while the loop lives.
        while not status.has_ended and status.control != asked.token:
            time.sleep(self._poll_s)
            status = self._status_reader.status()
            latest = control.read_control(self._store)
            if (latest.paused, latest.cpus) != (asked.paused, asked.cpus):
                raise DispatcherError(f"another command changed {self.name} in the meantime")
            asked = latest


def start(
    config_path: Config,
    *,
    name: str | None = None,
    overrides: Sequence[str] = (),
    target: Target = "file",
    cpus: Iterable[int] | None = None,
    here: bool = False,
    restart: bool = False,
    retry_failed: bool = False,
) -> Run:
    """Start or continue an experiment in the background, as `dispatcher run --detach` does."""
    options = Options(here=here, restart=restart, retry_failed=retry_failed)
    launch = _start(config_path, name, overrides, target, cpus, options)
    detach(launch)
    return Run(launch.backend.entry.name)


def schedule_loop(
    config_path: Config,
    *,
    name: str | None = None,
    overrides: Sequence[str] = (),
    target: Target = "file",
    cpus: Iterable[int] | None = None,
    restart: bool = False,
    retry_failed: bool = False,
) -> dict[str, Any]:
    """Run an experiment's loop in this process until it ends, and return its last status."""
    options = Options(here=True, restart=restart, retry_failed=retry_failed)
    launch = _start(config_path, name, overrides, target, cpus, options)
    with stop_on_signals() as stop:
        return _plain(complete(launch, stop))


def stop_experiment(
    name: str, config_path: StrPath | None = None, *, project: str | None = None
) -> None:
    """Remove all that it has running, or raise `DispatcherError` naming what is left."""
    stop_run(name, config_path, project)


def _start(
    config_path: Config,
    name: str | None,
    overrides: Sequence[str],
    target: Target,
    cpus: Iterable[int] | None,
    options: Options,
) -> Launch:
    loaded = load_experiment(
        config_path, name=name, overrides=overrides, target=target, tags_in=tags_in
    )
    chosen = None if cpus is None else frozenset(cpus)
    options = msgspec.structs.replace(options, emulate=target == "emulate", cpus=chosen)
    remarks = list(loaded.warnings)
    launch = start_launch(loaded, options, remarks.append)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    return launch


def _plain(value: object) -> dict[str, Any]:
    return msgspec.json.decode(hidden_in_bytes(msgspec.json.encode(value)), type=dict[str, Any])
