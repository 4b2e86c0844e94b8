"""What the terminal, the page and `schedule list` say of a run of a series."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import log

from dispatcher.analysis.comparisons import MIRRORED
from dispatcher.names import readable
from dispatcher.reporting.text.cautions import as_withheld
from dispatcher.reporting.wording import TIMES, ends, factor, label, place
from dispatcher.series.summary import Finding, Summary
from dispatcher.series.trends import Total
from dispatcher.wording import counted

_GATES = {"pass": "gate passed", "fail": "gate failed", "undecided": "gate undecided"}
_METHODS = {
    True: "From this run on, verdicts cover many layouts. Totals start again here.",
    False: "From this run on, each verdict rests on one binary. Totals start again here.",
}
_MOST_SHOWN = 3


def outcome(run: Summary) -> str:
    if run.state != "finished":
        return run.state
    failed = [f"{counted(run.failed, 'trial')} failed"] if run.failed else []
    return ", ".join([_GATES[run.gate] if run.gate else "finished", *failed])


def commits(run: Summary) -> Iterator[str]:
    for value, each in run.revisions.items():
        name = f"{label(value)} " * (value != each.commit)
        yield f"{name}{each.commit[:10]} {each.subject[:60]}".rstrip()


def changes_of_method(runs: Sequence[Summary]) -> dict[str, str]:
    """By name, for each run that began or ceased to vary layouts."""
    measured = (run for run in runs if any(each.step for each in run.comparisons))
    return {
        run.name: _METHODS[run.varied_layouts]
        for before, run in pairwise(measured)
        if run.varied_layouts != before.varied_layouts
    }


def benchmark(each: Finding | Total, metric: str | None = None) -> str:
    """`metric` is a shorter form of its metric's name."""
    return label(metric or each.metric) + (f" ({place(each.where.items())})" if each.where else "")


def ratio(each: Finding | Total) -> str:
    if each.ratio is None:
        return "no ratio"
    return factor(each.ratio) + TIMES + (f" ({ends(each.ratio_ci)})" if each.ratio_ci else "")


def verdict(each: Finding) -> str:
    if each.gate == "pass" and each.verdict == "undecided":
        return "passed"
    return each.verdict + ", fails the gate" * (each.gate == "fail")


def harm(each: Finding) -> tuple[bool, bool, bool, float]:
    """The worst is the largest."""
    size = log(each.ratio) if each.ratio else 0.0
    worse = size if each.better == "lower" else -size
    return each.gate == "fail", each.is_bad, each.verdict in (*MIRRORED, "withheld"), worse


def findings(run: Summary, most: int = _MOST_SHOWN) -> list[str]:
    """The worst few, and a count of the rest."""
    ordered = sorted(run.comparisons, key=harm, reverse=True)
    short = readable(each.metric for each in ordered)
    lines = [_sentence(each, short[each.metric]) for each in ordered[:most]]
    if rest := Counter(map(verdict, ordered[most:])):
        lines.append("also " + "; ".join(f"{n:,} {word}" for word, n in rest.most_common()))
    if why := as_withheld(each.why_withheld for each in ordered if each.why_withheld):
        lines.append(why)
    return lines


def _sentence(each: Finding, metric: str) -> str:
    relation = "against" if each.ratio is None else f"is {ratio(each)} of"
    return f"{benchmark(each, metric)}: {label(each.a)} {relation} {label(each.b)}, {verdict(each)}"


def headline(run: Summary) -> str:
    return "; ".join([*([_GATES[run.gate]] if run.gate else []), *findings(run, 1)])


def total(each: Total) -> str:
    span = f"{each.first[:7]} to {each.last[:7]}"
    return f"{each.runs:,} runs from {span}: {ratio(each)}, {each.verdict}"
