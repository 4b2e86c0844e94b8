"""All that a run's rows say, as data. The terminal, the page and the JSON are views of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from dispatcher.reporting.caveats import Caveat, find_caveats
from dispatcher.reporting.cells import Combination, gather
from dispatcher.reporting.comparisons import Comparison, Rank, compare, rank
from dispatcher.reporting.data import RunData
from dispatcher.reporting.metrics import Metric, choose_metrics
from dispatcher.statistics.samples import median
from dispatcher.statistics.significance import ALPHA

JSON_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Analysis:
    data: RunData
    variants: Sequence[str]
    metrics: Sequence[Metric]
    combinations: Sequence[Combination]
    comparisons: Sequence[Comparison]
    ranks: Sequence[Rank]  # for each metric, the best first
    caveats: Sequence[Caveat]

    @property
    def done(self) -> int:
        return sum(cell.done for each in self.combinations for cell in each.cells.values())

    @property
    def failed(self) -> int:
        return sum(cell.failed for each in self.combinations for cell in each.cells.values())


def analyse(data: RunData) -> Analysis:
    variants, combinations = gather(data)
    found = {name for each in combinations for cell in each.cells.values() for name in cell.samples}
    metrics = choose_metrics(data, sorted(found))
    compared = [metric for metric in metrics if metric.compared]
    return Analysis(
        data=data,
        variants=variants,
        metrics=metrics,
        combinations=combinations,
        comparisons=[each for metric in compared for each in compare(metric, combinations)],
        ranks=[each for metric in compared for each in rank(metric, combinations)],
        caveats=find_caveats(data, metrics, combinations),
    )


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    """What `dispatcher report --json` prints. What is unknown is null, never NaN."""
    data = analysis.data
    document: dict[str, Any] = msgspec.to_builtins(
        {
            "version": JSON_VERSION,
            "experiment": data.name,
            "state": data.state,
            "emulated": data.emulated,
            "compare": data.compare,
            "alpha": ALPHA,
            "metrics": list(analysis.metrics),
            "comparisons": analysis.comparisons,
            "ranks": analysis.ranks,
            "cells": [
                {
                    "where": dict(each.where),
                    "variant": variant if data.compare else None,
                    "done": cell.done,
                    "failed": cell.failed,
                    "medians": {name: median(sample) for name, sample in cell.samples.items()},
                }
                for each in analysis.combinations
                for variant, cell in each.cells.items()
            ],
            "caveats": list(analysis.caveats),
        }
    )
    return document
