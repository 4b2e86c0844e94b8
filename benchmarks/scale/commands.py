"""Whole `dispatcher` commands on large experiments."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from benchmarks.scale.common import MIB, Size, say

DISPATCHER = [sys.executable, "-m", "dispatcher"]


def _command(settings: Mapping[str, Any], verb: str) -> tuple[float, float]:
    """The wall time of a `dispatcher` command, and the peak of its processes' summed memory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        file = Path(folder, "scale.yaml")
        file.write_text(json.dumps(settings))
        began, peak = time.perf_counter(), 0
        environment = os.environ | {"DISPATCHER_HOME": folder}
        process = psutil.Popen([*DISPATCHER, verb, file], stdout=log, stderr=log, env=environment)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(map(_resident, family)))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                exit_status = process.wait(1.0)
                break
        elapsed_s = time.perf_counter() - began
        log.seek(0)
        if exit_status:
            raise SystemExit(f"dispatcher {verb} exited with {exit_status}:\n{log.read()}")
    return elapsed_s, peak / MIB


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def local(size: Size) -> None:
    per_trial_ms = []
    for trials in (size.of(10_000), size.of(100_000)):
        elapsed_s, peak = _command({"command": ["/bin/true"], "trials": trials}, "run")
        per_trial_ms.append(1000 * elapsed_s / trials)
        say(f"a local run of {trials:,} x /bin/true, for each trial", per_trial_ms[-1], "ms")
        say(
            "  peak memory of the dispatcher, Redis and the worker together", peak, "MiB", under=300
        )
    say("the larger over the smaller", per_trial_ms[1] / per_trial_ms[0], "times", under=1.2)


def planning(size: Size) -> None:
    for files, repetitions in ((size.of(100), 100), (size.of(10_000), 1)):
        settings = {
            "command": "true",
            "matrix": {"variant": list(range(100)), "file": list(range(files))},
            "trials": repetitions,
            "expected_duration": "1m",
            "max_instances": 1000,
            "cloud_project": "my-project",
            "cloud_compute_zone": "us-central1-a",
            "docker_registry": "us-central1-docker.pkg.dev/my-project/tools",
            "experiment_filestore": "gs://my-bucket/experiments",
        }
        what = f"`dispatcher plan` on {100 * files:,} cells x {repetitions}, with a forecast"
        say(what, _command(settings, "plan")[0], "s", under=10)
