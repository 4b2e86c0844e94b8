"""Works out how to run one stored trial again, and hands this process to the worker's code."""

import contextlib
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from dispatcher.config import Experiment, load_experiment, size_of, written_secrets
from dispatcher.config.families import architecture_here, architecture_of
from dispatcher.config.secret_values import from_shell, named_in
from dispatcher.errors import UsageError
from dispatcher.fleets.local.fleet import slots_here
from dispatcher.loop.tasks.groups import narrowed
from dispatcher.loop.tasks.kinds import Kind, kind_of
from dispatcher.loop.tasks.tasks import Tasks
from dispatcher.revisions.tags import tags_in
from dispatcher.store.ledger.reader import read_results
from dispatcher.store.ledger.records import Grouped, Result
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.ledger.state import LedgerState
from dispatcher.store.manifest import Manifest, read_manifest
from dispatcher.store.place import ComputeEngine, place_of
from dispatcher.store.recipe import recipe_of
from dispatcher.store.registry import RunEntry
from dispatcher.wording import counted, listed
from measurer.shared.replays import Replay
from measurer.shared.secrets.placeholders import PREFIX
from measurer.shared.tasks import TaskSettings, TrialTask


def plan_replay(entry: RunEntry, trial: str, tell: Callable[[str], None], *, shell: bool) -> Replay:
    """It only reads, so the run may be live."""
    store, state = entry.open(), LedgerState()
    manifest, listing = read_manifest(store), Listing.of(store)
    groups: dict[str, tuple[str, ...]] = {}  # of a suite, by how the ids of their trials end
    layouts: dict[str, int] = {}
    for record in listing.records():
        state.apply(record)
        if isinstance(record, Result) and record.row.layout:
            layouts[record.row.trial] = record.row.layout
        if isinstance(record, Grouped):
            groups[record.task.rpartition("-")[2]] = record.benchmarks
    tasks, trial = Tasks(manifest, state), _find(entry.name, trial, state)
    _check_builds(entry.name, trial, tasks, state)
    check_secrets(manifest)
    task = replace(tasks.trials.describe(trial, 1), restore=None, width=1)
    if trial in layouts:
        task = tasks.layouts.in_layout(task, layouts[trial])
    if groups:
        task = narrowed(task, groups[trial.rpartition("-")[2]], manifest.experiment)
    recipe = recipe_of(manifest)
    if isinstance(place_of(manifest.experiment), ComputeEngine) and not manifest.emulated:
        _check_architecture(manifest.experiment, task)
        tell("It ran in the workers' image. Here it has this machine's programs and libraries.")
    if (cores := recipe.with_settings(task.settings).cores) > (here := slots_here(1)):
        tell(f"warning: it had {cores} cores, and gets the {counted(here, 'core')} here")
        task = replace(task, settings=replace(task.settings or TaskSettings(), cores=here))
    rows = (result.row for result in read_results(store, listing)) if state.children else ()
    children = {row.trial: row for row in rows if row.parent == trial}
    return Replay(
        filestore=store.url, recipe=recipe, task=task, children=children, opens_shell=shell
    )


def become_worker(replay: Replay) -> NoReturn:
    """The terminal, its signals and the exit status are then the worker's own."""
    with tempfile.TemporaryFile() as file:
        file.write(msgspec.json.encode(replay))
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        arguments = ["-P", "-m", "measurer", "replay", str(file.fileno())]
        environment = os.environ | written_secrets.values_of(replay.recipe.secrets)
        os.execve(sys.executable, [sys.executable, *arguments], environment)


def _find(name: str, start: str, state: LedgerState) -> str:
    in_blocks = (trial for began in state.running.values() for trial in began.trials)
    tried = {*state.done, *state.failed, *state.histories, *in_blocks}
    near = sorted(
        t for t in tried if t.startswith(start) and kind_of(t) in (Kind.TRIAL, Kind.CHILD)
    )
    if start in near or len(near) == 1:
        return start if start in near else near[0]
    if near:
        raise UsageError(f"{start!r} starts several trials' ids\n  -> give one of {listed(near)}")
    raise UsageError(
        f"{name} has started no trial {start!r}\n"
        "  -> `dispatcher results` and `dispatcher logs` give the ids"
    )


def _check_builds(name: str, trial: str, tasks: Tasks, state: LedgerState) -> None:
    needs = tasks.trials.needs(trial)
    if broken := tasks.builds.failure(needs):
        raise UsageError(
            f"{trial} has nothing to run: {broken.outcome.failure}\n"
            f"  -> `dispatcher logs {shlex.quote(name)} {broken.task}` shows why"
        )
    if missing := [tasks.catalog.builds[need].title for need in needs if need not in state.built]:
        raise UsageError(f"{trial} waits for {listed(missing)}\n  -> let the run make that first")


def check_secrets(manifest: Manifest) -> None:
    """A replay notifies nobody, so it can do without the hook."""
    experiment = manifest.experiment
    if manifest.arguments and any(name.startswith(PREFIX) for name in experiment.secrets):
        with contextlib.suppress(UsageError):  # reading the file again finds its values
            load_experiment(
                manifest.arguments[0], name=experiment.experiment, target="local", tags_in=tags_in
            )
    hook = named_in(experiment.notify or "")
    needed = tuple(name for name in experiment.secrets if name not in hook)
    from_shell(replace(experiment, secrets=needed, notify=None))


def _check_architecture(experiment: Experiment, task: TrialTask) -> None:
    for machine_type in size_of(experiment, task.params).machine_types if task.builds else ():
        if architecture_of(machine_type) != architecture_here():
            raise UsageError(
                f"its builds were made for {machine_type}, and do not run on this "
                f"{architecture_here()} machine\n  -> replay it on a machine like that one"
            )
