"""The rule that an experiment with `trials: auto` decides its comparisons under."""

from dispatcher.config import Cells, Experiment
from dispatcher.statistics.decisions import Rule


def rule_of(experiment: Experiment, cells: Cells) -> Rule:
    assert experiment.threshold is not None, "`trials: auto` always has one"
    return Rule(
        threshold=experiment.threshold,
        gate=experiment.gate,
        max_pairs=experiment.most_trials,
        candidates=len(cells) - len(cells.combinations),
        directions=experiment.metrics,
        fixed_time=experiment.max_total_time is not None,
        instrumented=experiment.instrument is not None,
    )
