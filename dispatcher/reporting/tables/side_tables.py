"""The small tables that follow the opening one in the terminal, the page and Markdown."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from dispatcher.reporting.stored.builds import Build
from dispatcher.reporting.wording import amount
from dispatcher.wording import counted

if TYPE_CHECKING:
    from dispatcher.analysis.solving import Solved


class SideTable(NamedTuple):
    """Only the first column holds users' text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


def of_solving(solved: Sequence["Solved"], most: int) -> SideTable | None:
    if not solved:
        return None
    rows = [
        [
            each.variant,
            f"{each.solved:,}",
            amount("wall_s", each.par2_s, beside=solved[-1].par2_s),
            f"{each.timeouts:,}",
            f"{each.other_failures:,}",
        ]
        for each in solved[:most]
    ]
    return SideTable(
        f"Solved, of {counted(solved[0].combinations, 'combination')}",
        ["variant", "solved", "PAR-2", "timeouts", "other failures"],
        rows,
        "Timeouts and failures count trials. PAR-2 is the mean time, with those as twice the limit."
        + _rest(len(solved) - most, "variant"),
    )


def of_builds(builds: Sequence[Build], most: int) -> SideTable | None:
    """Of too many, the failed and the slowest."""
    if not builds:
        return None
    kept = sorted(builds, key=lambda each: (not each.reason, -(each.wall_s or 0)))[:most]
    has_steps = builds[-1].step > 1
    rows = [
        [
            each.name if has_steps or not each.params else each.name.removeprefix("build 1 "),
            "failed" if each.reason else _shown("wall_s", each.wall_s),
            _shown("cpu_s", None if each.reason else each.cpu_s),
            _shown("bytes", None if each.reason else each.max_rss_bytes),
            _shown("bytes", each.product_bytes),
        ]
        for each in builds
        if each in kept
    ]
    header = ["build", "time", "CPU time", "memory", "size"]
    note = _rest(len(builds) - most, "build") + "".join(map(_of_no_effect, _by_step(builds)))
    return SideTable("Builds, each run once", header, rows, note.strip())


def _by_step(builds: Sequence[Build]) -> list[list[Build]]:
    return [list(own) for _, own in groupby(builds, lambda each: each.step)]


def _of_no_effect(builds: Sequence[Build]) -> str:
    if len({tuple(each.params.values()) for each in builds}) < 2:
        return ""
    if not all(each.changed_nothing for each in builds):
        return ""
    return (
        f" Warning: step {builds[0].step} changed nothing in $BUILD, so it gives all its values "
        "the same build. No other step sees its working folder."
    )


def _shown(metric: str, value: float | None) -> str:
    return "\N{EN DASH}" if value is None else amount(metric, value)


def _rest(number: int, noun: str) -> str:
    return f" Not shown: {counted(number, f'more {noun}')}." if number > 0 else ""
