"""How soon a series tells of small steps that add up, on recorded noise.

    python -m benchmarks.nights --pairs CSV

The file and the replay are those of `benchmarks.replay`. Each night's gate, its events and the next
night's baseline come from the code that real runs use. Nothing here is timed.
"""

import dataclasses
from collections.abc import Sequence
from random import Random
from statistics import median

from msgspec.structs import replace

from benchmarks.replay import MAX_PAIRS, Pair, noise_of, parser_with_noise, replayed
from dispatcher.analysis.data import RunData
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.analysis.sequential import CheckedCandidate
from dispatcher.config import Experiment
from dispatcher.config.model import Event, Revision
from dispatcher.config.repository import AXIS, LAST_CHANGE, LAST_RUN
from dispatcher.run.notify import events_of
from dispatcher.series.fitness import can_be_baseline, has_changed
from dispatcher.series.last_run import marked
from dispatcher.series.summary import Summary
from dispatcher.store.status import Status

NIGHTS = 20
IN_TIME = 12
THRESHOLD = 0.03
CASES = ((LAST_CHANGE, 0.005), (LAST_CHANGE, 0.0), (LAST_RUN, 0.005))


def measure(experiment: Experiment, noise: Sequence[Pair], slowdown: float, seed: int) -> Analysis:
    data, rows = RunData.of(experiment), []
    candidate, pairs = CheckedCandidate(data, (), "main"), replayed(noise, slowdown, seed)
    while candidate.is_open:
        pair = [
            replace(row, params={AXIS: value}, repetition=candidate.pairs + 1)
            for row, value in zip(next(pairs), ("main", str(experiment.baseline)), strict=True)
        ]
        candidate.add(*pair)
        rows += pair
    return analyse(dataclasses.replace(data, rows=rows))


def series(moving: str, step: float, noise: Sequence[Pair], seed: int) -> list[list[Event]]:
    """Each night's events. A commit's id is the number of its night."""
    random, nights = Random(seed), []
    runs: list[Summary] = []
    for night in range(1, NIGHTS + 1):
        marks = [run.revisions[value] for run, value in marked(runs, moving)]
        baseline = marks[-1] if marks else Revision(commit="0")
        experiment = Experiment(
            experiment="nights",
            matrix={AXIS: (moving, "main")},
            revisions={moving: baseline, "main": Revision(commit=str(night))},
            compare=AXIS,
            baseline=moving,
            trials="auto",
            max_trials=MAX_PAIRS,
            threshold=THRESHOLD,
            gate=True,
        )
        slowdown = (1 + step) ** (night - int(baseline.commit)) - 1
        analysis = measure(experiment, noise, slowdown, random.getrandbits(64))
        events = events_of(Status(experiment="nights", state="finished"), analysis)
        nights.append([event for event in experiment.notify_on if event in events])
        summary = Summary(
            name=str(night),
            started_at=night,
            revisions=experiment.revisions,
            candidate="main",
            is_measured=can_be_baseline(analysis, "main"),
            has_changed=has_changed(analysis, "main"),
            gate=analysis.gate,
        )
        runs.append(summary)
    return nights


def table_line(moving: str, step: float, noise: Sequence[Pair], seeds: range) -> str:
    every = [series(moving, step, noise, seed) for seed in seeds]

    def share(last: int, event: str | None = None) -> str:
        count = sum(
            any(event in events if event else events for events in nights[:last])
            for nights in every
        )
        return f"{count} ({count / len(every):.1%})"

    firsts = [next(n for n, told in enumerate(each, 1) if told) for each in every if any(each)]
    first = f"{median(firsts):g}" if firsts else ""
    cells = (share(IN_TIME), share(IN_TIME, "regression"), share(NIGHTS), first)
    return f"| `{moving}` | {step:+.1%} | {' | '.join(cells)} |"


def main() -> None:
    parser = parser_with_noise(__doc__)
    parser.set_defaults(runs=200, suites=1, first_seed=5_000_000)
    options = parser.parse_args()
    noise, first = noise_of(parser, options), options.first_seed
    print(f"{options.runs} series of {NIGHTS} nights, from seed {first}.\n")
    print(
        f"| Baseline | Each night | A message by night {IN_TIME} | A failed gate by then "
        f"| A message by night {NIGHTS} | Median night of the first |\n|---|---|---|---|---|---|"
    )
    for moving, step in CASES:
        print(table_line(moving, step, noise, range(first, first + options.runs)), flush=True)


if __name__ == "__main__":
    main()
