"""The keeper process. It runs one tree at a time, and kills it if the worker dies."""

import contextlib
import os
import resource
import select
import signal
import sys
from collections.abc import Collection, Sequence
from time import monotonic
from typing import Any

import psutil

from measurer.processes import cpu_wait, freezing, linux, procfs, signalling, usage, wire
from measurer.processes.census import Census
from measurer.processes.launchers import Launchers
from measurer.processes.logs import Log
from measurer.processes.memory import MemoryPeak
from measurer.processes.readings import NEGLIGIBLE_HOLD, Cut, Limits, Reading
from measurer.processes.stalls import Stalls
from measurer.shared.lifeline import Lifeline
from measurer.shared.user_locale import restore_users_locale

GRACE_S = 3.0

# The time between two surveys of the tree doubles from the first of these to the second.
_FIRST_SURVEY_S = 0.05
_SURVEY_PERIOD_S = 1.0
_BRIEF_S = 0.005
_LEAST_CPU_CHECK_S = 0.02
_KILL_PERIOD_S = 0.01
_MOST_LIFELINES = 64
_PEEK = os.WEXITED | os.WNOHANG | os.WNOWAIT
_SIGNALS = (signal.SIGCHLD, signal.SIGTERM, signal.SIGCONT)


class _Run:
    """One command's tree. Its times are on a clock that stops while the tree is frozen."""

    status: int | None = None
    cut: Cut | None = None
    wall_s: float | None = None
    cpu_s = 0.0
    max_rss_bytes = 0
    kill_at_s: float | None = None
    survey_at_s = _FIRST_SURVEY_S
    cpu_check_at_s = _LEAST_CPU_CHECK_S
    advanced_at_s = 0.0
    was_continued = False  # the keeper got SIGCONT, so something had stopped it
    is_partial = False
    stopped: Collection[int] = ()
    frozen_at_s: float | None = None
    killed_processes = 0
    is_kept = False  # its command has succeeded, and what that left runs until `end`

    def __init__(self, root: int, limits: Limits, wait: cpu_wait.CpuWait) -> None:
        self.root = root
        self.wait = wait
        self.time_s, memory_bytes, self.stdout_bytes, self.may_leave, *_ = limits
        self.most_cpu_s = limits.cpu_s
        self.needs_clock = limits.is_trial or self.time_s is not None
        self.memory = MemoryPeak(memory_bytes) if limits.weighs or memory_bytes else None
        self.origin = monotonic()

    def clock_s(self) -> float:
        return monotonic() - self.origin if self.frozen_at_s is None else self.frozen_at_s

    def take_time(self) -> None:
        self.wall_s = self.clock_s()
        self.wait.stop()
        if self.wall_s > _BRIEF_S and procfs.ignores_children(self.root):
            self.is_partial = True

    def peak_bytes(self, max_rss_bytes: int) -> int | None:
        """The largest process's own peak is exact, and also shows what fell between two looks."""
        return max(self.memory.bytes, max_rss_bytes) if self.memory else None


