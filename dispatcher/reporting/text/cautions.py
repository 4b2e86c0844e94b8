"""What is said of each caution: a phrase beside a verdict, and a note on the whole run."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from dispatcher.analysis.cautions import answers, conditions
from dispatcher.analysis.cautions.kinds import CautionKind as Kind
from dispatcher.analysis.cautions.records import CAUTIONS
from dispatcher.analysis.cautions.run_facts import RunFacts
from dispatcher.analysis.cells import grouped
from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.overall import Overall
from dispatcher.analysis.result import Analysis
from dispatcher.reporting.text import omissions
from dispatcher.reporting.wording import factor, label, place
from dispatcher.statistics.metrics import Metric
from dispatcher.wording import counted, listed
from measurer.shared.causes import AsBuilt
from measurer.shared.results import Row

LEFT_WORK = "left work running, which was killed and is not timed"

_MOST_PLACES = 10
_WHY_AS_BUILT = {
    AsBuilt.UNKNOWN_LINK: "no known linker made it",
    AsBuilt.CHANGED: "it was changed after its link",
    AsBuilt.NOT_REPRODUCED: "its link cannot be repeated",
    AsBuilt.HOLDS_SECRET: "its link uses a secret",
    AsBuilt.OWN_LINKER: "the build installed its linker or a library",
}

_Text = str | Callable[[RunFacts], str]


class Wording(NamedTuple):
    """A note follows a count of trials if it has `happened`, and else a count of comparisons.

    Without `happened`, a note that is a function stands alone. With no note, the phrase serves.
    """

    phrase: str
    note: _Text = ""
    happened: str = ""


def _unfinished(run: RunFacts) -> str:
    if run.data.rule:
        return (
            f"The run has not finished: {counted(len(run.trials), 'trial')} ended. What is decided "
            "stands, and the intervals hold however often they are read."
        )
    return (
        f"The run has not finished: {len(run.data.rows):,} of "
        f"{counted(run.data.total_trials, 'trial')} ended. Quick trials end first, and stopping "
        "as soon as a verdict appears makes a false one likelier."
    )


def _children(run: RunFacts) -> str:
    failed = sum(row.state == "failed" for row in run.children)
    return (
        f"The statistics leave out {counted(len(run.children), 'child trial')}"
        f"{f', of which {failed:,} failed' if failed else ''}. A child is part of its "
        "parent's work, not a repetition of its own."
    )


def _mixed(noun: str, setting: Callable[[Row], str | None]) -> Wording:
    def note(run: RunFacts) -> str:
        kinds = Counter(filter(None, map(setting, run.trials)))
        return (
            f"The trials ran on {counted(len(kinds), noun)} ({_shares(kinds)}), whose speeds "
            "may differ by more than the variants' do."
        )

    return Wording(f"the variants ran on different {noun}s", note)


def _few_vms(run: RunFacts) -> str:
    vms = sorted({(r.machine_type, r.host) for r in run.trials if r.machine_type and r.host})
    return (
        f"The machine types are judged by few VMs ({_shares(Counter(name for name, _ in vms))}). "
        "VMs of one type differ in speed, and more trials on the same ones do not show that. "
        "A type gets three VMs when max_instances allows and each has a few minutes of trials."
    )


def _one_binary(run: RunFacts) -> str:
    built = (run.data.programs_of(cell.rows[0].params) for cell in run.cells if cell.rows)
    causes = {name: each.why_as_built.get(name) for each in built for name in each.as_built}
    names = [
        label(name) + (f" ({_WHY_AS_BUILT[why]})" if why else "") for name, why in causes.items()
    ]
    return (
        f"Some programs ran as they were built, because {listed(names) or 'one'} could not be "
        "linked again. Where code lies in memory can change its speed more than an edit does. "
        "If the binary itself is the subject, set layouts: as-built."
    )


def _unequal_counts(run: RunFacts) -> str:
    uneven, total = run.unequal_counts, len(run.combinations)
    share = f" in {len(uneven):,} of {total:,} combinations" if total > 1 else ""
    return (
        f"The variants have unequal numbers of successful trials{share}: from "
        f"{min(map(min, uneven)):,} to {max(map(max, uneven)):,}."
    )


def _assumed(run: RunFacts) -> str:
    guesses = (
        f"{way.capitalize()} is assumed to be better for "
        f"{listed([label(metric.name) for metric in run.assumed if metric.better == way])}."
        for way in dict.fromkeys(metric.better for metric in run.assumed)
    )
    return f"{' '.join(guesses)} Say which way is better under metrics: in the experiment file."


def _disagreements(run: RunFacts) -> str:
    said: dict[str, str] = {}  # one example for each name
    for each in run.combinations:
        for (first, a), (second, b) in combinations(each.cells.items(), 2):
            sides = conditions.Sides(run.data, a.rows, b.rows)
            for name in answers.disagreements(sides):
                one, other = (label(json.dumps(it), 40) for it in answers.example(sides, name))
                where = f" for {place(each.where)}" if each.where else ""
                values = f" ({label(first)} gave {one} and {label(second)} gave {other}{where})"
                said.setdefault(name, label(name) + values * (name != "stdout"))
    return f"The variants do not agree on {listed(list(said.values()))}."


# Phrases are said in this order. `omissions.py` has the cautions about a trial's output.
WORDING = {
    Kind.DISAGREEMENT: Wording("the variants gave different answers", _disagreements),
    Kind.UNCHECKED_AGREEMENT: Wording("a value that `agree` names is missing"),
    Kind.UNREAD_VALUES: Wording(
        "some values vary but are not plain numbers, so nothing judged them"
    ),
    Kind.UNEQUAL_TIME: Wording(
        "one variant ended early more often, and the other ran until max_total_time"
    ),
    Kind.EARLY_ENDS: Wording(
        "trials ended early without the event, and the verdict depends on whether it was to come"
    ),
    Kind.COARSE_STEPS: Wording(
        "the times are printed in steps that are coarser than the threshold"
    ),
    Kind.FAILED: Wording(
        "",  # `failures` says whose trials failed, and a table shows it in place
        "A failure ranks below every success. Medians and ratios are of the successes alone.",
        happened="failed",
    ),
    Kind.MACHINE_FAILURES: Wording(
        "trials that lost too many machines are left out",
        "That is no fault of a variant, so they are left out.",
        happened="ended with no result, after losing too many machines",
    ),
    Kind.RETRIED: Wording(
        "some trials succeeded only on a retry",
        "Only the attempt that succeeded is counted.",
        happened="succeeded only on a retry",
    ),
    Kind.LOST: Wording(
        "some trials were cut short and ran again",
        lambda run: (
            "The whole block ran again, so no pair was split."
            if run.data.rule
            else "The next attempt ran later than the trials that it is compared with."
        ),
        happened="lost an attempt to a preemption, a pause or a dead worker",
    ),
    Kind.PAUSED: Wording(
        "some trials were paused",
        "Wall time leaves pauses out, but caches go cold and a program's own timers run on.",
        happened="stood paused for a while",
    ),
    Kind.RESTORED: Wording(
        "some trials went on from a checkpoint",
        "What the program held only in memory was lost.",
        happened="went on from a checkpoint",
    ),
    Kind.KILLED_WORK: Wording(
        f"trials {LEFT_WORK}",
        "Their work is not in the times. If it should be, end the command with `wait`.",
        happened="left processes running, which were killed",
    ),
    Kind.WAITED_FOR_A_CORE: Wording(
        "trials waited for a core that something else was using",
        "Something else was using it, and wall time includes the wait.",
        happened="spent over a tenth of the time waiting for a core",
    ),
    Kind.ADDED_LATER: Wording(
        "one variant was added later, and the machine's speed may have changed, so raise `trials` "
        "to run both side by side"
    ),
    Kind.NAMESAKES: Wording(
        "one variant has more benchmarks of this name than the other, so give each its own name"
    ),
    Kind.DIFFERENT_LAUNCHES: Wording(
        "the variants ran in different launches",
        "the variants ran in different launches, and the machine may have changed in between. "
        "`dispatcher run --restart` runs them side by side.",
    ),
    Kind.NOT_INTERLEAVED: Wording(
        "the run did not interleave the values of this axis",
        "the variants did not take turns, since the run compared another axis. A drift of the "
        "machine looks like a difference. To rule that out, set `compare` in the file.",
    ),
    Kind.DIFFERENT_INPUTS: Wording("the variants ran with different inputs"),
    Kind.DIFFERENT_IMAGES: Wording("the variants ran in different images"),
    Kind.DIFFERENT_ENVIRONMENTS: Wording("the variants ran with different environment variables"),
    Kind.MIXED_CPU_MODELS: _mixed("CPU model", conditions.cpu_model),
    Kind.MIXED_MACHINE_TYPES: _mixed("machine type", conditions.machine_type),
    Kind.UNEVEN_HOSTS: Wording(
        "the variants were spread unevenly over the hosts",
        "the variants were spread unevenly over the hosts, whose speeds may differ.",
    ),
    Kind.UNEVEN_VMS: Wording(
        "the variants were spread unevenly over the VMs",
        "the variants were spread unevenly over the VMs, whose speeds may differ.",
    ),
    Kind.UNEVEN_CORES: Wording(
        "the variants were spread unevenly over the cores",
        "the variants were spread unevenly over the cores, whose speeds may differ.",
    ),
    Kind.FEW_VMS: Wording("a machine type is judged by only one or two VMs", _few_vms),
    Kind.DIFFERENT_TIMES: Wording(
        "the machine types ran at different times",
        "the machine types ran one after the other, so a drift over time looks like a difference. "
        "They take turns when max_instances or a quota leaves no VM for each.",
    ),
    Kind.CONSTANT: Wording(
        "the value is constant within each cell, so it may be one measurement repeated",
        "each variant gave one value in every trial, though the metric looks like a measurement. "
        "If it was taken once, as a build's time is, it is one trial and p means nothing.",
    ),
    Kind.MISSING_VALUES: Wording(
        "some trials gave no value",
        lambda run: (
            f"Some of the {counted(run.done, 'successful trial')} gave no number for a metric "
            f"({_shares(run.missing_values)}). Those values are left out, not counted as 0."
        ),
    ),
    Kind.CARRY_OVER: Wording(
        "one variant does worse only just after a run of the other, so add a `warmup`, or a "
        "`setup` that clears what a run leaves behind"
    ),
    Kind.EFFECT_CHANGED: Wording(
        "the effect changed during the run",
        "no one ratio fits both the early pairs and the late ones.",
    ),
    Kind.MIXED_OUTCOMES: Wording(
        "some combinations, or their mean, go the other way",
        "most favour one variant, but some, or the mean of all, favour the other.",
    ),
    Kind.TOTALS_DIFFER: Wording(
        "the ratio of totals lies outside the interval",
        "the totals lie outside the interval. A verdict is about the typical pair, and misses "
        "what happens in only a few.",
    ),
    Kind.WORSE_IN_TOTAL: Wording(
        "one variant does better in the typical run but worse in total, so look for its bad runs "
        "in `dispatcher results`"
    ),
    Kind.EMULATED: Wording(
        "the run was emulated, so this timing means nothing",
        lambda _: (
            "This run was emulated. Its VMs shared one machine's cores, so its timings mean "
            "nothing."
        ),
    ),
    Kind.INSTRUMENTED: Wording(
        "this is mostly valgrind's",
        lambda _: "The trials ran under valgrind, so their times and memory are mostly valgrind's.",
    ),
    Kind.UNFINISHED: Wording("the run has not finished", _unfinished),
    Kind.LARGEST_PROCESS: Wording(
        "this is only a trial's largest process, so name peak_memory_bytes under metrics instead",
        "max_rss_bytes is the peak of a trial's largest process, not of their sum. It flatters a "
        "variant that spreads its memory over several. peak_memory_bytes covers them all.",
    ),
    Kind.UNMEASURED_SERVER: Wording(
        "this leaves out the server that `setup` started, so start it in `command` instead"
    ),
    Kind.FROZEN: Wording(
        "trials were frozen for snapshots or checkpoints while their own clocks ran on, so raise "
        "`snapshot_period` or capture fewer files"
    ),
    Kind.ASSUMED_DIRECTION: Wording(
        "which way is better is not known, so name it under metrics in the file", _assumed
    ),
    Kind.SAME_BUILD: Wording("the variants ran the same build and command"),
    Kind.ONE_BINARY: Wording("it rests on one binary, whose layout may be lucky", _one_binary),
    Kind.MIXED_LAYOUTS: Wording("only some of the trials ran in varied layouts"),
    Kind.WORKING_COPY: Wording(
        "a file that differs between the revisions was opened in your working copy during trials"
    ),
    Kind.AXIS_WITHOUT_EFFECT: Wording(
        "the run did not use the machines that the variants name",
        lambda run: (
            f"The values of {listed(run.data.axes_without_effect)} name machines or sizes that "
            "this run did not use, so it does not compare those."
        ),
    ),
    Kind.CHILDREN: Wording("", _children),
    Kind.UNMEASURED_SNAPSHOTS: Wording(
        "",
        lambda run: (
            f"{counted(len(run.snapshot_errors), 'snapshot')} could not be measured, and the "
            f"curves skip them. The first error: {label(run.snapshot_errors[0], 200)}"
        ),
    ),
    Kind.UNEQUAL_COUNTS: Wording("", _unequal_counts),
    Kind.NO_BASELINE: Wording(
        "",
        lambda run: (
            f"Nothing is compared in {counted(run.without_baseline, 'combination')} without the "
            "baseline."
        ),
    ),
    Kind.MANY_VARIANTS: Wording(
        "",
        lambda _: (
            "There are too many variants to test every pair, so each is compared with the first "
            "one only. The ranks cover all of them."
        ),
    ),
}


_RESTART = "raise `trials` or use --restart, which runs them side by side"
_ONE_TYPE = "name one machine type, set min_cpu_platform, and run again with --restart"

# What follows a phrase if its caution withholds a verdict. Other phrases give their own remedy.
_REMEDIES = {
    Kind.DISAGREEMENT: "mend the one that is wrong, or change `agree` if they may differ",
    Kind.UNCHECKED_AGREEMENT: "check its name, or run again with --restart to record it",
    Kind.UNREAD_VALUES: "print them as plain numbers, set `harness`, or `ignore` them in `metrics`",
    Kind.UNEQUAL_TIME: "make both run for the whole time, or use `timeout` and compare wall_s",
    Kind.EARLY_ENDS: "keep each trial running until the event or max_total_time",
    Kind.COARSE_STEPS: "print more digits, time more work at once, or raise the threshold",
    Kind.FAILED: "mend the failures that `dispatcher logs --failed` shows",
    Kind.RETRIED: "mend the failures that `dispatcher logs` shows",
    Kind.RESTORED: "raise `trials`, or use VMs that are not preempted",
    Kind.KILLED_WORK: "end the command with `wait`, or start a server in `setup`",
    Kind.WAITED_FOR_A_CORE: "stop the other load and run again with --restart",
    Kind.NOT_INTERLEAVED: "set `compare` in the file and run it under a new --name",
    Kind.DIFFERENT_INPUTS: _RESTART,
    Kind.DIFFERENT_IMAGES: _RESTART,
    Kind.DIFFERENT_ENVIRONMENTS: _RESTART,
    Kind.MIXED_CPU_MODELS: _ONE_TYPE,
    Kind.MIXED_MACHINE_TYPES: _ONE_TYPE,
    Kind.UNEVEN_HOSTS: "use `trials: auto`, which runs each pair on one host",
    Kind.UNEVEN_VMS: "use `trials: auto`, which runs each pair on one VM",
    Kind.UNEVEN_CORES: "use `trials: auto`, which runs each pair on the same cores",
    Kind.FEW_VMS: "raise `trials` and max_instances until each type gets three",
    Kind.DIFFERENT_TIMES: "raise max_instances and run again with --restart",
    Kind.CONSTANT: "time the work in each trial, or `ignore` the metric",
    Kind.MISSING_VALUES: "print a number in every trial: for time-to-event data, such as the "
    "time to a crash, print the time limit if the event never came",
    Kind.INSTRUMENTED: "compare `instructions`, or remove `instrument`",
    Kind.SAME_BUILD: "make the step with `per` put its product in $BUILD, or use the axis in "
    "`command`",
    Kind.MIXED_LAYOUTS: "run the file with --restart",
    Kind.WORKING_COPY: "make the command take its code from $BUILD, as with PYTHONPATH, and list "
    "the files that all revisions share in `inputs`",
    Kind.AXIS_WITHOUT_EFFECT: "run the file on those machines",
}


def cause_of(kind: Kind) -> str:
    """Why this caution withholds a verdict, and what to do about it."""
    phrase = (
        "the variant that won fails more often" if kind is Kind.FAILED else WORDING[kind].phrase
    )
    if kind not in _REMEDIES:
        return phrase
    return f"{phrase}{'; ' if ', so ' in phrase else ', so '}{_REMEDIES[kind]}"


def as_withheld(kinds: Iterable[Kind]) -> str:
    causes = [cause_of(kind) for kind in dict.fromkeys(kinds)]
    return f"The verdict is withheld: {'; '.join(causes)}." if causes else ""


def notes_of(analysis: Analysis) -> dict[Kind, str]:
    """The note on each of the run's cautions."""
    withheld = grouped(analysis.comparisons, lambda test: test.why_withheld)
    return {
        kind: f"{note_on(kind, analysis)} {why_withheld(withheld[kind])}".rstrip()
        for kind in analysis.cautions
    }


