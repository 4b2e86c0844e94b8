"""The ranking that a report of many variants opens with, and the effects of each axis."""

from collections.abc import Callable, Iterator

from dispatcher.analysis.effects import ValueEffect
from dispatcher.analysis.leaderboards import Leaderboard, Placing
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.tables.entries import NOTHING, of_a_change
from dispatcher.reporting.tables.side_tables import SideTable, not_shown
from dispatcher.reporting.text.cautions import as_caution, phrases_of
from dispatcher.reporting.wording import amount, label
from dispatcher.statistics.ratios import Ratio
from dispatcher.wording import counted

MOST_METRICS = 3
MAY_BE_BEST = "may be the best"

_Quote = Callable[[str], str]


def opening_boards(analysis: Analysis) -> list[Leaderboard]:
    return list(analysis.leaderboards[:MOST_METRICS]) if analysis.has_many_variants else []


def headline(board: Leaderboard, quote: _Quote = label) -> str:
    first, others = board.places[0], sum(each.may_be_best for each in board.places[1:])
    name, field = (
        quote(first.variant),
        f"of {len(board.places):,} variants in {quote(board.metric)}",
    )
    if not others:
        return f"{name} is the best {field}."
    return f"{name} ranks first {field}, but {counted(others, 'other')} {MAY_BE_BEST}."


def rankings(analysis: Analysis, most: int, quote: _Quote = label) -> list[SideTable]:
    """Each has its headline as its title. There are none where all variants fit the table."""
    return [
        SideTable(
            headline(board, quote),
            ["variant", "place", _typical(analysis, board), "change", "95% interval", MAY_BE_BEST],
            [_place(board, at, each) for at, each in enumerate(board.places[:most], 1)],
            " ".join(_notes(analysis, board)) + not_shown(len(board.places) - most, "variant"),
        )
        for board in opening_boards(analysis)
    ]


def effects(analysis: Analysis, most: int, quote: _Quote = label) -> list[SideTable]:
    tables = []
    for board in analysis.leaderboards[:MOST_METRICS] if len(analysis.data.compared) > 1 else ():
        if changes := [each for each in board.effects if each.value != each.against]:
            note = "Each is the mean over the pairs of variants that differ only in that axis."
            if any(each.failed_pairs for each in changes):
                note += " Pairs in which a variant failed are left out."
            if any(each.pairs and each.ratio is None for each in changes):
                note += " A median of 0 or less gives no percentage."
            note += f" {_basis(analysis, board)}" * (not analysis.has_many_variants)
            tables.append(
                SideTable(
                    f"Effect of each value on {quote(board.metric)}",
                    ["value", "change", "95% interval", "pairs"],
                    [_effect(each) for each in changes[:most]],
                    note + not_shown(len(changes) - most, "value"),
                )
            )
    return tables


def _typical(analysis: Analysis, board: Leaderboard) -> str:
    if board.metric in analysis.data.events:
        return "restricted mean"
    is_one = board.scores.combinations == 1 and not analysis.data.harness
    return "median" if is_one else "geometric mean"


def _place(board: Leaderboard, number: int, each: Placing) -> list[str]:
    change = ["", ""] if number == 1 else _change(each.ratio, each.ratio_ci)
    value = NOTHING if each.value is None else amount(board.metric, each.value)
    if each.failed_in:
        value = (
            f"failed in {each.failed_in:,}"
            if board.scores.combinations + board.scores.repeats > 1
            else "failed"
        )
    return [each.variant, f"{number:,}", value, *change, "yes" if each.may_be_best else "no"]


def _effect(each: ValueEffect) -> list[str]:
    pairs = f"{each.pairs:,}" + f" of {each.pairs + each.failed_pairs:,}" * bool(each.failed_pairs)
    name = f"{each.axis}: {label(each.value)} against {label(each.against)}"
    return [name, *_change(each.ratio, each.ratio_ci), pairs]


def _change(ratio: float | None, interval: tuple[float, float] | None) -> list[str]:
    entry = of_a_change("", Ratio(ratio, interval) if ratio else None, None)
    return [entry.main or NOTHING, entry.interval]


def _basis(analysis: Analysis, board: Leaderboard) -> str:
    scores = board.scores
    each = f" in each of {scores.combinations:,} combinations" * (scores.combinations > 1)
    each += f" (the values repeat in {counted(scores.repeats, 'more combination')})" * bool(
        scores.repeats
    )
    if analysis.data.rule:
        return (
            f"This rests only on the first {counted(scores.repetitions, 'trial')} of each "
            f"variant{each}, since `trials: auto` stops each one once it is decided against the "
            "baseline. To tell the leaders apart, give `trials` a number."
        )
    return f"This rests on {counted(scores.repetitions, 'trial')} of each variant{each}."


def _notes(analysis: Analysis, board: Leaderboard) -> Iterator[str]:
    yield "Changes are against the first."
    yield _basis(analysis, board)
    if analysis.data.rule:
        yield "A variant that lost a verdict, on however many trials, is ruled out too."
    elif board.scores.table.shape[1] < 2:
        yield "That is too few to rule any out."
    if board.scores.sign < 0:
        yield "Higher is better."
    if left_out := len(analysis.combinations) - board.scores.combinations - board.scores.repeats:
        yield f"Left out: {counted(left_out, 'combination')} that some lack or that all failed."
    if board.left_out:
        benchmarks = counted(board.left_out, "benchmark")
        yield f"Left out: {benchmarks} that some have no value for, or whose verdict is withheld."
    if board.broken:
        yield f"Placed later: {counted(len(board.broken), 'variant')} in which a benchmark failed."
    if board.withheld:
        yield f"No place: {counted(len(board.withheld), 'variant')} whose verdict is withheld."
    if board.without_values:
        yield f"No place: {counted(len(board.without_values), 'variant')} with no value."
    if phrases := list(phrases_of(board.cautions).values()):
        yield as_caution(phrases)
