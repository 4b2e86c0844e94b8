"""What is checked before a job is submitted: by `run`, and at more length by `doctor`."""

import contextlib
import math
import os
import re
import shutil
import sys
from collections.abc import Iterator

from dispatcher.config import Cells, Experiment, sizes_in
from dispatcher.config.secret_values import problems_in_shell
from dispatcher.errors import DispatcherError
from dispatcher.fleets.backend import Finding
from dispatcher.fleets.protocol import FleetUnreachable
from dispatcher.fleets.slurm import commands, jobs
from dispatcher.fleets.slurm.address import address_for_nodes
from measurer.shared.stored.filestore import is_bucket
from measurer.shared.time_limits import longest_task_s, parse_time_s

# With one of these, a submission is no longer one job that `squeue` lists and that runs our script.
_UNUSABLE = re.compile(r"--(array|wait|wrap|clusters?|test-only)(=.*)?|-[aWM].*", re.DOTALL)
_SELDOM_SHARED = ("/tmp/", "/var/tmp/", "/dev/shm/", "/run/")


def in_the_file(experiment: Experiment, filestore: str) -> Iterator[tuple[str, Finding]]:
    """Problems and warnings that need no word with Slurm."""
    assert experiment.slurm is not None
    if is_bucket(filestore):
        remedy = "set experiment_filestore to a folder that the nodes share with this machine"
        yield "filestore", Finding("problem", f"{filestore} is not a folder", remedy)
    for option in filter(_UNUSABLE.fullmatch, experiment.slurm.options):
        text = f"{option} cannot be used, since each worker is one plain job on this cluster"
        yield "options", Finding("problem", text, "remove it")
    cores, widest = jobs.cores_of(experiment), max(size.cores for size in sizes_in(experiment))
    if cores < widest:
        text = f"a trial needs {widest} cores, and a job has {cores}"
        yield "cores", Finding("problem", text, f"set `cores` under `slurm` to at least {widest}")
    if (limit_s := jobs.limit_s(experiment)) and not experiment.checkpoint:
        yield from _time(experiment, limit_s)


def _time(experiment: Experiment, limit_s: int) -> Iterator[tuple[str, Finding]]:
    most_s = longest_task_s(limit_s)
    has = f"a job of {limit_s // 60} min has {most_s:g} s for it"
    remedy = "raise `time` under `slurm`"
    key, runs_s = "max_total_time", experiment.max_total_time or 0.0
    if not runs_s and (hint_s := experiment.expected_duration):
        key, runs_s = "expected_duration", min(hint_s, experiment.timeout or math.inf)
    if runs_s > most_s:
        text = f"a trial runs for {runs_s:g} s ({key}), and {has}"
        yield "time", Finding("problem", text, f"{remedy}, or set `checkpoint`")
    elif experiment.is_auto and experiment.compare:
        block_s = runs_s * len(Cells(experiment).variants)
        if block_s > most_s:
            text = f"one trial of each variant runs for {block_s:g} s in all, and {has}"
            yield "time", Finding("problem", text, remedy)
    timeouts = (own.timeout for axis in experiment.settings.values() for own in axis.values())
    longest_s = max(seconds or 0.0 for seconds in (experiment.timeout, *timeouts))
    if longest_s > most_s and not experiment.max_total_time:
        text = f"`timeout` lets a trial take {longest_s:g} s, and {has}; a longer one fails"
        yield "time", Finding("warning", text, remedy)


def of_the_cluster(filestore: str) -> Finding:
    if missing := [name for name in commands.PROGRAMS if not shutil.which(name)]:
        remedy = "run this on the cluster's login node, or pass --local"
        return Finding("problem", f"{missing[0]} is not on PATH", remedy)
    try:
        commands.list_jobs(jobs.name_prefix(filestore))
    except FleetUnreachable as error:
        return Finding("problem", str(error), "try again when `squeue` works")
    return Finding("ok", "its controller answers")


def of_the_partition(experiment: Experiment) -> Iterator[tuple[str, Finding]]:
    """Slurm may accept a job that is too long, and never start it. A QOS can lift the limit."""
    assert experiment.slurm is not None
    if not (limit_s := jobs.limit_s(experiment)):
        return
    listing = ""
    with contextlib.suppress(commands.Refused, FleetUnreachable):
        listing = commands.call(["sinfo", "--noheader", "--all", "--format=%P %l"]).stdout
    for name, default, most in re.findall(r"^([^\s*]+)(\*?) (\S+)$", listing, re.MULTILINE):
        is_chosen = name == experiment.slurm.partition if experiment.slurm.partition else default
        if is_chosen and limit_s > (parse_time_s(most) or math.inf):
            text = f"the partition {name} allows at most {most}, so the jobs may never start"
            yield "time", Finding("warning", text, "lower `time` under `slurm`")


def examine(experiment: Experiment, filestore: str) -> Iterator[tuple[str, Finding]]:
    """Nothing is submitted, so what the nodes can see stays unknown."""
    assert experiment.slurm is not None
    yield from in_the_file(experiment, filestore)
    for text, remedy in problems_in_shell(experiment):
        yield "secrets", Finding("problem", text, remedy)
    yield "cluster", (cluster := of_the_cluster(filestore))
    if cluster.level != "ok":
        return
    yield from of_the_partition(experiment)
    yield "job", _trial_submission(experiment, filestore)
    for check, path in (("filestore", filestore), ("python", sys.executable)):
        if os.path.realpath(path).startswith(_SELDOM_SHARED) or path.startswith(_SELDOM_SHARED):
            text = f"{path} is in a folder that nodes seldom share"
            yield check, Finding("warning", text, "move it, for example to your home folder")
        else:
            yield check, Finding("unknown", f"the nodes must see {path}")
    try:
        where = experiment.redis_host or address_for_nodes(experiment.slurm.partition)
        yield "redis", Finding("unknown", f"the nodes must reach {where}")
    except DispatcherError as error:
        yield "redis", Finding("problem", str(error))


def _trial_submission(experiment: Experiment, filestore: str) -> Finding:
    command = jobs.sbatch(
        jobs.name_prefix(filestore), ["--test-only", *jobs.requests_of(experiment)]
    )
    try:
        said = commands.call(command, "#!/bin/sh\n").stderr
    except (commands.Refused, FleetUnreachable) as error:
        return Finding("problem", "; ".join(str(error).splitlines()), "change `slurm` in the file")
    start = re.search("to start at .*", said)
    return Finding("ok", f"Slurm expects one {start[0]}" if start else "Slurm would accept one")
