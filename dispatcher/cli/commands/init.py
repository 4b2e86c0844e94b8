"""`init` and `schema`, which help to write a file."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.output import show, table, tell
from dispatcher.config import json_schema
from dispatcher.errors import UsageError
from dispatcher.package import shipped

_FILE = "experiment.yaml"


def init(
    example: Annotated[
        str, typer.Argument(metavar="[EXAMPLE]", help="Which example to start from.")
    ] = "compressors",
    listing: Annotated[bool, typer.Option("--list", help="List the examples.")] = False,
) -> None:
    """Write a working experiment.yaml into this folder."""
    examples = {path.parent.name: path for path in shipped("experiment_configs").glob(f"*/{_FILE}")}
    rows = [
        (name, path.read_text().partition("\n")[0].removeprefix("# "))
        for name, path in sorted(examples.items())
    ]
    choices = table(("example", "what it shows"), rows, text_columns=2)
    if listing:
        return show(choices)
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


def schema() -> None:
    """Print the JSON Schema of experiment files, for editors."""
    show(json.dumps(json_schema(), indent=2))
