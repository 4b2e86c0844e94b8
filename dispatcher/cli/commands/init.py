"""`init` and `schema`, which help to write a file."""

import json
import os
import shutil
from pathlib import Path
from typing import Annotated

import typer
import yaml

from dispatcher.cli.commands.gate import Base, Suite
from dispatcher.cli.output import show, table, tell
from dispatcher.config import json_schema
from dispatcher.errors import UsageError
from dispatcher.package import shipped
from dispatcher.revisions.clones import clone_around, default_branch
from dispatcher.revisions.suites import find_suite, gate_keys

_FILE = "experiment.yaml"
_GATE = "gate"


def init(
    example: Annotated[
        str, typer.Argument(metavar="[EXAMPLE]", help="Which example to start from.")
    ] = "compressors",
    listing: Annotated[bool, typer.Option("--list", help="List the examples.")] = False,
    base: Base = None,
    suite: Suite = None,
) -> None:
    """Write a working experiment.yaml into this folder."""
    examples = {path.parent.name: path for path in shipped("experiment_configs").glob(f"*/{_FILE}")}
    rows = [
        (name, path.read_text().partition("\n")[0].removeprefix("# "))
        for name, path in sorted(examples.items())
    ]
    rows.append((_GATE, "The file that `dispatcher gate` stands for in this repository."))
    choices = table(("example", "what it shows"), rows, text_columns=2)
    if listing:
        return show(choices)
    if example == _GATE:
        return _write_gate(base, suite)
    if base or suite:
        raise UsageError("--base and --suite are for `dispatcher init gate`\n  -> leave them out")
    if example not in examples:
        raise UsageError(f"there is no example {example!r}; choose one of these:\n{choices}")
    sources = [path for path in examples[example].parent.iterdir() if path.name != "__pycache__"]
    if taken := [path.name for path in sources if Path(path.name).exists()]:
        raise UsageError(f"{', '.join(taken)} exists already\n  -> run this in an empty folder")
    for path in sources:
        if path.is_dir():
            shutil.copytree(path, path.name)
        else:
            shutil.copy(path, path.name)
    names = ", ".join(sorted(path.name for path in sources))
    has_steps = f"dispatcher run {_FILE} --dated" in examples[example].read_text()
    then = f"the commands at the top of {_FILE}" if has_steps else f"`dispatcher run {_FILE}`"
    return tell(f"Wrote {names}. Next: {then}.")


def _write_gate(base: str | None, suite: str | None) -> None:
    repository = clone_around(Path.cwd(), os.environ)
    kind = find_suite(repository, suite).kind
    base = base or default_branch(repository, os.environ)
    keys = gate_keys(repository, kind, base if base == "HEAD" else f"{base}...HEAD")
    keys["repository"] = os.path.relpath(repository.address)
    if Path(_FILE).exists():
        raise UsageError(f"{_FILE} exists already\n  -> move it, or run this in another folder")
    text = yaml.dump(keys, Dumper=_Dumper, sort_keys=False, default_flow_style=False, width=100)
    Path(_FILE).write_text(f"# What `dispatcher gate` does in this repository.\n{text}", "utf-8")
    tell(f"Wrote {_FILE}. Next: `dispatcher run {_FILE}`.")


class _Dumper(yaml.SafeDumper):
    """Writes a script line by line."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def schema() -> None:
    """Print the JSON Schema of experiment files, for editors."""
    show(json.dumps(json_schema(), indent=2))
