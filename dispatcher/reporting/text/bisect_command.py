"""The command that finds the commit behind a failed gate."""

import shlex
from math import inf, log

from dispatcher.analysis.comparisons import Comparison
from dispatcher.analysis.result import Analysis
from dispatcher.config.repository import AXIS
from dispatcher.store.manifest import Manifest


def bisect_command(manifest: Manifest, analysis: Analysis) -> str | None:
    """The command is for the largest change between two commits that failed the gate."""
    if not manifest.arguments or manifest.experiment.compare != AXIS:
        return None
    # Another clone would not have a commit that was force-pushed away, or never made.
    revisions = manifest.experiment.revisions.items()
    commits = {
        value: each.commit
        for value, each in revisions
        if not (each.is_aside or each.is_uncommitted)
    }
    broken = [build.params for build in analysis.data.builds if build.reason]
    failed = [
        test
        for test in analysis.comparisons
        if test.gate == "fail"
        and len({commits.get(test.a), commits.get(test.b)} - {None}) == 2
        # A search ends at once if its bad commit does not build.
        and not any(axes.items() <= (test.where | {AXIS: test.a}).items() for axes in broken)
    ]
    if not failed:
        return None
    worst = max(failed, key=_size)
    words = ["dispatcher", "bisect", *manifest.arguments]
    words += ["--good", commits[worst.b], "--bad", commits[worst.a], "--metric", worst.metric]
    for axis, value in worst.where.items():
        words += ["--where", f"{axis}={value}"]
    return " ".join(map(_quoted, words))


def _size(test: Comparison) -> float:
    return abs(log(test.ratio)) if test.ratio else inf if test.failed_a else 0.0


def _quoted(word: str) -> str:
    """Quote it on one line, with nothing that a terminal or a chat service would change."""
    if word.isprintable() and set(word).isdisjoint("`"):
        return shlex.quote(word)
    kept = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in "`'\\" else f"\\x{byte:02x}"
        for byte in word.encode()
    )
    return f"$'{''.join(kept)}'"
