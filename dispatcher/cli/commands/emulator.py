"""`emulator`."""

import typer


def emulator(context: typer.Context) -> None:
    """Serve an emulator of the Google services that a cloud run uses."""
    from gcp.emulator.cli import main

    raise typer.Exit(main(context.args))
