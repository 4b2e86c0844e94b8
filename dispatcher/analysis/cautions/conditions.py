"""The conditions that trials ran under, and where those of two variants differ."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from dispatcher.statistics.failures import machine_failed, variant_failed, was_retried
from measurer.shared.results import Row

# A wait counts from this share of a trial's time, and only if it befell this share of the trials.
_LONG_WAIT = 0.1
_MANY_WAITS = 0.2
_LEAST_WAIT_S = 0.005


def waited(row: Row) -> bool:
    if row.state != "done" or not row.cpu_wait_s or not row.wall_s:
        return False
    # A trial's own processes also wait for each other, but then its cores are all its own.
    not_its_own_s = row.wall_s - (row.cpu_s or 0) / len(row.cpus or (0,))
    return min(row.cpu_wait_s, not_its_own_s) > max(_LONG_WAIT * row.wall_s, _LEAST_WAIT_S)


# By the kind of caveat: whether it befell a trial.
DISTURBANCES: dict[str, Callable[[Row], bool]] = {
    "failed": variant_failed,
    "machine failures": machine_failed,
    "retried": was_retried,
    "lost": lambda row: row.lost_attempts > 0,
    "paused": lambda row: row.state == "done" and bool(row.paused_s),
    "restored": lambda row: row.state == "done" and row.restored,
    "waited for a core": waited,
    "killed work": lambda row: row.state == "done" and bool(row.killed_processes),
}


def _vm(row: Row) -> str | None:
    """Local workers have a new name in each launch, on the same machine."""
    return row.host if row.machine_type else None


# By the kind of caveat: what the variants should have alike. None is unknown.
_SETTINGS: dict[str, Callable[[Row], Hashable]] = {
    "different launches": lambda row: row.launch,
    "different inputs": lambda row: row.inputs_digest,
    "different images": lambda row: row.image_digest,
    "different environments": lambda row: row.env_digest,
    "mixed CPU models": lambda row: row.cpu_model if row.state == "done" else None,
    "mixed machine types": lambda row: row.machine_type if row.state == "done" else None,
}
PLACES: dict[str, Callable[[Row], Hashable]] = {
    "uneven VMs": _vm,
    "uneven cores": lambda row: row.cpus and (_vm(row), row.cpus),
}


class Conditions:
    """Of one side of a comparison."""

    __slots__ = ("_rows", "disturbances", "done", "lost", "tallies")

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self.done = sum(row.state == "done" for row in rows)
        self.lost = sum(row.lost_attempts > 0 for row in rows)
        self.disturbances = {
            kind for kind, befell in DISTURBANCES.items() if any(map(befell, rows))
        }
        if "waited for a core" in self.disturbances and not often_waited(rows):
            self.disturbances.remove("waited for a core")
        self.tallies: dict[str, dict[Hashable, int]] = defaultdict(dict)
        for kind, read in (_SETTINGS | PLACES).items():
            for value in map(read, rows):
                if value is not None:
                    tally = self.tallies[kind]
                    tally[value] = tally.get(value, 0) + 1

    @property
    def vms(self) -> int:
        return len(self.tallies.get("uneven VMs", ()))

    @property
    def machine_types(self) -> set[Hashable]:
        return set(self.tallies.get("mixed machine types", ()))

    @property
    def widths(self) -> set[int]:
        return {len(row.cpus) for row in self._rows if row.cpus}

    def span(self) -> tuple[float, float] | None:
        """From the first start to the last end."""
        times = [(r.started_at, r.started_at + (r.wall_s or 0)) for r in self._rows if r.started_at]
        return (min(times)[0], max(end for _, end in times)) if times else None


def ran_apart(a: Conditions, b: Conditions) -> bool:
    """Whether under half of the shorter side's time lies within the other's."""
    first, second = a.span(), b.span()
    if not (first and second):
        return False
    shared_s = min(first[1], second[1]) - max(first[0], second[0])
    return shared_s < min(first[1] - first[0], second[1] - second[0]) / 2


def often_waited(rows: Sequence[Row]) -> bool:
    waits = sum(map(waited, rows))
    return waits > 0 and waits >= _MANY_WAITS * sum(row.state == "done" for row in rows)


def differences(a: Conditions, b: Conditions) -> Iterator[str]:
    """The kinds of condition that the two sides did not have in like shares."""
    for kind in _SETTINGS:
        first, second = a.tallies.get(kind), b.tallies.get(kind)
        # A run that is cut short and continued leaves one variant a trial ahead.
        if first and second and (_gap(first, second, 0) > 0.5 or _gap(first, second, 1) > 0.05):
            yield kind
    yield from uneven_places([(a, b)])


def uneven_places(sides: Sequence[tuple[Conditions, Conditions]]) -> Iterator[str]:
    """A trial on a VM or a core of its own is only noise. Several on one share its speed."""
    for kind in PLACES:
        first: Counter[Hashable] = Counter()
        second: Counter[Hashable] = Counter()
        for a, b in sides:
            if kind == "uneven cores" and a.widths != b.widths:
                continue  # the file gives them different cores
            first.update(a.tallies.get(kind))
            second.update(b.tallies.get(kind))
        if first and second and _gap(first, second, 1) >= 0.25:
            yield kind
            return  # other VMs have other cores


def _gap(a: dict[Hashable, int], b: dict[Hashable, int], forgiven: int) -> float:
    """The share of the trials that would have to move, but for so many of each value."""
    n, m = sum(a.values()), sum(b.values())
    gaps = (abs(a.get(value, 0) * m - b.get(value, 0) * n) for value in a.keys() | b.keys())
    return sum(max(0, gap - forgiven * max(n, m)) for gap in gaps) / (2 * n * m)
