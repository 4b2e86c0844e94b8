"""What could bias a run's verdicts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from dispatcher.reporting.cells import Combination
from dispatcher.reporting.comparisons import too_many_pairs
from dispatcher.reporting.data import RunData
from dispatcher.reporting.metrics import Metric
from dispatcher.reporting.wording import label
from dispatcher.wording import counted, listed
from measurer.shared.results import Row


class Caveat(Struct, frozen=True):
    kind: str
    text: str


# For each kind: the trials that it applies to, what happened to them, and why that matters.
_DISTURBANCES: dict[str, tuple[Callable[[Row], bool], str, str]] = {
    "failed": (
        lambda row: row.state == "failed",
        "failed",
        "Failed trials are left out, which flatters a variant that fails when it does badly.",
    ),
    "retried": (
        lambda row: row.state == "done" and row.attempts - row.lost_attempts > 1,
        "succeeded only on a retry",
        "Only the attempt that succeeded is counted.",
    ),
    "lost": (
        lambda row: row.lost_attempts > 0,
        "lost an attempt to a preemption or a dead worker",
        "The next attempt ran later than the trials that it is compared with.",
    ),
    "paused": (
        lambda row: row.state == "done" and bool(row.paused_s),
        "stood paused for a while",
        "Wall time leaves pauses out, but caches go cold and a program's own timers run on.",
    ),
    "restored": (
        lambda row: row.state == "done" and row.restored,
        "went on from a checkpoint",
        "What the program held only in memory was lost.",
    ),
}


def find_caveats(
    data: RunData, metrics: Sequence[Metric], combinations: Sequence[Combination]
) -> tuple[Caveat, ...]:
    rows = [row for row in data.rows if row.parent is None]
    return (
        *_of_the_run(data, rows),
        *_of_the_trials(data, rows),
        *_of_the_machines(rows),
        *_of_the_samples(combinations),
        *_of_the_metrics(data, metrics, combinations),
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
    if data.state != "finished":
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


def _of_the_trials(data: RunData, rows: Sequence[Row]) -> Iterator[Caveat]:
    for kind, (applies, happened, consequence) in _DISTURBANCES.items():
        if hit := [row for row in rows if applies(row)]:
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


def _of_the_machines(rows: Sequence[Row]) -> Iterator[Caveat]:
    for field, noun in (("cpu_model", "CPU model"), ("machine_type", "machine type")):
        kinds = Counter(getattr(row, field) for row in rows if row.state == "done")
        del kinds[None]
        if len(kinds) > 1:
            yield Caveat(
                f"mixed {noun}s",
                f"The trials ran on {counted(len(kinds), noun)} ({_shares(kinds)}), whose speeds "
                "may differ by more than the variants' do.",
            )


def _of_the_samples(combinations: Sequence[Combination]) -> Iterator[Caveat]:
    counts = [{cell.done for cell in each.cells.values()} for each in combinations]
    if uneven := [count for count in counts if len(count) > 1]:
        share = f" in {len(uneven):,} of {len(counts):,} combinations" if len(counts) > 1 else ""
        yield Caveat(
            "unequal counts",
            f"The variants have unequal numbers of successful trials{share}: from "
            f"{min(map(min, uneven)):,} to {max(map(max, uneven)):,}.",
        )
    if too_many_pairs(combinations):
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
    names = dict.fromkeys([*data.directions, *(each.name for each in metrics if each.compared)])
    gaps = Counter(
        {name: done - sum(len(cell.samples.get(name, ())) for cell in cells) for name in names}
    )
    if gaps := +gaps:
        yield Caveat(
            "missing values",
            f"Some of the {counted(done, 'successful trial')} gave no number for a metric "
            f"({_shares(gaps)}). Those values are left out, not counted as 0.",
        )
    if assumed := [metric for metric in metrics if metric.assumed]:
        yield Caveat(
            "assumed direction",
            f"{assumed[0].better.capitalize()} is assumed to be better for "
            f"{listed([label(metric.name) for metric in assumed])}. Say which way is better under "
            "metrics: in the experiment file.",
        )


def _shares(counts: Counter[str]) -> str:
    return listed([f"{label(name)}: {count:,}" for name, count in counts.most_common()])
