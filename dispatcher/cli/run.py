"""`run`."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.output import span, tell
from dispatcher.cli.parameters import File, NewName, Overrides, cpu_set, load
from dispatcher.errors import UsageError
from dispatcher.wording import between

if TYPE_CHECKING:
    from dispatcher.run.start import Launch


def run(
    file: File,
    name: NewName = None,
    overrides: Overrides = None,
    local: Annotated[bool, typer.Option("--local", help="Run a cloud file here.")] = False,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Take the cloud path, against an emulator.")
    ] = False,
    cpus: Annotated[str | None, typer.Option(metavar="0-3", help="Use only these CPUs.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it has started.")] = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run a cloud loop on this machine, not on a VM.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Move earlier results aside and start again.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run the failed trials again.")
    ] = False,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a cProfile of the loop.")
    ] = None,
) -> None:
    """Run an experiment, or continue it."""
    from dispatcher.run.start import Options, start

    if local and emulate:
        raise UsageError("--local and --emulate exclude each other")
    options = Options(
        emulate=emulate,
        here=here,
        restart=restart,
        retry_failed=retry_failed,
        cpus=None if cpus is None else cpu_set(cpus),
        profile=None if profile is None else str(profile),
    )
    loaded = load(file, name, overrides, "local" if local else "emulate" if emulate else "file")
    launch = start(loaded, options, tell)
    _announce(launch)
    if detach:
        _detach(launch)
    else:
        sys.exit(_attend(launch))


def _announce(launch: "Launch") -> None:
    from dispatcher.config import Cells
    from dispatcher.statistics.rules import least_repetitions, pairs_needed

    experiment = launch.manifest.experiment
    cells = Cells(experiment)
    least, most = least_repetitions(experiment, cells), experiment.most_trials
    trials = between(len(cells) * least, len(cells) * most, "trial")
    where = launch.backend.describe(experiment, emulated=launch.manifest.emulated)
    tell(f"{experiment.experiment}: {trials} {where}")
    if experiment.is_auto and most < (needed := pairs_needed(experiment, cells)):
        tell(f"warning: no verdict is possible unless max_trials is at least {needed}")
    if launch.is_running:
        tell("It is running already.")
    elif experiment.deadline is not None:
        budget = f", budget ${experiment.budget_usd:g}" if experiment.budget_usd else ""
        tell(f"The deadline is in {span(experiment.deadline)}{budget}.")


def _detach(launch: "Launch") -> None:
    from dispatcher.run.detach import detach

    detach(launch)
    name = shlex.quote(launch.backend.entry.name)
    tell(f"Detached. Follow it with `dispatcher status {name} --watch`.")


def _attend(launch: "Launch") -> int:
    from dispatcher.cli.progress import progress
    from dispatcher.run.complete import complete
    from dispatcher.run.signals import stop_on_signals

    announce = partial(tell, "Stopping: removing the workers, and keeping the results.")
    # A loop elsewhere outlives a closed terminal, or a laptop that shuts down.
    signals = stop_on_signals(announce, only_ctrl_c=not launch.backend.needs_this_machine)
    with signals as stop, progress(launch.backend) as on_status:
        status = complete(launch, stop, on_status)

    from dispatcher.cli.summary import summarise

    summarise(launch.manifest, launch.backend.entry.open(), status)
    assert status.exit_status is not None
    return status.exit_status
