"""How often a gate passes and fails on recorded noise, through the loop's own decisions.

    python -m benchmarks.gate --pairs CSV

The file and the replay are those of `benchmarks.replay`. Nothing here is timed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from statistics import mean

from msgspec.structs import replace

from benchmarks.replay import MAX_PAIRS, Pair, noise_of, parser_with_noise, replayed
from dispatcher.config import Experiment
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.comparisons import Comparisons
from measurer.shared.results import Row


@dataclass(frozen=True)
class Case:
    name: str
    threshold: float
    benchmarks: int = 1
    slowdown: float = 0.0
    slow_runs: float = 0.0  # the share of the variant's runs that take `slow_factor` times as long
    crashes: float = 0.0  # likewise
    first_slower: float = 0.0  # whichever side runs first
    gate: bool = True
    slow_factor: float = 10
    carry_over: float = 0.0  # how much a run of the variant slows the baseline's next


CASES = (
    Case("10 unchanged benchmarks", 0.02, benchmarks=10),
    Case("40 unchanged benchmarks", 0.02, benchmarks=40),
    Case("40 unchanged benchmarks", 0.03, benchmarks=40),
    Case("One unchanged benchmark", 0.02),
    Case("Ten times slower in one run of ten", 0.05, slow_runs=0.1),
    Case("A crash in one run of ten", 0.05, crashes=0.1),
    Case("5% slower", 0.05, slowdown=0.05),
    Case("7.5% slower", 0.05, slowdown=0.075),
    Case("12% slower", 0.2, slowdown=0.12),
    Case("3% slower, first run 20% slower, no gate", 0.02, 1, 0.03, first_slower=0.2, gate=False),
    Case("Unchanged, first run 20% slower, no gate", 0.005, first_slower=0.2, gate=False),
    Case("1.9 times slower in one run of five", 0.05, slow_runs=0.2, slow_factor=1.9),
    Case("20% faster, a crash in one run of five, no gate", 0.02, 1, -0.2, crashes=0.2, gate=False),
    Case("It slows the baseline's next run by 30%, no gate", 0.02, carry_over=0.3, gate=False),
    Case("It slows the baseline's next run by 10%, no gate", 0.02, carry_over=0.1, gate=False),
)


def blocks(case: Case, noise: Sequence[Pair], random: Random) -> Iterator[tuple[Row, Row]]:
    for variant, baseline in replayed(noise, case.slowdown, random.getrandbits(64)):
        rows = [variant, baseline]
        if random.random() < case.slow_runs:
            rows[0] = _slower(variant, case.slow_factor)
        if random.random() < case.crashes:
            rows[0] = replace(variant, state="failed")
        # Half of the blocks follow a run of the variant.
        if case.carry_over and (variant.started_at == 0 or random.random() < 0.5):
            rows[1] = _slower(baseline, 1 + case.carry_over)
        a, b = (_slower(row, 1 + case.first_slower * (row.started_at == 0)) for row in rows)
        yield a, b


def _slower(row: Row, factor: float) -> Row:
    return replace(row, wall_s=(row.wall_s or 0) * factor)


def run(case: Case, noise: Sequence[Pair], seed: int) -> tuple[str, float]:
    """Return the gate or else the verdict, and the mean pairs of a benchmark."""
    experiment = Experiment(
        experiment="gate",
        matrix={"variant": ("old", "new"), "benchmark": tuple(map(str, range(case.benchmarks)))},
        compare="variant",
        baseline="old",
        trials="auto",
        max_trials=MAX_PAIRS,
        threshold=case.threshold,
        gate=case.gate,
    )
    comparisons, random = Comparisons(experiment, Catalog(experiment, seed), ()), Random(seed)
    sources = {each: blocks(case, noise, random) for each in comparisons.combinations}
    verdict = "undecided"
    while not comparisons.are_closed:
        for each, source in sources.items():
            for cell in list(each.open):
                rows = dict(zip((cell, each.baseline), next(source), strict=True))
                for decided in comparisons.add(each, each.read + 1, rows):
                    verdict = decided.decision.verdict
    counts = comparisons.counts()
    outcome = counts.gate or (verdict if counts.decided else "undecided")
    return outcome, mean(each.read for each in sources)


def table_line(case: Case, noise: Sequence[Pair], seeds: range) -> str:
    ends = [run(case, noise, seed) for seed in seeds]
    outcomes = Counter(outcome for outcome, _ in ends).most_common()
    shares = ", ".join(f"{count / len(ends):.1%} {outcome}" for outcome, count in outcomes)
    pairs = mean(pairs for _, pairs in ends)
    return f"| {case.name} | {100 * case.threshold:g}% | {len(ends):,} | {shares} | {pairs:.0f} |"


def main() -> None:
    parser = parser_with_noise(__doc__)
    parser.add_argument("--suites", type=int, default=300, help="runs of each suite (300)")
    parser.add_argument("--only", default="", help="the cases with this in their name")
    options = parser.parse_args()
    noise, first = noise_of(parser, options), options.first_seed
    print("| Case | Threshold | Runs | Outcomes | Mean pairs |\n|---|---|---|---|---|")
    for case in (each for each in CASES if options.only in each.name):
        runs = options.suites if case.benchmarks > 1 else options.runs
        print(table_line(case, noise, range(first, first + runs)), flush=True)


if __name__ == "__main__":
    main()
