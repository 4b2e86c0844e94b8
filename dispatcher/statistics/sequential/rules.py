"""The rule that an experiment with `trials: auto` decides its comparisons under."""

from dispatcher.config import Cells, Experiment
from dispatcher.config.model import DEFAULT_MIN_TRIALS
from dispatcher.statistics.metrics import Metric, choose_metrics, metrics_to_decide
from dispatcher.statistics.sequential.decisions import Rule
from dispatcher.statistics.sequential.evidence import least_pairs

# Without a gate. So many pairs miss a crash that strikes one run in five 4% of the time.
PAIRS_TO_WIN = 14


def rule_of(experiment: Experiment, cells: Cells) -> Rule:
    assert experiment.threshold is not None, "`trials: auto` always has one"
    least = experiment.min_trials or (DEFAULT_MIN_TRIALS if experiment.gate else PAIRS_TO_WIN)
    return Rule(
        threshold=experiment.threshold,
        gate=experiment.gate,
        max_pairs=experiment.most_trials,
        min_pairs=min(least, experiment.most_trials),
        precision=experiment.precision,
        candidates=len(cells) - len(cells.combinations),
        directions=experiment.directions,
        ignored=experiment.ignored,
        thresholds=experiment.thresholds,
        fixed_time=experiment.max_total_time is not None,
        instrumented=experiment.instrument is not None,
        harness=experiment.harness is not None,
        suite=experiment.runs_groups,
    )


def watched_metric(rule: Rule) -> Metric | None:
    """`wall_s`, if a gate leaves it out only because the file names other metrics."""
    if not (rule.gate and rule.directions) or "wall_s" in rule.directions or rule.suite:
        return None
    return next((each for each in choose_metrics(rule, ["wall_s"]) if each.compared), None)


def pairs_needed(experiment: Experiment, cells: Cells) -> int:
    return fewest_pairs(rule_of(experiment, cells))


def fewest_pairs(rule: Rule) -> int:
    """No verdict comes sooner."""
    return least_pairs(rule.candidates * max(1, len(metrics_to_decide(rule, ()))))


def least_repetitions(experiment: Experiment, cells: Cells) -> int:
    """Of each cell. Under `trials: auto`, if every difference is clear."""
    most = experiment.most_trials
    return min(most, pairs_needed(experiment, cells)) if experiment.is_auto else most
