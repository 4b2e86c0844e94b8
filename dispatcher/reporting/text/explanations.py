"""What `dispatcher explain` found, in sentences, as a table and as JSON."""

import shlex
from collections.abc import Sequence

from msgspec import to_builtins

from dispatcher.analysis.profiles.explanations import Explanation, Function
from dispatcher.analysis.profiles.subjects import INSTRUCTIONS, Subject
from dispatcher.config.model import BISECT_AXIS
from dispatcher.reporting.wording import amount, factor, label, place
from dispatcher.wording import counted

JSON_VERSION = 1
HEADER = ("function", "before", "change", "95% CI", "")

_NOTABLE_WAIT = 0.1
_PROFILERS = {
    "perf": "perf, which sees neither the kernel's time nor waits",
    "py-spy": "py-spy, which counts native code for its Python caller",
    "callgrind": "callgrind, whose counts of instructions are scaled to the baseline's time",
    "command": "your own profiler, whose counts are scaled to the baseline's time",
}


def as_json(name: str, found: Explanation) -> dict[str, object]:
    subject = found.subject
    return {
        "version": JSON_VERSION,
        "experiment": name,
        "variant": subject.variant,
        "baseline": subject.baseline,
        "metric": subject.metric,
        "where": _where(subject),
        "profiler": found.profiler,
        "pairs": found.pairs,
        "layouts": found.pairs if found.has_layouts else 1,
        "settled": found.is_settled,
        "whole_change_s": found.whole_change_s,
        "explained_share": found.explained_share,
        "functions": to_builtins(found.functions),
    }


def pointer(name: str) -> str:
    return f"To find the function: dispatcher explain {shlex.quote(name)}"


def heading(subject: Subject) -> str:
    where = f" at {place(_where(subject).items())}" if _where(subject) else ""
    sides = f"{label(subject.variant)} against {label(subject.baseline)}"
    shown = "" if subject.differs else ", which is no clear difference"
    return f"{sides}{where}: {label(subject.metric)} has a ratio of {factor(subject.ratio)}{shown}."


def finding(found: Explanation) -> str:
    """It has no name of the user's in it."""
    each = "an iteration" if found.subject.benchmark else "a run"
    whole = f"the whole change of {signed(found.whole_change_s)} {each}"
    if not (named := found.named):
        reach = seconds(found.unclear_reach_s)
        bound = f" None has changed by more than {reach}." if found.unclear_reach_s else ""
        rest = f" So {whole} is spread thinly, or lies where the profiler does not look."
        return f"No function stands out.{bound}" + rest * (
            found.is_settled and bool(found.measured_change_s)
        )
    if found.may_run_for_a_fixed_time:
        return (
            "The command as a whole took about as long on both sides. If it runs for a fixed time, "
            "these changes are only shifts in its shares: make it do a fixed amount of work."
        )
    if not found.explained_share:
        doubt = "" if found.measured_change_s else ", which may be noise"
        return f"That does not explain {whole}{doubt}."
    if found.exceeds_the_whole:
        return (
            f"That is more than {whole}. Other functions may have made up for it, or the machine "
            "ran at another speed under the profiler."
        )
    who = f"These {len(named):,} functions explain" if named[1:] else "This function explains"
    return f"{who} {found.explained_share:.0%} of {whole}."


def method(found: Explanation) -> str:
    layouts = ", each in layouts of its own," if found.has_layouts else ""
    tool = _PROFILERS[found.profiler]
    if found.subject.metric == INSTRUCTIONS and found.profiler == "callgrind":
        tool = "callgrind, counting an instruction as 1 ns"
    sentences = [f"{counted(found.pairs, 'pair')}{layouts} ran under {tool}."]
    if found.measured_change_s and found.waited_share >= _NOTABLE_WAIT:
        sentences.append(
            f"The whole change leaves out the {found.waited_share:.0%} of their time that the "
            "run's trials waited for a core."
        )
    if not found.is_settled:
        sentences.append("They were too few to rule out a large change in a function not named.")
    if any(each.name.startswith("[") for each in found.named):
        sentences.append("A name in brackets is a file with no symbols; build it unstripped.")
    return " ".join(sentences)


def rows_of(functions: Sequence[Function]) -> list[list[str]]:
    """They go under `HEADER`. Each name is whole."""
    return [
        [
            each.name,
            seconds(each.baseline_s),
            signed(each.change_s),
            " to ".join(map(signed, each.change_ci)),
            each.verdict,
        ]
        for each in functions
    ]


def seconds(value: float) -> str:
    return amount("time_s", value)


def signed(value: float) -> str:
    return "+" * (value > 0) + seconds(value)


def _where(subject: Subject) -> dict[str, str]:
    return {axis: value for axis, value in subject.where.items() if axis != BISECT_AXIS}
