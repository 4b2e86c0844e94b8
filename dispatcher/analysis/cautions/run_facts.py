"""What could bias a run's verdicts."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dispatcher.analysis.cautions.checker import MANY_METRICS
from dispatcher.analysis.cautions.conditions import DISTURBANCES, often_waited
from dispatcher.analysis.cautions.omissions import Omissions
from dispatcher.analysis.cells import Combination
from dispatcher.analysis.data import RunData
from dispatcher.analysis.findings import Findings
from dispatcher.analysis.fixed import compares_only_the_first
from dispatcher.reporting.wording import label
from dispatcher.statistics.metric_keys import is_glob
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.significance import ALPHA
from dispatcher.wording import counted, listed
from measurer.shared.results import Row


class Caveat(Struct, frozen=True):
    kind: str
    text: str


# For each kind: what happened to some trials, and why that matters.
_DISTURBANCES = {
    "failed": (
        "failed",
        "A failure ranks below every success. Medians and ratios are of the successes alone.",
    ),
    "machine failures": (
        "ended with no result, after losing too many machines",
        "That is no fault of a variant, so they are left out.",
    ),
    "retried": ("succeeded only on a retry", "Only the attempt that succeeded is counted."),
    "lost": (
        "lost an attempt to a preemption or a dead worker",
        "The next attempt ran later than the trials that it is compared with.",
    ),
    "paused": (
        "stood paused for a while",
        "Wall time leaves pauses out, but caches go cold and a program's own timers run on.",
    ),
    "restored": ("went on from a checkpoint", "What the program held only in memory was lost."),
    "waited for a core": (
        "spent over a tenth of the time waiting for a core",
        "Something else was using it, and wall time includes the wait.",
    ),
    "killed work": (
        "left processes running, which were killed",
        "Their work is not in the times. If it should be, end the command with `wait`.",
    ),
}

# For each kind that only a comparison can show: what is so of it, and what follows.
_OF_COMPARISONS = {
    "different launches": "the variants ran in different launches, and the machine may have "
    "changed in between. `dispatcher run --restart` runs them side by side.",
    "not interleaved": "the variants did not take turns, since the run compared another axis. A "
    "drift of the machine looks like a difference. To rule that out, set `compare` in the file.",
    "different inputs": "the variants ran with different inputs.",
    "different images": "the variants ran in different images.",
    "different environments": "the variants ran with different environment variables.",
    "uneven VMs": "the variants were spread unevenly over the VMs, whose speeds may differ.",
    "uneven cores": "the variants were spread unevenly over the cores, whose speeds may differ.",
    "different times": "the machine types ran one after the other, so a drift over time looks like "
    "a difference. They take turns when max_instances or a quota leaves no VM for each.",
    "constant": "each variant gave one value in every trial, though the metric looks like a "
    "measurement. If it was taken once, as a build's time is, it is one trial and p means nothing.",
    "largest process": "max_rss_bytes is the peak of a trial's largest process, not of their sum. "
    "It flatters a variant that spreads its memory over several.",
    "effect changed": "no one ratio fits both the early pairs and the late ones.",
    "mixed outcomes": "most favour one variant, but some, or the mean of all, favour the other.",
    "totals differ": "the totals lie outside the interval. A verdict is about the typical pair, "
    "and misses what happens in only a few.",
}


def find_caveats(
    data: RunData,
    metrics: Sequence[Metric],
    combinations: Sequence[Combination],
    findings: Findings,
) -> tuple[Caveat, ...]:
    rows = [row for row in data.rows if row.parent is None]
    cautions = Counter(kind for test in findings.comparisons for kind in test.cautions)
    omissions = Omissions(data.directions, data.compare, harness=data.harness)
    for row in data.rows:
        omissions.add(row, data.unmatched.get(row.trial, ()))
    return (
        *_of_the_run(data, rows),
        *(Caveat(*omission) for omission in omissions),
        *_of_the_trials(data, rows, combinations, cautions),
        *_of_the_machines(data, rows),
        *(_of_the_vms(rows) if "few VMs" in cautions else ()),
        *_of_the_samples(data, combinations),
        *_of_the_metrics(data, metrics, combinations),
        *_of_the_comparisons(findings, cautions),
    )


def _of_the_run(data: RunData, rows: Sequence[Row]) -> Iterator[Caveat]:
    if data.emulated:
        yield Caveat(
            "emulated",
            "This run was emulated. Its VMs shared one machine's cores, so its timings mean "
            "nothing.",
        )
    if data.instrumented:
        yield Caveat(
            "instrumented",
            "The trials ran under valgrind, so their times and memory are mostly valgrind's.",
        )
    for axis in data.axes_without_effect:
        yield Caveat(
            "axis without effect",
            f"The values of {axis} name machines or sizes that this run did not use, so it does "
            "not compare those.",
        )
    if data.state != "finished" and data.rule:
        yield Caveat(
            "unfinished",
            f"The run has not finished: {counted(len(rows), 'trial')} ended. What is decided "
            "stands, and the intervals hold however often they are read.",
        )
    elif data.state != "finished":
        yield Caveat(
            "unfinished",
            f"The run has not finished: {len(data.rows):,} of "
            f"{counted(data.total_trials, 'trial')} ended. Quick trials end first, and stopping "
            "as soon as a verdict appears makes a false one likelier.",
        )
    if children := len(data.rows) - len(rows):
        failed = sum(row.state == "failed" for row in data.rows if row.parent is not None)
        yield Caveat(
            "children",
            f"The statistics leave out {counted(children, 'child trial')}"
            f"{f', of which {failed:,} failed' if failed else ''}. A child is part of its "
            "parent's work, not a repetition of its own.",
        )


def _of_the_trials(
    data: RunData, rows: Sequence[Row], combinations: Sequence[Combination], cautions: Counter[str]
) -> Iterator[Caveat]:
    cells = (cell for each in combinations for cell in each.cells.values())
    texts = dict(_DISTURBANCES)
    if data.rule:
        texts["lost"] = texts["lost"][0], "The whole block ran again, so no pair was split."
    for kind, (happened, consequence) in texts.items():
        if hit := list(filter(DISTURBANCES[kind], rows)):
            is_wait = kind == "waited for a core" and kind not in cautions
            if is_wait and not any(often_waited(cell.rows) for cell in cells):
                continue
            variants = Counter(row.params.get(data.compare or "", "") for row in hit)
            shares = f" ({_shares(variants)})" if data.compare else ""
            yield Caveat(
                kind,
                f"{len(hit):,} of {counted(len(rows), 'trial')} {happened}{shares}. {consequence}",
            )
    curves = [*(row.snapshots for row in rows), *(curve.snapshots for curve in data.live)]
    if errors := [snapshot.error for curve in curves for snapshot in curve if snapshot.error]:
        yield Caveat(
            "unmeasured snapshots",
            f"{counted(len(errors), 'snapshot')} could not be measured, and the curves skip "
            f"them. The first error: {label(errors[0], 200)}",
        )


def _of_the_machines(data: RunData, rows: Sequence[Row]) -> Iterator[Caveat]:
    done = [row for row in rows if row.state == "done"]
    for field, noun in (("cpu_model", "CPU model"), ("machine_type", "machine type")):
        kinds = Counter(getattr(row, field) for row in done)
        del kinds[None]
        if len(kinds) > 1 and _are_mixed(data, done, field):
            yield Caveat(
                f"mixed {noun}s",
                f"The trials ran on {counted(len(kinds), noun)} ({_shares(kinds)}), whose speeds "
                "may differ by more than the variants' do.",
            )


def _are_mixed(data: RunData, rows: Sequence[Row], field: str) -> bool:
    """Beyond what the file's axes ask for."""
    found = {
        (tuple(map(row.params.get, data.machine_axes)), value)
        for row in rows
        if (value := getattr(row, field)) is not None
    }
    return len(found) > len({asked for asked, _ in found})


