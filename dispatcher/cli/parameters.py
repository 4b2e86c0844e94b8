"""Arguments and options that several commands share."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.config import Target
from dispatcher.config.findings import Refused
from dispatcher.config.forms import cloud, own_machines
from dispatcher.errors import UsageError
from dispatcher.store import registry
from dispatcher.wording import listed
from measurer.shared.cpu_lists import parse_cpus


def _known_names(incomplete: str) -> list[str]:
    return [entry.name for entry in registry.entries() if entry.name.startswith(incomplete)]


File = Annotated[Path, typer.Argument(metavar="FILE", help="The experiment file.")]
Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="The experiment's name, or the folder or gs:// URL of its results.",
        autocompletion=_known_names,
    ),
]
Names = Annotated[
    list[str],
    typer.Argument(
        metavar="NAME...",
        help="Each a name, or the folder or gs:// URL of results.",
        autocompletion=_known_names,
    ),
]
NewName = Annotated[
    str | None, typer.Option("--name", metavar="N", help="A name in place of the file's.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the file. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Local = Annotated[bool, typer.Option("--local", help="Run here, wherever the file says.")]
Hosts = Annotated[
    str | None, typer.Option("--hosts", metavar="A,B", help="Run on these hosts, over SSH.")
]
Emulate = Annotated[
    bool, typer.Option("--emulate", help="Take the cloud path, against an emulator.")
]
Here = Annotated[
    bool, typer.Option("--here", help="Run a cloud loop on this machine, not on a VM.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where", metavar="AXIS=VALUE", help="Only the cells with this value. Repeatable."
    ),
]

_MOST_LISTED = 20


def selection(
    where: Sequence[str] | None, axes: Mapping[str, Sequence[str]]
) -> Callable[[Mapping[str, str]], bool]:
    """Turn `--where` into a test of a cell. `axes` has the values that each axis takes."""
    chosen: dict[str, tuple[str, ...]] = {}
    for text in where or ():
        axis, equals, value = text.partition("=")
        if not equals or axis not in axes:
            problem = f"there is no axis {axis!r}" if equals else "this is not AXIS=VALUE"
            known = f"the axes are {listed([*axes], _MOST_LISTED)}" if axes else "leave it out"
            raise UsageError(f"--where {text}: {problem}\n  -> {known}")
        if value not in axes[axis]:
            known = listed([repr(each[:60]) for each in axes[axis]], _MOST_LISTED)
            raise UsageError(f"--where {text}: no cell has this value\n  -> {axis} has {known}")
        chosen[axis] = (*chosen.get(axis, ()), value)
    # A build serves every value of an axis that it lacks.
    return lambda cell: all(cell[axis] in chosen[axis] for axis in chosen.keys() & cell.keys())


def target_of(local: bool, emulate: bool) -> Target:
    if local and emulate:
        raise UsageError("--local and --emulate exclude each other")
    return "local" if local else "emulate" if emulate else "file"


def with_hosts(overrides: list[str] | None, hosts: str | None) -> list[str]:
    """`--hosts` is short for `--set hosts=[...]`."""
    if hosts is None:
        return overrides or []
    return [*(overrides or ()), f"hosts={json.dumps(host_names(hosts), ensure_ascii=False)}"]


def host_names(hosts: str) -> list[str]:
    try:
        names = [own_machines.destination(name) for name in hosts.replace(",", " ").split()]
    except Refused as refused:
        raise UsageError(f"--hosts: {refused.problem}\n  -> {refused.remedy}") from None
    if not names:
        raise UsageError("--hosts names no host\n  -> write it as in --hosts lab1,me@lab2")
    return names


def cpu_set(text: str) -> frozenset[int]:
    try:
        return parse_cpus(text)
    except ValueError as error:
        raise UsageError(f"--cpus: {error}") from error


def project_id(project: str) -> str:
    try:
        return cloud.project(project)
    except Refused as refused:
        raise UsageError(f"--project: {refused.problem}\n  -> {refused.remedy}") from None


def check_can_write(output: Path) -> None:
    """Before anything is measured. The folders that it lacks are made later."""
    there = next(path for path in (output, *output.parents) if os.path.exists(path))
    if there.is_dir() == (there == output) or not os.access(there, os.W_OK):
        raise UsageError(f"-o: cannot write {output}\n  -> name a file in a folder of yours")
