"""Follows a slot's commands while they run, and freezes, thaws or ends them as the worker must.

Pausing, waiting for children and moving to other CPUs are one mechanism: freeze the tree, hand back
its cores, and take cores again before it thaws. What `setup` left running goes along with the tree.
"""

import contextlib
import os
import select
import signal
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from measurer.attempts.attempt import Attempt
from measurer.attempts.monitor import StateMonitor
from measurer.errors import Unfit
from measurer.files.turns import Turn
from measurer.processes.core_pool import Lease
from measurer.processes.keepers import KeeperDied, KeeperHandle, Keepers
from measurer.processes.leftovers import Leftovers
from measurer.processes.readings import NEGLIGIBLE_HOLD, Limits, Reading
from measurer.processes.wakeup import Wakeup

# A shutdown may reach a command a moment before it reaches the worker.
_SHUTDOWN_LAG_S = 0.3
_SHUTDOWN_STATUSES = {-signal.SIGTERM, -signal.SIGKILL, 128 + signal.SIGTERM, 128 + signal.SIGKILL}
_TURN_POLL_S = 0.01
_KEEPER_KILLED = "the process that watched it was killed"


class PeriodicWork(Protocol):
    """Work that is done while a command runs. Its times are on the attempt's clock."""

    def due_s(self) -> float: ...

    def look(self) -> None: ...

    def before_leaving(self) -> None: ...


class Interrupted(Exception):
    """An attempt was cut short by something other than its own command. Takes a `Loss`'s fields."""


