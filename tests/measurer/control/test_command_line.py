import subprocess
import sys

import pytest


def run(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("command", ["run", "pause", "resume", "status", "spawn", "wait"])
def test_each_command_has_an_example(command):
    assert (
        f"measure-worker {command}"
        in run("measure-worker", command, "-h").stdout.split("Example")[1]
    )


def test_bad_cpus_are_a_usage_error():
    result = run("measure-worker", "run", "--filestore=x", "--cpus=3-1")
    assert result.returncode == 2 and "such as 0-3,8" in result.stderr


def test_the_commands_that_trials_call_load_no_library():
    loaded = run(sys.executable, "-X", "importtime", "-m", "measurer", "status").stderr
    assert "argparse" in loaded and "redis" not in loaded and "msgspec" not in loaded
