"""Tells a task that fails from an SSH host that lacks a program, by trying another host.

Such a host fails its trials at once, so it would otherwise take and fail nearly all of them. Hosts
share one queue, so a task is moved by giving its host no work until that task has ended.
"""

from collections.abc import Callable, Set
from typing import NamedTuple

from dispatcher.loop.tasks.kinds import Kind, kind_of, runs_trials
from measurer.shared.results import Outcome

_MOST_ATTEMPTS = 4
# The loader, `env` and shells exit with these when they cannot start a program.
_NOT_STARTED = (126, 127)
_MOST_CHARS = 200


class _Failure(NamedTuple):
    host: str
    reason: str


class HostFaults:
    def __init__(
        self,
        usable_hosts: Callable[[], Set[str]] = frozenset,
        set_aside: Callable[[str, str], None] = lambda host, reason: None,
    ) -> None:
        self._usable_hosts, self._set_aside = usable_hosts, set_aside
        self._failures: dict[str, list[_Failure]] = {}  # by task, the oldest first
        self._is_missing_everywhere = False

    def reason_to_move(self, task: str, host: str, outcome: Outcome) -> str | None:
        """Why this end does not count, if another host has to try first."""
        is_build, earlier = kind_of(task) is Kind.BUILD, self._failures.get(task, [])
        ends = outcome.trials.values() or (outcome,)
        doubted = (e for e in ends if e.failure and (is_build or e.exit_code in _NOT_STARTED))
        if (end := next(doubted, None)) is None:
            # A host that cannot build may still get a copy, so a build sets none aside.
            for failure in () if is_build else earlier:
                if failure.host != host:
                    self._set_aside(
                        failure.host,
                        f"it cannot start a program that {host} can: {failure.reason}\n"
                        "  -> install it there, or set PATH with `env`",
                    )
            return None
        if not is_build and (self._is_missing_everywhere or not runs_trials(task)):
            return None
        said = (end.stderr or "").strip().rpartition("\n")[2][-_MOST_CHARS:]
        failures = [*earlier, _Failure(host, f"{end.failure}: {said}".removesuffix(": "))]
        tried = {failure.host for failure in failures}
        if len(failures) < _MOST_ATTEMPTS and self._usable_hosts() - tried:
            self._failures[task] = failures
            return f"it failed on {host}, so another host tries it: {failures[-1].reason}"
        self._is_missing_everywhere |= not is_build and len(tried) > 1
        return None

    def forget(self, task: str) -> None:
        self._failures.pop(task, None)

    def barred_hosts(self) -> frozenset[str]:
        """Those that get no work for now. One usable host is always left."""
        barred: frozenset[str] = frozenset()
        usable = self._usable_hosts() if self._failures else ()
        for failures in self._failures.values():
            if not (more := barred.union(f.host for f in failures)).issuperset(usable):
                barred = more
        return barred