def _of_the_vms(rows: Sequence[Row]) -> Iterator[Caveat]:
    vms = sorted({(row.machine_type, row.host) for row in rows if row.machine_type and row.host})
    yield Caveat(
        "few VMs",
        f"The machine types are judged by few VMs ({_shares(Counter(name for name, _ in vms))}). "
        "VMs of one type differ in speed, and more trials on the same ones do not show that. "
        "A type gets three VMs when max_instances allows and each has a few minutes of trials.",
    )


def _of_the_samples(data: RunData, combinations: Sequence[Combination]) -> Iterator[Caveat]:
    counts = [{cell.done for cell in each.cells.values()} for each in combinations]
    if not data.rule and (uneven := [count for count in counts if len(count) > 1]):
        share = f" in {len(uneven):,} of {len(counts):,} combinations" if len(counts) > 1 else ""
        yield Caveat(
            "unequal counts",
            f"The variants have unequal numbers of successful trials{share}: from "
            f"{min(map(min, uneven)):,} to {max(map(max, uneven)):,}.",
        )
    if data.baseline is not None and data.state == "finished":
        lacking = sum(data.baseline not in each.cells for each in combinations)
        if lacking:
            yield Caveat(
                "no baseline",
                f"Nothing is compared in {counted(lacking, 'combination')} without the baseline.",
            )
    if compares_only_the_first(data, combinations):
        yield Caveat(
            "many variants",
            "There are too many variants to test every pair, so each is compared with the first "
            "one only. The ranks cover all of them.",
        )


