"""The verdicts and the gate of a run with `trials: auto`, in words."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import ceil

from msgspec import UNSET

from dispatcher.analysis.cautions.kinds import CautionKind as Kind
from dispatcher.analysis.cells import grouped
from dispatcher.analysis.comparisons import MIRRORED, Comparison, Judgement, WhyUndecided
from dispatcher.analysis.data import RunData
from dispatcher.analysis.overall import Overall
from dispatcher.reporting.text.cautions import as_caution, failures, phrases_of, why_withheld
from dispatcher.reporting.text.sentences import (
    Sentence,
    across,
    by_rank,
    counted_once,
    mixed,
    ratio_text,
)
from dispatcher.reporting.wording import amount, ends, label, metric_labels, percent, place
from dispatcher.statistics.metrics import Metric
from dispatcher.statistics.sequential.decisions import Gate
from dispatcher.statistics.sequential.rules import fewest_pairs, watched_metric
from dispatcher.statistics.units import benchmark_and_unit
from dispatcher.wording import counted, listed

_ADVICE: dict[WhyUndecided, str] = {
    "unfinished": "The run has not finished.",
    "max_trials": "It reached {limit}, so raise that or the threshold{again}.",
    "both fail": "Both sides fail: `dispatcher logs` shows why.",
    "baseline fails": "The baseline fails, so little was compared: `dispatcher logs` shows why.",
    "one side fails": "One side fails, needs retries, lacks a value or does over twice as badly "
    "more often: see `dispatcher results` and `dispatcher logs`.",
    "totals differ": "One side does well in the typical run, but worse in total: "
    "`dispatcher results` shows its bad runs.",
    "gate failed": "It was stopped because the gate had already failed.",
    "machine failures": "Its trials kept losing their machines: run again with --restart.",
    "no value": "The metric never came from both sides: check its name and `measure`.",
    "assumed direction": "It changed, and the file does not say which way is better: name the "
    "direction in `metrics`.",
    "effect changed": "The effect changed during the run: find out what else did, and run again "
    "with --restart.",
}

_GATES: dict[Gate | None, str] = {
    "pass": "passes the gate",
    "fail": "fails the gate",
    "undecided": "leaves the gate undecided",
}


_LARGEST_RULED_OUT = 100.0  # a share; any larger one says nothing
_MOST_NAMED = 3  # benchmarks that passed

_DOUBTS_ON_A_PASS = {
    Kind.TOTALS_DIFFER,
    Kind.KILLED_WORK,
    Kind.RETRIED,
    Kind.MISSING_VALUES,
    Kind.ONE_BINARY,
}


def urgency(test: Comparison) -> tuple[bool, bool, bool, bool]:
    """A key that sorts first what the reader must act on."""
    return (
        test.gate != "fail",
        test.verdict != "worse",
        test.why_undecided not in _ADVICE,
        not test.differs,
    )


def of_one(data: RunData, test: Comparison) -> Sentence:
    """A variant against the baseline in one combination."""
    evidence = f"{_effect(test)} {_advice(data, [test])}".rstrip()
    return Sentence(_claim(data, test), evidence, test.winner)


def of_a_pair(data: RunData, overall: Overall, tests: Sequence[Comparison]) -> Sentence:
    """A variant against the baseline, over several combinations."""
    a, b = label(overall.a), label(overall.b)
    tally = Counter(_GATES.get(test.gate, test.verdict) for test in sorted(tests, key=urgency))
    parts = listed([f"{outcome} in {number:,}" for outcome, number in tally.items()], 9)
    total = counted(len(tests), "combination")
    if overall.exceptions:
        claim = f"{mixed(overall)}. One by one: {parts}."
    elif overall.test == "signed rank" and overall.verdict in MIRRORED:
        claim = f"{a} is {overall.verdict} than {b} {across(overall)}. One by one: {parts}."
    elif overall.verdict not in ("undecided", "withheld", "mixed"):
        gates = f": {parts}" if tests[0].gate else ""
        claim = f"{_verdict(data, overall)} in each of {total}{gates}."
    else:
        claim = f"{a} against {b} in {total}: {parts}."
    evidence = _advice(data, tests)
    if ratio := overall.estimate:
        included = overall.combinations_in_ratio + overall.repeats
        mean = f"In {included:,} of the {total}, the" if included < len(tests) else "The"
        mean += f" geometric mean of the ratios is {ratio_text(ratio)}."
        evidence = f"{mean}{by_rank(overall)} {evidence}".rstrip()
    return Sentence(claim, f"{counted_once(overall)} {evidence}".strip(), overall.winner)


def of_the_gate(
    data: RunData, gate: Gate, tests: Sequence[Comparison], metrics: Sequence[Metric]
) -> Sentence:
    """This may be the only line that is read, so it says what was judged and what casts doubt."""
    assert data.rule
    baseline = label(data.baseline or "")
    hit = [test for test in tests if test.gate == gate]
    short, judged = metric_labels(metrics), dict.fromkeys(test.metric for test in tests)
    short = {name: label(name) for name in judged} | short
    names = _names(data, hit, short)
    failed = [test for test in hit if test.failed_a or test.failed_b]
    kinds = {kind for test in hit for kind in test.cautions}
    remarks = [failures(failed)] if failed else []
    if data.harness and failed and not any(Kind.FAILED in test.cautions for test in failed):
        remarks = ["a benchmark failed, which ranks below every success"]
    if gate == "pass":
        limit = _limit(data, hit)
        claim = "The gate passed."
        evidence = f"In the typical run, no variant is worse than {baseline}{limit} on "
        evidence += f"{_all_of(data, [short[name] for name in judged])}."
        skipped = {*judged, "cpu_s", "max_rss_bytes", "peak_memory_bytes"}
        if data.is_grouped:
            skipped.add("wall_s")  # it is that of whichever benchmarks shared a trial
        if (watched := watched_metric(data.rule)) and watched.name not in judged:
            skipped.add(watched.name)
            evidence += f" {watched.name} was only watched, and was not shown to be worse."
        others = (metric.name for metric in metrics if metric.name not in skipped)
        if left_out := [short[name] for name in others]:
            evidence += f" Not judged: {listed(_by_benchmark(data, left_out), 4)}."
        for kind, phrase in phrases_of(kinds & _DOUBTS_ON_A_PASS).items():
            doubted = [test for test in hit if kind in test.cautions]
            is_of_all = len(doubted) == len(hit)
            remarks.append(phrase if is_of_all else f"{phrase}, for {_names(data, doubted, short)}")
    elif gate == "fail" and all(test.why_withheld for test in hit):
        claim, evidence = f"The gate failed on {names}.", why_withheld(hit)
    elif gate == "fail":
        higher = {metric.name for metric in metrics if metric.better == "higher"}
        limit = _limit(data, hit, {test.metric in higher for test in hit})
        claim = f"The gate failed on {names}."
        evidence = f"It fails on what is worse than {baseline}{limit}."
        if (watched := watched_metric(data.rule)) and watched.name in judged:
            evidence += f" If time does not matter, add `{watched.name}: ignore` to `metrics`."
        evidence = f"{evidence} {why_withheld(hit)}".rstrip()
        remarks += phrases_of(kinds & {Kind.ASSUMED_DIRECTION, Kind.ONE_BINARY}).values()
    elif hit:
        claim = f"The gate is undecided on {names}."
        evidence = " ".join(
            filter(None, [why_withheld(hit), _ruled_out(data, tests), _advice(data, hit)])
        )
    elif tests and data.harness:
        claim, evidence = "The gate is undecided.", f"A benchmark failed, and never in {baseline}."
    elif data.is_grouped:
        claim, evidence = "The gate is undecided.", "No benchmark could be compared."
    else:
        claim, evidence = "The gate is undecided.", "No trial has given a metric to judge."
    return Sentence(claim, evidence, caution=as_caution(remarks))


def _limit(data: RunData, tests: Sequence[Comparison], are_falls: Collection[bool] = ()) -> str:
    threshold, *others = {data.threshold_of(test.metric) for test in tests}
    if others:
        return " by the metric's threshold or more"
    if not threshold:
        return ""
    limit = f" by {percent(threshold)} or more"
    if True not in are_falls:
        return limit
    return f"{limit}, which is a fall of {_as_a_fall(threshold)} where higher is better"


def _ruled_out(data: RunData, tests: Sequence[Comparison]) -> str:
    """A comparison that passed has ruled out its threshold."""
    bounds = [data.threshold_of(t.metric) if t.gate == "pass" else t.ruled_out for t in tests]
    known = [bound for bound in bounds if bound is not UNSET]
    if len(known) < len(bounds) or max(known) > _LARGEST_RULED_OUT:
        return ""
    bound = max(1, ceil(round(1000 * max(known), 6))) / 1000
    return f"In the typical run, it has ruled out a regression of {percent(bound)} or more."


def _as_a_fall(share: float) -> str:
    """The test is on ratios, and a rise of 25% is undone by a fall of 20%."""
    return percent(float(f"{share / (1 + share):.3g}"))


def _names(data: RunData, tests: Sequence[Comparison], short: Mapping[str, str]) -> str:
    names: list[str] = []
    for (variant, where), own in grouped(tests, lambda test: (test.a, test.place)).items():
        whose = "" if data.is_grouped and len(data.variants) == 2 else f" of {label(variant)}"
        whose += f" ({place(own[0].where.items())})" if where else ""
        names += (name + whose for name in _by_benchmark(data, [short[t.metric] for t in own]))
    return listed(names)


def _by_benchmark(data: RunData, metrics: Sequence[str]) -> Sequence[str]:
    """Name each benchmark of a harness once, as in `BenchmarkParse (B/op, ns/op)`."""
    if not data.harness:
        return metrics
    names = []
    for benchmark, own in grouped(metrics, lambda name: benchmark_and_unit(name)[0]).items():
        units = ", ".join(benchmark_and_unit(name)[1] for name in own)
        names += [f"{benchmark} ({units})"] if benchmark and own[1:] else own
    return names


def _all_of(data: RunData, metrics: Sequence[str]) -> str:
    benchmarks, units = map(dict.fromkeys, zip(*map(benchmark_and_unit, metrics), strict=True))
    if not data.harness or len(benchmarks) <= _MOST_NAMED or "" in benchmarks:
        return listed(_by_benchmark(data, metrics), 4)
    return f"any of the {len(benchmarks):,} benchmarks that were compared, in {listed([*units])}"


def _verdict(data: RunData, test: Judgement) -> str:
    assert data.rule
    a, b = label(test.a), label(test.b)
    if test.verdict == "within threshold":
        return f"{a} is within {percent(data.rule.threshold_of(test.metric))} of {b}"
    if test.verdict == "undecided":
        return f"{a} against {b} is undecided"
    return f"{a} is {test.verdict} than {b}"


def _claim(data: RunData, test: Comparison) -> str:
    a, b, verdict = label(test.a), label(test.b), _verdict(data, test)
    whole = percent(data.threshold_of(test.metric))
    match test.gate, test.verdict:
        case "fail", "worse":
            return f"{verdict}, and fails the gate."
        case "fail", _:
            return f"{a} fails the gate: for part of the run it was worse than {b}."
        case "pass", "worse" | "higher" | "lower":
            return f"{verdict}, but by less than {whole}, and passes the gate."
        case "pass", "undecided":
            return f"{a} passes the gate: it is not worse than {b} by {whole} or more."
        case "pass", _:
            return f"{verdict}, and passes the gate."
        case "undecided", "better" | "worse" | "higher" | "lower" | "within threshold":
            return f"{verdict}, but the gate is undecided."
    return f"{verdict}."


def _effect(test: Comparison) -> str:
    if not test.pairs:
        return "No pair has ended."
    pairs = counted(test.pairs, "pair") + f" in {test.layouts:,} layouts" * (test.layouts > 1)
    if ratio := test.estimate:
        return f"The ratio is {ratio_text(ratio)} after {pairs}."
    if test.difference is not None:
        bounds = f" (95% CI {ends(test.difference_ci, test.metric)})" if test.difference_ci else ""
        return f"The difference is {amount(test.metric, test.difference)}{bounds} after {pairs}."
    return f"There is no ratio after {pairs}."


def _advice(data: RunData, tests: Sequence[Comparison]) -> str:
    assert data.rule
    advice = dict(_ADVICE)
    if data.rule.max_pairs < (least := fewest_pairs(data.rule)):
        advice["max_trials"] = (
            f"No verdict comes before {least} pairs, so raise {{limit}}{{again}}."
        )
    if data.is_grouped:
        advice["no value"] = "One side lacks or skips it, or `only` or `metrics` misspells it."
    if data.state not in ("running", "paused"):
        advice["unfinished"] = (
            "The run ended early" + ": run the file again to go on" * data.has_file + "."
        )
    reasons = Counter(test.why_undecided for test in tests if test.why_undecided)
    again = ", and run the file again" * data.has_file
    limit = "max_trials" if data.has_file else "--max-trials"
    said = [
        (advice[why].format(again=again, limit=limit), n)
        for why, n in reasons.most_common()
        if why in advice
    ]
    if len(tests) == 1:
        return said[0][0] if said else ""
    return " ".join(f"{text.removesuffix('.')} ({n:,} undecided)." for text, n in said)
