"""The table that the terminal, the page and Markdown open with: benchmarks down, variants across.

A benchmark is a combination and a metric. Only names hold users' text; notes never do.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from dispatcher.reporting import table_entries as entries
from dispatcher.reporting.analysis import Analysis
from dispatcher.reporting.cells import Combination, Where
from dispatcher.reporting.changes import (
    both_only_failed,
    is_spoilt,
    size_of,
    turned,
    with_failures_last,
)
from dispatcher.reporting.comparisons import MIRRORED, Comparison
from dispatcher.reporting.overall import Overall
from dispatcher.reporting.sentences import CAUTIONS
from dispatcher.reporting.table_entries import Entry
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.wording import counted, listed

HIGHER = "\N{UPWARDS ARROW}"
MEAN = "geometric mean"

_MOST_MEANS = 6
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_CAUTIONS = CAUTIONS | {"assumed direction": "which way is better is a guess: say it in metrics"}


class Line(NamedTuple):
    names: tuple[str, ...]  # one under each heading
    higher_is_better: bool
    entries: tuple[Entry, ...]  # one under each variant
    found: tuple[str, ...] = ()  # for a count of the lines that are out of sight


@dataclass(frozen=True, kw_only=True)
class Table:
    metric: str | None  # if there is only one, which then has no column
    baseline: str | None  # the first of the variants; None where nothing is compared
    headings: Sequence[str]
    variants: Sequence[str]
    lines: Sequence[Line]
    means: Sequence[Line]  # named by their metric alone
    left_out: Sequence[str]
    legend: str
    cautions: Sequence[str]


class _Benchmark(NamedTuple):
    combination: Combination
    metric: Metric
    tests: Mapping[str, Comparison]  # of each variant against the baseline

    @property
    def size(self) -> float:
        return max(map(size_of, self.tests.values()), default=-1.0)

    @property
    def found(self) -> tuple[str, ...]:
        tests = self.tests.values()
        kinds = {
            "failing the gate": any(test.gate == "fail" for test in tests),
            "with failures": any(test.failed_a or test.failed_b for test in tests),
            "worse": any(test.verdict == "worse" for test in tests),
            "better": any(test.verdict == "better" for test in tests),
        }
        return tuple(kind for kind, applies in kinds.items() if applies)


def findings_in(lines: Iterable[Line | _Benchmark]) -> str:
    """To follow a count of lines, as in "30 more rows (2 worse)"."""
    tally = Counter(kind for line in lines for kind in line.found)
    return f" ({listed([f'{n:,} {kind}' for kind, n in tally.items()])})" if tally else ""


def table_of(analysis: Analysis, most_lines: int, most_variants: int = 12) -> Table | None:
    """None if no trial gave a value. Without a `baseline`, the first variant stands in."""
    baseline = _baseline(analysis)
    benchmarks = sorted(_benchmarks(analysis, baseline), key=lambda each: -each.size)
    if not benchmarks:
        return None
    variants = _variants(analysis, benchmarks, baseline, most_variants)
    # A smaller change must not stand above one in a metric that was not tested.
    least = max(analysis.untested.values(), default=-1.0) - 1e-9
    eligible = [each for each in benchmarks if each.size >= least or _urgency(each) < 2]
    kept = set(map(id, sorted(eligible or benchmarks, key=_urgency)[:most_lines]))
    shown = [each for each in benchmarks if id(each) in kept]

    places = {each.combination.where for each in benchmarks}
    axes = [axis for axis, _ in shown[0].combination.where if _varies(axis, places)]
    metrics = {each.metric.name for each in benchmarks}
    has_metrics = len(metrics) > 1 or not axes or bool(analysis.untested)
    threshold = analysis.data.rule.threshold if analysis.data.rule else 0.0
    lines = [
        Line(
            (
                *(value for axis, value in each.combination.where if axis in axes),
                *[each.metric.name] * has_metrics,
            ),
            baseline is not None and each.metric.better == "higher",
            tuple(_entry(each, variant, baseline, threshold) for variant in variants),
            each.found,
        )
        for each in shown
    ]
    means = [] if baseline is None else list(_means(analysis, benchmarks, variants, threshold))
    hidden = [each for each in benchmarks if id(each) not in kept]
    marked, cautions = _with_marks([*lines, *means[:_MOST_MEANS]])
    return Table(
        metric=None if has_metrics else metrics.pop(),
        baseline=baseline,
        headings=[*axes, *["metric"] * has_metrics],
        variants=variants,
        lines=marked[: len(lines)],
        means=marked[len(lines) :],
        left_out=list(_left_out(analysis, hidden, len(variants), len(means))),
        legend=_legend(marked, baseline),
        cautions=cautions,
    )


def _baseline(analysis: Analysis) -> str | None:
    if not analysis.comparisons:
        return None
    if analysis.data.baseline is not None:
        return analysis.data.baseline
    compared = {name for test in analysis.comparisons for name in (test.a, test.b)}
    return next(variant for variant in analysis.variants if variant in compared)


def _benchmarks(analysis: Analysis, baseline: str | None) -> Iterator[_Benchmark]:
    tests: dict[tuple[str, Where], dict[str, Comparison]] = defaultdict(dict)
    for test in analysis.comparisons:
        if baseline in (test.a, test.b):
            facing = test if test.b == baseline else turned(test)
            tests[test.metric, tuple(test.where.items())][facing.a] = facing
    metrics = [
        metric
        for metric in analysis.metrics
        if (metric.compared or baseline is None) and metric.name not in analysis.untested
    ]
    for each in analysis.combinations:
        cells = each.cells.values()
        has_succeeded = any(cell.done for cell in cells)
        for metric in metrics:
            own = tests.get((metric.name, each.where), {})
            is_awaited = any(test.gate == "undecided" for test in own.values())
            if is_awaited or not has_succeeded or any(metric.name in c.samples for c in cells):
                fair = {name: with_failures_last(test, metric, each) for name, test in own.items()}
                yield _Benchmark(each, metric, fair)


def _variants(
    analysis: Analysis, benchmarks: Sequence[_Benchmark], baseline: str | None, most: int
) -> list[str]:
    """In the file's order. Of too many, those that fail a gate or changed most."""
    weight = dict.fromkeys(analysis.variants, (False, 0.0))
    for each in benchmarks if len(weight) > most else ():
        for name, test in each.tests.items():
            weight[name] = max(weight[name], (test.gate == "fail", size_of(test)))
    first = [] if baseline is None else [baseline]
    others = [name for name in analysis.variants if name != baseline]
    kept = sorted(others, key=weight.__getitem__, reverse=True)[: most - len(first)]
    return [*first, *(name for name in others if name in kept)]