class Keeper:
    def __init__(self, line: int) -> None:
        self._line = line
        self._stdout, self._stderr = Log(), Log()
        self._launchers = Launchers(self._stdout.sink, self._stderr.sink)
        self._lifeline = Lifeline()
        self._census = Census()
        self._stalls = Stalls()
        self._other_lifelines: dict[int, Lifeline] = {}
        self._cpus: Sequence[int] | None = None
        self._run: _Run | None = None
        self._left: _Run | None = None  # until the worker says `keep`
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, no child could be waited for
        self._signals = linux.signals_as_file(_SIGNALS)
        self._logs = {log.source: log for log in (self._stdout, self._stderr)}
        self._output = select.poll()
        for source in self._logs:
            self._output.register(source, select.POLLIN)
        try:
            self._children: int | None = os.open("/proc/thread-self/children", os.O_RDONLY)
        except FileNotFoundError:
            self._children = None

    def serve(self) -> None:
        """Returns when the worker is gone."""
        poller = select.poll()
        for fd in (self._signals, *self._logs, self._line):
            poller.register(fd, select.POLLIN)
        wait_s = None
        with contextlib.suppress(EOFError, ConnectionError):
            self._send(Reading(True, None, None, 0.0, 0.0, 0, b"", b""))
            while True:
                for fd, _ in poller.poll(None if wait_s is None else max(wait_s, 0) * 1000):
                    if fd == self._signals:
                        self._hear_signals()
                    elif fd == self._line:
                        self._obey(*wire.receive(self._line))
                    else:
                        self._logs[fd].read()
                wait_s = self._advance(self._run) if self._run else None

    def _obey(self, verb: str, arguments: Sequence[Any]) -> None:
        run = self._run
        if verb == "run":
            script, cpus, limits = arguments
            self._start(script, cpus, Limits(*limits))
        elif verb == "keep":
            self._run, self._left = self._left, None
        elif run is None:
            return
        elif verb == "freeze":
            self._freeze(run)
            self._report(run, with_logs=False)
        elif verb == "pin":
            self._pin(*arguments)
            self._report(run, with_logs=False)
        elif verb == "read":
            self._report(run, *arguments)
        elif verb == "thaw":
            self._thaw(run)
        elif verb == "end":
            self._end(run, "asked")

    def _start(self, script: bytes, cpus: Sequence[int] | None, limits: Limits) -> None:
        if cpus is not None and cpus != self._cpus:
            self._pin(cpus)
        self._stdout.reset(limits.stdout_bytes or 0, salt=limits.stdout_salt)
        self._stderr.reset()
        root, pipe = self._launchers.take()
        self._lifeline.tie(root)
        self._run = _Run(root, limits, cpu_wait.CpuWait(root, cpus))
        os.write(pipe, script)
        os.close(pipe)

    def _hear_signals(self) -> None:
        run = self._run
        heard = linux.read_signals(self._signals, len(_SIGNALS))
        if run and signal.SIGCONT in heard:
            run.was_continued = True
        if run and signal.SIGTERM in heard:
            run.cut = "shutdown"
            self._end(run, "shutdown")
        self._reap()

    def _reap(self) -> None:
        run = self._run
        # The root's counters go with it, so it is looked at before it is reaped.
        if run and run.wall_s is None and os.waitid(os.P_PID, run.root, _PEEK):
            run.take_time()
        while True:
            try:
                pid, status, used = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self._launchers.idle:
                self._launchers.forget(pid)
            elif run:
                if pid == run.root:
                    if run.wall_s is None:
                        run.wall_s = run.clock_s()
                    run.status = os.waitstatus_to_exitcode(status)
                run.cpu_s += used.ru_utime + used.ru_stime
                run.max_rss_bytes = max(run.max_rss_bytes, used.ru_maxrss * 1024)

    def _advance(self, run: _Run) -> float | None:
        """Do what is due, and return how long nothing more will be."""
        if run.needs_clock and not run.is_kept and self._has_stalled(run):
            self._end(run, "stalled")
            run.cut = "stalled"  # even if the command has ended, since its time is wrong
        is_ending = run.status is not None and (not run.is_kept or run.kill_at_s is not None)
        if is_ending and not self._roots():
            self._finish(run)
            return None
        if run.frozen_at_s is not None:
            return None
        if run.kill_at_s is None and not run.is_kept:
            if run.status == 0 and run.may_leave:
                self._leave_running(run)
                return None
            if run.status is not None:
                self._end(run, None)
            elif cut := self._limit_reached(run):
                self._end(run, cut)
        now_s = run.clock_s()
        if run.kill_at_s is not None:
            if now_s >= run.kill_at_s:
                signalling.send(self._tree(), signal.SIGKILL)
            return max(run.kill_at_s - now_s, _KILL_PERIOD_S)
        if now_s >= run.survey_at_s:
            self._survey(run, now_s)
        due_s = run.survey_at_s
        if run.time_s is not None:
            due_s = min(due_s, run.time_s)
        if run.most_cpu_s is not None:
            due_s = min(due_s, run.cpu_check_at_s)
        if run.memory:
            due_s = min(due_s, run.memory.due_s)
        return due_s - now_s

    def _has_stalled(self, run: _Run) -> bool:
        now_s = run.clock_s() if run.wall_s is None else run.wall_s
        gap_s, run.advanced_at_s = now_s - run.advanced_at_s, now_s
        was_continued, run.was_continued = run.was_continued, False
        return (self._stalls.is_stall(gap_s) or was_continued) and gap_s > NEGLIGIBLE_HOLD * now_s

    def _survey(self, run: _Run, now_s: float) -> None:
        tree = self._glance()
        self._tie_groups({self._group_of(pid, run) for pid in tree} - {run.root})
        if not run.is_kept:
            run.wait.look(tree, now_s)
            run.is_partial = run.is_partial or any(map(procfs.ignores_children, tree))
        run.survey_at_s = now_s + min(max(now_s, _FIRST_SURVEY_S), _SURVEY_PERIOD_S)

    def _limit_reached(self, run: _Run) -> Cut | None:
        time_s, memory, stdout_bytes = run.time_s, run.memory, run.stdout_bytes
        now_s = run.clock_s()
        if time_s is not None and now_s >= time_s:
            return "time"
        if stdout_bytes is not None and self._stdout.size > stdout_bytes:
            return "output"
        if memory and now_s >= memory.due_s and memory.look(self._glance, now_s):
            return "memory"
        return "cpu" if self._is_out_of_cpu_time(run, now_s) else None

    def _is_out_of_cpu_time(self, run: _Run, now_s: float) -> bool:
        """RLIMIT_CPU would count each process by itself."""
        if run.most_cpu_s is None or now_s < run.cpu_check_at_s:
            return False
        # Parents come first, so a child that is waited for meanwhile is not counted twice.
        left_s = run.most_cpu_s - run.cpu_s - usage.cpu_seconds(self._tree())
        soonest_s = left_s / (len(self._cpus or ()) or os.cpu_count() or 1)
        run.cpu_check_at_s = now_s + max(soonest_s, _LEAST_CPU_CHECK_S)
        return left_s <= 0

    def _end(self, run: _Run, cut: Cut | None) -> None:
        if run.kill_at_s is None:
            if run.wall_s is None:
                run.cut = cut
                run.take_time()
            # Frozen first, or a process that forks meanwhile would miss its notice.
            self._freeze(run)
            if run.cut is None:
                living = (procfs.states(pid) - procfs.DEAD for pid in self._tree())
                run.killed_processes = sum(map(bool, living))
            # A tree over its memory gets no time to take more.
            signalling.send(self._tree(), signal.SIGKILL if cut == "memory" else signal.SIGTERM)
            run.stopped = self._tree()
            run.kill_at_s = run.clock_s() + GRACE_S
        self._thaw(run)

    def _freeze(self, run: _Run) -> None:
        if run.frozen_at_s is None:
            run.frozen_at_s = run.clock_s()
            run.stopped = freezing.freeze(self._tree)
            run.wait.note_freeze()

    def _thaw(self, run: _Run) -> None:
        if run.frozen_at_s is not None:
            run.origin = monotonic() - run.frozen_at_s
            run.frozen_at_s = None
            freezing.thaw(self._tree, run.stopped)

    def _pin(self, cpus: Sequence[int]) -> None:
        self._cpus = cpus
        self._launchers.pin(cpus)
        signalling.pin(self._tree(), cpus)

    def _leave_running(self, run: _Run) -> None:
        run.is_kept, run.time_s, run.survey_at_s = True, None, 0.0
        self._run, self._left = None, run
        self._report(run, with_logs=False, left_running=True)

    def _finish(self, run: _Run) -> None:
        while waiting := self._output.poll(0):
            for source, _ in waiting:
                self._logs[source].read()
        if self._other_lifelines:
            self._tie_groups(set())
        self._run = None
        assert run.wall_s is not None
        wait_s = None if run.is_partial else run.wait.seconds(run.wall_s, run.cpu_s)
        killed = None if run.cut else run.killed_processes
        if run.stdout_bytes is not None and self._stdout.size > run.stdout_bytes:
            run.cut = run.cut or "output"  # it ended before that was noticed
        totals = (run.wall_s, run.cpu_s, run.max_rss_bytes)
        logs = (self._stdout.text(), self._stderr.text())
        reading = Reading(
            True,
            run.status,
            run.cut,
            *totals,
            *logs,
            cpu_wait_s=wait_s,
            killed_processes=killed,
            whole_stdout=self._stdout.whole(),
            stdout_digest=self._stdout.digest(),
            peak_memory_bytes=run.peak_bytes(run.max_rss_bytes),
            is_partial=run.is_partial,
        )
        self._send(reading)

    def _report(self, run: _Run, with_logs: bool, *, left_running: bool = False) -> None:
        """Send a `Reading` of a tree that still lives."""
        # Logs are asked for while it runs, and listing a tree means a look at each thread.
        tree = [] if with_logs else self._tree()
        totals = (
            run.clock_s() if run.wall_s is None else run.wall_s,
            run.cpu_s + usage.cpu_seconds(tree),
            max([run.max_rss_bytes, *map(procfs.peak_resident_bytes, tree)]),
        )
        logs = (self._stdout.text(), self._stderr.text()) if with_logs else (b"", b"")
        reading = Reading(
            left_running,
            run.status,
            run.cut,
            *totals,
            *logs,
            left_running=left_running,
            peak_memory_bytes=run.peak_bytes(totals[2]),
            is_partial=run.is_partial,
        )
        self._send(reading)

    def _send(self, reading: Reading) -> None:
        wire.send(self._line, tuple(reading))

    def _tie_groups(self, groups: set[int]) -> None:
        """Cover the processes that left the command's group, in case the worker dies with us."""
        for group in self._other_lifelines.keys() - groups:
            self._other_lifelines.pop(group).discard()
        for group in groups - self._other_lifelines.keys() - {os.getpgrp()}:
            if len(self._other_lifelines) < _MOST_LIFELINES:
                lifeline = self._other_lifelines[group] = Lifeline()
                with contextlib.suppress(ProcessLookupError):
                    lifeline.tie(group)

    @staticmethod
    def _group_of(pid: int, run: _Run) -> int:
        try:
            return os.getpgid(pid)
        except ProcessLookupError:
            return run.root

    def _roots(self) -> list[int]:
        idle = self._launchers.idle
        # This runs after every command, so the usual answer comes from a file that is kept open.
        if self._children is not None and os.pread(self._children, 4096, 0).count(b" ") == len(
            idle
        ):
            return []
        return [pid for pid in procfs.children(os.getpid()) if pid not in idle]

    def _tree(self) -> list[int]:
        return procfs.with_descendants(self._roots())

    def _glance(self) -> list[int]:
        """List the tree cheaply, for periodic checks that take time on the trial's core."""
        return self._census.with_descendants(self._roots())


def main() -> None:
    """Takes its line, the worker's folder, a limit on open files, and perhaps a user and groups."""
    line, folder, (open_files, *ids) = int(sys.argv[1]), sys.argv[2], map(int, sys.argv[3:])
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, most))
    os.set_inheritable(line, False)
    restore_users_locale()
    if ids:
        os.setgroups(ids[1:])
        os.setgid(ids[1])
        os.setuid(ids[0])
        linux.reclaim_proc_folder()
    linux.adopt_orphans()
    try:
        Keeper(line).serve()
    finally:
        signalling.kill_and_reap(lambda: [child.pid for child in psutil.Process().children()])
    # The worker died without clearing up.
    os.execvp("rm", ["rm", "-rf", "--", folder])
