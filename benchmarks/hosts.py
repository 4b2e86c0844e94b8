"""Runs on SSH hosts, beside GNU parallel. It needs root, since the hosts are those of the tests.

Run `python -m benchmarks.hosts` on a quiet machine. The hosts share this machine's cores with the
dispatcher, and with ssh and sshd.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import psutil

from benchmarks.overhead import (
    MIB,
    Contestant,
    Figure,
    describe,
    race,
    run_experiment,
    timed,
)
from measurer.shared.cores import allowed_cpus, read_cores
from tests.support.hosts import Hosts, why_no_hosts

PEER = "GNU parallel"
_PATIENCE_S = 600


@contextlib.contextmanager
def some_hosts(count: int, *, cores_each: int = 1, delay_s: float = 0) -> Iterator[Hosts]:
    """New hosts, with nothing cached."""
    cpus = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, Hosts(Path(folder)) as hosts:
        for number in range(count):
            own = (cpus[(number + core) % len(cpus)] for core in range(cores_each))
            hosts.add(f"host{number}", cpus=",".join(map(str, own)), delay_s=delay_s)
        yield hosts


def keys_of(hosts: Hosts) -> dict[str, object]:
    return {"hosts": [host.name for host in hosts.all], "ssh_options": hosts.options}


def parallel_on(hosts: Hosts, slots: int) -> list[str]:
    """It shares the connections of `control_masters`, while those exist."""
    ssh = shlex.join(["ssh", *hosts.options, "-S", f"{hosts.folder}/%n"])
    logins = ",".join(f"{slots}/{host.name}" for host in hosts.all)
    return ["parallel", f"--ssh={ssh}", f"--sshlogin={logins}", "-N0", "--quote"]


@contextlib.contextmanager
def control_masters(hosts: Hosts) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for host in hosts.all:
            socket = hosts.folder / host.name
            command = ["ssh", *hosts.options, "-MN", "-S", str(socket), host.name]
            master = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            stack.callback(master.terminate)
            _wait_until(socket.exists, master)
        yield


def _wait_until(condition: Callable[[], bool], process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {process.args!r}")
        time.sleep(0.1)


def _run(keys: Mapping[str, object], command: Sequence[str], count: int) -> tuple[float, ...]:
    """When the command began, its first trial started, its last one ended, and it exited."""
    began = time.time()
    elapsed_s, rows = run_experiment({**keys, "command": command, "trials": count})
    if sum(row["state"] == "done" for row in rows) != count:
        raise SystemExit(f"the dispatcher did not measure all {count} trials")
    first = min(row["started_at"] for row in rows)
    last = max(row["started_at"] + row["wall_s"] for row in rows)
    return began, first, last, began + elapsed_s


def throughput(rounds: int, count: int) -> Iterator[Figure]:
    """Our time includes the logins. The peer's connections are open before its clock starts."""
    with some_hosts(2) as hosts, control_masters(hosts):

        def ours(command: Sequence[str], count: int) -> float:
            began, *_, exited = _run(keys_of(hosts), command, count)
            return exited - began

        def theirs(command: Sequence[str], count: int) -> float:
            log = f"--joblog={hosts.folder}/log"
            return timed([*parallel_on(hosts, 1), log, *command], "x\n" * count)

        times = race({"dispatcher": ours, PEER: theirs}, ["/bin/true"], count, rounds)
    work = f"{count} x /bin/true, 2 hosts"
    ratios = [peer / own for own, peer in zip(times["dispatcher"], times[PEER], strict=True)]
    ratio = statistics.median(ratios)
    for name, samples in times.items():
        yield Figure(work, name, statistics.median(samples), "s", samples)
    yield Figure(work, "dispatcher", ratio, "times as fast", ratios, "at least 5", ratio >= 5)


def pace(rounds: int, count: int) -> Iterator[Figure]:
    """From the first trial's start to the last one's end, on two slots."""

    def ours(keys: Mapping[str, object]) -> Contestant:
        def run(command: Sequence[str], count: int) -> float:
            _, first, last, _ = _run(keys, command, count)
            return last - first

        return run

    with some_hosts(1, cores_each=2, delay_s=0.05) as hosts, control_masters(hosts):

        def theirs(command: Sequence[str], count: int) -> float:
            log = hosts.folder / "log"
            timed([*parallel_on(hosts, 2), f"--joblog={log}", *command], "x\n" * count)
            jobs = [line.split("\t") for line in log.read_text().splitlines()[1:]]
            last = max(float(job[2]) + float(job[3]) for job in jobs)
            return last - min(float(job[2]) for job in jobs)

        contestants = {"local run": ours({}), "dispatcher": ours(keys_of(hosts)), PEER: theirs}
        times = race(contestants, ["sleep", "0.1"], count, rounds)
    work, local = f"{count} x sleep 0.1, 50 ms away", times.pop("local run")
    yield Figure(work, "local run", statistics.median(local), "s", local)
    for name, samples in times.items():
        shares = [100 * near / far for near, far in zip(local, samples, strict=True)]
        share = statistics.median(shares)
        target, met = ("at least 90", share >= 90) if name == "dispatcher" else ("", None)
        yield Figure(work, name, share, "% of its pace", shares, target, met)