def _urgency(benchmark: _Benchmark) -> int:
    """Where not all fit, large noise must not push out a small finding."""
    tests = benchmark.tests.values()
    if any(test.gate == "fail" for test in tests):
        return 0
    found = (t.verdict in MIRRORED or (is_spoilt(t) and not both_only_failed(t)) for t in tests)
    return 1 if any(found) else 2


def _varies(axis: str, places: set[Where]) -> bool:
    return len({dict(where)[axis] for where in places}) > 1


def _entry(benchmark: _Benchmark, variant: str, baseline: str | None, threshold: float) -> Entry:
    if test := benchmark.tests.get(variant):
        return entries.of_a_comparison(test, threshold)
    cell = benchmark.combination.cells.get(variant)
    return entries.of_a_cell(cell, benchmark.metric.name, with_range=baseline is None)


def _means(
    analysis: Analysis, benchmarks: Sequence[_Benchmark], variants: Sequence[str], threshold: float
) -> Iterator[Line]:
    """One for each metric or, of a harness, for each unit. None mixes two directions."""
    groups: dict[tuple[str, str], list[_Benchmark]] = defaultdict(list)
    for each in benchmarks:
        groups[analysis.data.kind_of(each.metric.name), each.metric.better].append(each)
    overall = {(each.metric, each.a, each.b): each for each in analysis.overall}
    partial = {analysis.data.kind_of(name) for name in analysis.untested}
    for (kind, better), group in groups.items():
        if len(group) < 2 or kind in partial:
            continue
        names = {each.metric.name for each in group}
        name = min(names) if len(names) == 1 else kind
        # One in which every variant failed favours none.
        fair = [each for each in group if any(c.done for c in each.combination.cells.values())]
        cells = [(each.combination.cells.get(variants[0]), each.metric.name) for each in fair]
        found = [entries.of_the_baseline(cells)]
        for variant in variants[1:]:
            tests = [each.tests[variant] for each in fair if variant in each.tests]
            own = _facing(overall, name, variant, variants[0]) if len(names) == 1 else None
            found.append(entries.of_a_mean(tests, len(group), own, threshold))
        yield Line((name,), better == "higher", tuple(found))


