"""Chooses the pictures that suit a run's data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from dispatcher.reporting.analysis import Analysis
from dispatcher.reporting.charts.cactus import cactus_chart
from dispatcher.reporting.charts.critical_difference import MOST_VARIANTS, critical_difference_chart
from dispatcher.reporting.charts.frame import Chart, Positions
from dispatcher.reporting.charts.scaling import scaling_chart
from dispatcher.reporting.scaling import scalings
from dispatcher.statistics.metrics import Metric

MOST_OF_A_KIND = 12


def overview_charts(
    analysis: Analysis, metrics: Sequence[Metric], positions: Positions
) -> tuple[list[Chart], list[str]]:
    """Those that span combinations, and a sentence for each kind of which there are more."""
    compared = [metric for metric in metrics if metric.compared]
    charts, omissions = [], []
    if any(each.solved for each in analysis.solved):
        charts.append(cactus_chart(analysis.solved, positions))
    for kind, found in {
        "scaling curves": (scaling_chart(each, positions) for each in scalings(analysis, compared)),
        "diagrams of ranks": _of_ranks(analysis, compared, positions),
    }.items():
        charts += islice(found, MOST_OF_A_KIND)
        if next(found, None):
            omissions.append(f"Only the first {MOST_OF_A_KIND} {kind} are drawn.")
    return charts, omissions


def _of_ranks(
    analysis: Analysis, metrics: Sequence[Metric], positions: Positions
) -> Iterator[Chart]:
    tests, ranks = {test.metric: test for test in analysis.friedman}, defaultdict(list)
    for rank in analysis.ranks:
        ranks[rank.metric].append(rank)
    for metric in metrics:
        if metric.name in tests and len(ranks[metric.name]) <= MOST_VARIANTS:
            yield critical_difference_chart(ranks[metric.name], tests[metric.name], positions)
