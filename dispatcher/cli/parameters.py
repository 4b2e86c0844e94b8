"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.errors import UsageError

if TYPE_CHECKING:
    from dispatcher.store.registry import Entry


def _known_names(incomplete: str) -> list[str]:
    from dispatcher.store import registry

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
NewName = Annotated[
    str | None, typer.Option("--name", metavar="N", help="A name in place of the file's.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the file. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def cpu_set(text: str) -> frozenset[int]:
    from measurer.shared.cores import parse_cpus

    try:
        return parse_cpus(text)
    except ValueError as error:
        raise UsageError(f"--cpus: {error}") from error


def locate(name: str) -> "Entry":
    from dispatcher.store import registry

    return registry.locate(name)


def project_id(project: str) -> str:
    from dispatcher.config import cloud_names
    from dispatcher.config.findings import Refused

    try:
        return cloud_names.project(project)
    except Refused as refused:
        raise UsageError(f"--project: {refused.problem}\n  -> {refused.remedy}") from None
