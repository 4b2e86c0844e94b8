"""The report as JSON."""

from typing import Any

import msgspec

from dispatcher.analysis.result import Analysis
from dispatcher.reporting.text.cautions import notes_of
from dispatcher.statistics.samples import median
from dispatcher.statistics.significance import ALPHA

JSON_VERSION = 1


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
            "means": [each for own in analysis.means.values() for each in own],
            "ranks": analysis.ranks,
            "friedman": analysis.friedman,
            "ranking": [each for board in analysis.leaderboards for each in board.places],
            "effects": [each for board in analysis.leaderboards for each in board.effects],
            "solved": analysis.solved,
            "virtual_best": analysis.solving and analysis.solving.virtual_best,
            "events": analysis.events,
            "sets": analysis.sets.totals,
            "overlaps": analysis.sets.overlaps,
            "elements": analysis.sets.elements(),
            "element_comparisons": analysis.sets.comparisons,
            "builds": list(data.builds),
            "machines": list(data.machines),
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
            "caveats": [{"kind": kind, "text": text} for kind, text in notes_of(analysis).items()],
        }
    )
    return document
