"""What the whole system adds to a trial, and how its measurements compare with other tools'.

Run `python -m benchmarks.overhead` on a quiet machine. Every figure stands beside a peer's from the
same run, on the same two cores, and the contestants take turns in a shuffled order. `--targets`
gives only the three figures of speed that have a target, in about two minutes.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from redis import Redis, RedisError
from rq import Queue

from measurer.shared.cores import allowed_cpus, read_cores

SLOTS = 2
MIB = 2**20
GNU_TIME = "/usr/bin/time"

# Stock RQ takes over ten times as long as the rest, so it gets fewer commands.
MOST_FOR_SLOW_PEERS = 2000

# Runs a command so many times on two slots, and returns how long that took, start-up included.
Contestant = Callable[[Sequence[str], int], float]


@dataclass(frozen=True)
class Figure:
    work: str
    tool: str
    value: float
    unit: str
    samples: Sequence[float]
    target: str = ""
    met: bool | None = None


def timed(command: Sequence[str], stdin: str = "") -> float:
    began = time.perf_counter()
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    elapsed_s = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    return elapsed_s


def run_experiment(settings: Mapping[str, object]) -> tuple[float, list[dict[str, Any]]]:
    """The time of the whole `dispatcher run`, and its rows."""
    dispatcher = [sys.executable, "-m", "dispatcher"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DISPATCHER_HOME"] = folder
        file = Path(folder, "overhead.yaml")
        file.write_text(json.dumps(settings))
        elapsed_s = timed([*dispatcher, "run", str(file)])
        printed = subprocess.check_output([*dispatcher, "results", "overhead", "--format=jsonl"])
    return elapsed_s, [json.loads(line) for line in printed.splitlines()]


def with_dispatcher(command: Sequence[str], count: int) -> float:
    return _run_trials(command, count)[0]


def with_dispatcher_once_started(command: Sequence[str], count: int) -> float:
    """The time from the first trial's start to the last one's end."""
    _, rows = _run_trials(command, count)
    ended_at: float = max(row["started_at"] + row["wall_s"] for row in rows)
    started_at: float = min(row["started_at"] for row in rows)
    return ended_at - started_at


def _run_trials(command: Sequence[str], count: int) -> tuple[float, list[dict[str, Any]]]:
    elapsed_s, rows = run_experiment({"command": command, "trials": count})
    if sum(row["state"] == "done" and row["wall_s"] is not None for row in rows) != count:
        raise SystemExit(f"the dispatcher did not measure all {count} trials")
    return elapsed_s, rows


def with_xargs(command: Sequence[str], count: int) -> float:
    """Each line is the last argument. Given one, GNU's `true` is slowed by loading a locale."""
    fixed, last = (command[:-1], command[-1]) if len(command) > 1 else (command, "x")
    return timed(["xargs", f"-P{SLOTS}", "-n1", *fixed], f"{last}\n" * count)


def with_bare_xargs(command: Sequence[str], count: int) -> float:
    """It passes no argument, and so runs the very command that the dispatcher does."""
    return timed(["xargs", f"-P{SLOTS}", "-I{}", *command], "x\n" * count)


def with_parallel(command: Sequence[str], count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"-j{SLOTS}", "-N0", f"--joblog={folder}/log"]
        return timed(["parallel", *options, *command], "x\n" * count)


def with_stock_rq(command: Sequence[str], count: int) -> float:
    began = time.perf_counter()
    with private_redis() as url, Redis.from_url(url) as redis:
        queue = Queue(connection=redis)
        queue.enqueue_many([Queue.prepare_data("subprocess.check_call", (list(command),))] * count)
        worker = [sys.executable, "-m", "rq.cli", "worker", "--burst", "--quiet", "--url", url]
        workers = [subprocess.Popen(worker, stdout=subprocess.DEVNULL) for _ in range(SLOTS)]
        try:
            # An RQ worker can take a minute to exit, which is not held against it.
            while queue.finished_job_registry.get_job_count(cleanup=False) < count:
                if all(process.poll() is not None for process in workers) and queue.count:
                    raise SystemExit("RQ's workers exited with jobs left")
                if queue.failed_job_registry.get_job_count(cleanup=False):
                    raise SystemExit("one of RQ's jobs failed")
                time.sleep(0.05)
            return time.perf_counter() - began
        finally:
            for process in workers:
                process.kill()
                process.wait()


@contextlib.contextmanager
def private_redis() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--port", "0", "--unixsocket", f"{folder}/socket", "--save", ""]
        url = f"unix://{folder}/socket"
        with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not _answers(url):
                    time.sleep(0.005)
                yield url
            finally:
                server.kill()


