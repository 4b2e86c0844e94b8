"""A series' history, as JSON and for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from math import log
from typing import Any

from dispatcher.names import readable
from dispatcher.series import wording
from dispatcher.series.store import Series
from dispatcher.series.summary import Summary
from dispatcher.series.trends import trends_of

JSON_VERSION = 1
EMULATED = "Some runs had emulated VMs, whose timings mean nothing."

_FIELDS = ("metric", "where", "a", "b", "verdict", "ratio", "ratio_ci", "gate", "layouts")
_MOST_TOTALS = 20


def as_json(series: Series, runs: Sequence[Summary]) -> dict[str, Any]:
    return {
        "version": JSON_VERSION,
        "series": series.name,
        "runs": [
            {
                "name": run.name,
                "state": run.state,
                "reason": run.reason,
                "started_at": datetime.fromtimestamp(run.started_at, UTC),
                "filestore": None if run.state == "skipped" else f"{series.results_url}/{run.name}",
                "emulated": run.emulated,
                "revisions": {value: each.commit for value, each in run.revisions.items()},
                "subjects": {each.commit: each.subject for each in run.revisions.values()},
                "gate": run.gate,
                "done": run.done,
                "failed": run.failed,
                "comparisons": [{f: getattr(each, f) for f in _FIELDS} for each in run.comparisons],
            }
            for run in runs
        ],
        "totals": [total for trend in trends_of(runs) for total in trend.totals],
    }


def as_text(runs: Sequence[Summary]) -> str:
    lines, changes = [], wording.changes_of_method(runs)
    for run in runs:
        lines.append(f"{run.name}  {wording.outcome(run)}")
        lines += (f"  {line}" for line in _details(run))
        lines += [f"  {changes[run.name]}"] if run.name in changes else []
    if totals := [*_totals(runs)]:
        lines += ["", "Added up, where each run's baseline was the candidate before it:", *totals]
    if any(run.emulated for run in runs):
        lines += ["", EMULATED]
    return "\n".join(lines)


def _details(run: Summary) -> Iterator[str]:
    if run.state != "finished" and run.reason:
        yield run.reason.partition("\n")[0]
    if run.state != "skipped":
        yield from wording.commits(run)
        yield from wording.findings(run)


def _totals(runs: Sequence[Summary]) -> Iterator[str]:
    totals = [total for trend in trends_of(runs) for total in trend.totals]
    totals.sort(key=lambda each: (each.verdict != "worse", -abs(log(each.ratio))))
    clear = [each for each in totals if each.verdict in ("worse", "better", "higher", "lower")]
    shown = (totals if len(totals) <= _MOST_TOTALS else clear)[:_MOST_TOTALS]
    short = readable(each.metric for each in totals)
    yield from (
        f"  {wording.benchmark(each, short[each.metric])}, {wording.total(each)}" for each in shown
    )
    if len(clear) > len(shown):
        yield f"  {len(clear) - len(shown):,} more show a change; -o FILE.html has them"
    elif len(totals) > len(shown):
        yield f"  {len(totals) - len(shown):,} of {len(totals):,} totals show no clear change"
