"""What one worker's job asks of Slurm, its script, and what its end means."""

import math
import os
import re
import shlex
import sys
from pathlib import Path

from dispatcher.config import Experiment, sizes_in
from dispatcher.fleets.slurm.commands import Job
from measurer.shared.tasks import digest_of

FOLDER = "slurm"  # in the filestore
_NO_FILESTORE, _NO_PYTHON = 96, 97
_CONSOLE_LINES = 20


def name_prefix(filestore: str) -> str:
    """The digest tells this run's jobs from those of another run of the same name."""
    name = re.sub("[^a-z0-9]+", "-", os.path.basename(filestore).lower())[:20].strip("-")
    return f"{name or 'run'}-{digest_of(filestore)[:10]}"


def cores_of(experiment: Experiment) -> int:
    assert experiment.slurm is not None
    return experiment.slurm.cores or max(size.cores for size in sizes_in(experiment))


def limit_s(experiment: Experiment) -> int | None:
    """Slurm counts whole minutes."""
    time_s = experiment.slurm and experiment.slurm.time
    return 60 * math.ceil(time_s / 60) if time_s else None


def requests_of(experiment: Experiment) -> list[str]:
    """The user's options come last, so that they win."""
    slurm, seconds = experiment.slurm, limit_s(experiment)
    assert slurm is not None
    has_hint = any(option.startswith("--hint") for option in slurm.options)  # Slurm takes only one
    return [
        f"--cpus-per-task={cores_of(experiment)}",
        *([] if has_hint else ["--threads-per-core=1"]),
        *([f"--partition={slurm.partition}"] if slurm.partition else []),
        *([f"--time={seconds // 60}"] if seconds else []),
        *slurm.options,
    ]


def sbatch(name: str, requests: list[str]) -> list[str]:
    """Ours come both first and last: an option may override them, and a stray word end them."""
    ours = [f"--job-name={name}", "--nodes=1", "--ntasks=1", "--no-requeue", "--parsable"]
    return ["sbatch", *ours, "--output=/dev/null", "--chdir=/", *requests, *ours]


def script(name: str, filestore: str, lane: str) -> str:
    """It opens its own log, because a job whose output Slurm cannot open fails with no reason."""
    worker = [sys.executable, "-P", "-m", "measurer", "run", "--slurm-job"]
    worker += ["--lane", lane, "--filestore", filestore, "--instance", name]
    return (
        "#!/bin/sh\n"
        f"[ -w {shlex.quote(f'{filestore}/{FOLDER}')} ] || exit {_NO_FILESTORE}\n"
        f"exec >>{shlex.quote(str(log_of(name, filestore)))} 2>&1\n"
        f"[ -x {shlex.quote(sys.executable)} ] || exit {_NO_PYTHON}\n"
        f"exec {shlex.join(worker)}\n"
    )


def log_of(name: str, filestore: str) -> Path:
    return Path(filestore, FOLDER, f"{name}.log")


def console_of(name: str, filestore: str) -> str:
    try:
        text = log_of(name, filestore).read_text(errors="replace")
    except OSError:
        return ""
    return "\n".join(text.splitlines()[-_CONSOLE_LINES:])


def why_failed(job: Job, filestore: str) -> str:
    code, node = job.wait_status >> 8, job.node or "its node"
    if code == _NO_FILESTORE:
        return (
            f"{node} cannot see or write {filestore}; "
            "set experiment_filestore to a folder that the nodes share with this machine"
        )
    if code == _NO_PYTHON:
        return (
            f"{node} cannot run {sys.executable}; "
            "install measure-dispatcher, and its Python, in a folder that the nodes share"
        )
    if job.state == "OUT_OF_MEMORY":
        return f"job {job.id} ran out of memory on {node}; add --mem to `options` under `slurm`"
    last_line = console_of(job.name, filestore).rpartition("\n")[2]
    ending = f"exited with {code}" if code else f"failed ({job.reason})"
    return f"job {job.id} on {node} {ending}" + (f": {last_line}" if last_line else "")
