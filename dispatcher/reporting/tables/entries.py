"""What the opening table says of one variant: in one benchmark, or as a mean over many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, isclose
from typing import Literal

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Cell
from dispatcher.analysis.changes import (
    has_many_failures,
    is_lost,
    mean_of_intervals,
    often_failed,
    spans_no_change,
)
from dispatcher.analysis.comparisons import UNBOUNDED, Comparison, Judgement, Outcome
from dispatcher.analysis.overall import Overall
from dispatcher.reporting.wording import TIMES, amount, digits, percent
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.samples import median
from dispatcher.statistics.sequential.decisions import Gate

NO_DIFFERENCE = "~"
TOO_FEW = "?"
BY_RANK = "by rank"
NOTHING = "\N{EN DASH}"

_SAME_MEDIAN = 0.02
_OPEN = ("too few trials", "undecided")
_LARGEST_IN_PERCENT = 100.0  # a ratio, beyond which it is shown as a factor


@dataclass(frozen=True, kw_only=True)
class TableEntry:
    main: str  # the change, or what stands in its place
    interval: str = ""
    verdict: str = ""
    median: str = ""  # where `main` is a change
    tone: Literal["better", "worse", "open", ""] = ""
    ratio: Ratio | None = None  # that `main` shows
    outcome: Outcome | None = None  # that `verdict` puts into words
    by_rank: bool = False  # the verdict holds, though the interval spans no change
    cautions: tuple[CautionKind, ...] = ()
    why_withheld: CautionKind | None = None
    marks: str = ""  # of the notes on those cautions


def of_a_cell(cell: Cell | None, metric: str, *, with_range: bool) -> TableEntry:
    """A variant by itself."""
    if cell is None:
        return TableEntry(main=NOTHING, tone="open")
    sample, failed = cell.samples.get(metric, ()), cell.own_failures
    if often_failed(failed, len(sample)):
        return TableEntry(main=_failures(failed, len(sample)), tone="worse")
    if not sample:
        return TableEntry(main="no value" if cell.done else NOTHING, tone="open")
    if metric in cell.found:
        return TableEntry(main=_found(cell.found[metric], len(sample) + failed))
    entry = TableEntry(
        main=amount(metric, median(sample)), verdict=f"{failed:,} failed" * bool(failed)
    )
    if with_range and sample[0] != sample[-1]:
        low, high = (amount(metric, end, beside=abs(sample[-1])) for end in (sample[0], sample[-1]))
        return replace(entry, interval=f"[{low}, {high}]")
    return entry


def of_a_comparison(test: Comparison, baseline: Cell | None, threshold: float) -> TableEntry:
    ratio = None if has_many_failures(test) else test.estimate
    entry = _judged(test, test.gate, threshold, ratio if test.pairs is None else None)
    word = entry.verdict
    if often_failed(test.failed_a, test.n_a):
        word = word if test.differs or test.why_withheld or test.gate else ""
        return replace(entry, main=_failures(test.failed_a, test.n_a), verdict=word, tone="worse")
    if test.median_a is None:
        main, tone = NOTHING if test.pairs == 0 else "no value", entry.tone
        tone = "worse" if is_lost(test) else tone
        return replace(entry, main=main, verdict=word * bool(test.gate), tone=tone)
    if test.failed_a:
        entry = replace(entry, verdict=f"{word}, {test.failed_a:,} failed")
    if test.found:  # the counts say more than a ratio, which depends on how long the trials ran
        word = word.removesuffix(f" {BY_RANK}")
        main = _found(test.found[0], test.n_a + test.failed_a)
        return replace(entry, main=main, verdict=word, by_rank=False)
    own = amount(test.metric, test.median_a, beside=abs(test.median_b or 0))
    if has_many_failures(test) or test.median_b is None:
        return replace(entry, main=own)
    # The baseline's column has all its trials, and a variant may be paired with only some.
    sample = baseline.samples.get(test.metric) if baseline else None
    if sample and not isclose(median(sample), test.median_b, rel_tol=_SAME_MEDIAN):
        own += f" vs {amount(test.metric, test.median_b, beside=abs(test.median_a))}"
    if ratio:
        return _with_ratio(replace(entry, median=own), ratio)
    # A value of 0 or less leaves no percentage.
    difference = test.median_a - test.median_b if test.difference is None else test.difference
    ends = [_signed(test.metric, end) for end in test.difference_ci or ()]
    interval = f"[{', '.join(ends)}]" if ends else ""
    return replace(entry, main=_signed(test.metric, difference), interval=interval, median=own)


def of_a_change(metric: str, ratio: Ratio | None, difference: float | None) -> TableEntry:
    """A change alone, with no verdict. It is empty if neither is known."""
    entry = TableEntry(main="" if difference is None else _signed(metric, difference))
    return _with_ratio(entry, ratio) if ratio else entry


def of_the_baseline(cells: Sequence[tuple[Cell | None, str]]) -> TableEntry:
    """The baseline's entry in a line of means, from the cell and metric of each benchmark."""
    failed = sum(
        often_failed(cell.own_failures, len(cell.samples.get(metric, ())))
        for cell, metric in cells
        if cell
    )
    return TableEntry(main=f"failed in {failed:,}", tone="worse") if failed else TableEntry(main="")


