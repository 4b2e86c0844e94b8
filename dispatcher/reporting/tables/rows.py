"""The rows of the opening table: each is a combination and a metric, against the baseline."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from dispatcher.analysis.cells import Combination, Where, grouped
from dispatcher.analysis.changes import (
    both_only_failed,
    has_many_failures,
    is_lost,
    size_of,
    with_failures_last,
)
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.repeats import repeats_of
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables.entries import TableEntry
from dispatcher.statistics.metrics import Metric
from dispatcher.wording import listed

HIGHER = "\N{UPWARDS ARROW}"
ANY = "(any)"


class Line(NamedTuple):
    names: tuple[str, ...]  # one under each heading
    higher_is_better: bool
    entries: tuple[TableEntry, ...]  # one under each variant
    found: tuple[str, ...] = ()  # for a count of the lines that are out of sight


class Benchmark(NamedTuple):
    combination: Combination
    metric: Metric
    tests: Mapping[str, Comparison]  # of each variant against the baseline
    any_of: Collection[str] = ()  # the row stands for every value of these axes

    @property
    def where(self) -> dict[str, str]:
        return {a: ANY if a in self.any_of else value for a, value in self.combination.where}

    @property
    def size(self) -> float:
        return max(map(size_of, self.tests.values()), default=-1.0)

    @property
    def found(self) -> tuple[str, ...]:
        tests = self.tests.values()
        verdicts = {test.verdict for test in tests}
        kinds = {
            "failing the gate": any(test.gate == "fail" for test in tests),
            "with failures": any(test.failed_a or test.failed_b for test in tests),
            "with no value": any(map(is_lost, tests)),
            **{
                word: word in verdicts
                for word in ("withheld", "worse", "higher", "lower", "better")
            },
        }
        return tuple(kind for kind, applies in kinds.items() if applies)


def findings_in(lines: Iterable[Line | Benchmark]) -> str:
    """The words that follow a count of lines, as in "30 more rows (2 worse)"."""
    tally = Counter(kind for line in lines for kind in line.found)
    return f" ({listed([f'{n:,} {kind}' for kind, n in tally.items()])})" if tally else ""


def benchmarks_of(
    analysis: Analysis, baseline: str | None, kind: str | None = None
) -> list[Benchmark]:
    """A number that combinations only repeat has one row, if they all say the same of it."""
    every, data = list(_all_benchmarks(analysis, baseline, kind)), analysis.data
    names = {each.metric.name for each in every}
    repeats = {name: repeats_of(data, [name], analysis.combinations) for name in names}
    alike = grouped(
        every, lambda b: (b.metric.name, repeats[b.metric.name].key(b.combination.where))
    )
    merged: dict[int, list[Benchmark]] = {}
    for (name, _), own in alike.items():
        if len(own) > 1 and len(set(map(_findings, own))) == 1:
            merged |= {id(each): [] for each in own}
            merged[id(own[0])] = [own[0]._replace(any_of=repeats[name].axes)]
    return [shown for each in every for shown in merged.get(id(each), [each])]


def _findings(benchmark: Benchmark) -> Hashable:
    cells, name = benchmark.combination.cells, benchmark.metric.name
    return (
        *((variant, cell.failed, name in cell.samples) for variant, cell in cells.items()),
        *((test.verdict, test.gate, test.cautions) for test in benchmark.tests.values()),
    )


def _all_benchmarks(
    analysis: Analysis, baseline: str | None, kind: str | None
) -> Iterator[Benchmark]:
    tests: dict[tuple[str, Where], dict[str, Comparison]] = defaultdict(dict)
    for test in analysis.comparisons:
        if baseline is not None and baseline in (test.a, test.b):
            facing = test.seen_from(test.rival_of(baseline))
            tests[test.metric, test.place][facing.a] = facing
    metrics = [
        metric
        for metric in analysis.metrics
        if (metric.compared or baseline is None)
        and metric.name not in analysis.untested
        and kind in (None, analysis.data.kind_of(metric.name))
    ]
    for each in analysis.combinations:
        cells = each.cells.values()
        has_succeeded = any(cell.done for cell in cells)
        for metric in metrics:
            own = tests.get((metric.name, each.where), {})
            is_awaited = any(test.gate == "undecided" for test in own.values())
            if is_awaited or not has_succeeded or any(metric.name in c.samples for c in cells):
                fair = {name: with_failures_last(test, metric, each) for name, test in own.items()}
                yield Benchmark(each, metric, fair)


def urgency(benchmark: Benchmark) -> int:
    """Orders rows where not all fit, so that large noise does not push out a small finding."""
    tests = benchmark.tests.values()
    if any(test.gate == "fail" for test in tests):
        return 0
    if any(is_lost(t) or (has_many_failures(t) and not both_only_failed(t)) for t in tests):
        return 1
    return 1 if any(test.differs or test.why_withheld for test in tests) else 3
