"""The commands for Compute Engine. Each imports what it needs, so that `--help` stays quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.output import show, tell
from dispatcher.cli.parameters import File, Json, NewName, Overrides, load
from dispatcher.errors import DispatcherError, UsageError

if TYPE_CHECKING:
    from dispatcher.schedules.history import History

_PANEL = "Compute Engine"

Project = Annotated[
    str | None, typer.Option(help="Where to look. Default: where this machine added schedules.")
]


def add_commands(app: typer.Typer) -> None:
    for command in (doctor, image, gc):
        app.command(rich_help_panel=_PANEL)(command)
    schedule = typer.Typer(
        help="Run an experiment on its `schedule`, with no machine of yours.\n\n"
        "Example: dispatcher schedule add nightly.yaml",
        no_args_is_help=True,
    )
    schedule.command("add")(add_schedule)
    schedule.command("list")(list_schedules)
    schedule.command("remove")(remove_schedule)
    app.add_typer(schedule, name="schedule", rich_help_panel=_PANEL)
    # A stored schedule names these, so they must keep their names and arguments.
    app.command("host-run", hidden=True)(host_run)
    app.command("host-schedule", hidden=True)(host_schedule)


def doctor(file: File, name: NewName = None, overrides: Overrides = None) -> None:
    """Check that a project is ready for this file, and say how to mend what is not.

    It changes nothing, and exits with 1 if it finds a problem.

    Example: dispatcher doctor experiment.yaml
    """
    from dispatcher.fleets.choose import backend_for

    experiment = load(file, name, overrides).experiment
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
    from dispatcher.fleets.gce.image_build import build_images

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
    from dispatcher.fleets.gce.garbage import find_remains, remove_remains

    found, left = find_remains(_checked(project)), list[str]()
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
    if left:
        raise DispatcherError("\n  ".join(["could not remove:", *left]))
    if not found:
        tell(f"No run has anything in {project}.")


def add_schedule(file: File, name: NewName = None, overrides: Overrides = None) -> None:
    """Store the file and its inputs as they are now, and run them on the file's `schedule`.

    Adding it again updates it.

    Example: dispatcher schedule add nightly.yaml
    """
    from zoneinfo import ZoneInfo

    from dispatcher.schedules import jobs
    from dispatcher.schedules.projects import remember

    loaded = load(file, name, overrides)
    experiment, next_at = loaded.experiment, jobs.add_schedule(loaded)
    remember(experiment.experiment, str(experiment.cloud_project))
    local_time = next_at.astimezone(ZoneInfo(experiment.timezone))
    show(f"{experiment.experiment} runs next at {local_time:%Y-%m-%d %H:%M %Z}")


def list_schedules(
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Show each schedule's next time and latest outcomes, misses and failures among them.

    Example: dispatcher schedule list --project my-project
    """
    from datetime import UTC, datetime

    import msgspec

    from dispatcher.schedules.history import history_of
    from dispatcher.schedules.jobs import find_schedules
    from dispatcher.schedules.projects import known_projects
    from dispatcher.store import registry

    projects = [_checked(project)] if project else known_projects()
    schedules = (schedule for each in projects for schedule in find_schedules(each))
    histories, unreadable = [], []
    for schedule in schedules:
        try:
            histories.append(history_of(schedule, datetime.now(UTC)))
        except (OSError, DispatcherError) as error:
            unreadable.append(f"the schedule {schedule.name} exists, but cannot be read: {error}")
    for history in histories:
        for outcome in history.outcomes:
            # So that `status`, `results` and `stop` know the run by its name.
            if outcome.run and outcome.filestore and registry.find(outcome.run) is None:
                name, url = outcome.run, outcome.filestore
                registry.register(registry.Entry(name=name, filestore=url, project=history.project))
    if as_json:
        show(msgspec.json.format(msgspec.json.encode(histories)).decode())
    elif histories:
        show("\n\n".join(map(_describe, histories)))
    elif not unreadable:
        where = ", ".join(projects) or "any project that this machine knows; try --project"
        tell(f"There is no schedule in {where}.")
    if unreadable:
        raise DispatcherError("\n".join(unreadable))


def remove_schedule(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")],
    project: Project = None,
) -> None:
    """End a schedule. A run that is under way goes on, and all results stay.

    Example: dispatcher schedule remove nightly
    """
    from dispatcher.schedules import jobs
    from dispatcher.schedules.projects import forget, known_projects

    projects = [_checked(project)] if project else known_projects(name)
    if len(projects) != 1:
        known = f"one in each of {', '.join(projects)}" if projects else "none"
        raise UsageError(
            f"of schedules named {name!r}, this machine knows {known}\n  -> pass --project"
        )
    if jobs.remove_schedule(projects[0], name) is None:
        tell(f"{projects[0]} has no schedule named {name}.")
    else:
        tell(f"Removed the schedule {name}. A run that is under way goes on.")
    if projects[0] in known_projects(name):
        forget(name, projects[0])


def host_run(filestore: str) -> None:
    """What a dispatcher's VM runs."""
    from dispatcher.run import on_vm

    on_vm.host_run(filestore)


def host_schedule(schedule: str) -> None:
    """What a dispatcher's VM runs when a schedule made it."""
    from dispatcher.run import on_vm

    on_vm.host_schedule(schedule)


def _checked(project: str) -> str:
    from dispatcher.config import cloud_names
    from dispatcher.config.findings import Refused

    try:
        return cloud_names.project(project)
    except Refused as refused:
        raise UsageError(f"--project: {refused.problem}\n  -> {refused.remedy}") from None


def _for_this_file(remedy: str, file: Path, name: str | None, overrides: list[str] | None) -> str:
    import shlex

    words = [str(file), *([f"--name={name}"] if name else [])]
    words += (f"--set={each}" for each in overrides or () if not each.startswith("redis_host"))
    return remedy.replace("dispatcher image FILE", f"dispatcher image {shlex.join(words)}")


def _describe(history: "History") -> str:
    coming = f"next at {history.next_at:%Y-%m-%d %H:%M %Z}" if history.next_at else "paused"
    lines = [f'{history.name} in {history.project}: "{history.cron}" {history.timezone}, {coming}']
    for outcome in history.outcomes:
        detail = ": ".join(filter(None, (outcome.run, outcome.detail.partition("\n")[0])))
        lines.append(f"  {outcome.due_at:%Y-%m-%d %H:%M}  {outcome.result:8}  {detail}".rstrip())
    return "\n".join(lines)
