"""The geometric means under the opening table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from dispatcher.analysis.comparisons import MIRRORED
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables import entries
from dispatcher.reporting.tables.rows import Benchmark, Line
from dispatcher.statistics.ratios import Ratio

MEAN = "geometric mean"
MOST_MEANS = 6


def means_of(
    analysis: Analysis, benchmarks: Sequence[Benchmark], variants: Sequence[str], threshold: float
) -> Iterator[Line]:
    """One for each metric or, of a harness, for each unit. None mixes two directions."""
    groups: dict[tuple[str, str], list[Benchmark]] = defaultdict(list)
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
