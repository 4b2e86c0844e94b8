"""The short message that a chat service is sent when a run ends."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dispatcher.analysis.result import Analysis
from dispatcher.reporting.stored.loading import REPORT_NAME
from dispatcher.reporting.tables import leaderboards
from dispatcher.reporting.tables.means import MEAN
from dispatcher.reporting.tables.opening import table_of
from dispatcher.reporting.text.bisect_command import bisect_command
from dispatcher.reporting.text.cautions import as_caution, phrases_of, why_withheld
from dispatcher.reporting.wording import commit_lines, label
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from dispatcher.wording import counted

_MOST_CHANGES = 5
_MOST_COMMITS = 4
_MOST_FAILURES = 3
_MOST_LINES_OF_A_REASON = 8
_WIDTH = 200

_GATES = {
    "pass": "passed its gate",
    "fail": "failed its gate",
    "undecided": "left its gate undecided",
}
# An @ that a chat service may take for a mention.
_MENTION = re.compile(r"(?<![^\W_])@|@(?=everyone|here|channel|all)")
_FOR_SLACK = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_SLACK_HOOKS = ("https://hooks.slack.com/", "https://hooks.slack-gov.com/")
# Google Chat and Mattermost show Slack's escapes as they are in a block of code, and have none of
# their own there. This is a < that one of them may take for the start of a mention or a link.
_MARKUP = re.compile(r"<(?=[!@#]|\w+/|\w+:(?!:)|[^<>]*\||[a-z0-9]{26}>)")


class Message(NamedTuple):
    name: str
    headline: str  # our words alone
    lines: Sequence[str]


def of_end(
    manifest: Manifest,
    url: str,
    status: Status,
    analysis: Analysis | None,
    *,
    has_page: bool = True,
) -> Message:
    """`url` is the run's filestore. There is an `analysis` if it has verdicts that will stay.

    `has_page` is false if the report could not be written to `report_filestore`.
    """
    counts = status.trials
    outcomes = [_outcome(analysis)] if analysis else []
    facts = [*_changes(analysis), *_failures(analysis)] if analysis else []
    if analysis:
        facts[:0] = map(leaderboards.headline, leaderboards.opening_boards(analysis)[:1])
    if status.state != "finished":
        done = f": {counts.done:,} of {counted(counts.total, 'trial')} done"
        outcomes += [f"did not finish{done if counts.total else ''}"]
        facts += _reason(status.reason)
    elif counts.failed:
        outcomes += [f"{counted(counts.failed, 'trial')} failed"]
    headline = f"{', and '.join(outcomes)}."
    facts += commit_lines(manifest.experiment.revisions, _MOST_COMMITS)
    if analysis and (command := bisect_command(manifest, analysis)):
        facts.append(f"To find the commit: {command}")
    if status.emulated:
        facts.append("The VMs were emulated, so their timings mean nothing.")
    return Message(status.experiment, headline, [*facts, *_where(manifest, url, status, has_page)])


def of_no_start(name: str, reason: str) -> Message:
    return Message(name, "could not start.", _reason(reason))


def of_no_judgement(series: str, runs: int, latest: str) -> Message:
    lines = [
        "Its baseline has not moved, and a regression may have gone unreported.",
        f"The latest run was {latest}",
        f"History: dispatcher history {shlex.quote(series)}",
    ]
    name = series.rpartition("/")[2]
    return Message(name, f"has judged no commit in its last {runs:,} runs.", lines)


def masked_by(message: Message, mask: Callable[[str], str]) -> Message:
    return Message(mask(message.name), message.headline, [*map(mask, message.lines)])


def as_chat_text(message: Message, url: str) -> str:
    """Users' text stands in code, which formats nothing. It cannot end that, or mention anyone."""

    def plain(text: str) -> str:
        text = "".join(letter if letter.isprintable() else " " for letter in text)
        text = _MENTION.sub("@\N{ZERO WIDTH SPACE}", text).replace("`", "'")
        if url.lower().startswith(_SLACK_HOOKS):
            return text.translate(_FOR_SLACK)
        return _MARKUP.sub("<\N{ZERO WIDTH SPACE}", text)

    block = "\n".join(map(plain, message.lines))
    return f"`{plain(message.name)}` {message.headline}\n```\n{block}\n```"


