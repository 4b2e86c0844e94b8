"""The real `dispatcher` command, as a user would run it."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "dispatcher"]


def dispatcher(*arguments, exit_status=0, timeout=200, **options):
    """Run to the end, and check the exit status unless that is None."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert "Traceback" not in done.stderr.replace("| Traceback", ""), done.stderr
    assert exit_status in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
    return done


def results(name):
    return [json.loads(line) for line in dispatcher("results", name).stdout.splitlines()]


def status(name):
    return json.loads(dispatcher("status", name, "--json").stdout)
