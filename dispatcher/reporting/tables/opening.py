"""The table that every report opens with: benchmarks down, variants across."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from dispatcher.analysis.cells import Where
from dispatcher.analysis.changes import size_of
from dispatcher.analysis.result import MOST_VARIANTS_IN_A_TABLE, Analysis
from dispatcher.names import readable
from dispatcher.reporting.tables import entries
from dispatcher.reporting.tables.entries import TableEntry
from dispatcher.reporting.tables.means import MOST_MEANS, means_of
from dispatcher.reporting.tables.notes import left_out, symbols_in, with_marks
from dispatcher.reporting.tables.rows import Benchmark, Line, benchmarks_of, urgency
from dispatcher.reporting.wording import label


@dataclass(frozen=True, kw_only=True)
class Table:
    metric: str | None  # if there is only one, which then has no column
    baseline: str | None  # the first of the variants; None where nothing is compared
    headings: Sequence[str]
    variants: Sequence[str]
    lines: Sequence[Line]
    means: Sequence[Line]  # named by their metric alone
    left_out: Sequence[str]
    symbols: Sequence[str]  # each with its meaning
    cautions: Sequence[str]

    @property
    def legend(self) -> str:
        brackets = "[ ] least and greatest" if self.baseline is None else "[ ] 95% interval"
        has_any = any(each.interval for line in (*self.lines, *self.means) for each in line.entries)
        return "; ".join([*[brackets] * has_any, *self.symbols])

    def title(self, quote: Callable[[str], str] = label) -> str:
        if self.baseline is None:
            return "Medians" if self.metric is None else f"Median {quote(self.metric)}"
        what = "" if self.metric is None else f" in {quote(self.metric)}"
        return f"Change{what} against {quote(self.baseline)}"


def table_of(
    analysis: Analysis,
    most_lines: int,
    most_variants: int = MOST_VARIANTS_IN_A_TABLE,
    kind: str | None = None,
) -> Table | None:
    """None if no trial gave a value. Without a `baseline`, the first variant stands in.

    A `kind` keeps only that metric, or that unit of a harness.
    """
    baseline = analysis.baseline
    benchmarks = sorted(benchmarks_of(analysis, baseline, kind), key=lambda each: -each.size)
    if not benchmarks:
        return None
    variants = _variants(analysis, benchmarks, baseline, most_variants)
    # A smaller change must not stand above one in a metric that was not tested.
    least = max(analysis.untested.values(), default=-1.0) - 1e-9
    eligible = [each for each in benchmarks if each.size >= least or urgency(each) < 3]
    kept = set(map(id, sorted(eligible or benchmarks, key=urgency)[:most_lines]))
    shown = [each for each in benchmarks if id(each) in kept]

    places = {each.combination.where for each in benchmarks}
    merged = {axis for each in benchmarks for axis in each.any_of}
    axes = [
        axis for axis, _ in shown[0].combination.where if _varies(axis, places) or axis in merged
    ]
    metrics = {each.metric.name for each in benchmarks}
    has_metrics = len(metrics) > 1 or not axes or bool(analysis.untested)
    short = readable(metric.name for metric in analysis.metrics)
    lines = [
        Line(
            (
                *(value for axis, value in each.where.items() if axis in axes),
                *[short[each.metric.name]] * has_metrics,
            ),
            baseline is not None and each.metric.better == "higher" and not each.metric.assumed,
            tuple(entry_of(analysis, each, variant, baseline) for variant in variants),
            each.found,
        )
        for each in shown
    ]
    means = [] if baseline is None else list(means_of(analysis, benchmarks, variants))
    means = [line._replace(names=(short.get(line.names[0], line.names[0]),)) for line in means]
    hidden = [each for each in benchmarks if id(each) not in kept]
    marked, cautions = with_marks([*lines, *means[:MOST_MEANS]])
    return Table(
        metric=None if has_metrics else short[metrics.pop()],
        baseline=baseline,
        headings=[*axes, *["metric"] * has_metrics],
        variants=variants,
        lines=marked[: len(lines)],
        means=marked[len(lines) :],
        left_out=list(left_out(analysis, hidden, len(variants), len(means))),
        symbols=symbols_in(marked),
        cautions=cautions,
    )


def _variants(
    analysis: Analysis, benchmarks: Sequence[Benchmark], baseline: str | None, most: int
) -> list[str]:
    """They keep the file's order. Of too many, those that fail a gate stay, and then the best.

    Without a ranking, those that changed most stay.
    """
    weight = dict.fromkeys(analysis.variants, (False, 0.0))
    for each in benchmarks if len(weight) > most else ():
        for name, test in each.tests.items():
            weight[name] = max(weight[name], (test.gate == "fail", size_of(test)))
    if analysis.has_many_variants and analysis.leaderboards:
        places = {p.variant: -at for at, p in enumerate(analysis.leaderboards[0].places)}
        weight = {name: (fails, places.get(name, -inf)) for name, (fails, _) in weight.items()}
    first = [] if baseline is None else [baseline]
    others = [name for name in analysis.variants if name != baseline]
    kept = sorted(others, key=weight.__getitem__, reverse=True)[: most - len(first)]
    return [*first, *(name for name in others if name in kept)]


def _varies(axis: str, places: set[Where]) -> bool:
    return len({dict(where)[axis] for where in places}) > 1


def entry_of(
    analysis: Analysis, benchmark: Benchmark, variant: str, baseline: str | None
) -> TableEntry:
    if test := benchmark.tests.get(variant):
        threshold = analysis.data.threshold_of(test.metric)
        return entries.of_a_comparison(test, benchmark.combination.cells.get(test.b), threshold)
    cell = benchmark.combination.cells.get(variant)
    return entries.of_a_cell(cell, benchmark.metric.name, with_range=baseline is None)
