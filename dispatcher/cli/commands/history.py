"""`history`."""

import contextlib
import re
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import show, show_json
from dispatcher.cli.parameters import Json, project_id
from dispatcher.errors import UsageError
from dispatcher.schedules.projects import known_projects
from dispatcher.schedules.store import ScheduleStore
from dispatcher.series import places
from dispatcher.series.history import as_json, as_text
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary
from dispatcher.store import registry
from dispatcher.store.registry import filestore_url
from measurer.shared.stored.filestore import absolute_url

_MOST_REGISTERED = 10


def history(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="The series' name, or EXPERIMENT_FILESTORE/NAME from anywhere."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a page of charts.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(help="Look for a schedule of this name there.")
    ] = None,
    json: Json = False,
) -> None:
    """Show each run of a schedule, or of `run --dated`: its commits, ratios and gate."""
    if json and output:
        raise UsageError("-o and --json exclude each other")
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"-o {output}: the history is a page\n  -> give it a name that ends in .html"
        )
    series, is_known = _locate(name, project)
    runs = series.summaries(ScheduleStore.of(series).runs())
    if not (runs or is_known):
        raise UsageError(f"there is no series {name!r}\n  -> {_remedy_for(name)}")
    _register(series, runs)
    if json:
        show_json(as_json(series, runs))
    elif not runs:
        if output:
            raise UsageError(
                f"{series.name} has had no run yet\n  -> see `dispatcher schedule list`"
            )
        show(f"{series.name} has had no run yet.")
    elif output:
        from dispatcher.series.page import render_html

        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(render_html(series.name, runs), encoding="utf-8")
        show(str(output))
    else:
        show(f"{as_text(runs)}\n\nThe runs are in {series.results_url}")


def _remedy_for(name: str) -> str:
    if name.endswith((".yaml", ".yml")):
        return f"give its name, not its file: the file's `experiment`, or else {Path(name).stem!r}"
    if run := re.fullmatch(r"(.+)-\d{8}-\d{4}(-\d+)?", name):
        return f"leave out the date and time, as in {run[1]!r}"
    return (
        "start one with `dispatcher run FILE --dated`; for one from elsewhere, give its "
        "experiment_filestore before the name, or --project"
    )


def _locate(name: str, project: str | None) -> tuple[Series, bool]:
    """With whether anything says that it exists."""
    if "/" in name:
        url = absolute_url(name)
        return Series.beside(url, url.rpartition("/")[2]), False
    if not project and (series := places.recall(name)):
        return series, True
    for each in [project_id(project)] if project else known_projects(name):
        from dispatcher.schedules.jobs import find_schedules

        for schedule in find_schedules(each, name):
            return ScheduleStore(schedule.store_url).series, True
    return Series.beside(filestore_url("any", None), name), False


def _register(series: Series, runs: list[Summary]) -> None:
    """So that `report` knows the latest runs by their names."""
    for run in runs[-_MOST_REGISTERED:]:
        with contextlib.suppress(OSError):
            if not registry.find(run.name) and (entry := registry.find(series.run(run.name).url)):
                registry.register(entry)
