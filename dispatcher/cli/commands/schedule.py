"""`schedule add`, `list` and `remove`, and the hidden commands of a dispatcher's VM."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import msgspec
import typer

from dispatcher.cli.launching import load
from dispatcher.cli.output import show, tell
from dispatcher.cli.parameters import File, Json, NewName, Overrides, project_id
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.schedules.projects import forget, known_projects, remember
from dispatcher.schedules.store import ScheduleStore
from dispatcher.series import places
from dispatcher.store import registry
from dispatcher.store.place import ComputeEngine

if TYPE_CHECKING:
    from dispatcher.schedules.history import ScheduleHistory


Project = Annotated[
    str | None, typer.Option(help="Where to look. Default: where this machine added schedules.")
]


def add_schedule(file: File, name: NewName = None, overrides: Overrides = None) -> None:
    """Store the file and its inputs as they are now, and run them on the file's `schedule`.

    Adding it again updates it.

    Example: dispatcher schedule add nightly.yaml
    """
    from dispatcher.schedules import jobs

    loaded = load(file, name, overrides)
    experiment, next_at = loaded.experiment, jobs.add_schedule(loaded, tell)
    remember(experiment.experiment, str(experiment.cloud_project))
    places.remember(ScheduleStore.beside(experiment).series)
    local_time = next_at.astimezone(ZoneInfo(experiment.timezone))
    show(f"{experiment.experiment} runs next at {local_time:%Y-%m-%d %H:%M %Z}")


def list_schedules(project: Project = None, as_json: Json = False) -> None:
    """Show each schedule's next time and latest outcomes, misses and failures among them.

    Example: dispatcher schedule list --project my-project
    """
    from dispatcher.schedules.history import history_of
    from dispatcher.schedules.jobs import find_schedules

    projects = [project_id(project)] if project else known_projects()
    schedules = (schedule for each in projects for schedule in find_schedules(each))
    histories, unreadable = [], []
    for schedule in schedules:
        try:
            histories.append(history_of(schedule, datetime.now(UTC)))
        except (OSError, DispatcherError) as error:
            unreadable.append(f"the schedule {schedule.name} exists, but cannot be read: {error}")
    for history in histories:
        for each in history.outcomes:
            # So that `status`, `results` and `stop` know the run by its name.
            if each.run and each.filestore and registry.find(each.run) is None:
                name, url, place = each.run, each.filestore, ComputeEngine(history.project)
                registry.register(registry.RunEntry(name=name, filestore=url, place=place))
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

    projects = [project_id(project)] if project else known_projects(name)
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


def serve_run(filestore: str) -> None:
    """What a dispatcher's VM runs."""
    from dispatcher.run.serving import serve_on_vm

    serve_on_vm.serve_run(filestore)


def serve_schedule(schedule: str) -> None:
    """What a dispatcher's VM runs when a schedule made it."""
    from dispatcher.run.serving import serve_on_vm

    serve_on_vm.serve_schedule(schedule)


def _describe(history: "ScheduleHistory") -> str:
    coming = f"next at {history.next_at:%Y-%m-%d %H:%M %Z}" if history.next_at else "paused"
    lines = [f'{history.name} in {history.project}: "{history.cron}" {history.timezone}, {coming}']
    for each in history.outcomes:
        detail = ": ".join(filter(None, (each.run, each.detail.partition("\n")[0])))
        lines.append(f"  {each.due_at:%Y-%m-%d %H:%M}  {each.result:8}  {detail}".rstrip())
        if each.verdict:
            lines.append(f"{'':30}{each.verdict}")
    return "\n".join(lines)
