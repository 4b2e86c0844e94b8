"""`list` and `rm`."""

import os
import sys
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from dispatcher.cli.output import show, show_json, table, tell
from dispatcher.cli.parameters import Json, Names
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.run.remove import check_removable, remove
from dispatcher.run.status_reader import StatusReader
from dispatcher.series.places import recall
from dispatcher.store import registry
from dispatcher.store.contents import size_bytes
from dispatcher.store.registry import RunEntry, locate
from dispatcher.wording import counted, listed


def list_experiments(json: Json = False) -> None:
    """List the experiments that were started from this machine, and what was set aside."""
    named = registry.entries(lambda error: tell(f"warning: {error}"))
    has_name = set(named)
    found: dict[tuple[str, bool], dict[str, Any]] = {}
    for entry in sorted([*named, *registry.unnamed()], key=lambda each: each.name):
        if entry.key in found:
            continue
        found[entry.key] = _describe(entry, has_name=entry in has_name)
        try:
            is_read = found[entry.key]["size_bytes"] is not None
            moved = registry.set_aside(entry) if is_read else []
        except (DispatcherError, OSError) as error:
            tell(f"warning: {entry.name}: {error}")
            continue
        found |= {aside.key: _describe(aside, has_name=False) for aside in moved}
    if json:
        show_json([*found.values()])
    elif found:
        header = ("name", "state", "trials", "size", "results")
        show(table(header, map(_line, found.values()), text_columns=len(header)))
    else:
        tell("No experiments yet. `dispatcher init` writes a first one.")


def _describe(entry: RunEntry, *, has_name: bool) -> dict[str, Any]:
    status = size = None
    try:
        entry.check_cloud()
        size = size_bytes(entry.filestore)
        status = StatusReader(entry).status()
    except (DispatcherError, OSError) as error:
        tell(f"warning: {entry.name}: {error}")
    return {
        "name": entry.name,
        "state": status.state if status else "unknown",
        "emulated": status.emulated if status else bool(entry.endpoint),
        "trials": status.trials if status else None,
        "size_bytes": size,
        "filestore": entry.filestore,
        "set_aside": entry.is_set_aside,
        "superseded": not (has_name or entry.is_set_aside),
    }


def _line(found: dict[str, Any]) -> tuple[str, ...]:
    marks = [key.replace("_", " ") for key in ("emulated", "set_aside", "superseded") if found[key]]
    trials = ""
    if counts := found["trials"]:
        failed = f", {counts.failed:,} failed" if counts.failed else ""
        trials = f"{counts.done:,}/{counts.total:,} done{failed}"
    state = found["state"] + f" ({', '.join(marks)})" * bool(marks)
    return found["name"], state, trials, _size(found["size_bytes"]), found["filestore"]


def _size(size_bytes: int | None) -> str:
    return "" if size_bytes is None else decimal(size_bytes)


def rm(
    names: Names,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Remove only what --restart set aside of them.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove the results and the names of runs that have ended."""
    for name in names:
        if registry.find(name) is None and (series := recall(name)):
            raise UsageError(
                f"{name} is a series, with its history in {series.url}\n"
                "  -> name its runs, which `dispatcher history` lists"
            )
        if "/" in name and os.path.islink(name.rstrip("/")):
            raise UsageError(f"{name} is a link\n  -> give the run's name, or its own folder")
    entries = [*dict.fromkeys(map(locate, names))]
    if set_aside:
        entries = [aside for entry in entries for aside in registry.set_aside(entry)]
    if not entries:
        tell("Nothing was set aside.")
        return
    for entry in entries:
        check_removable(entry)
    if sys.stdin.isatty() and not yes:
        _ask(entries)
    for entry in entries:
        had_results, strange = remove(entry)
        if had_results:
            tell(f"Removed {entry.name} from {entry.filestore}")
        else:
            tell(
                f"Removed only the name {entry.name}: {entry.filestore} is not a run's own folder."
            )
        if strange:
            tell(f"  Left, as not the run's own: {listed(strange)}")
        if aside := [each.name for each in registry.set_aside(entry)]:
            tell(f"  Left, as set aside: {listed(aside)}")


def _ask(entries: list[RunEntry]) -> None:
    for entry in entries:
        tell(f"{entry.name}: {_size(size_bytes(entry.filestore))} in {entry.filestore}")
    question = f"Remove the results of {counted(len(entries), 'run')} for good?"
    typer.confirm(question, abort=True, err=True)
