"""The geometric means under the opening table."""

from collections.abc import Iterator, Sequence

from dispatcher.analysis.cells import grouped
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables import entries
from dispatcher.reporting.tables.rows import Benchmark, Line

MEAN = "geometric mean"
MOST_MEANS = 6


def means_of(
    analysis: Analysis, benchmarks: Sequence[Benchmark], variants: Sequence[str]
) -> Iterator[Line]:
    """There is a mean for each metric, or each unit of a harness, and for each direction."""
    groups = grouped(benchmarks, lambda b: (analysis.data.kind_of(b.metric.name), b.metric.better))
    overall = {
        (each.metric, variant): each.seen_from(variant)
        for each in analysis.overall
        if variants[0] in (each.a, each.b)
        for variant in [each.rival_of(variants[0])]
    }
    partial = {analysis.data.kind_of(name) for name in analysis.untested}
    for (kind, better), group in groups.items():
        if len(group) < 2 or kind in partial:
            continue
        names = {each.metric.name for each in group}
        name = min(names) if len(names) == 1 else kind
        # A benchmark in which every variant failed favours none.
        fair = [each for each in group if any(c.done for c in each.combination.cells.values())]
        cells = [(each.combination.cells.get(variants[0]), each.metric.name) for each in fair]
        found = [entries.of_the_baseline(cells)]
        for variant in variants[1:]:
            tests = [each.tests[variant] for each in fair if variant in each.tests]
            own = overall.get((name, variant)) if len(names) == 1 else None
            threshold = analysis.data.threshold_of(name)
            found.append(entries.of_a_mean(tests, len(group), own, threshold))
        yield Line((name,), better == "higher", tuple(found))
