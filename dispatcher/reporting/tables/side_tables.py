"""The small tables that follow the opening one in the terminal, the page and Markdown."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from dispatcher.analysis.cautions.evidence import is_timed
from dispatcher.analysis.cells import grouped
from dispatcher.analysis.data import Build
from dispatcher.analysis.result import Analysis
from dispatcher.analysis.solving import Solving
from dispatcher.names import readable
from dispatcher.reporting.wording import amount
from dispatcher.wording import counted

VIRTUAL_BEST = "(virtual best)"


class SideTable(NamedTuple):
    """Only the first column holds users' text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str


def of_solving(solving: Solving | None, most: int) -> SideTable | None:
    if solving is None:
        return None
    solved, best = solving.solved, solving.virtual_best
    has_memory = any(each.out_of_memory for each in solved)
    time = partial(amount, "wall_s", beside=solved[-1].par2_s)
    rows = [
        [
            each.variant,
            f"{each.solved:,}",
            time(each.par2_s),
            f"{each.timeouts:,}",
            *[f"{each.out_of_memory:,}"] * has_memory,
            f"{each.other_failures - each.out_of_memory:,}",
        ]
        for each in solved[:most]
    ]
    kind = "CPU time" if solved[0].metric == "cpu_s" else "time"
    limit = "limit" if solving.has_limit else "longest trial"
    note = "Timeouts and failures count trials. "
    note += f"PAR-2 is the mean {kind}, with those as twice the {limit}."
    if len(solved) > 1:
        rows.append([VIRTUAL_BEST, f"{best.solved:,}", time(best.par2_s), *[""] * (2 + has_memory)])
        note += " The virtual best takes the best variant in each combination."
    return SideTable(
        f"Solved, of {counted(solved[0].combinations, 'combination')}",
        [
            "variant",
            "solved",
            "PAR-2",
            "timeouts",
            *["out of memory"] * has_memory,
            "other failures",
        ],
        rows,
        note + not_shown(len(solved) - most, "variant"),
    )


def of_builds(builds: Sequence[Build], most: int) -> SideTable | None:
    """If there are too many, it shows those that failed and the slowest."""
    if not builds:
        return None
    kept = sorted(builds, key=lambda each: (not each.reason, -(each.wall_s or 0)))[:most]
    axes = [" ".join(f"{axis}={value}" for axis, value in each.params.items()) for each in builds]
    axes_suffice = builds[-1].step == 1 and len(set(filter(None, axes))) == len(builds)
    rows = [
        [
            short if axes_suffice else each.name,
            "failed" if each.reason else _shown("wall_s", each.wall_s),
            _shown("cpu_s", None if each.reason else each.cpu_s),
            _shown("bytes", None if each.reason else each.max_rss_bytes),
            _shown("bytes", each.product_bytes),
        ]
        for each, short in zip(builds, axes, strict=True)
        if each in kept
    ]
    header = ["build", "time", "CPU time", "memory", "size"]
    steps = grouped(builds, lambda each: each.step).values()
    note = not_shown(len(builds) - most, "build") + "".join(map(_of_no_effect, steps))
    return SideTable("Builds, each run once", header, rows, note.strip())


def of_layouts(analysis: Analysis, most: int) -> SideTable | None:
    """The benchmarks that layout moves most come first."""
    short = readable(each.name for each in analysis.metrics)
    timed = {each.name for each in analysis.metrics if is_timed(each.name)}
    varied = [test for test in analysis.comparisons if test.layout_spread and test.metric in timed]
    if not varied:
        return None
    varied.sort(key=lambda test: test.layout_spread or (), reverse=True)
    has_rivals = len(analysis.variants) > 2
    rows = []
    for test in varied[:most]:
        least, total = test.layout_spread or (0.0, 0.0)
        names = [*test.where.values(), short.get(test.metric, test.metric)]
        names += [f"({test.a} against {test.b})"] * has_rivals
        size = f"{least:.1%} to {total:.1%}" if least else f"at most {total:.1%}"
        rows.append([" ".join(names), f"{test.layouts:,}", size])
    return SideTable(
        "How far layout alone moves each benchmark",
        ["benchmark", "layouts", "spread"],
        rows,
        "The spread is the standard deviation between layouts of the same code."
        + not_shown(len(varied) - most, "benchmark"),
    )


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


def not_shown(number: int, noun: str) -> str:
    return f" Not shown: {counted(number, f'more {noun}')}." if number > 0 else ""
