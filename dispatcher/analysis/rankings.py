"""Mean ranks over several benchmarks, and how many independent rankings they rest on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import inf, nan
from typing import NamedTuple

import numpy as np

from dispatcher.analysis.cells import grouped
from dispatcher.analysis.findings import first_blocks
from dispatcher.analysis.ranks import Friedman
from dispatcher.analysis.repeats import repeats_of
from dispatcher.analysis.result import Analysis
from dispatcher.analysis.suites import whole_repetitions
from dispatcher.statistics.failures import machine_failed
from dispatcher.statistics.metrics import Metric, values_of
from dispatcher.statistics.sequential.benchmarks import benchmarks_with
from dispatcher.statistics.units import benchmark_and_unit
from measurer.shared.results import BENCHMARK_ERROR, Row

# Of variants, benchmarks and blocks. With two benchmarks no ranks could ever be told apart.
FEWEST = 3
MOST_VARIANTS = 30


class Ranking(NamedTuple):
    name: str  # a metric, or a harness's unit
    over: int  # combinations, or a harness's benchmarks
    means: Mapping[str, float]  # by variant, the best first
    independent: int  # how many rankings the critical difference may count on
    friedman: Friedman | None = None
    blocks: int = 0  # only with a harness


def rankings(analysis: Analysis, metrics: Sequence[Metric]) -> Iterator[Ranking]:
    """Rank across a harness's benchmarks for each unit, or else across the combinations."""
    if not FEWEST <= len(analysis.variants) <= MOST_VARIANTS:
        return
    kinds = grouped(metrics, lambda metric: (analysis.data.kind_of(metric.name), metric.better))
    tests = {test.metric: test for test in analysis.friedman}
    ranks = grouped(analysis.ranks, lambda rank: rank.metric)
    for (unit, _), group in kinds.items():
        if len(group) > 1 and (found := _of_a_suite(analysis, unit, group)):
            yield found
            continue
        for name in (metric.name for metric in group):
            if len(own := ranks[name]) >= FEWEST and (number := own[0].combinations) >= FEWEST:
                means = {rank.variant: rank.mean_rank for rank in own}
                yield Ranking(name, number, means, number, tests.get(name))


def _of_a_suite(analysis: Analysis, unit: str, metrics: Sequence[Metric]) -> Ranking | None:
    """A trial's benchmarks share its noise, so each block is ranked by itself.

    The mean then varies no more than that of as many independent rankings as there are blocks,
    or benchmarks if those are fewer.
    """
    from scipy.stats import rankdata

    variants, last = analysis.variants, first_blocks(analysis.data)
    means, benchmarks = [], 0
    whole = whole_repetitions(analysis.data, analysis.combinations)[1]
    repeats = repeats_of(analysis.data, [metric.name for metric in metrics], whole)
    for each in repeats.distinct(whole):
        blocks: dict[int, dict[str, Row]] = defaultdict(dict)
        for variant, cell in each.cells.items():
            for row in cell.rows:
                if (last is None or row.repetition <= last) and not machine_failed(row):
                    blocks[row.repetition][variant] = row
        ranked = np.zeros(len(metrics), bool)
        for block in (block for block in blocks.values() if len(block) == len(variants)):
            scores = np.array([_scores(block[variant], metrics) for variant in variants])
            shared = ~np.isnan(scores).any(axis=0) & np.isfinite(scores).any(axis=0)
            if shared.any():
                means.append(rankdata(scores[:, shared], axis=0).mean(axis=1))
                ranked |= shared
        benchmarks += int(ranked.sum())
    if (independent := min(benchmarks, len(means))) < FEWEST:
        return None
    order = sorted(zip(variants, np.mean(means, axis=0).tolist(), strict=True), key=lambda x: x[1])
    return Ranking(unit, benchmarks, dict(order), independent, blocks=len(means))


def _scores(row: Row, metrics: Sequence[Metric]) -> list[float]:
    """The smaller is the better. A failure is last, and what is only absent is NaN."""
    if row.state != "done":
        return [inf] * len(metrics)
    values, erred = values_of(row), benchmarks_with(row, BENCHMARK_ERROR)
    return [
        inf
        if erred and benchmark_and_unit(metric.name)[0] in erred
        else values.get(metric.name, nan) * (1 if metric.better == "lower" else -1)
        for metric in metrics
    ]
