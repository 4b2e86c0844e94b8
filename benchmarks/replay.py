"""How `trials: auto` decides on recorded noise, beside Mann-Whitney at a fixed count.

    python -m benchmarks.replay --pairs CSV

The file has the columns `first_s` and `second_s`: one command, timed twice back to back. Each
replay starts at a random line, wraps around, and tosses a coin for which time is the variant's.
The suite at the end uses made-up noise. Nothing here is timed.
"""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from random import Random
from statistics import mean, median

from dispatcher.config.model import DEFAULT_MIN_TRIALS
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.sequential.rules import PAIRS_TO_WIN
from dispatcher.statistics.significance import ALPHA, a12, p_values
from measurer.shared.results import Row

MAX_PAIRS = 200
FIXED_TRIALS = 20
SUITE_BENCHMARKS = 40
SUITE_SLOWER = 4

Pair = tuple[float, float]  # the first time, and the second
Rows = tuple[Row, Row]  # the variant's, and the baseline's


@dataclass(frozen=True)
class Case:
    name: str
    slowdown: float
    threshold: float
    counted: tuple[str, ...]
    gate: bool = False


CASES = (
    Case("No difference, threshold 0.5%", 0.0, 0.005, ("better", "worse")),
    Case("No difference, threshold 5%", 0.0, 0.05, ("within threshold",)),
    Case("10% slower, threshold 5%", 0.1, 0.05, ("worse",)),
    Case("2% slower, threshold 0.5%", 0.02, 0.005, ("worse",)),
    Case("Gate at 5%, no difference", 0.0, 0.05, ("fail",), gate=True),
    Case("Gate at 5%, 5% slower", 0.05, 0.05, ("fail",), gate=True),
)


@dataclass(frozen=True)
class Rounds:
    """One comparison, when each round runs all the pairs that it surely needs."""

    needed: int
    sizes: list[int]


def read_noise(path: Path) -> list[Pair]:
    with path.open(newline="") as file:
        noise = [(float(line["first_s"]), float(line["second_s"])) for line in csv.DictReader(file)]
    if len(noise) < MAX_PAIRS:
        raise ValueError(f"it has {len(noise)} pairs, and a replay may take {MAX_PAIRS}")
    if not all(0 < seconds < math.inf for pair in noise for seconds in pair):
        raise ValueError("every time must be above 0")
    return noise


def replayed(noise: Sequence[Pair], slowdown: float, seed: int) -> Iterator[Rows]:
    random = Random(seed)
    for line in count(random.randrange(len(noise))):
        (a_at, a), (b_at, b) = [*enumerate(noise[line % len(noise)])][:: random.choice((1, -1))]
        yield row(a * (1 + slowdown), a_at), row(b, b_at)


def log_normal(sigma: float, slowdown: float, random: Random) -> Iterator[Rows]:
    while True:
        yield (
            row(random.lognormvariate(0, sigma) * (1 + slowdown)),
            row(random.lognormvariate(0, sigma)),
        )


def row(wall_s: float, started_at: float | None = None) -> Row:
    return Row(
        trial="", params={}, repetition=0, state="done", wall_s=wall_s, started_at=started_at
    )


def sequential(case: Case, pairs: Iterator[Rows]) -> tuple[str, int]:
    candidate = Candidate(
        Rule(
            threshold=case.threshold,
            gate=case.gate,
            max_pairs=MAX_PAIRS,
            min_pairs=DEFAULT_MIN_TRIALS if case.gate else PAIRS_TO_WIN,
        )
    )
    while candidate.is_open:
        for decision in candidate.add(*next(pairs)):
            return decision.gate or decision.verdict, decision.pairs
    return "undecided", candidate.pairs


def mann_whitney(case: Case, runs: Sequence[Iterator[Rows]]) -> list[str]:
    """As a gate it fails on `worse`."""
    columns = (zip(*islice(pairs, FIXED_TRIALS), strict=True) for pairs in runs)
    samples = [(_times(a), _times(b)) for a, b in columns]
    worse = "fail" if case.gate else "worse"
    return [
        "no difference found" if p >= ALPHA else worse if a12(a, b) > 0.5 else "better"
        for (a, b), p in zip(samples, p_values(samples), strict=True)
    ]


