"""Gates at 5% and false verdicts on recorded layouts. Nothing here is timed.

    python -m benchmarks.recorded_layouts CSV

Each line after the header has a script's name, a layout's number, and the times of its runs.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean

from dispatcher.planning.layouts import layout_of_block
from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.decisions import Rule
from measurer.shared.results import Row

GATE = Rule(threshold=0.05, gate=True, max_pairs=200, min_pairs=30)
ANY_DIFFERENCE = Rule(threshold=0.0, max_pairs=100)


def replay(
    layouts: Sequence[Sequence[float]], rule: Rule, work: float, serves: int, random: Random
) -> Candidate:
    """A layout's pairs take different runs of it, or its noise would look like an effect."""
    candidate, runs = Candidate(rule), dict[int, list[list[float]]]()
    while candidate.is_open:
        layout = layout_of_block(number := candidate.pairs + 1, serves)
        if layout not in runs:
            runs[layout] = [random.sample(each, len(each)) for each in random.choices(layouts, k=2)]
        times = (factor * each.pop() for factor, each in zip((work, 1), runs[layout], strict=True))
        candidate.add(
            *(
                Row(trial="", params={}, repetition=number, state="done", wall_s=s, layout=layout)
                for s in times
            )
        )
    return candidate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    scripts, seeds = defaultdict(list), range(1000, 1000 + options.runs)
    for script, _, *times in list(csv.reader(options.csv.read_text().splitlines()))[1:]:
        scripts[script].append(list(map(float, times)))
    for script, layouts in scripts.items():
        for title, work in (("unchanged", 1.0), ("10% more work", 1.1)):
            ended = [replay(layouts, GATE, work, 1, Random(seed)) for seed in seeds]
            gates = Counter(each.gate for each in ended)
            print(
                f"{script}, {title}: {gates['pass']} pass, {gates['undecided']} undecided, "
                f"{gates['fail']} fail; a mean of {fmean(each.pairs for each in ended):.0f} pairs",
                flush=True,
            )
        ended = [replay(layouts, ANY_DIFFERENCE, 1.0, 3, Random(seed)) for seed in seeds]
        false = sum(bool(each.decisions) for each in ended)
        print(f"{script}, no threshold, 3 pairs to a layout: {false} false verdicts", flush=True)


if __name__ == "__main__":
    main()
