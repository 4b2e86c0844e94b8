"""Chooses the pictures that suit a run's data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from dispatcher.analysis.rankings import rankings
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.charts.cactus import cactus_chart
from dispatcher.reporting.charts.critical_difference import critical_difference_chart
from dispatcher.reporting.charts.frame import Chart, Positions
from dispatcher.reporting.charts.scaling import scaling_chart
from dispatcher.reporting.charts.scaling_data import releases, scalings
from dispatcher.reporting.charts.scatter import scatter_charts
from dispatcher.reporting.charts.survival import survival_charts
from dispatcher.statistics.metrics import Metric

MOST_OF_A_KIND = 12
_MOST_ALONG_RELEASES = 60
_MOST_SCATTER_PLOTS = 4


def overview_charts(
    analysis: Analysis, metrics: Sequence[Metric], positions: Positions
) -> tuple[list[Chart], list[str]]:
    """Those that span combinations or benchmarks, and what was left out."""
    compared = [metric for metric in metrics if metric.compared]
    charts, omissions = first_of_each(
        {
            "survival curves": survival_charts(analysis, positions),
            "scaling curves": (
                scaling_chart(each, positions) for each in scalings(analysis, compared)
            ),
            "diagrams of ranks": (
                critical_difference_chart(each, positions) for each in rankings(analysis, compared)
            ),
        },
        MOST_OF_A_KIND,
    )
    if (solving := analysis.solving) and solving.virtual_best.solved:
        pairs = {"scatter plots": scatter_charts(solving, analysis.data.baseline, positions)}
        scatters, omitted = first_of_each(pairs, _MOST_SCATTER_PLOTS)
        charts[:0] = [cactus_chart(solving, positions), *scatters]
        omissions += omitted
    along = (scaling_chart(each, positions) for each in releases(analysis, compared))
    first, omitted = first_of_each({"charts along the releases": along}, _MOST_ALONG_RELEASES)
    return first + charts, omitted + omissions


def first_of_each(kinds: Mapping[str, Iterator[Chart]], most: int) -> tuple[list[Chart], list[str]]:
    """With a sentence for each kind of which there are more."""
    charts: list[Chart] = []
    omissions = []
    for kind, found in kinds.items():
        charts += islice(found, most)
        if next(found, None):
            omissions.append(f"Only the first {most} {kind} are drawn.")
    return charts, omissions
