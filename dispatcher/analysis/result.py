"""All that a run's rows say, as data. The terminal, the page and the JSON are views of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from dispatcher.analysis.cautions.run_facts import Caveat, find_caveats
from dispatcher.analysis.cells import Combination, gather
from dispatcher.analysis.changes import largest_changes
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.data import COST, RunData
from dispatcher.analysis.findings import of_auto_trials, of_fixed_trials
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.ranks import Friedman, Rank
from dispatcher.analysis.sequential import gate_of, read_pairs
from dispatcher.analysis.solving import Solved, solved_by
from dispatcher.statistics.metrics import Metric, choose_metrics
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.decisions import Gate
from dispatcher.statistics.significance import ALPHA

JSON_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Analysis:
    data: RunData
    variants: Sequence[str]
    metrics: Sequence[Metric]
    combinations: Sequence[Combination]
    comparisons: Sequence[Comparison]
    overall: Sequence[Overall]
    ranks: Sequence[Rank]  # for each metric, the best first
    friedman: Sequence[Friedman]
    solved: Sequence[Solved]
    gate: Gate | None  # of the whole run
    caveats: Sequence[Caveat]
    untested: Mapping[str, float]  # metrics that were passed over, with their largest change

    @property
    def done(self) -> int:
        return sum(cell.done for each in self.combinations for cell in each.cells.values())

    @property
    def failed(self) -> int:
        return sum(cell.failed for each in self.combinations for cell in each.cells.values())


def analyse(data: RunData, most_tested: int | None = None) -> Analysis:
    """With a fixed `trials`, `most_tested` tests only the metrics that changed most."""
    variants, combinations = gather(data)
    found = {name for each in combinations for cell in each.cells.values() for name in cell.samples}
    metrics, gate = choose_metrics(data, sorted(found)), None
    if data.compares_cost and COST not in data.directions:
        metrics = _with_cost_like_time(metrics)
    untested: dict[str, float] = {}
    if data.rule:
        readings = read_pairs(data, combinations)
        names = {summary.metric.name for each in readings for summary in each.summaries}
        decided = choose_metrics(data, sorted(names))
        metrics = (*decided, *(replace(m, compared=False) for m in metrics if m.name not in names))
        findings = of_auto_trials(data, decided, readings)
        gate = gate_of(readings) if data.rule.gate else None
    else:
        compared = [each for each in metrics if each.compared]
        if most_tested is not None and len(compared) > most_tested and len(variants) > 1:
            baseline = variants[0] if data.baseline is None else data.baseline
            sizes = largest_changes(compared, combinations, baseline)
            untested = dict(sorted(sizes.items(), key=lambda item: -item[1])[most_tested:])
        findings = of_fixed_trials(data, compared, combinations, untested)
    return Analysis(
        data=data,
        variants=variants,
        metrics=metrics,
        combinations=combinations,
        comparisons=findings.comparisons,
        overall=findings.overall,
        ranks=findings.ranks,
        friedman=findings.friedman,
        solved=solved_by(data, variants, combinations),
        gate=gate,
        caveats=find_caveats(data, metrics, combinations, findings),
        untested=untested,
    )


def _with_cost_like_time(metrics: Sequence[Metric]) -> tuple[Metric, ...]:
    if not any(metric.name == COST for metric in metrics):
        return tuple(metrics)
    others = [metric for metric in metrics if metric.name != COST]
    at = [metric.name for metric in others].index("wall_s")
    cost = Metric(name=COST, better="lower", assumed=False, compared=others[at].compared)
    return (*others[: at + 1], cost, *others[at + 1 :])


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
            "baseline": data.baseline,
            "revisions": {value: each.commit for value, each in data.revisions.items()},
            "subjects": {each.commit: each.subject for each in data.revisions.values()},
            "threshold": data.rule.threshold if data.rule else None,
            "gate": analysis.gate,
            "metrics": list(analysis.metrics),
            "comparisons": analysis.comparisons,
            "overall": analysis.overall,
            "ranks": analysis.ranks,
            "friedman": analysis.friedman,
            "solved": analysis.solved,
            "builds": list(data.builds),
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
