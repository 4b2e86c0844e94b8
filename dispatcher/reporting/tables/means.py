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
    by_metric = grouped(analysis.overall, lambda each: each.metric)
    by_unit = analysis.means
    partial = {analysis.data.kind_of(name) for name in analysis.untested}
    every = (*analysis.overall, *(each for own in by_unit.values() for each in own))
    differing = {each.metric for each in every if each.differs}
    # Only a few means are shown, and large noise must not push out a small finding.
    for (kind, better), group in sorted(groups.items(), key=lambda x: x[0][0] not in differing):
        if len(group) < 2 or kind in partial:
            continue
        names = {each.metric.name for each in group}
        name = min(names) if len(names) == 1 else kind
        # A benchmark in which every variant failed favours none.
        fair = [each for each in group if any(c.done for c in each.combination.cells.values())]
        cells = [(each.combination.cells.get(variants[0]), each.metric.name) for each in fair]
        found = [entries.of_the_baseline(cells)]
        judged = by_metric[name] if len(names) == 1 else by_unit.get((kind, better), [])
        overall = {
            each.rival_of(variants[0]): each for each in judged if variants[0] in (each.a, each.b)
        }
        for variant in variants[1:]:
            tests = [each.tests[variant] for each in fair if variant in each.tests]
            own = overall[variant].seen_from(variant) if variant in overall else None
            threshold = analysis.data.threshold_of(name)
            found.append(entries.of_a_mean(tests, len(group), own, threshold))
        is_known = not any(each.metric.assumed for each in group)
        yield Line((name,), is_known and better == "higher", tuple(found))