class _Finished(Exception):
    """The keeper's answer was that the tree is gone."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading


class CommandSupervisor:
    def __init__(
        self, monitor: StateMonitor, keepers: Keepers, environment: Mapping[str, str], turn: Turn
    ) -> None:
        self.wakeup = Wakeup()
        self.lease: Lease | None = None
        self.held_s = 0.0  # how long, in all, it has been without its cores
        self.last_reading: Reading | None = None  # of a tree that was interrupted
        self._monitor, self._state = monitor, monitor.state
        self._keepers = keepers
        self._turn = turn
        self._environment = environment
        self._keeper: KeeperHandle | None = None
        self._leftovers: Leftovers | None = None
        self._poller = select.poll()
        self._poller.register(self.wakeup.read_end, select.POLLIN)
        self._offset_s = 0.0
        self._is_timed = False  # the running command's time will be compared

    def run(
        self,
        attempt: Attempt,
        script: bytes,
        limits: Limits,
        periodic: PeriodicWork,
        offset_s: float,
        success_codes: Collection[int] = (0,),
    ) -> tuple[Reading, float]:
        """Run a command until its tree is gone; return its reading and how long it was paused.

        The attempt's clock starts at `offset_s`. Raises `Interrupted` if the reading means nothing.
        """
        try:
            keeper = self._keeper or self._start_keeper()
            self._await_cores(attempt)
            held_before_s, self._offset_s = self.held_s, offset_s
            self._is_timed = limits.is_trial and attempt.recipe.compares_time
            keeper.run(script, attempt.cpus, limits)
            attempt.set_time(offset_s, running_since=time.monotonic())
            try:
                reading = self._follow(attempt, keeper, periodic)
            except _Finished as finished:
                reading = finished.reading
            except (Interrupted, OSError, RecursionError, Unfit):
                keeper.end()
                self.last_reading = keeper.receive()
                if self.last_reading.left_running:
                    self._keep_leftovers(attempt, keeper)
                raise
            if reading.left_running:
                self._keep_leftovers(attempt, keeper)
        except KeeperDied:
            self._dismiss_keeper()
            self._raise_if_shutting_down(attempt)
            raise Interrupted("crashed", _KEEPER_KILLED) from None
        finally:
            if not self._leftovers:
                self._monitor.comply(attempt, None)
        attempt.set_time(offset_s + reading.wall_s, running_since=None)
        self._raise_if_cut_off(attempt, reading, success_codes)
        return reading, self.held_s - held_before_s

    def read(self, *, with_logs: bool = False) -> Reading:
        """Return the running command's usage so far, or its logs."""
        assert self._keeper
        return _unless_finished(self._keeper.read(with_logs=with_logs))

    def freeze(self, attempt: Attempt) -> Reading:
        assert self._keeper
        reading = _unless_finished(self._keeper.freeze())
        attempt.set_time(self._offset_s + reading.wall_s, running_since=None)
        if self._leftovers:
            self._leftovers.freeze()
        return reading

    def thaw(self, attempt: Attempt) -> None:
        assert self._keeper
        self._thaw_leftovers(attempt)
        self._keeper.thaw()
        now = time.monotonic()
        attempt.set_time(attempt.time_s(now), running_since=now)

    def leftovers_cpu_s(self) -> float | None:
        """Return the CPU time of what `setup` left running, or None if it left nothing."""
        with self._between_commands():
            return self._leftovers.cpu_s() if self._leftovers else None

    def freeze_leftovers(self) -> None:
        """Freeze what `setup` left running until the next command starts."""
        if self._leftovers:
            with self._between_commands():
                self._leftovers.freeze()

    def end_leftovers(self, attempt: Attempt) -> Reading | None:
        if not (leftovers := self._leftovers):
            return None
        self._leftovers = None
        with self._between_commands():
            try:
                return leftovers.end()
            finally:
                self._keepers.dismiss(leftovers.keeper)
                self._monitor.comply(attempt, None)

    def hold(self, lease: Lease) -> None:
        """Pin the calling thread to these cores, so that it disturbs no other slot's trial."""
        self.lease = lease
        if lease.cpus:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, lease.cpus)

    def release_cores(self) -> None:
        if self.lease:
            self._monitor.cores.release(self.lease)
            self.lease = None

    def raise_if_interrupted(self, attempt: Attempt) -> None:
        if loss := self._state.loss_of(attempt):
            raise Interrupted(*loss)

    def rest(self, attempt: Attempt) -> None:
        """Wait a moment for the turn at a build's path. None of the attempt's processes runs."""
        with self._monitor.lock:
            self.raise_if_interrupted(attempt)
            self._monitor.comply(attempt, self._state.generation)
        time.sleep(_TURN_POLL_S)

    def close(self) -> None:
        self.release_cores()
        self._dismiss_keeper()
        self.wakeup.close()

    def _follow(self, attempt: Attempt, keeper: KeeperHandle, periodic: PeriodicWork) -> Reading:
        while True:
            wait_s = periodic.due_s() - attempt.time_s(time.monotonic())
            ready = dict(self._poller.poll(max(wait_s, 0) * 1000))
            if keeper.line in ready:
                return keeper.receive()
            if not ready:
                periodic.look()
                continue
            self.wakeup.clear()
            try:
                self._obey(attempt, keeper)
            except Interrupted:
                if not attempt.revoked:
                    periodic.before_leaving()
                raise

    def _obey(self, attempt: Attempt, keeper: KeeperHandle) -> None:
        while True:
            with self._monitor.lock:
                self.raise_if_interrupted(attempt)
                if self._may_run(attempt):
                    self._monitor.comply(attempt, self._state.generation)
                    return
                awaits_children = attempt.waiting
            time_s, held_before_s = self._offset_s + self.freeze(attempt).wall_s, self.held_s
            self._stand_by(attempt, keeper)
            # The program's own clocks ran on, so its time would come out too short.
            is_long = self.held_s - held_before_s > NEGLIGIBLE_HOLD * time_s
            if is_long and self._is_timed and not awaits_children:
                raise Interrupted("stopped", "a pause or a move to other CPUs spoiled its time")
            if attempt.cpus:
                _unless_finished(keeper.pin(attempt.cpus))
            self.thaw(attempt)
            self.read()  # answered only once the thaw is done

    def _await_cores(self, attempt: Attempt) -> None:
        while True:
            with self._monitor.lock:
                self.raise_if_interrupted(attempt)
                if self.lease and self._may_run(attempt):
                    attempt.run_on(self.lease.cpus)
                    self._monitor.comply(attempt, self._state.generation)
                    break
            if self._leftovers:
                self._leftovers.freeze()
            self._stand_by(attempt, None)
        if self._leftovers:
            self._thaw_leftovers(attempt)

    def _stand_by(self, attempt: Attempt, frozen: KeeperHandle | None) -> None:
        """Do without cores and the build's path until the attempt may run again, and has both."""
        monitor = self._monitor
        while True:
            self._turn.give_up()
            began = time.monotonic()
            try:
                with monitor.cores.going_first(lambda: self._state.may_run(attempt)):
                    self.release_cores()
                    while (lease := self._ask_for_cores(attempt, frozen)) is None:
                        pass
                self.hold(lease)
                attempt.run_on(lease.cpus)
                self._turn.take_again(lambda: self.rest(attempt))
            finally:
                self.held_s += time.monotonic() - began
            with monitor.lock:
                if self._may_run(attempt):
                    return

    def _ask_for_cores(self, attempt: Attempt, frozen: KeeperHandle | None) -> Lease | None:
        """Wait for cores. Return None if the orders change first."""
        monitor, state = self._monitor, self._state

        def outdated() -> bool:
            return state.generation != generation or attempt.revoked

        with monitor.lock:
            generation, cpus = state.generation, monitor.cores.cpus
            self.raise_if_interrupted(attempt)
            # With cores at hand, a resume counts as obeyed only after the thaw.
            if state.may_run(attempt) and (lease := monitor.cores.take_if_free(attempt.cores)):
                return lease
        if frozen and cpus:
            _unless_finished(frozen.pin(cpus))
        if self._leftovers:
            self._leftovers.pin(cpus)
        with monitor.lock:
            monitor.comply(attempt, generation)
            monitor.wait_for(lambda: outdated() or state.may_run(attempt))
            return monitor.cores.acquire(
                lambda: outdated() or not state.may_run(attempt), attempt.cores, resuming=True
            )

    def _may_run(self, attempt: Attempt) -> bool:
        cores = self._monitor.cores
        return self.lease is not None and cores.permits(self.lease) and self._state.may_run(attempt)

    def _keep_leftovers(self, attempt: Attempt, keeper: KeeperHandle) -> None:
        keeper.keep()
        self._poller.unregister(keeper.line)
        self._keeper, self._leftovers = None, Leftovers(keeper, attempt.cpus)

    def _thaw_leftovers(self, attempt: Attempt) -> None:
        if self._leftovers:
            self._leftovers.pin(attempt.cpus)
            self._leftovers.thaw()

    @contextlib.contextmanager
    def _between_commands(self) -> Iterator[None]:
        try:
            yield
        except KeeperDied:
            self._monitor.wait_for(lambda: self._state.leaving, _SHUTDOWN_LAG_S)
            raise Interrupted(*(self._state.leaving or ("crashed", _KEEPER_KILLED))) from None

    def _raise_if_cut_off(
        self, attempt: Attempt, reading: Reading, success_codes: Collection[int]
    ) -> None:
        """A command that a shutdown may have ended has neither failed nor succeeded."""
        try:
            has_failed = reading.status not in success_codes
            # The shutdown may have reached a server first, and so failed its client at once.
            if _looks_cut_off(attempt, reading, has_failed) or (has_failed and self._leftovers):
                self._raise_if_shutting_down(attempt)
            self.raise_if_interrupted(attempt)
            if reading.cut == "shutdown":
                raise Interrupted("crashed", "the process that watched it was terminated")
            if reading.cut == "stalled":
                raise Interrupted("preempted", "its processes were suspended from outside")
        except Interrupted:
            self.last_reading = reading
            raise

    def _raise_if_shutting_down(self, attempt: Attempt) -> None:
        self._monitor.wait_for(lambda: self._state.leaving, _SHUTDOWN_LAG_S)
        self.raise_if_interrupted(attempt)

    def _start_keeper(self) -> KeeperHandle:
        keeper = self._keeper = self._keepers.start(self._environment)
        self._poller.register(keeper.line, select.POLLIN)
        return keeper

    def _dismiss_keeper(self) -> None:
        if keeper := self._keeper:
            self._keeper = None
            self._poller.unregister(keeper.line)
            self._keepers.dismiss(keeper)


def _looks_cut_off(attempt: Attempt, reading: Reading, has_failed: bool) -> bool:
    if reading.cut is not None:
        return reading.cut == "shutdown"
    # A long command may catch the signal, and exit with any code.
    unexpected = has_failed or attempt.recipe.max_total_time_s is not None
    return reading.status in _SHUTDOWN_STATUSES or (unexpected and reading.wall_s > 1.0)


def _unless_finished(reading: Reading) -> Reading:
    if reading.finished:
        raise _Finished(reading)
    return reading
