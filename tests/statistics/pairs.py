"""Made-up pairs of rows."""

from dispatcher.statistics.sequential.candidate import Candidate
from dispatcher.statistics.sequential.decisions import Rule
from measurer.shared.causes import Cause
from measurer.shared.results import Row

FAILED = Row(trial="", params={}, repetition=0, state="failed", reason="timed out", wall_s=0.001)
LOST = Row(trial="", params={}, repetition=0, state="failed", cause=Cause.LOST)


def row(value):
    """A row as it is, a dict as the metrics, and anything else as the metric `x`."""
    if isinstance(value, Row):
        return value
    metrics = dict(value) if isinstance(value, dict) else {"x": value}
    built_in = {name: metrics.pop(name, None) for name in ("wall_s", "cpu_s")}
    return Row(trial="", params={}, repetition=0, state="done", metrics=metrics, **built_in)


def rule(**changes):
    return Rule(**{"threshold": 0.05, "max_pairs": 200, "directions": {"x": "lower"}, **changes})


def run(pairs, earlier=(), **changes):
    candidate = Candidate(rule(**changes), earlier)
    for a, b in pairs:
        if not candidate.is_open:
            break
        candidate.add(row(a), row(b))
    return candidate


def summary(pairs, **changes):
    (only,) = run(pairs, **changes).summaries()
    return only


def outcome(pairs, **changes):
    """The gate, or else the verdict. It skips the interval, which is slow."""
    decisions = run(pairs, **changes).decisions
    return (decisions[0].gate or decisions[0].verdict) if decisions else "undecided"


def noisy(random, ratio=1.0, sigma=0.03):
    while True:
        yield ratio * random.lognormvariate(0, sigma), random.lognormvariate(0, sigma)
