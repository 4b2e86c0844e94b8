"""`stop`, and the other commands that reach a live run: `pause`, `resume` and `pin`."""

from pathlib import Path
from typing import Annotated

import typer

import dispatcher
from dispatcher.cli.output import tell
from dispatcher.cli.parameters import Name, cpu_set
from dispatcher.fleets.choose import backend_in
from dispatcher.run.stop import stop as stop_run
from dispatcher.store.registry import locate
from measurer.shared.cpu_lists import format_cpus

_MOST_NAMED = 30


def stop(
    name: Name,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Its file, which names the project.")
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="P", help="Its cloud project.")] = None,
) -> None:
    """Remove all that a run has running, and keep its results."""
    removed = stop_run(name, file, project)
    # The VMs come first, and may be thousands.
    if len(removed) > _MOST_NAMED:
        tell(f"Removed {len(removed) - _MOST_NAMED:,} resources, and these:")
    for resource in removed[-_MOST_NAMED:]:
        tell(f"Removed {resource}")
    tell(f"Nothing of {name} is left running.")


def pause(name: Name) -> None:
    """Freeze every trial, and start none."""
    dispatcher.Run(name).pause()
    tell(f"{name} is paused.")
    if warning := backend_in(locate(name)).pause_warning:
        tell(warning)


def resume(name: Name) -> None:
    """Let a paused run go on."""
    dispatcher.Run(name).resume()
    tell(f"{name} is running.")


def pin(
    name: Name, cpus: Annotated[str, typer.Option(metavar="2-3", help="The CPUs to move to.")]
) -> None:
    """Move a live run, with its running trials, to other CPUs."""
    run = dispatcher.Run(name)
    run.pin(cpu_set(cpus))
    in_force = {cpu for instance in run.status()["instances"] for cpu in instance["cpus"] or ()}
    if in_force:
        tell(f"{name} is on CPUs {format_cpus(in_force)}.")
    else:
        tell(f"No worker of {name} has said that it moved. Those that start are given CPUs {cpus}.")
