"""How `dispatcher bisect` does on recorded noise, beside a search that measures each commit once.

    python -m benchmarks.bisect --pairs CSV

The file is that of `benchmarks.replay`, read as one sequence of times. A search starts at a random
place in it and wraps around. Each block takes the next times, and deals them to its commits in a
random order. Nothing here is timed.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random
from statistics import median, quantiles

from benchmarks.replay import MAX_PAIRS, read_noise, row
from dispatcher.config.model import DEFAULT_THRESHOLD
from dispatcher.planning.bisection import Bisection, Question
from dispatcher.statistics.sequential.bisect_steps import BisectTest, step_for
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.sequential.summaries import summarise

RULE = Rule(threshold=DEFAULT_THRESHOLD, max_pairs=MAX_PAIRS)


class History:
    """A good commit and so many after it, of which one brings a slowdown."""

    def __init__(
        self,
        noise: Sequence[float],
        commits: int,
        slowdown: float,
        seed: int,
        same_file: float = 0.1,
    ) -> None:
        self._random = random = Random(seed)
        self.commits, self.culprit, self._slowdown = commits, random.randint(1, commits), slowdown
        start = random.randrange(len(noise))
        self._noise: Iterator[float] = (noise[place % len(noise)] for place in count(start))
        self.trials = 0
        files = Random(f"files {seed}")
        self._share_a_file = [place for place in range(commits) if files.random() < same_file]

    def may_undo(self, commit: int) -> list[int]:
        return [place for place in self._share_a_file if place > commit]

    def times(self, commits: Sequence[int]) -> list[float]:
        noise = [next(self._noise) for _ in commits]
        self._random.shuffle(noise)
        factors = (1 + self._slowdown * (commit >= self.culprit) for commit in commits)
        return [seconds * factor for seconds, factor in zip(noise, factors, strict=True)]

    def answer(self, question: Question) -> BisectTest:
        """Every block that the loop would hand out is counted, whether or not it is read."""
        step, handed_out = step_for(question.plan, RULE), 0
        while step.is_open:
            handed_out = max(handed_out, len(step.blocks) + step.need().surely)
            step.add([row(seconds) for seconds in self.times(question.commits)])
        self.trials += handed_out * len(question.commits)
        return step


def search(history: History) -> Bisection:
    bisection = Bisection(
        history.commits + 1, 1, None, DEFAULT_THRESHOLD, MAX_PAIRS, history.may_undo
    )
    while question := bisection.question:
        bisection.take([history.answer(question)])
    return bisection


def measuring_once(history: History) -> int:
    """It goes on in the half whose ends differ more."""
    low, high = 0, history.commits
    times = dict(zip((low, high), history.times((low, high)), strict=True))
    while high - low > 1:
        middle = (low + high) // 2
        (times[middle],) = history.times((middle,))
        is_lower = times[middle] - times[low] > times[high] - times[middle]
        low, high = (low, middle) if is_lower else (middle, high)
    return high


def outcomes_of(history: History, bisection: Bisection, slowdown: float) -> Iterator[str]:
    low, high = bisection.range
    if bisection.ending != "found":
        yield (
            "gave a range that holds it" if low < history.culprit <= high else "gave a wrong range"
        )
    elif high != history.culprit or not slowdown:
        yield "named a wrong commit"
    else:
        yield "found it"
        ratio = bisection.size and summarise(bisection.size, None).ratio
        if not (
            ratio and ratio.interval and ratio.interval[0] <= 1 + slowdown <= ratio.interval[1]
        ):
            yield "found it, with an interval that misses its size"
        if bisection.explains() != "all":
            yield f"found it, and called it {bisection.explains()} of the change"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pairs", type=Path, required=True, metavar="CSV", help="the noise")
    parser.add_argument("--runs", type=int, default=500, help="(500)")
    parser.add_argument("--commits", type=int, default=64, help="after the good one (64)")
    parser.add_argument("--slowdown", type=float, default=0.1, help="(0.1)")
    parser.add_argument(
        "--same-file",
        type=float,
        default=0.1,
        help="the share of commits that change the culprit's file (0.1)",
    )
    parser.add_argument(
        "--first-seed", type=int, default=4_000_000, help="tune only below 100000 (4000000)"
    )
    options = parser.parse_args()
    if min(options.runs, options.commits) < 2:
        parser.error("--runs and --commits must be at least 2")
    noise = [seconds for pair in read_noise(options.pairs) for seconds in pair]
    outcomes: Counter[str] = Counter({"found it": 0, "named a wrong commit": 0})
    trials = []
    for seed in range(options.first_seed, options.first_seed + options.runs):
        history, peer = (
            History(noise, options.commits, options.slowdown, seed, options.same_file)
            for _ in range(2)
        )
        outcomes.update(outcomes_of(history, search(history), options.slowdown))
        outcomes["measuring each commit once found it"] += measuring_once(peer) == peer.culprit
        trials.append(history.trials)
    print(
        f"{options.runs} searches for a step of {options.slowdown:.0%} among "
        f"{options.commits} commits, from seed {options.first_seed}."
    )
    for outcome, number in outcomes.items():
        print(f"  {outcome}: {number} ({number / options.runs:.1%})")
    most = quantiles(trials, n=10)[-1]
    print(f"  trials: median {median(trials):g}; 9 in 10 took at most {most:.0f}")


if __name__ == "__main__":
    main()
