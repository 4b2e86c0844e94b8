"""The conditions that trials ran under, and tests of whether two variants had the same."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from dispatcher.analysis.data import RunData
from measurer.shared.results import Row

_LONG_WAIT = 0.1  # as a share of the trial's time
_LEAST_WAIT_S = 0.005
# One VM of a type can be slower than another, and with fewer than this that does not show.
_ENOUGH_VMS = 3

_Setting = Callable[[Row], Hashable]  # it gives None where the value is unknown


def waited(row: Row) -> bool:
    if row.state != "done" or not row.cpu_wait_s or not row.wall_s:
        return False
    # A trial's own processes also wait for each other, but then its cores are all its own.
    not_its_own_s = row.wall_s - (row.cpu_s or 0) / len(row.cpus or (0,))
    return min(row.cpu_wait_s, not_its_own_s) > max(_LONG_WAIT * row.wall_s, _LEAST_WAIT_S)


def reached_the_limit(data: RunData, row: Row) -> bool:
    return data.total_time_s is not None and (row.wall_s or 0) >= data.total_time_s


def cpu_model(row: Row) -> str | None:
    return row.cpu_model if row.state == "done" else None


def machine_type(row: Row) -> str | None:
    return row.machine_type if row.state == "done" else None


def vm(row: Row) -> str | None:
    """A local worker is no VM: it has a new name in each launch, on the same machine."""
    return row.host if row.machine_type else None


def host(row: Row) -> str | None:
    return row.host


def cores(row: Row) -> Hashable:
    return row.cpus and (vm(row), row.cpus)


class Sides(NamedTuple):
    """The trials of two variants in one combination."""

    data: RunData
    a: Sequence[Row]
    b: Sequence[Row]

    def differ_in(self, setting: _Setting) -> bool:
        if len({*map(setting, self.a), *map(setting, self.b)}) < 2:  # the usual case, and quick
            return False
        first, second = _tally(self.a, setting), _tally(self.b, setting)
        # A run that is cut short and continued leaves one variant a trial ahead.
        return _gap(first, second, 0) > 0.5 or _gap(first, second, 1) > 0.05

    def repetitions_before_both(self) -> int:
        """If one variant was added in a later launch: how many repetitions the other had by then.

        Under `trials: auto` there are none, since a new variant is paired with fresh trials.
        """
        data = self.data
        if data.rule or not self.differ_in(lambda row: row.launch):
            return 0
        variants = (data.variant_of(rows[0].params) for rows in (self.a, self.b))
        joined = max(data.first_launches[variant] for variant in variants)
        earlier = (row for row in (*self.a, *self.b) if data.launches[row.launch] < joined)
        return max((row.repetition for row in earlier), default=0)

    def repetitions_on_two_hosts(self) -> set[int]:
        if not self.data.has_hosts:
            return set()
        hosts = {row.repetition: row.host for row in self.a if row.host}
        return {
            r.repetition for r in self.b if r.host and hosts.get(r.repetition, r.host) != r.host
        }

    def machines_differ_in(self, setting: _Setting) -> bool:
        return not self.compare_machine_types() and self.differ_in(setting)

    def time_factor(self) -> float:
        """How many times longer one side ran, if `max_total_time` stopped any trial."""
        if not self.data.fixed_time:
            return 1.0
        a, b = ([r for r in rows if r.state == "done" and r.wall_s] for rows in (self.a, self.b))
        if not (a and b and any(reached_the_limit(self.data, row) for row in (*a, *b))):
            return 1.0
        means = [fmean(row.wall_s or 0 for row in rows) for rows in (a, b)]
        return max(means) / min(means)

    def compare_machine_types(self) -> bool:
        """Whether the file itself asks for each side to run on other machines."""
        if not self.data.compares_machines:
            return False
        first, second = _tally(self.a, machine_type), _tally(self.b, machine_type)
        return bool(first and second) and first.keys().isdisjoint(second)

    def have_few_vms(self) -> bool:
        counts = (len(_tally(rows, vm)) for rows in (self.a, self.b))
        return self.compare_machine_types() and min(counts) < _ENOUGH_VMS

    def ran_apart(self) -> bool:
        """Whether two machine types overlapped for under half of the shorter one's time."""
        if not self.compare_machine_types():
            return False
        first, second = _span(self.a), _span(self.b)
        if not (first and second):
            return False
        shared_s = min(first[1], second[1]) - max(first[0], second[0])
        return shared_s < min(first[1] - first[0], second[1] - second[0]) / 2


def uneven_vms(every: Sequence[Sides]) -> bool:
    return _are_uneven(every, vm)


def uneven_hosts(every: Sequence[Sides]) -> bool:
    return every[0].data.has_hosts and _are_uneven(every, host)


def uneven_cores(every: Sequence[Sides]) -> bool:
    def widths(rows: Sequence[Row]) -> set[int]:
        return {len(row.cpus) for row in rows if row.cpus}

    # The file may give the variants different numbers of cores, and other VMs have other cores.
    alike = [sides for sides in every if widths(sides.a) == widths(sides.b)]
    return _are_uneven(alike, cores) and not (uneven_vms(every) or uneven_hosts(every))


def _are_uneven(every: Sequence[Sides], place: _Setting) -> bool:
    """One trial on a VM or a core is only noise, but several on the same one share its speed."""
    alike = [sides for sides in every if not sides.compare_machine_types()]
    first = _tally((row for sides in alike for row in sides.a), place)
    second = _tally((row for sides in alike for row in sides.b), place)
    return _gap(first, second, 1) >= 0.25


def _tally(rows: Iterable[Row], setting: _Setting) -> Counter[Hashable]:
    tally = Counter(map(setting, rows))
    tally.pop(None, None)
    return tally


def _span(rows: Sequence[Row]) -> tuple[float, float] | None:
    times = [(r.started_at, r.started_at + (r.wall_s or 0)) for r in rows if r.started_at]
    return (min(times)[0], max(end for _, end in times)) if times else None


def _gap(a: Counter[Hashable], b: Counter[Hashable], forgiven: int) -> float:
    """The share of trials that must move to even the sides out, less `forgiven` of each value."""
    if not (a and b):
        return 0.0
    n, m = a.total(), b.total()
    gaps = (abs(a[value] * m - b[value] * n) for value in a.keys() | b.keys())
    return sum(max(0, gap - forgiven * max(n, m)) for gap in gaps) / (2 * n * m)
