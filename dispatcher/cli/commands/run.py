"""`run`."""

from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.launching import carry_out, load
from dispatcher.cli.parameters import (
    Emulate,
    File,
    Here,
    Hosts,
    Local,
    NewName,
    Overrides,
    cpu_set,
    target_of,
    with_hosts,
)
from dispatcher.run.start import Options


def run(
    file: File,
    name: NewName = None,
    overrides: Overrides = None,
    hosts: Hosts = None,
    local: Local = False,
    emulate: Emulate = False,
    cpus: Annotated[str | None, typer.Option(metavar="0-3", help="Use only these CPUs.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it has started.")] = False,
    here: Here = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Move earlier results aside and start again.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run the failed trials again.")
    ] = False,
    dated: Annotated[
        bool, typer.Option("--dated", help="Start the next run of a series: NAME-DATE-TIME.")
    ] = False,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a cProfile of the loop.")
    ] = None,
) -> None:
    """Run an experiment, or continue it."""
    options = Options(
        emulate=emulate,
        here=here,
        restart=restart,
        retry_failed=retry_failed,
        cpus=None if cpus is None else cpu_set(cpus),
        profile=None if profile is None else str(profile),
    )
    loaded = load(file, name, with_hosts(overrides, hosts), target_of(local, emulate))
    carry_out(loaded, options, detach=detach, dated=dated)
