"""The command line without the cost of a new Python."""

import json

from typer.testing import CliRunner

from dispatcher.cli.app import app


def command(*words):
    """An error is raised, where the real command would print it."""
    done = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def listing():
    return json.loads(command("list", "--json").stdout)


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