def _outcome(analysis: Analysis) -> str:
    if analysis.gate:
        return _GATES[analysis.gate]
    if not (regressions := analysis.regressions):
        if analysis.changes_without_direction:
            return "found a change, and the file does not say which way is better"
        if any(test.why_withheld for test in analysis.comparisons):
            return "finished, with a withheld verdict"
        return "left comparisons undecided" if analysis.is_undecided else "finished"
    if all(test.verdict == "mixed" for test in regressions):
        return "found changes in both directions"
    return "found a regression"


def _changes(analysis: Analysis) -> Iterator[str]:
    """A chat's window is too narrow for a grid, so each entry of the table gets a line."""
    lines = len(analysis.comparisons)
    if not lines or (table := table_of(analysis, lines, len(analysis.variants))) is None:
        return
    entries = [
        (line, variant, entry)
        for line in table.lines
        for variant, entry in zip(table.variants[1:], line.entries[1:], strict=True)
    ]
    # The table has the largest change first, which may be one for the better.
    worse = [each for each in entries if each[2].tone == "worse"]
    worse += [
        each
        for each in entries
        if each[2].tone == "open" and each[2].outcome in ("higher", "lower", "withheld")
    ]
    # A mean can show a change that none of its lines does.
    worse = worse or [
        (line._replace(names=(MEAN, *line.names)), variant, entry)
        for line in table.means
        for variant, entry in zip(table.variants[1:], line.entries[1:], strict=True)
        if entry.outcome in ("worse", "higher", "lower")
    ]
    unjudged = [each for each in entries if each[2].tone == "open"] * analysis.is_undecided
    chosen = worse or unjudged or [each for each in entries if each[2].tone == "better"] or entries
    yield f"{table.title()}:"
    for line, variant, entry in chosen[:_MOST_CHANGES]:
        words = (entry.main, entry.interval, entry.verdict)
        yield f"  {' '.join(map(label, (variant, *line.names)))}: {' '.join(filter(None, words))}"
    if more := len(chosen[_MOST_CHANGES:]):
        yield f"  and {more:,} more"
    kinds = {kind for *_, entry in chosen[:_MOST_CHANGES] for kind in entry.cautions}
    if withheld := why_withheld(analysis.comparisons):
        yield withheld
    if phrases := phrases_of(kinds - {test.why_withheld for test in analysis.comparisons}):
        yield as_caution(phrases.values())


def _failures(analysis: Analysis) -> Iterator[str]:
    for failure in analysis.data.failures[:_MOST_FAILURES]:
        yield f"{failure.count:,} failed: {label(failure.reason, _WIDTH)}"
        # A build tool's own last words follow those of the compiler.
        errors = [line for line in failure.log if "error" in line.lower()]
        if not failure.is_mixed:
            yield from (f"  {line}" for line in errors[:1] or failure.log[-1:])


def _reason(reason: str) -> list[str]:
    reason = reason.replace("\n  -> ", "\n  \N{RIGHTWARDS ARROW} ")  # `>` would be escaped
    lines = [line[:_WIDTH] for line in reason.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES_OF_A_REASON:  # the end of a console says most, and then the remedy
        lines[1 : 2 - _MOST_LINES_OF_A_REASON] = ["..."]
    return lines


def _where(manifest: Manifest, url: str, status: Status, has_page: bool) -> Iterator[str]:
    """The filestore, unlike the name, means the same on any machine."""
    folder, name = manifest.experiment.report_filestore, manifest.experiment.experiment
    if folder and status.state == "finished" and has_page:
        yield f"Report: {folder.rstrip('/')}/{name}/{REPORT_NAME}"
    else:
        yield f"Report: dispatcher report {shlex.quote(url)}"
    if status.trials.failed:
        yield f"Logs: dispatcher logs {shlex.quote(url)} --failed"
