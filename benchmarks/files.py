"""What many files cost a trial, as an axis, as inputs and under `snapshot`, and many threads.

Run `python -m benchmarks.files` on a quiet machine. Each figure stands beside that of the same work
with few files, from the same run.
"""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.overhead import SLOTS, Figure, describe, run_experiment
from measurer.shared.cores import allowed_cpus, read_cores

_BUSY = """
import os, sys
os.mkdir("found")
for n in range(int(sys.argv[1])):
    with open(f"found/{n}", "w") as file:
        file.write(str(n))
while True:
    pass
"""

# Its parent is its keeper.
_THREADS = """
import os, sys, threading, time
def keeper_s():
    with open(f"/proc/{os.getppid()}/schedstat") as file:
        return int(file.read().split()[0]) / 1e9
threading.stack_size(1 << 16)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
before_s, span_s = keeper_s(), float(sys.argv[2])
time.sleep(span_s)
with open("used", "w") as file:
    file.write('{"percent": %f}' % (100 * (keeper_s() - before_s) / span_s))
"""


def corpus_in(parent: str, count: int) -> str:
    (folder := Path(parent, "corpus")).mkdir()
    for n in range(count):
        (folder / str(n)).write_text(str(n))
    return str(folder)


def gaps_ms(settings: dict[str, object]) -> list[float]:
    """From each start to the next on the same core, but for the first, which lays the files out."""
    _, rows = run_experiment(settings)
    starts: dict[str, list[float]] = {}
    for row in sorted(rows, key=lambda row: row["started_at"]):
        starts.setdefault(str(row["cpus"]), []).append(row["started_at"])
    return [1000 * (b - a) for times in starts.values() for a, b in itertools.pairwise(times[1:])]


def one_trial_each(share: float) -> Iterator[Figure]:
    means = []
    for count in (round(500 * share), round(5000 * share)):
        with tempfile.TemporaryDirectory() as parent:
            # A relative glob's matches are inputs, and the experiment's folder lies beside this.
            pattern = f"../{Path(corpus_in(parent, count)).relative_to(Path(parent).parent)}/*"
            gaps = gaps_ms({"matrix": {"f": {"glob": pattern}}, "command": ["cat", "$f"]})
        means.append(statistics.mean(gaps))
        yield Figure(f"a trial each of {count} files", "dispatcher", means[-1], "ms a trial", gaps)
    ratio = means[1] / means[0]
    yield Figure("many over few", "dispatcher", ratio, "x", [ratio], "at most 1.3", ratio <= 1.3)


def many_inputs(share: float) -> Iterator[Figure]:
    for count in (1, round(50_000 * share)):
        with tempfile.TemporaryDirectory() as parent:
            inputs, trials = [corpus_in(parent, count)], round(2000 * share)
            gaps = gaps_ms({"inputs": inputs, "command": ["/bin/true"], "trials": trials})
        mean = statistics.mean(gaps)
        work = f"/bin/true with {count} inputs"
        yield Figure(work, "dispatcher", mean, "ms a trial", gaps, "under 5", mean < 5)


def snapshots(share: float) -> Iterator[Figure]:
    count = round(30_000 * share)
    busy = {"command": [sys.executable, "-c", _BUSY, str(count)], "max_total_time": 8 * share}
    taking = {"snapshot": ["found"], "snapshot_period": share}
    for name, settings in {"no snapshot": busy, "snapshots": busy | taking}.items():
        _, (row,) = run_experiment(settings)
        used = 100 * row["cpu_s"] / row["wall_s"]
        work = f"{count} files, {len(row['snapshots'])} snapshots"
        yield Figure(work, name, used, "% CPU", [used], "at least 97", used >= 97)


def threads(share: float) -> Iterator[Figure]:
    for count in (1, round(2000 * share)):
        command = [sys.executable, "-c", _THREADS, str(count), str(10 * share)]
        _, (row,) = run_experiment({"command": command, "measure": ["cat", "used"]})
        used = row["metrics"]["percent"]
        work = f"{count} idle threads"
        yield Figure(work, "keeper", used, "% CPU", [used], "under 0.5", used < 0.5)


def main() -> None:
    parts: dict[str, Callable[[float], Iterator[Figure]]] = {
        "each": one_trial_each,
        "inputs": many_inputs,
        "snapshots": snapshots,
        "threads": threads,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="may be repeated")
    parser.add_argument("--share", type=float, default=1.0, help="of the full size (1)")
    options = parser.parse_args()
    os.sched_setaffinity(0, [core.cpu for core in read_cores(allowed_cpus())[:SLOTS]])
    for name in options.only or parts:
        for figure in parts[name](options.share):
            print(describe(figure), flush=True)


if __name__ == "__main__":
    main()
