"""The notes under the opening table. They hold none of users' text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables import entries
from dispatcher.reporting.tables.entries import Entry
from dispatcher.reporting.tables.means import MOST_MEANS
from dispatcher.reporting.tables.rows import HIGHER, Benchmark, Line, findings_in
from dispatcher.reporting.text.sentences import CAUTIONS
from dispatcher.wording import counted

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_CAUTIONS = CAUTIONS | {"assumed direction": "which way is better is a guess: say it in metrics"}


def left_out(
    analysis: Analysis, hidden: Sequence[Benchmark], variants: int, means: int
) -> Iterator[str]:
    if hidden:
        yield f"Not shown: {counted(len(hidden), 'more row')}{findings_in(hidden)}."
    if more := len(analysis.variants) - variants:
        yield f"Not shown: {counted(more, 'more variant')}."
    if means > MOST_MEANS:
        yield f"Not shown: {counted(means - MOST_MEANS, 'more mean')}."
    if analysis.untested:
        compared = sum(metric.compared for metric in analysis.metrics)
        yield (
            f"The run is large, so only {compared - len(analysis.untested):,} of its {compared:,} "
            "metrics were tested here: those with the largest changes. The report tests them all."
        )


def with_marks(lines: Sequence[Line]) -> tuple[list[Line], list[str]]:
    """A caution that bears on every change needs no mark."""
    changes = [entry for line in lines for entry in line.entries if entry.cautions or entry.ratio]
    counts = Counter(kind for entry in changes for kind in entry.cautions)
    kinds = [kind for kind in _CAUTIONS if kind in counts]
    partial = [kind for kind in kinds if counts[kind] < len(changes)]
    marks = {kind: str(number).translate(_RAISED) for number, kind in enumerate(partial, 1)}

    def marked(entry: Entry) -> Entry:
        return replace(entry, marks=" ".join(marks[k] for k in partial if k in entry.cautions))

    return (
        [line._replace(entries=tuple(map(marked, line.entries))) for line in lines],
        [f"{marks.get(kind, '')} Caution: {_CAUTIONS[kind]}.".lstrip() for kind in kinds],
    )


def legend(lines: Sequence[Line], baseline: str | None) -> str:
    verdicts = {entry.verdict for line in lines for entry in line.entries}
    words = {verdict[:1] for verdict in verdicts}
    has_intervals = any(entry.interval for line in lines for entry in line.entries)
    parts = {
        "[ ] least and greatest" if baseline is None else "[ ] 95% interval": has_intervals,
        f"{entries.NO_DIFFERENCE} no difference found": entries.NO_DIFFERENCE in words,
        f"{entries.TOO_FEW} too few trials to tell": entries.TOO_FEW in words,
        f"{entries.BY_RANK}: it holds for most values, but the size of the change is in doubt": any(
            entries.BY_RANK in verdict for verdict in verdicts
        ),
        f"{HIGHER} higher is better": any(line.higher_is_better for line in lines),
    }
    return "; ".join(part for part, applies in parts.items() if applies)
