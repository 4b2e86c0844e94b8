"""`stop`, `pause`, `resume`, `pin` and `remeasure`."""

from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import tell
from dispatcher.cli.parameters import File, Name, Overrides, cpu_set, load

_MOST_NAMED = 30


def add_commands(app: typer.Typer) -> None:
    app.command(epilog="Example: dispatcher stop compressors --project my-project")(stop)
    app.command(epilog="Example: dispatcher pause compressors")(pause)
    app.command(epilog="Example: dispatcher resume compressors")(resume)
    app.command(epilog="Example: dispatcher pin compressors --cpus 2-3")(pin)
    app.command(epilog="Example: dispatcher remeasure fuzzers experiment.yaml")(remeasure)


def stop(
    name: Name,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Its file, which names the project.")
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="P", help="Its cloud project.")] = None,
) -> None:
    """Remove all that a run has running, and keep its results."""
    from dispatcher.run.stop import stop

    removed = stop(name, file, project)
    # The VMs come first, and may be thousands.
    if len(removed) > _MOST_NAMED:
        tell(f"Removed {len(removed) - _MOST_NAMED:,} resources, and these:")
    for resource in removed[-_MOST_NAMED:]:
        tell(f"Removed {resource}")
    tell(f"Nothing of {name} is left running.")


def pause(name: Name) -> None:
    """Freeze every trial, and start none."""
    from dispatcher import Run
    from dispatcher.fleets.choose import backend_for
    from dispatcher.store import registry
    from dispatcher.store.manifest import read_manifest

    Run(name).pause()
    tell(f"{name} is paused.")
    experiment = read_manifest(registry.locate(name).open()).experiment
    if warning := backend_for(experiment).pause_warning:
        tell(warning)


def resume(name: Name) -> None:
    """Let a paused run go on."""
    from dispatcher import Run

    Run(name).resume()
    tell(f"{name} is running.")


def pin(
    name: Name, cpus: Annotated[str, typer.Option(metavar="2-3", help="The CPUs to move to.")]
) -> None:
    """Move a live run, with its running trials, to other CPUs."""
    from dispatcher import Run

    Run(name).pin(cpu_set(cpus))
    tell(f"{name} is on CPUs {cpus}.")


def remeasure(name: Name, file: File, overrides: Overrides = None) -> None:
    """Apply the file's `measure` to stored snapshots and outputs. No trial runs."""
    from dispatcher.run.remeasure import remeasure
    from dispatcher.store import registry
    from dispatcher.wording import counted

    entry = registry.locate(name)
    number = remeasure(entry, load(file, entry.name, overrides, "local").experiment)
    tell(f"Measured {counted(number, 'trial')} again.")
