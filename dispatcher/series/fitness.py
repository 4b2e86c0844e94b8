"""Whether a finished run has judged its candidate well enough to make it the next baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf

from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.result import Analysis
from dispatcher.config.repository import AXIS, moving_among
from dispatcher.statistics.sequential.benchmarks import benchmarks_with
from measurer.shared.results import BENCHMARK_ERROR, Row
from measurer.shared.tasks import digest_of

_Cell = frozenset[tuple[str, str]]  # without its revision


@dataclass
class _Tally:
    trials: int = 0
    done: int = 0
    errors: Counter[str] = field(default_factory=Counter)  # by benchmark of a harness
    groups: Counter[str] = field(default_factory=Counter)  # of a `suite`, that each was in

    def success(self, benchmark: str = "") -> float:
        if ran := self.groups[benchmark]:
            return 1 - self.errors[benchmark] / ran
        return (self.done - self.errors[benchmark]) / max(1, self.trials)


def can_be_baseline(analysis: Analysis, candidate: str | None) -> bool:
    """A baseline that fails loses its pairs, and so would let any regression pass."""
    moving = _moving(analysis)
    own, old = (_tallies(analysis.data.rows, value) for value in (candidate, moving))
    has_run = any(each.done for each in own.values())
    is_judged = moving is None or _is_judged(_tests_of(analysis, candidate))
    return has_run and is_judged and not _fails_more(own, old)


def has_changed(analysis: Analysis, candidate: str | None) -> bool:
    """It is worse, it is better by the threshold, or the two do not measure the same things."""
    powers = {each.name: 1 if each.better == "lower" else -1 for each in analysis.metrics}

    def has_improved(test: Comparison) -> bool:
        gain = test.ratio ** -powers[test.metric] if test.ratio else inf
        return test.verdict == "better" and gain >= 1 + analysis.data.threshold_of(test.metric)

    rows, moving = analysis.data.rows, _moving(analysis)
    return (
        any(_has_regressed(test) or has_improved(test) for test in _tests_of(analysis, candidate))
        or _fails_more(_tallies(rows, moving), _tallies(rows, candidate))
        or _metrics(rows, moving) != _metrics(rows, candidate)
    )


def lacks_baseline(analysis: Analysis, candidate: str | None) -> bool:
    """The baseline failed where the candidate worked, and no regression was found elsewhere."""
    own, old = (_tallies(analysis.data.rows, value) for value in (candidate, _moving(analysis)))
    has_regressed = any(map(_has_regressed, _tests_of(analysis, candidate)))
    return bool(old) and _fails_more(old, own) and not has_regressed


def failing_cells(rows: Sequence[Row], candidate: str | None) -> tuple[str, ...]:
    """A digest of each one in which the candidate had no success."""
    tallies = _tallies(rows, candidate).items()
    return tuple(digest_of(sorted(cell)) for cell, each in tallies if not each.done)


def _moving(analysis: Analysis) -> str | None:
    return moving_among(row.params.get(AXIS, "") for row in analysis.data.rows)


def _tests_of(analysis: Analysis, candidate: str | None) -> list[Comparison]:
    """Those of the candidate against the moving baseline or, if the file compares others, all."""
    sides, tests = {candidate, _moving(analysis)}, analysis.of_different_code
    own = [test.seen_from(str(candidate)) for test in tests if {test.a, test.b} == sides]
    return own or tests


def _is_judged(tests: Sequence[Comparison]) -> bool:
    """A regression judges a commit. No later run could compare what one side never gives."""
    tests = [test for test in tests if test.n_b or not test.failed_b]
    if any(test.verdict == "withheld" for test in tests):
        return False
    return any(map(_has_regressed, tests)) or not any(
        test.is_open and test.why_undecided not in ("both fail", "no value") for test in tests
    )


def _has_regressed(test: Comparison) -> bool:
    return test.gate == "fail" if test.gate else test.verdict == "worse" or test.lacks_direction


def _metrics(rows: Iterable[Row], revision: str | None) -> set[str]:
    return {name for row in rows if row.params.get(AXIS, "") == revision for name in row.metrics}


def _fails_more(one: defaultdict[_Cell, _Tally], other: defaultdict[_Cell, _Tally]) -> bool:
    return any(
        one[cell].success(benchmark) < tally.success(benchmark) / 2
        for cell, tally in other.items()
        for benchmark in ("", *one[cell].errors)
    )


def _tallies(rows: Iterable[Row], revision: str | None) -> defaultdict[_Cell, _Tally]:
    tallies: defaultdict[_Cell, _Tally] = defaultdict(_Tally)
    for row in (each for each in rows if each.params.get(AXIS, "") == revision):
        tally = tallies[frozenset(item for item in row.params.items() if item[0] != AXIS)]
        tally.trials += 1
        if row.state == "done":
            tally.done += 1
            tally.groups.update(row.benchmarks or ())
            tally.errors.update(benchmarks_with(row, BENCHMARK_ERROR).keys())
    return tallies
