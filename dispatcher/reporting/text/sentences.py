"""A verdict as it is said, with the cautions that stand in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dispatcher.analysis.changes import spans_no_change
from dispatcher.analysis.comparisons import MIRRORED, Comparison
from dispatcher.analysis.overall import Overall
from dispatcher.reporting.wording import TIMES, factor, interval, label, probability
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.ratios import Ratio
from dispatcher.wording import counted, listed

CAUTIONS = {
    "machine failures": "trials that lost too many machines are left out",
    "retried": "some trials succeeded only on a retry",
    "lost": "some trials were cut short and ran again",
    "paused": "some trials were paused",
    "restored": "some trials went on from a checkpoint",
    "killed work": "trials left work running, which was killed and is not timed",
    "waited for a core": "trials waited for a core that something else was using",
    "different launches": "the variants ran in different launches",
    "not interleaved": "the run did not interleave the values of this axis",
    "different inputs": "the variants had different inputs",
    "different images": "the variants ran in different images",
    "different environments": "the variants had different environment variables",
    "mixed CPU models": "the variants ran on different CPU models",
    "mixed machine types": "the variants ran on different machine types",
    "uneven VMs": "the variants were spread unevenly over the VMs",
    "uneven cores": "the variants were spread unevenly over the cores",
    "few VMs": "a machine type is judged by only one or two VMs",
    "different times": "the machine types ran at different times",
    "constant": "the value is constant within each cell, so it may be one measurement repeated",
    "missing values": "some trials gave no value",
    "effect changed": "the effect changed during the run",
    "mixed outcomes": "some combinations, or their mean, go the other way",
    "totals differ": "the ratio of totals lies outside the interval",
    "many metrics": "among so many metrics, this may be chance",
    "emulated": "the run was emulated, so this timing means nothing",
    "instrumented": "this is mostly valgrind's",
    "unfinished": "the run has not finished",
    "largest process": "this is the largest process, not the sum of a trial's processes",
}


@dataclass(frozen=True)
class Sentence:
    claim: str
    evidence: str = ""
    winner: str | None = None
    caution: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.claim, self.evidence, self.caution]))


def caution(metric: Metric, tests: Sequence[Comparison], across: Iterable[Overall] = ()) -> str:
    """For a sentence that rests on these."""
    counts = Counter(kind for test in tests for kind in test.cautions)
    kinds = {*counts, *(kind for each in across for kind in each.cautions)}
    phrases = [failures(tests)] if "failed" in kinds else []
    for kind, phrase in CAUTIONS.items():
        if kind == "totals differ" and kind in kinds and len(tests) == 1:
            phrases.append(_totals(tests[0]))
        elif 0 < counts[kind] < len(tests):
            phrases.append(f"{phrase} ({counts[kind]:,} of {len(tests):,} comparisons)")
        elif kind in kinds:
            phrases.append(phrase)
    said = [f"Caution: {'; '.join(phrases)}."] if phrases else []
    if metric.assumed:
        said.append(f"This assumes that {metric.better} is better, since the file does not say.")
    return " ".join(said)


def doubts(tests: Sequence[Comparison], kinds: Iterable[str]) -> list[str]:
    """Those of these cautions that any of the tests has."""
    found = {kind for test in tests for kind in test.cautions}
    return [CAUTIONS[kind] for kind in kinds if kind in found]


def by_rank(test: Comparison | Overall) -> str:
    """To follow a ratio, so that its interval does not seem to deny the verdict."""
    is_wide = test.ratio and spans_no_change(Ratio(test.ratio, test.ratio_ci))
    remark = " That interval includes 1: the verdict rests on ranks, not on sizes."
    return remark if is_wide and test.verdict in MIRRORED else ""


def mean_ratio(overall: Overall, first: str, has_failures: bool) -> str:
    """The geometric mean, of the variant `first` over the other."""
    if overall.ratio is None:
        return ""
    ratio, other = Ratio(overall.ratio, overall.ratio_ci), overall.b
    if first != overall.a:
        ratio, other = ratio.inverted(), overall.a
    return (
        f"{'Where both succeeded, the' if has_failures else 'The'} median of {label(first)} is "
        f"{factor(ratio.value)}{TIMES} that of {label(other)} (geometric mean; {interval(ratio)})."
        + by_rank(overall)
    )


def across(overall: Overall) -> str:
    assert overall.p_adjusted is not None
    p = probability(overall.p_adjusted)
    return f"across {counted(overall.combinations, 'combination')} (p {'= ' * (p[0] != '<')}{p})"


def failures(tests: Sequence[Comparison]) -> str:
    cells = {
        (name, *test.where.values()): failed
        for test in tests
        for name, failed in ((test.a, test.failed_a), (test.b, test.failed_b))
    }
    counts: Counter[str] = Counter()
    for (name, *_), failed in cells.items():
        counts[name] += failed
    parts = [f"{counted(n, 'trial')} of {label(name)}" for name, n in (+counts).most_common()]
    return f"{listed(parts, 3)} failed, which ranks below every success"


def _totals(test: Comparison) -> str:
    if not test.ratio_of_totals:
        return (
            "the mean difference lies outside the interval, which describes only the typical pair"
        )
    return (
        f"the ratio of totals is {factor(test.ratio_of_totals)}, outside the interval, which "
        "describes only the typical pair"
    )
