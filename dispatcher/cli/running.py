"""`run` and `plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.output import emit, show, span, tell
from dispatcher.cli.parameters import File, Json, NewName, Overrides, cpu_set, load
from dispatcher.errors import UsageError

if TYPE_CHECKING:
    from dispatcher.run.start import Launch


def add_commands(app: typer.Typer) -> None:
    app.command(epilog="Example: dispatcher run experiment.yaml --set trials=20")(run)
    app.command(epilog="Example: dispatcher plan experiment.yaml --set expected_duration=5m")(plan)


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
    from dispatcher.run.start import Options, begin

    if local and emulate:
        raise UsageError("--local and --emulate exclude each other")
    options = Options(
        emulate=emulate,
        here=here,
        restart=restart,
        retry_failed=retry_failed,
        cpus=None if cpus is None else cpu_set(cpus),
        profile=profile,
    )
    loaded = load(file, name, overrides, "local" if local else "emulate" if emulate else "file")
    launch = begin(loaded, options, tell)
    _announce(launch)
    if detach:
        _detach(launch)
    else:
        raise typer.Exit(_attend(launch))


def plan(file: File, name: NewName = None, overrides: Overrides = None, json: Json = False) -> None:
    """Check a file and show what it would run. Nothing runs, and no network is used."""
    import msgspec

    from dispatcher.cli.preview import describe, preview

    found = preview(load(file, name, overrides).experiment)
    if json:
        emit([msgspec.json.encode(found), b"\n"])
    else:
        show(describe(found))


def _announce(launch: "Launch") -> None:
    from dispatcher.cli.preview import whereabouts
    from dispatcher.config import Cells
    from dispatcher.reporting.wording import counted

    experiment = launch.manifest.experiment
    trials = counted(len(Cells(experiment)) * experiment.trials, "trial")
    tell(f"{experiment.experiment}: {trials} {whereabouts(experiment, launch.manifest.emulated)}")
    if launch.is_running:
        tell("It is running already.")
    elif experiment.deadline is not None:
        budget = f", budget ${experiment.budget_usd:g}" if experiment.budget_usd else ""
        tell(f"The deadline is in {span(experiment.deadline)}{budget}.")


def _detach(launch: "Launch") -> None:
    import shlex

    from dispatcher.run.detach import detach

    detach(launch)
    tell(f"Detached. Follow it with `dispatcher status {shlex.quote(launch.entry.name)} --watch`.")


def _attend(launch: "Launch") -> int:
    from dispatcher.cli.progress import progress
    from dispatcher.run.signals import stop_on_signals
    from dispatcher.run.start import see_through

    def announce_stop() -> None:
        tell("Stopping: removing the workers, and keeping the results.")

    # A run on a dispatcher VM outlives a closed terminal, or a laptop that shuts down.
    on_a_vm = not launch.needs_a_process_here
    with stop_on_signals(announce_stop, only_ctrl_c=on_a_vm) as stop, progress() as on_status:
        status = see_through(launch, stop, on_status)

    from dispatcher.cli.summary import summarise

    summarise(launch.manifest, launch.entry.open(), status)
    assert status.exit_status is not None
    return status.exit_status