def _times(rows: Sequence[Row]) -> list[float]:
    return sorted(each.wall_s or 0.0 for each in rows)


def table_line(case: Case, noise: Sequence[Pair], seeds: range) -> str:
    ends = [sequential(case, replayed(noise, case.slowdown, seed)) for seed in seeds]
    ours = Counter(outcome for outcome, _ in ends)
    peer = Counter(mann_whitney(case, [replayed(noise, case.slowdown, seed) for seed in seeds]))

    def share(outcomes: Counter[str]) -> str:
        counted = sum(outcomes[outcome] for outcome in case.counted)
        return f"{counted} ({counted / len(seeds):.1%})"

    cells = (
        case.name,
        " or ".join(case.counted),
        share(ours),
        f"{median(pairs for _, pairs in ends):g}",
        str(ours["undecided"]),
        "has no such verdict" if "within threshold" in case.counted else share(peer),
    )
    return f"| {' | '.join(cells)} |"


def in_rounds(rule: Rule, pairs: Iterator[Rows]) -> Rounds:
    candidate = Candidate(rule)
    sizes = []
    while candidate.is_open:
        sizes.append(candidate.need().surely)
        for pair in islice(pairs, sizes[-1]):
            candidate.add(*pair)
    return Rounds(candidate.pairs, sizes)


def suite(seed: int) -> list[Rounds]:
    """Noise of 0.5% to 8%, log-uniform, with a few benchmarks 10% slower."""
    random = Random(seed)
    rule = Rule(threshold=0.05, max_pairs=MAX_PAIRS, candidates=SUITE_BENCHMARKS)
    benchmarks = []
    for index in range(SUITE_BENCHMARKS):
        sigma, slowdown = 0.005 * 16 ** random.random(), 0.1 if index < SUITE_SLOWER else 0.0
        benchmarks.append(in_rounds(rule, log_normal(sigma, slowdown, Random(random.random()))))
    return benchmarks


def suite_lines(seeds: range) -> str:
    suites = [suite(seed) for seed in seeds]
    every = [benchmark for benchmarks in suites for benchmark in benchmarks]
    needed, ran = sum(each.needed for each in every), sum(sum(each.sizes) for each in every)
    neediest = mean(max(each.needed for each in benchmarks) for benchmarks in suites)
    longest = mean(max(len(each.sizes) for each in benchmarks) for benchmarks in suites)
    return (
        f"{len(suites)} suites of {SUITE_BENCHMARKS} benchmarks, threshold 5%: the mean benchmark "
        f"needed {needed / len(every):.1f} pairs, and the neediest {neediest:.0f}.\n"
        f"Run in rounds: {ran / needed:.3f} pairs for each one needed; "
        f"{mean(len(each.sizes) for each in every):.1f} rounds for the mean benchmark, "
        f"and {longest:.1f} for a whole suite."
    )


def parser_with_noise(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pairs", type=Path, required=True, metavar="CSV", help="the noise")
    parser.add_argument("--runs", type=int, default=2000, help="of each case (2000)")
    parser.add_argument(
        "--first-seed", type=int, default=1_000_000, help="tune only below 100000 (1000000)"
    )
    return parser


def noise_of(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Pair]:
    if min(options.runs, options.suites) < 1:
        parser.error("--runs and --suites must be at least 1")
    try:
        return read_noise(options.pairs)
    except KeyError as error:
        parser.error(f"{options.pairs} has no column {error}")
    except (OSError, TypeError, ValueError, csv.Error) as error:
        parser.error(f"cannot use {options.pairs}: {error}")


def main() -> None:
    parser = parser_with_noise(__doc__)
    parser.add_argument("--suites", type=int, default=50, help="run in rounds (50)")
    options = parser.parse_args()
    noise, first = noise_of(parser, options), options.first_seed
    print(f"{options.runs} replays of each case, from seed {first}; {MAX_PAIRS} pairs at most.\n")
    print(
        "| Case | Counted | `trials: auto` | Median pairs | Undecided "
        f"| Mann-Whitney at {FIXED_TRIALS} |\n|---|---|---|---|---|---|"
    )
    for case in CASES:
        print(table_line(case, noise, range(first, first + options.runs)), flush=True)
    print(f"\n{suite_lines(range(first, first + options.suites))}")


if __name__ == "__main__":
    main()