def note_on(kind: Kind, analysis: Analysis) -> str:
    run, tests = analysis.facts, analysis.comparisons
    if kind in omissions.NOTES:
        return omissions.NOTES[kind](run.omissions)
    phrase, note, happened = WORDING[kind]
    text = note(run) if callable(note) else note or f"{phrase}."
    if happened:
        hit = list(filter(next(each.cell for each in CAUTIONS if each.kind is kind), run.trials))
        variants = Counter(run.data.variant_of(row.params) for row in hit)
        shares = f" ({_shares(variants)})" if run.data.compare else ""
        return f"{len(hit):,} of {counted(len(run.trials), 'trial')} {happened}{shares}. {text}"
    if callable(note):
        return text
    if count := sum(kind in test.cautions for test in tests):
        return f"In {count:,} of {counted(len(tests), 'comparison')}, {text}"
    return f"Across the combinations, {text}"


def phrases_of(kinds: Collection[Kind]) -> dict[Kind, str]:
    return {kind: each.phrase for kind, each in WORDING.items() if kind in kinds and each.phrase}


def as_caution(phrases: Collection[str]) -> str:
    return f"Caution: {'; '.join(phrases)}." if phrases else ""


def caution(metric: Metric, tests: Sequence[Comparison], across: Iterable[Overall] = ()) -> str:
    """What follows a sentence that rests on these tests."""
    counts = Counter(kind for test in tests for kind in test.cautions)
    kinds = {*counts, *(kind for each in across for kind in each.cautions)}
    kinds -= {test.why_withheld for test in tests}
    phrases = [failures(tests)] if Kind.FAILED in kinds else []
    for kind, phrase in phrases_of(kinds - {Kind.ASSUMED_DIRECTION}).items():
        if kind is Kind.TOTALS_DIFFER and len(tests) == 1:
            phrases.append(_totals(tests[0]))
        else:
            share = f" ({counts[kind]:,} of {len(tests):,} comparisons)"
            phrases.append(phrase + share if 0 < counts[kind] < len(tests) else phrase)
    assumption = " The file does not say which way is better, so name that under `metrics`."
    said = f"{why_withheld(tests)} {as_caution(phrases)}".strip()
    return (said + assumption * metric.assumed).lstrip()


def why_withheld(tests: Sequence[Comparison]) -> str:
    """One sentence for each cause, which names the combinations."""
    sentences = []
    for kind, own in grouped(tests, lambda test: test.why_withheld).items():
        if kind:
            places = list(dict.fromkeys(place(test.place) for test in own if test.where))
            where = f" for {listed(places, _MOST_PLACES)}" if places else ""
            sentences.append(f"The verdict is withheld{where}: {cause_of(kind)}.")
    return " ".join(sentences)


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
    what = "the mean difference lies"
    if test.ratio_of_totals:
        what = f"the ratio of totals is {factor(test.ratio_of_totals)},"
    return f"{what} outside the interval, which describes only the typical pair"


def _shares(counts: Counter[str]) -> str:
    return listed([f"{label(name)}: {count:,}" for name, count in counts.most_common()])
