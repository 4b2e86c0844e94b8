"""Tests of whether a trial's time or memory leaves out something that matters."""

from collections.abc import Sequence
from statistics import median

from dispatcher.analysis.cautions.evidence import Evidence
from dispatcher.statistics.metric_keys import MEMORY
from measurer.shared.results import Row

_LONG_FREEZE = 0.01  # as a share of the trial's time
_USUAL_TOLERANCE = 0.05  # where there is no threshold
_SHELL_BYTES = 2 * 2**20


def is_of_the_command_alone(evidence: Evidence) -> bool:
    return evidence.metric.name in ("cpu_s", "instructions", *MEMORY)


def was_frozen(row: Row) -> bool:
    return row.state == "done" and (row.frozen_s or 0) > _LONG_FREEZE * (row.wall_s or 0)


def is_by_a_clock(evidence: Evidence) -> bool:
    return evidence.is_a_timing() and evidence.metric.name != "cpu_s"


def freezes_could_reverse(evidence: Evidence) -> bool:
    """A freeze shortens `wall_s` by anything up to its length, and lengthens the program's own."""
    test, sides = evidence.comparison, evidence.sides
    if test.winner is None or not test.median_a or not test.median_b:
        return True
    low, high = sorted((abs(test.median_a), abs(test.median_b)))
    share = max((r.frozen_s or 0) / r.wall_s for r in (*sides.a, *sides.b) if r.wall_s)
    return high <= low * (1 + 2 * share)


def may_be_one_of_many(evidence: Evidence) -> bool:
    if evidence.metric.name != "max_rss_bytes":
        return False
    return not (_peaks(evidence.sides.a) and _peaks(evidence.sides.b)) or trees_differ(evidence)


def trees_differ(evidence: Evidence) -> bool:
    """Whether the whole trees compare otherwise than their largest processes do."""
    a, b = _peaks(evidence.sides.a), _peaks(evidence.sides.b)
    if not (a and b) or max(tree - largest for tree, largest in (a, b)) < _SHELL_BYTES:
        return False
    low, high = sorted(tree / largest for tree, largest in (a, b))
    return high / low > 1 + (evidence.data.threshold_of(evidence.metric.name) or _USUAL_TOLERANCE)


def _peaks(rows: Sequence[Row]) -> tuple[float, float] | None:
    """Return the median peaks of the whole tree and of its largest process."""
    known = [
        (row.peak_memory_bytes, row.max_rss_bytes)
        for row in rows
        if row.state == "done" and row.peak_memory_bytes and row.max_rss_bytes
    ]
    if not known:
        return None
    return median(tree for tree, _ in known), median(largest for _, largest in known)
