"""Makes the summary of a run from its filestore."""

from collections.abc import Iterator
from math import isfinite, log

import msgspec
from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.result import Analysis, analyse
from dispatcher.analysis.sequential import read_pairs
from dispatcher.config import Cells
from dispatcher.config.repository import AXIS, candidate_among
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.series.fitness import can_be_baseline, failing_cells, has_changed, lacks_baseline
from dispatcher.series.summary import Finding, Summary
from dispatcher.statistics.metrics import values_of
from dispatcher.statistics.nightly import NightlyChange, change_of_pairs
from dispatcher.statistics.sequential.evidence import least_pairs
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from measurer.shared.stored.filestore import Filestore
from measurer.shared.tasks import digest_of

# Changing one of these is no reason to measure again.
_BESIDE_THE_POINT = (
    "experiment",
    "description",
    "revisions",
    "inputs",
    "schedule",
    "timezone",
    "layouts",
)
# Of fewer pairs, the middle ones agree by chance in some benchmark of a large suite. Under
# `trials: auto` a larger suite has more pairs by itself.
_FEWEST_TO_TRIM = 16


def outline(begun: Summary, manifest: Manifest, status: Status | None = None) -> Summary:
    """All that needs no ledger."""
    experiment = manifest.experiment
    values = Cells(experiment).values(AXIS) if experiment.repository else ()
    summary = replace(
        begun,
        emulated=manifest.emulated,
        revisions=experiment.revisions,
        candidate=candidate_among(values, experiment.baseline),
        file_digest=file_digest(manifest),
    )
    if status is None:
        return summary
    reason = status.reason if status.has_ended else ""
    counts = status.trials
    return replace(
        summary, state=status.state, reason=reason, done=counts.done, failed=counts.failed
    )


def summarise(begun: Summary, manifest: Manifest, store: Filestore, status: Status) -> Summary:
    summary = outline(begun, manifest, status)
    analysis = analyse(load_run_data(manifest, store, status.state))
    is_finished = status.state == "finished"
    return replace(
        summary,
        is_measured=is_finished and can_be_baseline(analysis, summary.candidate),
        has_changed=is_finished and has_changed(analysis, summary.candidate),
        lacks_baseline=lacks_baseline(analysis, summary.candidate),
        failing=failing_cells(analysis.data.rows, summary.candidate),
        gate=analysis.gate if is_finished else None,
        comparisons=tuple(_findings(analysis)),
    )


def file_digest(manifest: Manifest) -> str:
    experiment = manifest.experiment
    # Without defaults, so that a release with more keys comes to the same digest.
    plain = type(experiment)(experiment="")
    keys = {
        key: value
        for key, value in msgspec.structs.asdict(experiment).items()
        if key not in _BESIDE_THE_POINT and value != getattr(plain, key)
    }
    return digest_of([msgspec.to_builtins(keys), manifest.input_digests])


def _findings(analysis: Analysis) -> Iterator[Finding]:
    better = {metric.name: metric.better for metric in analysis.metrics}
    steps = _paired_steps(analysis) if analysis.data.rule else _fixed_steps(analysis)
    for test in analysis.comparisons:
        has_step = test.ratio and not test.why_withheld and analysis.data.state == "finished"
        yield Finding(
            metric=test.metric,
            where=test.where,
            a=test.a,
            b=test.b,
            verdict=test.verdict,
            ratio=test.ratio,
            ratio_ci=test.ratio_ci,
            gate=test.gate,
            layouts=test.layouts,
            better=better[test.metric],
            why_withheld=test.why_withheld,
            assumed=CautionKind.ASSUMED_DIRECTION in test.cautions or msgspec.UNSET,
            step=steps.get(_key_of(test)) if has_step else None,
        )


def _key_of(test: Comparison) -> object:
    return test.metric, test.place, test.a, test.b


def _fixed_steps(analysis: Analysis) -> dict[object, NightlyChange | None]:
    """Paired by repetition. A median's error cannot be told if the values fall into two clumps."""
    values = {
        (each.where, variant): {r.repetition: values_of(r) for r in cell.rows if r.state == "done"}
        for each in analysis.combinations
        for variant, cell in each.cells.items()
    }
    steps: dict[object, NightlyChange | None] = {}
    for test in analysis.comparisons:
        a, b = (values[test.place, side] for side in (test.a, test.b))
        pairs = ((a[n].get(test.metric, 0), b[n].get(test.metric, 0)) for n in a.keys() & b.keys())
        logs = [log(x) - log(y) for x, y in pairs if min(x, y) > 0]
        steps[_key_of(test)] = change_of_pairs(logs, trim_from=_FEWEST_TO_TRIM)
    return steps


def _paired_steps(analysis: Analysis) -> dict[object, NightlyChange | None]:
    """From the pairs that come before any verdict can."""
    steps: dict[object, NightlyChange | None] = {}
    for reading in read_pairs(analysis.data, analysis.combinations):
        for each in reading.summaries:
            sign = 1 if each.metric.better == "lower" else -1
            first = each.differences[: least_pairs(each.comparisons)]
            logs = [sign * value for value in first if isfinite(value)]
            key = each.metric.name, reading.where, reading.variant, reading.baseline
            steps[key] = change_of_pairs(logs)
    return steps
