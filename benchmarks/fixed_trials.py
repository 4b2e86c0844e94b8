"""How often a run with a fixed `trials` has a false verdict, and how often it finds a change.

    python -m benchmarks.fixed_trials --pairs CSV

The file is that of `benchmarks.replay`. Each replay goes through the report's own analysis.
Nothing here is timed.
"""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.replay import Pair, read_noise
from dispatcher.analysis.data import RunData
from dispatcher.analysis.result import analyse
from measurer.shared.results import Row

FIRST_SEED = 7_000_000
VARIANTS = ("new", "old")


@dataclass(frozen=True)
class Case:
    name: str
    steps: Sequence[int]  # the values of `trials`, with a report after each
    benchmarks: int = 1
    spreads: tuple[float, float] | None = None
    slowdown: float = 0.0  # of the first benchmark


CASES = (
    Case("100 benchmarks against themselves, 10 trials", [10], benchmarks=100),
    *(Case(f"Spreads of 1% and 10%, {n} trials", [n], spreads=(0.01, 0.1)) for n in (10, 20, 50)),
    Case("`trials` raised from 5 to 50 in steps of 5", range(5, 51, 5)),
    *(Case(f"Spreads of 1% and 10%, {n} trials", [n], spreads=(0.01, 0.1)) for n in (4, 5, 6)),
    Case("Spreads of 1% and 10% in 12 benchmarks, 6 trials", [6], 12, (0.01, 0.1)),
    Case("Spreads of 1% and 10% in 12 benchmarks, 20 trials", [20], 12, (0.01, 0.1)),
    *(Case(f"10% slower, {n} trials", [n], slowdown=0.1) for n in (10, 20)),
    *(Case(f"50% slower, {n} trials", [n], slowdown=0.5) for n in (5, 10, 20)),
    Case("One of 12 benchmarks twice as slow, 6 trials", [6], benchmarks=12, slowdown=1.0),
    Case("One of 100 benchmarks twice as slow, 10 trials", [10], benchmarks=100, slowdown=1.0),
    Case("One of 100 benchmarks 50% slower, 20 trials", [20], benchmarks=100, slowdown=0.5),
)


class Replays:
    def __init__(self, noise: Sequence[Pair]) -> None:
        self._noise = noise
        logs = [math.log(time) for pair in noise for time in pair]
        middle = median(logs)
        self._logs = [each - middle for each in logs]
        self._spread = 1.4826 * median(map(abs, self._logs))  # a robust standard deviation

    def is_counted(self, case: Case, seed: int) -> bool:
        """Whether any report has a verdict or, with a slowdown, has the right one."""
        random, count = Random(seed), max(case.steps)
        names = [f"b{n} ns/op" for n in range(case.benchmarks)]
        times = {name: self._times(case, count, random) for name in names}
        times[names[0]] = [(new * (1 + case.slowdown), old) for new, old in times[names[0]]]
        rows = [
            Row(
                trial=f"{variant}-{n}",
                params={"v": variant},
                repetition=n + 1,
                state="done",
                metrics={name: times[name][n][side] for name in names},
            )
            for n in range(count)
            for side, variant in enumerate(VARIANTS)
        ]
        for step, trials in enumerate(case.steps):
            data = RunData(
                name="replay",
                axes=["v"],
                compare="v",
                variants=VARIANTS,
                baseline="old",
                harness=case.benchmarks > 1,
                rows=rows[: 2 * trials],
                earlier_trials=case.steps[:step],
            )
            analysis = analyse(data)
            if case.slowdown:
                return any(test.metric == names[0] for test in analysis.regressions)
            # Lopsided spreads of unequal size do have different means.
            by_unit = {} if case.spreads else analysis.means
            means = (each for own in by_unit.values() for each in own)
            if any(test.winner for test in (*analysis.comparisons, *analysis.overall, *means)):
                return True
        return False

    def _times(self, case: Case, count: int, random: Random) -> list[Pair]:
        """Drift that both variants share hides differences, true and false ones alike.

        So a slowdown is sought in the recording as it ran, and false verdicts in single draws.
        """
        if case.slowdown:
            start = random.randrange(len(self._noise))
            pairs = (self._noise[(start + n) % len(self._noise)] for n in range(count))
            return [(a, b) if random.random() < 0.5 else (b, a) for a, b in pairs]
        first, second = (each / self._spread for each in case.spreads or [self._spread] * 2)
        draws = (random.choices(self._logs, k=2) for _ in range(count))
        return [(math.exp(first * a), math.exp(second * b)) for a, b in draws]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path, required=True, metavar="CSV")
    parser.add_argument("--runs", type=int, default=1000, help="for each false rate (1000)")
    options = parser.parse_args()
    if options.runs < 5:
        parser.error("--runs must be at least 5")
    try:
        replays = Replays(read_noise(options.pairs))
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"{options.pairs}: {error}")
    for case in CASES:
        runs = options.runs // 5 if case.slowdown else options.runs
        hits = sum(replays.is_counted(case, FIRST_SEED + n) for n in range(runs))
        what = "found" if case.slowdown else "a false verdict"
        print(f"{case.name}: {what} in {hits / runs:.1%} of {runs:,} runs", flush=True)


if __name__ == "__main__":
    main()
