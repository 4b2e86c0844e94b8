"""Each benchmark through the runs of a series, and what its small steps add up to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import exp
from typing import NamedTuple

from msgspec import Struct

from dispatcher.series.summary import Finding, Summary
from dispatcher.statistics.nightly import NightlyChange, margins, running_sums
from dispatcher.statistics.ratios import LARGEST_LOG

# A creep of the last weeks would be lost in the noise of a year.
_SPANS = (10, 50)


class Point(NamedTuple):
    run: int  # its place in the series
    finding: Finding


class Link(NamedTuple):
    run: int
    step: NightlyChange
    baseline: str  # commits
    candidate: str
    before: "Link | None"  # whose candidate is this one's baseline


class Total(Struct, frozen=True, kw_only=True):
    """The product of the ratios of successive runs: the commit `last` over `first`."""

    metric: str
    where: dict[str, str]
    first: str
    last: str
    runs: int
    ratio: float
    ratio_ci: tuple[float, float] | None
    verdict: str


@dataclass
class Trend:
    points: list[Point] = field(default_factory=list)
    chain: list[Link] = field(default_factory=list)  # the latest unbroken one, if it has two links
    totals: list[Total] = field(default_factory=list)  # the longest first

    @property
    def latest(self) -> Finding:
        return self.points[-1].finding


def trends_of(runs: Sequence[Summary]) -> list[Trend]:
    found: dict[object, Trend] = {}
    for place, run in enumerate(runs):
        for each in run.comparisons:
            key = (each.metric, frozenset(each.where.items()), each.a, each.b)
            if (trend := found.get(key)) is None:
                trend = found[key] = Trend()
            trend.points.append(Point(place, each))
    trends = list(found.values())
    for trend in trends:
        trend.chain = _latest_chain(trend.points, runs)
    tests = tests_in(trends)
    for trend in (each for each in trends if each.chain):
        trend.totals = [_total(trend.latest, links, tests) for links in _spans(trend.chain)]
    return trends


def tests_in(trends: Sequence[Trend]) -> int:
    """How many totals share one error rate."""
    return sum(len([*_spans(trend.chain)]) for trend in trends if trend.chain)


def _latest_chain(points: Sequence[Point], runs: Sequence[Summary]) -> list[Link]:
    """A chain keeps to one method, or its total would hold the luck of the binary at the change."""
    leading_to: dict[tuple[str, bool], Link] = {}
    link = None
    for place, each in points:
        revisions = runs[place].revisions
        if each.step and each.a in revisions and each.b in revisions:
            baseline, candidate = revisions[each.b].commit, revisions[each.a].commit
            if baseline != candidate:
                before = leading_to.get((baseline, varied := each.layouts > 1))
                link = Link(place, each.step, baseline, candidate, before)
                leading_to[candidate, varied] = link
    chain = []
    while link:
        chain.append(link)
        link = link.before
    return chain[::-1] if len(chain) > 1 else []


def _spans(chain: Sequence[Link]) -> Iterator[Sequence[Link]]:
    yield chain
    yield from (chain[-span:] for span in reversed(_SPANS) if 2 * span <= len(chain))


def _total(latest: Finding, links: Sequence[Link], tests: int) -> Total:
    total = running_sums(link.step for link in links)[-1]
    (margin,) = margins([total], tests)
    interval = None if margin is None else (_exp(total.size - margin), _exp(total.size + margin))
    verdict = "too few trials" if interval is None else "no difference found"
    if interval and not interval[0] <= 1 <= interval[1]:
        verdict = "worse" if (total.size > 0) == (latest.better == "lower") else "better"
        if latest.assumed:
            verdict = "higher" if total.size > 0 else "lower"
    return Total(
        metric=latest.metric,
        where=latest.where,
        first=links[0].baseline,
        last=links[-1].candidate,
        runs=len(links),
        ratio=_exp(total.size),
        ratio_ci=interval,
        verdict=verdict,
    )


def _exp(logarithm: float) -> float:
    """Rounded, since exact steps that cancel leave a trace in the last digits."""
    return float(f"{exp(max(-LARGEST_LOG, min(LARGEST_LOG, logarithm))):.10g}")
