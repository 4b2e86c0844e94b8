"""Takes the lists of names out of an outcome, stores what is new, and leaves the sets' sizes."""

from typing import Any

import msgspec
from msgspec.structs import replace

from measurer.attempts.execution import Execution
from measurer.attempts.metrics import MAX_METRICS_BYTES
from measurer.shared.causes import Cause
from measurer.shared.results import Outcome
from measurer.shared.stored.sets import TrialSets
from measurer.shared.tasks import MeasureTask


def with_sets_stored(execution: Execution, outcome: Outcome) -> Outcome:
    task, keys = execution.task, execution.recipe.sets
    if not keys:
        return outcome
    values = outcome.metrics | outcome.measured
    outcome = replace(
        outcome,
        metrics={key: value for key, value in outcome.metrics.items() if key not in keys},
        measured={key: value for key, value in outcome.measured.items() if key not in keys},
    )
    if outcome.failure:
        return outcome
    try:
        given = {key: _names(key, values.get(key)) for key in keys}
        if len(msgspec.json.encode([outcome.metrics, outcome.measured])) > MAX_METRICS_BYTES:
            raise ValueError("more than 1 MiB beside its sets; keep bulk in `outputs`")
    except ValueError as error:
        if execution.recipe.measure is None:
            return replace(outcome, failure=f"`run` returned {error}", cause=Cause.BAD_OUTPUT)
        return replace(outcome, failure=f"measure failed: it printed {error}", cause=Cause.MEASURE)
    if guard := execution.guard:
        given = {key: list(map(guard.text, names)) for key, names in given.items()}
    if isinstance(task, MeasureTask):
        trial, earlier, time_s = task.trial, task.sets, task.time_s
    else:
        trial, earlier, time_s = task.id, (), None
    sets = TrialSets(trial, earlier, execution.storage.read)
    sets.add(given, time_s, execution.storage.write)
    sizes = {key: sets.size(key) for key in keys}
    if execution.recipe.measure is None:
        return replace(outcome, metrics=outcome.metrics | sizes, sets=sets.paths)
    return replace(outcome, measured=outcome.measured | sizes, sets=sets.paths)


def _names(key: str, value: Any) -> list[str]:
    if not isinstance(value, list):
        found = "nothing" if value is None else repr(value)[:40]
        raise ValueError(f"{found} for the set {key!r}, which needs a list of names; [] means none")
    if not set(map(type, value)) <= {str, int}:
        wrong = next(each for each in value if type(each) not in (str, int))
        raise ValueError(f"{repr(wrong)[:40]} in the set {key!r}, where a name is needed")
    return list(map(str, value))
