"""Times to an event that some trials never saw: Kaplan-Meier, the restricted mean, log-rank."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import comb, exp, fsum, isfinite, sqrt
from typing import TYPE_CHECKING, NamedTuple

from dispatcher.statistics.ratios import FEWEST_FOR_INTERVAL, LARGEST_LOG, Ratio
from dispatcher.statistics.significance import ALPHA, normal_p

if TYPE_CHECKING:
    from scipy.stats import CensoredData

# With more events than this, the permutation test uses a normal approximation.
_EXACT_EVENTS = 60
_STEPS_OF_A_SCORE = 16


class Times(NamedTuple):
    """The trials of one variant."""

    events_s: Sequence[float]
    ends_s: Sequence[float]  # of the trials that ended without the event
    horizon_s: float  # no time is later

    @property
    def trials(self) -> int:
        return len(self.events_s) + len(self.ends_s)

    @property
    def ends_early(self) -> bool:
        return any(end < self.horizon_s for end in self.ends_s)

    def if_never(self) -> "Times":
        """As if no trial that ended early would have seen the event by the horizon."""
        return self._replace(ends_s=[self.horizon_s] * len(self.ends_s))


class LogRank(NamedTuple):
    p_value: float
    sooner: float  # above 0 if the first side had more events than its share, and else below


def kaplan_meier(times: Times) -> list[tuple[float, float]]:
    """Each time of an event, with the estimated share of trials that go on longer without one."""
    if not times.events_s:
        return []
    from scipy.stats import ecdf

    curve, events = ecdf(_censored(times)).sf, set(times.events_s)
    steps = zip(curve.quantiles.tolist(), curve.probabilities.tolist(), strict=True)
    return [(time_s, share) for time_s, share in steps if time_s in events]


def restricted_mean(times: Times) -> float:
    """The area under the Kaplan-Meier curve up to the horizon."""
    return _mean_and_variance(times)[0]


def ratio_of_means(a: Times, b: Times) -> Ratio | None:
    """Of the restricted means. Its interval comes from Greenwood's variance, on a log scale."""
    from scipy.stats import t

    (mean_a, variance_a), (mean_b, variance_b) = map(_mean_and_variance, (a, b))
    if min(mean_a, mean_b) <= 0:
        return None
    value, fewest = mean_a / mean_b, min(a.trials, b.trials)
    if fewest < FEWEST_FOR_INTERVAL:
        return Ratio(value)
    error = sqrt(variance_a / mean_a**2 + variance_b / mean_b**2)
    reach = exp(min(float(t.isf(ALPHA / 2, fewest - 1)) * error, LARGEST_LOG))
    return Ratio(value, (value / reach, value * reach))


def log_rank(a: Times, b: Times) -> LogRank:
    if not (a.events_s or b.events_s):
        return LogRank(1.0, 0.0)
    from scipy.stats import logrank

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of no variance
        result = logrank(_censored(a), _censored(b))
    if not isfinite(result.statistic):
        return LogRank(1.0, 0.0)
    return LogRank(float(result.pvalue), float(result.statistic))


def confirmed_p(a: Times, b: Times, test: LogRank) -> float:
    """The p-value that a verdict rests on, which is never below the log-rank test's.

    That test is an approximation, and claims too much where events are few. So it is confirmed by
    dealing the trials to the two sides in every possible way.
    """
    if test.p_value >= ALPHA:
        return test.p_value
    second = _permutation_test(a, b)
    return max(test.p_value, second.p_value) if second.sooner * test.sooner > 0 else 1.0


def _censored(times: Times) -> "CensoredData":
    from scipy.stats import CensoredData

    return CensoredData(uncensored=list(times.events_s), right=list(times.ends_s))


def _mean_and_variance(times: Times) -> tuple[float, float]:
    if not times.ends_early:  # then both are those of a plain mean
        values = [*times.events_s, *times.ends_s]
        mean = fsum(values) / len(values)
        return mean, fsum((value - mean) ** 2 for value in values) / len(values) ** 2
    steps = [(0.0, 1.0), *kaplan_meier(times), (times.horizon_s, 0.0)]
    areas = [(end - start) * share for (start, share), (end, _) in pairwise(steps)]
    events, variance = Counter(times.events_s), 0.0
    for index, (time_s, _) in enumerate(steps[1:-1], 1):
        waiting = sum(each >= time_s for each in (*times.events_s, *times.ends_s))
        if left := waiting - events[time_s]:
            variance += fsum(areas[index:]) ** 2 * events[time_s] / (waiting * left)
    return fsum(areas), variance


def _permutation_test(a: Times, b: Times) -> LogRank:
    """Twice the smaller tail of the first side's total log-rank score.

    Every trial without the event counts as lasting to the horizon.
    Scores are counted from that of a trial with no event. Rounding them keeps the test exact.
    """
    import numpy as np

    events, trials = Counter([*a.events_s, *b.events_s]), a.trials + b.trials
    score_at, later_hazard, waiting = {}, 0.0, trials - events.total()
    for time_s in sorted(events, reverse=True):
        score_at[time_s] = round(_STEPS_OF_A_SCORE * (1 + later_hazard))
        waiting += events[time_s]
        later_hazard += events[time_s] / waiting
    scores = [score_at[time_s] for time_s in events.elements()]
    observed = sum(score_at[time_s] for time_s in a.events_s)
    if len(scores) > _EXACT_EVENTS:
        mean = sum(scores) / trials
        spread = sum(score**2 for score in scores) / trials - mean**2
        variance, lead = spread * a.trials * b.trials / (trials - 1), observed - a.trials * mean
        return LogRank(normal_p(lead, variance) if variance > 0 else 1.0, lead)
    # ways[k, s]: the first side got k of the events, whose scores add up to s.
    ways = np.zeros((min(a.trials, len(scores)) + 1, sum(scores) + 1))
    ways[0, 0] = 1
    for score in scores:
        ways[1:, score:] += ways[:-1, :-score].copy()
    deals = comb(trials, a.trials)
    chances = [comb(trials - len(scores), a.trials - k) / deals for k in range(len(ways))] @ ways
    lower, upper = float(chances[: observed + 1].sum()), float(chances[observed:].sum())
    return LogRank(min(1.0, 2 * min(lower, upper)), lower - upper)
