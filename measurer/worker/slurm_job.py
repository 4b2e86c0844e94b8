"""Asks Slurm what the job that this worker runs in was given: its CPUs and its time."""

import os
import re
import subprocess
import sys
from collections.abc import Callable

import msgspec

from measurer.errors import Unfit
from measurer.shared.cores import allowed_cpus, read_cores
from measurer.shared.cpu_lists import parse_cpus
from measurer.shared.scratch import remove_abandoned_scratch
from measurer.shared.time_limits import parse_time_s

_PATIENCE_S = 60.0


class SlurmJob(msgspec.Struct, frozen=True):
    limit_s: float | None = None
    used_s: float = 0.0
    cpu_ids: frozenset[int] | None = None  # as Slurm numbers them, core by core


def enter_job() -> SlurmJob:
    """Confine this process to the job's CPUs, where Slurm has not. Call it before any thread."""
    if not (job_id := os.environ.get("SLURM_JOB_ID")):
        raise Unfit("--slurm-job was given outside a Slurm job")
    remove_abandoned_scratch()  # of earlier jobs on this node, if Slurm killed them
    job = parse_job(_describe(job_id))
    if allowed := allowed_cpus():
        count = int(os.environ.get("SLURM_CPUS_ON_NODE") or len(allowed))
        os.sched_setaffinity(0, cpus_of(job, count, allowed, os.cpu_count() or 1, _core_of))
    return job


def parse_job(text: str) -> SlurmJob:
    """Read the output of `scontrol --details show job`. An unlimited time matches nothing."""
    ids = re.search(r"\bCPU_IDs=([\d,-]+)", text)
    return SlurmJob(
        limit_s=_seconds("TimeLimit", text),
        used_s=_seconds("RunTime", text) or 0.0,
        cpu_ids=parse_cpus(ids[1]) if ids else None,
    )


def cpus_of(
    job: SlurmJob,
    count: int,
    allowed: frozenset[int],
    on_node: int,
    core_of: Callable[[int], tuple[int, int]],
) -> frozenset[int]:
    """Which of the `allowed` CPUs belong to a job that has `count` of the node's."""
    # Some clusters count a core as one CPU, and bind a job to all the core's threads.
    is_bound = len(allowed) < on_node and len(set(map(core_of, allowed))) <= count
    if is_bound or len(allowed) <= count:
        return allowed
    in_order = sorted(allowed, key=lambda cpu: (core_of(cpu), cpu))
    return frozenset(in_order[n % len(in_order)] for n in job.cpu_ids or range(count))


def _core_of(cpu: int) -> tuple[int, int]:
    (core,) = read_cores(frozenset([cpu]))
    return core.package, core.id


def _describe(job_id: str) -> str:
    """Without an answer the worker still serves, until Slurm ends the job with a signal."""
    command = ["scontrol", "--details", "show", "job", job_id]
    try:
        return subprocess.check_output(command, timeout=_PATIENCE_S, text=True, errors="replace")
    except (OSError, subprocess.SubprocessError) as error:
        print(f"measure-worker: this job's time limit is unknown: {error}", file=sys.stderr)
        return ""


def _seconds(field: str, text: str) -> float | None:
    found = re.search(rf"\b{field}=(\S+)", text)
    return parse_time_s(found[1]) if found else None
