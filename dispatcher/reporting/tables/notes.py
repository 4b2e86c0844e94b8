"""The notes under the opening table. They hold none of users' text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables import entries
from dispatcher.reporting.tables.entries import TableEntry
from dispatcher.reporting.tables.means import MOST_MEANS
from dispatcher.reporting.tables.rows import HIGHER, Benchmark, Line, findings_in
from dispatcher.reporting.text.cautions import WORDING, as_caution, as_withheld, phrases_of
from dispatcher.wording import counted

_BY_RANK = f"{entries.BY_RANK}: it holds for most values, but the size of the change is in doubt"
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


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
            "metrics are here: those with a difference or the largest changes. The report has all."
        )


def with_marks(lines: Sequence[Line]) -> tuple[list[Line], list[str]]:
    """A caution that bears on every change needs no mark."""
    changes = [entry for line in lines for entry in line.entries if entry.cautions or entry.ratio]
    counts = Counter(note for entry in changes for note in _notes_on(entry))
    order = [
        *(as_withheld([k]) for k in WORDING),
        *(as_caution([w.phrase]) for w in WORDING.values()),
    ]
    notes = sorted(counts, key=order.index)
    partial = [note for note in notes if counts[note] < len(changes)]
    marks = {note: str(number).translate(_RAISED) for number, note in enumerate(partial, 1)}

    def marked(entry: TableEntry) -> TableEntry:
        own = _notes_on(entry)
        return replace(entry, marks=" ".join(marks[note] for note in partial if note in own))

    return (
        [line._replace(entries=tuple(map(marked, line.entries))) for line in lines],
        [f"{marks.get(note, '')} {note}".lstrip() for note in notes],
    )


def _notes_on(entry: TableEntry) -> list[str]:
    cause = entry.why_withheld
    phrases = phrases_of([kind for kind in entry.cautions if kind is not cause]).values()
    return [*([as_withheld([cause])] if cause else ()), *(as_caution([each]) for each in phrases)]


def symbols_in(lines: Sequence[Line]) -> list[str]:
    """What each symbol in these lines means."""
    judged = [entry for line in lines for entry in line.entries if entry.verdict]
    outcomes, by_rank = {each.outcome for each in judged}, any(each.by_rank for each in judged)
    parts = {
        f"{entries.NO_DIFFERENCE} no difference found": "no difference found" in outcomes,
        f"{entries.TOO_FEW} too few trials to tell": "too few trials" in outcomes,
        _BY_RANK: by_rank,
        f"{HIGHER} higher is better": any(line.higher_is_better for line in lines),
    }
    return [part for part, applies in parts.items() if applies]