def of_a_mean(
    tests: Sequence[Comparison], rows: int, overall: Overall | None, threshold: float
) -> TableEntry:
    """`overall` is the run's own verdict on the same comparisons, if it has one."""
    usable = [test for test in tests if test.ratio and not test.why_withheld]
    ratio, counted = mean_of_intervals(usable), len(usable)
    if overall and overall.ratio and not any(test.failed_a or test.failed_b for test in usable):
        ratio, counted = overall.estimate, min(counted, overall.combinations + overall.repeats)
    disagrees = any(test.why_withheld is CautionKind.DISAGREEMENT for test in tests)
    if disagrees or any(map(has_many_failures, tests)):
        ratio = None
    if overall is None:
        theirs = {kind for test in tests for kind in test.cautions}
        entry = TableEntry(main=NOTHING, cautions=tuple(sorted(theirs)))
    else:
        entry = _judged(overall, None, threshold, ratio)
        # More trials would not help.
        if (
            overall.verdict in (*_OPEN, "mixed")
            and sum(test.gate == "pass" for test in tests) == rows
        ):
            entry = replace(entry, verdict="all pass", outcome=None, tone="")
    # A mean of the rest would favour the side that gave up on the hard ones.
    if any(map(has_many_failures, tests)):
        word = entry.verdict if overall and (overall.differs or overall.exceptions) else ""
        own = sum(often_failed(test.failed_a, test.n_a) for test in tests)
        main = (f"failed in {own:,}" if own else "no mean") + "," * bool(word)
        return replace(
            entry, main=main, verdict=word, tone="worse" if own and not word else entry.tone
        )
    if ratio is None:
        return entry
    if counted < rows:
        entry = replace(entry, verdict=f"{entry.verdict} ({counted:,} of {rows:,})".lstrip())
    return _with_ratio(entry, ratio)


def _judged(
    test: Judgement, gate: Gate | None, threshold: float, ratio: Ratio | None
) -> TableEntry:
    """`ratio` is the one that will be shown, or None if the verdict rests on its interval."""
    word, tone = _word(test.verdict, gate, threshold), _tone(test.verdict, gate)
    entry = TableEntry(
        main=NOTHING,
        verdict=word,
        tone=tone,
        outcome=test.verdict,
        cautions=test.cautions,
        why_withheld=test.why_withheld or None,
    )
    if test.differs and ratio and spans_no_change(ratio):
        return replace(entry, verdict=f"{word} {BY_RANK}", by_rank=True)
    return entry


def _with_ratio(entry: TableEntry, ratio: Ratio) -> TableEntry:
    """The interval is rounded outwards, so that it never looks surer than it is."""
    low, high = ratio.interval or (ratio.value, ratio.value)
    if ratio.value >= _LARGEST_IN_PERCENT:
        main = f"{digits(ratio.value)}{TIMES}"
        ends = [digits(low), "\N{INFINITY}" if high >= UNBOUNDED else digits(high)]
    else:
        reach = max(high - 1, 1 - low)
        spread = 100 * max(high - low, abs(ratio.value - 1) / 10)
        places = 0 if spread >= 10 and ratio.value > 0.01 else 2 if 0 < reach < 0.001 else 1
        places = 2 if ratio.value < 0.001 else places
        scale = 10**places
        steps = [round(100 * scale * (min(end, 1e6) - 1), 6) for end in (low, ratio.value, high)]
        # A value above 0 must not be rounded to -100%.
        main = f"{_plus(max(round(steps[1]), 1 - 100 * scale) / scale, places)}%"
        ends = [_plus(floor(steps[0]) / scale, places), _plus(ceil(steps[2]) / scale, places)]
        if high >= 1e4:
            ends[1] = "\N{INFINITY}"
    interval = "" if ratio.interval is None or low == high else f"[{', '.join(ends)}]"
    return replace(entry, main=main, interval=interval, ratio=ratio)


def _plus(value: float, places: int) -> str:
    return f"{value:+.{places}f}" if value else f"{0:.{places}f}"


def _signed(metric: str, value: float) -> str:
    if abs(value) >= UNBOUNDED:
        return "\N{INFINITY}" if value > 0 else "-\N{INFINITY}"
    return f"{'+' * (value > 0)}{amount(metric, value)}"


def _found(found: int, trials: int) -> str:
    return f"{found:,}/{trials:,} found"


def _failures(failed: int, values: int) -> str:
    return f"{failed:,}/{failed + values:,} failed" if values else "failed"


def _word(verdict: Outcome, gate: Gate | None, threshold: float) -> str:
    words = {
        "no difference found": NO_DIFFERENCE,
        "too few trials": TOO_FEW,
        "within threshold": f"within {percent(threshold)}",
    }
    word = words.get(verdict, verdict)
    if gate == "fail":
        return "FAILS gate"
    if gate == "pass" and verdict in ("worse", "higher", "lower", "undecided"):
        return "passes" if verdict == "undecided" else f"{verdict}, passes"
    return f"{word}, gate undecided" if gate == "undecided" and verdict != "undecided" else word


def _tone(verdict: Outcome, gate: Gate | None) -> Literal["better", "worse", "open", ""]:
    if gate == "fail" or verdict == "worse":
        return "worse"
    if verdict == "better":
        return "better"
    return "" if gate == "pass" or verdict == "within threshold" else "open"
