"""Whether a finished run has judged its candidate well enough to make it the next baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dispatcher.analysis.result import Analysis
from dispatcher.config.repository import AXIS, LAST_RUN
from dispatcher.statistics.sequential.benchmarks import benchmarks_with
from measurer.shared.results import BENCHMARK_ERROR, Row
from measurer.shared.tasks import digest_of

_Cell = frozenset[tuple[str, str]]  # without its revision


@dataclass
class _Tally:
    trials: int = 0
    done: int = 0
    errors: Counter[str] = field(default_factory=Counter)  # by benchmark of a harness

    def success(self, benchmark: str = "") -> float:
        return (self.done - self.errors[benchmark]) / max(1, self.trials)


def can_be_baseline(analysis: Analysis, candidate: str | None) -> bool:
    """A baseline that fails loses its pairs, and so would let any regression pass."""
    own, old = (_tallies(analysis.data.rows, value) for value in (candidate, LAST_RUN))
    has_broken = any(
        own[cell].success(benchmark) < before.success(benchmark) / 2
        for cell, before in old.items()
        for benchmark in ("", *own[cell].errors)
    )
    has_run = any(each.done for each in own.values())
    return has_run and not has_broken and not _is_suspect(analysis, candidate)


def failing_cells(rows: Sequence[Row], candidate: str | None) -> tuple[str, ...]:
    """A digest of each one in which the candidate had no success."""
    tallies = _tallies(rows, candidate).items()
    return tuple(digest_of(sorted(cell)) for cell, each in tallies if not each.done)


def _is_suspect(analysis: Analysis, candidate: str | None) -> bool:
    """It looks worse by the threshold, and the pairs ran out before anyone could be told."""
    if analysis.gate != "undecided" or analysis.data.rule is None:
        return False
    powers = {each.name: 1 if each.better == "lower" else -1 for each in analysis.metrics}
    return any(
        (test.a, test.b, test.why_undecided) == (candidate, LAST_RUN, "max_trials")
        and (test.ratio or 1) ** powers[test.metric]
        >= 1 + analysis.data.rule.threshold_of(test.metric)
        for test in analysis.comparisons
    )


def _tallies(rows: Iterable[Row], revision: str | None) -> defaultdict[_Cell, _Tally]:
    tallies: defaultdict[_Cell, _Tally] = defaultdict(_Tally)
    for row in (each for each in rows if each.params.get(AXIS, "") == revision):
        tally = tallies[frozenset(item for item in row.params.items() if item[0] != AXIS)]
        tally.trials += 1
        if row.state == "done":
            tally.done += 1
            tally.errors.update(benchmarks_with(row, BENCHMARK_ERROR).keys())
    return tallies
