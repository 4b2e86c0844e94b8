"""`doctor`, `image` and `gc`, which look after a project."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.launching import load
from dispatcher.cli.output import show, tell
from dispatcher.cli.parameters import File, NewName, Overrides, project_id
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.choose import backend_for
from dispatcher.store.place import ComputeEngine, place_of


def doctor(
    file: File,
    name: NewName = None,
    overrides: Overrides = None,
    script: Annotated[
        bool, typer.Option("--script", help="Print a shell script that sets up the project.")
    ] = False,
) -> None:
    """Check that the project or the hosts are ready for this file, and say how to mend what is not.

    It changes nothing, and exits with 1 if it finds a problem.

    Example: dispatcher doctor experiment.yaml --script | sh
    """
    experiment = load(file, name, overrides).experiment
    # A local file has no project to set up, and `examine` says so.
    if script and isinstance(place_of(experiment), ComputeEngine):
        from dispatcher.fleets.gce.checks.script import set_up_script

        show(set_up_script(experiment))
        return
    if script and not experiment.local_experiment:  # a shell would run the findings
        raise UsageError("--script sets up only a Google Cloud project\n  -> leave it out")
    problems = 0
    for check, finding in backend_for(experiment).examine(experiment, str(file)):
        show(f"{finding.level:8} {check}: {finding.text}")
        if finding.remedy:
            show(f"{'':8} -> {_for_this_file(finding.remedy, file, name, overrides)}")
        problems += finding.level == "problem"
    if problems:
        raise typer.Exit(1)


def image(
    file: File,
    *,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Start from this Debian or Ubuntu image.")
    ] = None,
    push: Annotated[bool, typer.Option(help="Push the images to their registry.")] = True,
    engine: Annotated[
        str | None, typer.Option(help="docker, podman or buildah. Default: the first that works.")
    ] = None,
    dispatcher_only: Annotated[
        bool, typer.Option("--dispatcher-only", help="Leave the workers' image as it is.")
    ] = False,
    name: NewName = None,
    overrides: Overrides = None,
) -> None:
    """Build and push the workers' image, with the file's `packages`, and the dispatcher's.

    Example: dispatcher image experiment.yaml --base ubuntu:24.04
    """
    from dispatcher.fleets.gce.machines.image_build import build_images

    experiment = load(file, name, overrides).experiment
    for built in build_images(
        experiment, base=base, push=push, engine=engine, dispatcher_only=dispatcher_only
    ):
        show(f"{built.image}  {built.size}")


def gc(
    project: Annotated[str, typer.Option(help="The Google Cloud project's id.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove what dead runs have left in a project. Live runs, schedules and results stay.

    Example: dispatcher gc --project my-project --dry-run
    """
    from dispatcher.fleets.gce.cleanup.garbage import find_remains, remove_remains

    left, silent = list[str](), list[str]()
    found = find_remains(project_id(project), on_silent_zone=silent.append)
    for remains in found:
        if not remains.is_dead:
            show(f"spared {remains.name}: {remains.reason}")
            continue
        show(f"{'would remove' if dry_run else 'removing'} {remains.name}: {remains.reason}")
        items = tuple(map(str, remains.items))
        if not dry_run:
            removal = remove_remains(project, remains)
            items = removal.removed
            left += removal.left
        for item in items:
            show(f"  {item}")
    left += (
        f"whatever is in {zone}, which did not answer; run `gc` again later" for zone in silent
    )
    if left:
        raise DispatcherError("\n  ".join(["could not remove:", *left]))
    if not found:
        tell(f"No run has anything in {project}.")


def _for_this_file(remedy: str, file: Path, name: str | None, overrides: list[str] | None) -> str:
    words = [str(file), *([f"--name={name}"] if name else [])]
    words += (f"--set={each}" for each in overrides or () if not each.startswith("redis_host"))
    return re.sub(r"^(dispatcher \w+) FILE", lambda it: f"{it[1]} {shlex.join(words)}", remedy)
