"""Formats 1 and 2 stored a failure as a sentence alone. This module works out its cause."""

import re

from msgspec.structs import replace

from dispatcher.store.ledger.records import Built, Failed, Ran, Record, Result, SnapshotMeasured
from measurer.shared.causes import Cause
from measurer.shared.results import Outcome

FIRST_FORMAT_WITH_CAUSES = 3

_LOST = r"lost \d+ times, which is the limit"
_BUILD = r"build \d+( \S+=.*?)?( for \w+)? failed: "
# The first pattern that matches the start of the sentence decides.
_PATTERNS = {
    Cause.LOST: _LOST,
    Cause.BUILD_LOST: _BUILD + _LOST,
    Cause.MEASURE_LOST: f"measure failed[^:]*: ({_BUILD})?{_LOST}",
    Cause.BUILD: r"build ",
    Cause.MEASURE: r"measure failed",
    Cause.SETUP: r"setup failed: ",
    Cause.TEARDOWN: r"teardown failed: ",
    Cause.TIMEOUT: r"timeout: ",
    Cause.MEMORY: r"out of memory: ",
    Cause.SIGNAL: r"killed by signal ",
    Cause.EXIT_CODE: r"exit code |the process exited before",
    Cause.CANNOT_START: r"cannot run |it needs \d+ cores|none of its|(\$\w+|.*arguments?) \w+ too ",
    Cause.INSTRUMENT: r"(memcheck|callgrind) ",
    Cause.NOT_RUN: r"not run: ",
    Cause.EXCEPTION: r"[A-Z][\w.]*(: |$)",
}


def cause_of(reason: str) -> Cause:
    matching = (cause for cause, pattern in _PATTERNS.items() if re.match(pattern, reason))
    return next(matching, Cause.BAD_OUTPUT)


def with_cause(record: Record) -> Record:
    match record:
        case Result():
            return _result_with_cause(record)
        case Ran():
            return replace(record, draft=_result_with_cause(record.draft))
        case Failed() | Built() | SnapshotMeasured():
            return replace(record, outcome=outcome_with_cause(record.outcome))
    return record


def outcome_with_cause(outcome: Outcome) -> Outcome:
    cause = outcome.cause or (cause_of(outcome.failure) if outcome.failure else None)
    trials = {trial: outcome_with_cause(end) for trial, end in outcome.trials.items()}
    return replace(outcome, cause=cause, trials=trials)


def _result_with_cause(result: Result) -> Result:
    row = result.row
    if row.cause or not row.reason:
        return result
    return replace(result, row=replace(row, cause=cause_of(row.reason)))
