"""The verdict on one pair of variants across the combinations."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as copy_with
from math import inf, isinf
from typing import Literal, Self

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from dispatcher.analysis.cautions.kinds import CautionKind
from dispatcher.analysis.cells import Where
from dispatcher.analysis.comparisons import MIRRORED, Comparison, Judgement, Outcome, in_terms_of
from dispatcher.statistics.across import combinations_needed, geometric_mean, signed_rank
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.statistics.significance import ALPHA, holm

_OPEN = ("too few trials", "undecided")


class Overall(Judgement, frozen=True, kw_only=True, gc=False):
    """Its ratio is the geometric mean over the combinations in which both have a value."""

    test: Literal["signed rank", "unanimous"]
    combinations: int  # that the verdict rests on
    combinations_in_ratio: int
    combinations_needed: int | None  # for the signed-rank test, where there were too few
    repeats: int = 0  # further combinations, which only repeat the values of those
    # The combinations that outweigh the majority, and so make the verdict `mixed`.
    exceptions: tuple[dict[str, str], ...] | UnsetType = UNSET


@dataclass(frozen=True, kw_only=True)
class Contest:
    """All that the combinations say of one pair on one metric."""

    metric: Metric
    comparisons: Sequence[Comparison]
    differences: Mapping[Where, float]  # of those that count; above 0 where `a` did worse
    ratios: Mapping[Where, float]
    repeats: Collection[Where] = ()  # they count in neither, and nor in the mean
    may_be_tested: bool = True
    cautions: Sequence[CautionKind] = ()  # further to those of the comparisons

    def without(self, repeats: Collection[Where]) -> Self:
        differences, ratios = (
            {where: value for where, value in each.items() if where not in repeats}
            for each in (self.differences, self.ratios)
        )
        return copy_with(self, differences=differences, ratios=ratios, repeats=repeats)


def judge(
    contests: Sequence[Contest],
    mean_ratio: Callable[[Sequence[Comparison]], Ratio | None],
    is_auto: bool,
    share: float = 1.0,
    left_out: int = 0,
) -> Iterator[Overall]:
    """The contests and those `left_out` are one family for Holm, with this `share` of ALPHA.

    `mean_ratio` serves where there is no test across the combinations.
    """
    needed = combinations_needed((len(contests) + left_out) / share)
    tests = [
        signed_rank(list(each.differences.values()))
        if each.may_be_tested and len(each.differences) >= needed
        else None
        for each in contests
    ]
    adjusted = holm([test.p_value if test else 1.0 for test in tests] + [1.0] * left_out, share)
    for contest, test, corrected in zip(contests, tests, adjusted, strict=False):
        comparisons = contest.comparisons
        verdicts = {each.verdict for each in comparisons}
        distinct = [each for each in comparisons if each.place not in contest.repeats]
        fair = [each for each in distinct if not each.why_withheld]
        verdict: Outcome = "undecided" if is_auto else "too few trials"
        p_value: float | None
        p_adjusted: float | None
        if test:
            p_value, p_adjusted = test.p_value, corrected
            ratio = geometric_mean(list(contest.ratios.values()))
            if corrected < ALPHA:
                verdict = "worse" if test.above else "better"
            elif not is_auto:
                verdict = "no difference found"
        else:
            p_value = p_adjusted = None
            ratio = mean_ratio(fair)
            if len(verdicts) == 1:
                # A claim about every combination is as sure as its weakest part.
                weakest = max(comparisons, key=lambda each: each.p_value or 0)
                verdict, p_value, p_adjusted = weakest.verdict, weakest.p_value, weakest.p_adjusted
        in_ratio = len(contest.ratios) if test else sum(bool(each.ratio) for each in fair)
        is_short = len(distinct) > 1 and len(contest.differences) < needed
        kinds = [*(kind for each in comparisons for kind in each.cautions), *contest.cautions]
        overall = Overall(
            metric=comparisons[0].metric,
            a=comparisons[0].a,
            b=comparisons[0].b,
            verdict=verdict,
            test="signed rank" if test else "unanimous",
            p_value=p_value,
            p_adjusted=p_adjusted,
            combinations=len(contest.differences if test else distinct),
            repeats=len(contest.repeats),
            combinations_in_ratio=in_ratio if ratio else 0,
            combinations_needed=needed if is_short else None,
            cautions=tuple(dict.fromkeys(kinds)),
        ).with_ratio(ratio)
        if why := _why_withheld(overall, contest):
            overall = replace(overall, verdict="withheld", why_withheld=why)
            if why is CautionKind.DISAGREEMENT:
                overall = replace(overall, combinations_in_ratio=0).with_ratio(None)
        elif test and overall.differs:
            overall = _with_the_opposition(overall, contest, is_auto)
        elif failed := _failures_of_a_winner(contest):
            overall = replace(overall, verdict="mixed", exceptions=tuple(map(dict, failed)))
        elif any(MIRRORED.get(each) in verdicts for each in verdicts) or (
            verdict in _OPEN and len(verdicts) > 1 and verdicts.isdisjoint(_OPEN)
        ):
            overall = replace(overall, verdict="mixed")
        yield overall


def _why_withheld(overall: Overall, contest: Contest) -> CautionKind | None:
    """The verdict stands if it would still hold with every withheld combination against it.

    A variant that gave another answer anywhere may be quick elsewhere only by guessing.
    """
    causes = [each.why_withheld for each in contest.comparisons if each.why_withheld]
    if CautionKind.DISAGREEMENT in causes:
        return CautionKind.DISAGREEMENT
    if not causes or overall.test == "unanimous":
        return next(iter(causes), None)
    if not overall.differs:
        return None
    is_worse = overall.verdict == "worse"
    test = signed_rank([*contest.differences.values(), *[-inf if is_worse else inf] * len(causes)])
    return None if test.p_value < ALPHA and test.above == is_worse else causes[0]


def _failures_of_a_winner(contest: Contest) -> list[Where]:
    """Where a variant fails that wins elsewhere. In ranks, the two may cancel out."""
    failed = {where: each for where, each in contest.differences.items() if isinf(each)}
    rest = [each for each in contest.differences.values() if not isinf(each)]
    if len(failed) > len(rest) or len(set(failed.values())) != 1:
        return []
    a_fails, test = inf in failed.values(), signed_rank(rest)
    win = in_terms_of(contest.metric, "better" if a_fails else "worse")
    wins = sum(t.verdict == win and t.place not in contest.repeats for t in contest.comparisons)
    is_ahead = 2 * wins > len(rest) or (test.p_value < ALPHA and test.above != a_fails)
    return list(failed) if is_ahead else []


def _with_the_opposition(overall: Overall, contest: Contest, is_auto: bool) -> Overall:
    """Ranks ignore sizes, so many small wins could outvote a large loss, or a failure."""
    sign = 1 if overall.verdict == "worse" else -1
    support = {where: sign * each for where, each in contest.differences.items()}
    verdicts = {each.verdict for each in contest.comparisons}
    failures = sum(each == inf for each in support.values())
    if 2 * failures < len(support):  # a failure is worse whichever way is better
        overall = replace(overall, verdict=in_terms_of(contest.metric, overall.verdict))
    failed = [where for where, each in support.items() if each == -inf]
    is_outweighed = len(failed) >= failures if failed else sum(support.values()) < 0
    if not (is_outweighed or failed) and MIRRORED[overall.verdict] not in verdicts:
        return overall
    if is_auto and overall.verdict not in verdicts and not failed:
        return replace(overall, verdict="undecided")
    overall = replace(overall, cautions=(*overall.cautions, CautionKind.MIXED_OUTCOMES))
    if not is_outweighed:
        return overall
    against = failed or sorted((w for w in support if support[w] < 0), key=support.__getitem__)
    return replace(overall, verdict="mixed", exceptions=tuple(map(dict, against)))
