import typer

from dispatcher.cli.app import app


def commands(group=None, above=()):
    """Every command that users are shown, by its words."""
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, (*above, name))
        elif not command.hidden:
            found[*above, name] = command
    return found