def start(rounds: int) -> Iterator[Figure]:
    """Each round has a new host. Both tools log in, and the trial reads the clock itself."""
    command = ["sh", "-c", "date +%s.%N > /tmp/started"]
    kinds = {
        ("first trial, new host", "dispatcher"): 10,
        ("first trial, again", "dispatcher"): 3,
        ("first trial", PEER): None,
    }
    times: dict[tuple[str, str], list[float]] = {kind: [] for kind in kinds}
    for _ in range(rounds):
        with some_hosts(1, cores_each=2) as hosts:
            for (_, tool), samples in times.items():
                began = time.time()
                if tool == PEER:
                    timed([*parallel_on(hosts, 2), *command], "x\n")
                else:
                    _run(keys_of(hosts), command, 1)
                samples.append(float(hosts.all[0].path("/tmp/started").read_text()) - began)
    for kind, most_s in kinds.items():
        median = statistics.median(times[kind])
        target, met = (f"within {most_s}", median <= most_s) if most_s else ("", None)
        yield Figure(*kind, median, "s", times[kind], target, met)


def many(count: int) -> Iterator[Figure]:
    """Every host is new, so each unpacks and compiles the worker on the two shared cores."""
    command = ["sh", "-c", f"touch /tmp/busy; sleep {_PATIENCE_S}"]
    for tool in ("dispatcher", PEER):
        with some_hosts(count) as hosts:
            file, lines = hosts.folder / "many.yaml", hosts.folder / "lines"
            file.write_text(json.dumps({**keys_of(hosts), "command": command, "trials": count}))
            lines.write_text("x\n" * count)
            os.environ["DISPATCHER_HOME"] = str(hosts.folder / "home")
            ours = [sys.executable, "-m", "dispatcher", "run", str(file)]
            theirs = [*parallel_on(hosts, 1), f"--arg-file={lines}", *command]
            busy_s, mib = _until_all_are_busy(hosts, theirs if tool == PEER else ours)
        for what, value, unit, most in (
            ("all busy", busy_s, "s", 60),
            ("memory", mib, "MiB", 1024),
        ):
            target, met = ("", None) if tool == PEER else (f"under {most}", value < most)
            yield Figure(f"{count} hosts, {what}", tool, value, unit, [value], target, met)


def _until_all_are_busy(hosts: Hosts, command: Sequence[str]) -> tuple[float, float]:
    """The time, and then the memory of the command's whole tree, with shared pages counted once."""
    began, quiet = time.monotonic(), subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            _wait_until(lambda: all(h.path("/tmp/busy").exists() for h in hosts.all), process)
            busy_s, memory = time.monotonic() - began, 0
            root = psutil.Process(process.pid)
            for each in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    memory += each.memory_full_info().pss
            return busy_s, memory / MIB
        finally:
            process.terminate()


def main() -> None:
    parts: dict[str, Callable[[], Iterator[Figure]]] = {
        "throughput": lambda: throughput(options.rounds, options.trials),
        "pace": lambda: pace(options.rounds, options.sleeps),
        "start": lambda: start(options.rounds),
        "many": lambda: many(options.hosts),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hosts", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="may be repeated")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median (3)")
    parser.add_argument("--trials", type=int, default=2000, help="for throughput (2000)")
    parser.add_argument("--sleeps", type=int, default=200, help="for pace (200)")
    parser.add_argument("--hosts", type=int, default=50, help="for many (50)")
    parser.add_argument("--json", action="store_true", help="one object a line, with every sample")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    cores = read_cores(allowed_cpus())
    if reason := why_no_hosts():
        parser.error(reason)
    if len(cores) < 2 or not shutil.which("parallel"):
        parser.error("this needs 2 physical cores and GNU parallel")
    os.sched_setaffinity(0, [core.cpu for core in cores[:2]])
    for name in options.only or parts:
        for figure in parts[name]():
            print(json.dumps(asdict(figure)) if options.json else describe(figure), flush=True)


if __name__ == "__main__":
    main()