def _facing(
    overall: Mapping[tuple[str, str, str], Overall], metric: str, variant: str, baseline: str
) -> Overall | None:
    if (other := overall.get((metric, baseline, variant))) is None:
        return overall.get((metric, variant, baseline))
    ratio = Ratio(other.ratio, other.ratio_ci).inverted() if other.ratio else None
    return structs.replace(
        other,
        a=variant,
        b=baseline,
        verdict=MIRRORED.get(other.verdict, other.verdict),
        ratio=ratio.value if ratio else None,
        ratio_ci=ratio.interval if ratio else None,
    )


def _left_out(
    analysis: Analysis, hidden: Sequence[_Benchmark], variants: int, means: int
) -> Iterator[str]:
    if hidden:
        yield f"Not shown: {counted(len(hidden), 'more row')}{findings_in(hidden)}."
    if more := len(analysis.variants) - variants:
        yield f"Not shown: {counted(more, 'more variant')}."
    if means > _MOST_MEANS:
        yield f"Not shown: {counted(means - _MOST_MEANS, 'more mean')}."
    if analysis.untested:
        compared = sum(metric.compared for metric in analysis.metrics)
        yield (
            f"The run is large, so only {compared - len(analysis.untested):,} of its {compared:,} "
            "metrics were tested here: those with the largest changes. The report tests them all."
        )


def _with_marks(lines: Sequence[Line]) -> tuple[list[Line], list[str]]:
    """A caution that bears on every change needs no mark."""
    changes = [entry for line in lines for entry in line.entries if entry.cautions or entry.ratio]
    counts = Counter(kind for entry in changes for kind in entry.cautions)
    kinds = [kind for kind in _CAUTIONS if kind in counts]
    partial = [kind for kind in kinds if counts[kind] < len(changes)]
    marks = {kind: str(number).translate(_RAISED) for number, kind in enumerate(partial, 1)}

    def marked(entry: Entry) -> Entry:
        return replace(entry, marks=" ".join(marks[k] for k in partial if k in entry.cautions))

    return (
        [line._replace(entries=tuple(map(marked, line.entries))) for line in lines],
        [f"{marks.get(kind, '')} Caution: {_CAUTIONS[kind]}.".lstrip() for kind in kinds],
    )


def _legend(lines: Sequence[Line], baseline: str | None) -> str:
    words = {entry.verdict[:1] for line in lines for entry in line.entries}
    has_intervals = any(entry.interval for line in lines for entry in line.entries)
    parts = {
        "[ ] least and greatest" if baseline is None else "[ ] 95% interval": has_intervals,
        f"{entries.NO_DIFFERENCE} no difference found": entries.NO_DIFFERENCE in words,
        f"{entries.TOO_FEW} too few trials to tell": entries.TOO_FEW in words,
        f"{HIGHER} higher is better": any(line.higher_is_better for line in lines),
    }
    return "; ".join(part for part, applies in parts.items() if applies)
