"""Runs a shipped example through the real command line."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import dispatcher, results

EXAMPLES = Path(__file__).parents[2] / "experiment_configs"


def needs(*things):
    """Skip, naming each program or file that is missing."""
    missing = [
        thing
        for thing in things
        if not (Path(thing).exists() if "/" in thing else shutil.which(thing))
    ]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def run_arguments(name, *settings):
    options = [word for setting in settings for word in ("--set", setting)]
    return ["run", str(EXAMPLES / name / "experiment.yaml"), *options]


def run_example(name, *settings, flags=()):
    dispatcher(*run_arguments(name, *settings), *flags)
    return results(name)


def report(name):
    return json.loads(dispatcher("report", name, "--json").stdout)


def verdicts(name, metric):
    tests = report(name)["comparisons"]
    return {(test["a"], test["b"]): test["verdict"] for test in tests if test["metric"] == metric}
