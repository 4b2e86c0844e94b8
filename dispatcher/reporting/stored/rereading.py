"""Reads a run against another baseline, or along another axis, where its trials allow that."""

from dataclasses import replace

from msgspec import structs

from dispatcher.analysis.data import RunData
from dispatcher.config.findings import choose_from
from dispatcher.errors import UsageError
from dispatcher.reporting.wording import label
from dispatcher.statistics.sequential.decisions import Verdict
from dispatcher.store.ledger.records import Decided

_MIRRORED: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}


def reread(data: RunData, baseline: str | None, compare: str | None) -> RunData:
    if compare is not None and compare != data.compare:
        data = _along(data, compare)
    if baseline is None or baseline == data.baseline:
        return data
    flag = f"--baseline {label(baseline)}"
    if baseline not in data.variants:
        remedy = choose_from(baseline, data.variants) if data.variants else "leave it out"
        raise UsageError(f"{flag}: it is no value of {_axes(data) or 'any axis'}\n  -> {remedy}")
    if data.rule is None:
        return replace(data, baseline=baseline)
    own, remedy = (
        label(data.baseline or ""),
        "set `baseline` in the file, and run it under a new --name",
    )
    if len(data.variants) > 2:
        raise UsageError(
            f"{flag}: under `trials: auto` each variant ran only until it was decided against "
            f"{own}, so the others are not paired with each other\n  -> {remedy}"
        )
    if data.rule.gate:
        raise UsageError(
            f"{flag}: the gate stopped once it knew whether {label(baseline)} is worse than {own}, "
            f"which does not answer the opposite question\n  -> {remedy}"
        )
    # Two variants have the same pairs either way, and without a gate the test favours neither.
    return replace(data, baseline=baseline, decisions=[_mirrored(data, d) for d in data.decisions])


def _along(data: RunData, axis: str) -> RunData:
    flag = f"--compare {label(axis)}"
    if axis not in data.axes:
        remedy = choose_from(axis, data.axes) if data.axes else "leave it out"
        raise UsageError(f"{flag}: the experiment has no such axis\n  -> {remedy}")
    if data.rule:
        raise UsageError(
            f"{flag}: under `trials: auto` only the values of {_axes(data)} ran in pairs, and how "
            "often a cell ran depends on its results\n"
            "  -> set `compare` in the file, and run it under a new --name"
        )
    ended = dict.fromkeys(row.params.get(axis, "") for row in data.rows if row.parent is None)
    values = tuple(dict.fromkeys([*data.values.get(axis, ()), *ended]))
    if len(values) < 2:
        raise UsageError(f"{flag}: it has only one value\n  -> name an axis with two or more")
    return replace(data, compare=axis, variants=values, baseline=None, interleaved=False)


def _axes(data: RunData) -> str:
    return " and ".join(data.compared)


def _mirrored(data: RunData, decided: Decided) -> Decided:
    verdict = decided.decision.verdict
    baseline = next((c for c in data.cells if data.variant_of(c) == data.baseline), None)
    own = {axis: baseline[axis] if baseline else data.baseline or "" for axis in data.compared}
    return Decided(
        params=decided.params | own,
        decision=structs.replace(decided.decision, verdict=_MIRRORED.get(verdict, verdict)),
    )
