"""`compare`."""

from typing import Annotated

import typer

from dispatcher.cli.parameters import Json


def compare(
    commands: Annotated[
        list[str], typer.Argument(metavar="CMD CMD...", help="The first is the baseline.")
    ],
    threshold: Annotated[
        str | None,
        typer.Option(metavar="T", help="The smallest difference that matters. Default: 2%"),
    ] = None,
    max_trials: Annotated[
        str | None, typer.Option(metavar="N", help="The most runs of a command. Default: 200")
    ] = None,
    warmup: Annotated[
        str | None, typer.Option(metavar="N", help="Untimed runs before each timed one.")
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="CMD", help="An untimed command before each run.")
    ] = None,
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit with 4 if a command is slower than the first.")
    ] = False,
    json: Json = False,
) -> None:
    """Time commands in this folder until it is known which is faster."""
    from dispatcher.cli.comparing import carry_out_comparison

    keys = {"threshold": threshold, "max_trials": max_trials, "warmup": warmup, "gate": gate}
    carry_out_comparison(commands, setup, keys, as_json=json)
