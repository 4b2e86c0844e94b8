"""How long `dispatcher history` takes for a year of nights. The summaries are made up.

python -m benchmarks.history [--nights 365] [--benchmarks 100] [--repeats 5]
"""

import argparse
import hashlib
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dispatcher.config.model import Revision
from dispatcher.series.store import STAMP, Series
from dispatcher.series.summary import Finding, Summary
from dispatcher.statistics.nightly import NightlyChange

_FIRST_NIGHT = datetime(2026, 1, 1, 2, 30, tzinfo=UTC)
_NOISE = 0.003


def nights(count: int, benchmarks: int) -> Iterator[Summary]:
    """Every tenth benchmark creeps, and about one ratio in a thousand is a large change."""
    chance = random.Random(0)
    for night in range(count):
        at = _FIRST_NIGHT + timedelta(days=night)
        found = tuple(_finding(number, chance) for number in range(benchmarks))
        yield Summary(
            name=f"nightly-{at:{STAMP}}",
            started_at=at.timestamp(),
            state="finished",
            revisions={"last-run": _revision(night), "main": _revision(night + 1)},
            candidate="main",
            is_measured=True,
            gate="fail" if any(each.gate == "fail" for each in found) else "pass",
            done=40,
            comparisons=found,
        )


def _revision(number: int) -> Revision:
    commit = hashlib.sha1(str(number).encode()).hexdigest()
    return Revision(commit=commit, subject=f"Merge change {number} into the parser")


def _finding(number: int, chance: random.Random) -> Finding:
    jump = chance.choice((0.12, -0.1)) if chance.random() < 0.001 else 0.0
    size = chance.gauss(jump + 0.001 * (number % 10 == 0), _NOISE)
    return Finding(
        metric=f"Parse/{number} ns/op",
        where={},
        a="main",
        b="last-run",
        verdict="worse" if jump > 0 else "better" if jump else "within threshold",
        ratio=math.exp(size),
        ratio_ci=(math.exp(size - 4 * _NOISE), math.exp(size + 4 * _NOISE)),
        gate="fail" if jump > 0 else "pass",
        step=NightlyChange(size, _NOISE, 8),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--benchmarks", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        series, page = Series(folder, "nightly"), Path(folder, "history.html")
        for summary in nights(given.nights, given.benchmarks):
            series.write(summary)
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*.json"))
        print(f"{given.nights} nights of {given.benchmarks} benchmarks: {stored / 1e6:.1f} MB")
        command = [sys.executable, "-m", "dispatcher", "history", f"{folder}/nightly"]
        environment = os.environ | {"DISPATCHER_HOME": f"{folder}/home"}
        for title, flags in {"terminal": [], "JSON": ["--json"], "page": ["-o", str(page)]}.items():
            times = []
            for _ in range(given.repeats):
                began = time.perf_counter()
                subprocess.run([*command, *flags], env=environment, capture_output=True, check=True)
                times.append(time.perf_counter() - began)
            print(f"{title:9} median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
        print(f"The page has {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
