"""How often a ranking of 24 variants rules out one that is as good as any, and what it finds.

    python -m benchmarks.ranking

The times are simulated, and go through the report's verdicts and ranking. Nothing here is timed.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from dispatcher.analysis.data import RunData
from dispatcher.analysis.leaderboards import Placing
from dispatcher.analysis.result import analyse
from measurer.shared.results import Row

VARIANTS = [f"v{number}" for number in range(24)]

Noise = Callable[[Random, int], float | None]  # a factor for a variant's time; None is a failure

NOISES: dict[str, Noise] = {
    "2% noise": lambda random, _: random.lognormvariate(0, 0.02),
    "A long tail": lambda random, _: 1 + 0.02 * random.lognormvariate(0, 1.5),
    "A fast mode and a slow one": lambda random, _: random.gauss(random.choice((1, 1.3)), 0.01),
    "Half with 1% noise, half with 10%": lambda r, at: r.lognormvariate(0, (0.01, 0.1)[at % 2]),
    "One trial in ten fails": lambda r, _: r.lognormvariate(0, 0.02) if r.random() > 0.1 else None,
}


@dataclass(frozen=True)
class Design:
    trials: int
    combinations: int = 1

    def __str__(self) -> str:
        return f"{self.trials} x {self.combinations}"


DESIGNS = (Design(5), Design(30), Design(1, 20))


def ranked(seed: int, design: Design, noise: Noise, step: float = 0.0) -> Sequence[Placing]:
    """Each variant is truly slower than the one before by `step`."""
    random, rows = Random(seed), []
    for size in range(1, design.combinations + 1):
        for at, name in enumerate(VARIANTS):
            for repetition in range(1, design.trials + 1):
                factor = noise(random, at)
                rows.append(
                    Row(
                        trial="",
                        params={"tool": name, "size": str(size)},
                        repetition=repetition,
                        state="done" if factor else "failed",
                        wall_s=factor and size * factor * (1 + step) ** at,
                    )
                )
    axes = ("tool", "size")
    data = RunData(name="", axes=axes, compare="tool", baseline=VARIANTS[0], rows=rows)
    return [place for board in analyse(data).leaderboards for place in board.places]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=9_000_000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)

    def line(name: str, cells: Sequence[object]) -> None:
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)

    line("Trials x combinations", DESIGNS)
    for name, noise in NOISES.items():
        wrong = [
            sum(not all(p.may_be_best for p in ranked(s, d, noise)) for s in seeds) for d in DESIGNS
        ]
        line(name, [f"{count / len(seeds):.1%}" for count in wrong])
    found = [
        [
            {p.variant for p in ranked(s, d, NOISES["2% noise"], 0.02) if p.may_be_best}
            for s in seeds
        ]
        for d in DESIGNS
    ]
    line("Variants that may be the best", [f"{sum(map(len, f)) / len(f):.1f}" for f in found])
    line("The best is among them", [f"{sum('v0' in s for s in f) / len(f):.1%}" for f in found])


if __name__ == "__main__":
    main()