def _of_the_metrics(
    data: RunData, metrics: Sequence[Metric], combinations: Sequence[Combination]
) -> Iterator[Caveat]:
    cells = [cell for each in combinations for cell in each.cells.values()]
    done = sum(cell.done for cell in cells)
    named = (key for key in data.directions if not is_glob(key))
    names = dict.fromkeys([*named, *(each.name for each in metrics if each.compared)])
    gaps = Counter(dict.fromkeys(names, 0))
    for cell in cells:
        fewest = min(map(len, cell.samples.values()), default=0)
        if fewest < cell.done or not names.keys() <= cell.samples.keys():
            gaps.update({name: cell.done - len(cell.samples.get(name, ())) for name in names})
    if gaps := +gaps:
        yield Caveat(
            "missing values",
            f"Some of the {counted(done, 'successful trial')} gave no number for a metric "
            f"({_shares(gaps)}). Those values are left out, not counted as 0.",
        )
    if assumed := [metric for metric in metrics if metric.assumed and metric.compared]:
        guesses = (
            f"{way.capitalize()} is assumed to be better for "
            f"{listed([label(metric.name) for metric in assumed if metric.better == way])}."
            for way in dict.fromkeys(metric.better for metric in assumed)
        )
        yield Caveat(
            "assumed direction",
            f"{' '.join(guesses)} Say which way is better under metrics: in the experiment file.",
        )
    compared = sum(metric.compared for metric in metrics)
    if compared >= MANY_METRICS and len(data.variants) > 1 and not data.rule:
        yield Caveat(
            "many metrics",
            f"Each of the {compared:,} metrics has its own {ALPHA:.0%} chance of a false "
            "difference. Under trials: auto, they share one.",
        )


def _of_the_comparisons(findings: Findings, cautions: Counter[str]) -> Iterator[Caveat]:
    across = {kind for each in findings.overall for kind in each.cautions}
    total = counted(len(findings.comparisons), "comparison")
    for kind, text in _OF_COMPARISONS.items():
        if kind in cautions:
            yield Caveat(kind, f"In {cautions[kind]:,} of {total}, {text}")
        elif kind in across:
            yield Caveat(kind, f"Across the combinations, {text}")


def _shares(counts: Counter[str]) -> str:
    return listed([f"{label(name)}: {count:,}" for name, count in counts.most_common()])