def _answers(url: str) -> bool:
    with contextlib.suppress(RedisError), Redis.from_url(url) as redis:
        return bool(redis.ping())
    return False


def installed(program: str) -> bool:
    if not (found := shutil.which(program)):
        print(f"{program} is not installed, so its rows are left out", file=sys.stderr)
    return bool(found)


def slow_peers() -> dict[str, Contestant]:
    peers: dict[str, Contestant] = {"GNU parallel": with_parallel} if installed("parallel") else {}
    return peers | ({"stock RQ": with_stock_rq} if installed("redis-server") else {})


def race(
    contestants: Mapping[str, Contestant], command: Sequence[str], count: int, rounds: int
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for number in range(rounds):
        for name in random.Random(number).sample(list(contestants), len(contestants)):
            times[name].append(contestants[name](command, count))
    return times


def throughput(rounds: int, count: int, peers: Mapping[str, Contestant]) -> Iterator[Figure]:
    baselines: dict[str, Contestant] = {"xargs -n1": with_xargs}
    if peers:
        baselines["xargs -I"] = with_bare_xargs
    ours = {**baselines, "dispatcher": with_dispatcher}
    fewer = min(count, MOST_FOR_SLOW_PEERS)
    races = {count: ours, fewer: {**ours, **peers}} if peers else {count: ours}
    for size, contestants in races.items():
        times, work = race(contestants, ["/bin/true"], size, rounds), f"{size} x /bin/true"
        for peer in baselines:
            yield Figure(work, peer, statistics.median(times[peer]), "s", times[peer])
            for name in [name for name in times if name not in baselines]:
                ratios = [a / b for a, b in zip(times[name], times[peer], strict=True)]
                ratio = statistics.median(ratios)
                judged = (name, peer, size) == ("dispatcher", "xargs -n1", 10_000)
                target, met = ("at most 1.4", ratio <= 1.4) if judged else ("", None)
                yield Figure(work, name, ratio, f"x {peer}", ratios, target, met)


def efficiency(rounds: int, count: int, peers: Mapping[str, Contestant]) -> Iterator[Figure]:
    """Start-up is included, as it is for the peers."""
    contestants = {"dispatcher": with_dispatcher, **peers}
    return _shares_of_pace(f"{count} x sleep 0.1", contestants, count, rounds)


def pace(rounds: int, count: int) -> Iterator[Figure]:
    contestants = {"dispatcher": with_dispatcher_once_started}
    xargs, ours = _shares_of_pace(f"{count} x sleep 0.1, once started", contestants, count, rounds)
    yield xargs
    yield replace(ours, target="at least 96", met=ours.value >= 96)


def _shares_of_pace(
    work: str, contestants: Mapping[str, Contestant], count: int, rounds: int
) -> Iterator[Figure]:
    times = race({"xargs": with_xargs, **contestants}, ["sleep", "0.1"], count, rounds)
    baseline = times.pop("xargs")
    yield Figure(work, "xargs", statistics.median(baseline), "s", baseline)
    for name, samples in times.items():
        shares = [100 * theirs / mine for mine, theirs in zip(samples, baseline, strict=True)]
        yield Figure(work, name, statistics.median(shares), "% of its pace", shares)


def start(rounds: int, count: int) -> Iterator[Figure]:
    """The time from the command to the start of its first trial, which reads the clock itself."""

    def until_first(contestant: Contestant) -> Contestant:
        def run(command: Sequence[str], count: int) -> float:
            with tempfile.NamedTemporaryFile("r") as times:
                began = time.time()
                contestant([*command, times.name], count)
                return min(map(float, times)) - began

        return run

    contestants = {"xargs": until_first(with_xargs), "dispatcher": until_first(with_dispatcher)}
    times = race(contestants, ["sh", "-c", 'date +%s.%N >> "$0"'], count, rounds)
    for name, samples in times.items():
        median = statistics.median(samples)
        target, met = ("within 1", median <= 1) if name == "dispatcher" else ("", None)
        yield Figure("until the first trial starts", name, median, "s", samples, target, met)


def answer(rounds: int) -> Iterator[Figure]:
    """How long it takes to learn which of two short commands is the quicker."""
    delays, work = ["0.03", "0.06"], "sleep 0.03 against 0.06"
    settings = {"command": ["sleep", "$delay"], "matrix": {"delay": delays}, "trials": "auto"}
    ours = [run_experiment(settings)[0] for _ in range(rounds)]
    if installed("hyperfine"):
        peer = ["hyperfine", *(f"sleep {delay}" for delay in delays)]
        theirs = [timed(peer) for _ in range(rounds)]
        yield Figure(work, "hyperfine", statistics.median(theirs), "s", theirs)
    yield Figure(work, "dispatcher", statistics.median(ours), "s", ours)


def memory(rounds: int) -> Iterator[Figure]:
    """`dd` fills a buffer of the given size; with one byte it needs only its own 1 to 2 MiB."""
    if not installed(GNU_TIME):
        return
    sizes = {"1 MiB": "1", "10 MiB": "9M", "200 MiB": "199M"}
    command = ["dd", "if=/dev/zero", "of=/dev/null", "count=1", "status=none"]
    matrix = {"size": list(sizes.values())}
    _, rows = run_experiment(
        {"command": [*command, "bs=$size"], "matrix": matrix, "trials": 3 * rounds}
    )
    for label, size in sizes.items():
        ours = [row["max_rss_bytes"] / MIB for row in rows if row["params"]["size"] == size]
        peer = [GNU_TIME, "--format=%M", *command, f"bs={size}"]
        theirs = [int(subprocess.check_output(peer, stderr=subprocess.STDOUT)) / 1024 for _ in ours]
        work, reference = f"peak memory, {label}", statistics.median(theirs)
        met = all(abs(peak - reference) <= max(2, 0.05 * reference) for peak in ours)
        yield Figure(work, "GNU time", reference, "MiB", theirs)
        target = "each within 2 MiB or 5%"
        yield Figure(work, "dispatcher", statistics.median(ours), "MiB", ours, target, met)


def wall_time(rounds: int) -> Iterator[Figure]:
    if not installed("hyperfine"):
        return
    runs, work = 30, "median wall time, sleep 0.05"
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        _, rows = run_experiment({"command": ["sleep", "0.05"], "trials": runs})
        ours += [1000 * row["wall_s"] for row in rows]
        with tempfile.NamedTemporaryFile("r") as file:
            timed(["hyperfine", "-N", f"--runs={runs}", f"--export-json={file.name}", "sleep 0.05"])
            results = json.loads(Path(file.name).read_text())["results"]
        theirs += [1000 * seconds for seconds in results[0]["times"]]
    median, reference = statistics.median(ours), statistics.median(theirs)
    yield Figure(work, "hyperfine", reference, "ms", theirs)
    yield Figure(work, "dispatcher", median, "ms", ours, "within 2", abs(median - reference) <= 2)


def describe(figure: Figure) -> str:
    spread = f"({min(figure.samples):.2f} to {max(figure.samples):.2f})"
    verdict = f"{figure.target}: {'met' if figure.met else 'MISSED'}" if figure.target else ""
    value = f"{figure.value:7.2f} {figure.unit}"
    return f"{figure.work:31} {figure.tool:13} {value:21} {spread:19} {verdict}".rstrip()


def main() -> None:
    parts: dict[str, Callable[[], Iterator[Figure]]] = {
        "throughput": lambda: throughput(options.rounds, options.trials, peers),
        "efficiency": lambda: efficiency(options.rounds, options.sleeps, peers),
        "pace": lambda: pace(options.rounds, options.sleeps),
        "start": lambda: start(options.rounds, options.sleeps),
        "answer": lambda: answer(options.rounds),
        "memory": lambda: memory(options.rounds),
        "wall": lambda: wall_time(options.rounds),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--only", choices=parts, action="append", help="may be repeated")
    which.add_argument(
        "--targets", action="store_true", help="throughput, pace and start, by xargs"
    )
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median (3)")
    parser.add_argument("--trials", type=int, default=10_000, help="for throughput (10000)")
    parser.add_argument("--sleeps", type=int, default=200, help="for efficiency, pace, start (200)")
    parser.add_argument("--only-xargs", action="store_true", help="no peer but xargs -n1")
    parser.add_argument("--json", action="store_true", help="one object a line, with every sample")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    peers = {} if options.only_xargs or options.targets else slow_peers()
    cores = read_cores(allowed_cpus())
    if len(cores) < SLOTS:
        parser.error(f"this needs {SLOTS} physical cores")
    os.sched_setaffinity(0, [core.cpu for core in cores[:SLOTS]])
    for name in ("throughput", "pace", "start") if options.targets else options.only or parts:
        for figure in parts[name]():
            print(json.dumps(asdict(figure)) if options.json else describe(figure), flush=True)


if __name__ == "__main__":
    main()
