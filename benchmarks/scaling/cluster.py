"""The event model on which the baselines run, since they remove busy VMs and the loop will not.

It has the simulation's machines and bill. Where it differs, that favours the baseline: a free slot
takes a trial at once, on the fullest VM; a lost trial goes to the head of the queue at once; and a
launch finds a zone with stock at once.
"""

import heapq
import itertools
import math
import sys
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from random import Random

from benchmarks.scaling.workloads import BOOT_S, MAX_VMS, PATIENCE, SLOTS, Case, Outcome
from dispatcher.loop.vms.bill import MINIMUM_BILLED_S
from dispatcher.planning.backlog import Backlog
from dispatcher.planning.estimates import Estimates

Trial = tuple[int, int]  # a cell, and a repetition from 1


@dataclass(eq=False)
class Node:
    created_at: float
    ready: bool = False
    cordoned: bool = False
    gone: bool = False
    idle_since: float = math.inf
    running: dict[Trial, float] = field(default_factory=dict)  # since when

    @property
    def free(self) -> int:
        return SLOTS - len(self.running) if self.ready and not self.cordoned else 0


@dataclass(frozen=True)
class Sleep:
    seconds: float
    # The rule has no timer running, so its polls would be idle until the cluster changes.
    until_change: bool = False


Rule = Generator[Sleep, None, None]
Autoscaler = Callable[["Cluster"], Rule]


class Cluster:
    def __init__(self, case: Case, *, our_order: bool = False) -> None:
        workload = case.workload
        self.now = 0.0
        self.nodes: list[Node] = []  # oldest first
        self.waiting = workload.cells * workload.trials
        self.running = 0
        self.ended_s: list[float] = []  # the durations of the trials that have ended
        self._case = case
        self._lifetimes_s = case.lifetimes_s()
        self._events: list[tuple[float, int, Node, Callable[[], None]]] = []
        self._sequence = itertools.count()
        self._billed_s = 0.0
        self._fleet: list[tuple[float, int, int]] = []
        self._queue: deque[Trial] = deque()
        self._backlog: Backlog | None = None
        self._watched_at = -math.inf
        if our_order:
            groups = [(cell,) for cell in range(workload.cells)]
            known = Estimates(workload.cells, case.hint_s)
            self._backlog = Backlog(groups, workload.cells, workload.trials, case.seed, known)
        else:
            trials = list(itertools.product(range(workload.cells), range(1, workload.trials + 1)))
            Random(f"order {case.seed}").shuffle(trials)
            self._queue.extend(trials)

    def run(self, autoscaler: Autoscaler) -> Outcome:
        rule, poll_at, limit_s = autoscaler(self), 0.0, PATIENCE * self._case.least_finish_s
        while (self.waiting or self.running) and self.now < limit_s:
            if self._events and self._events[0][0] <= poll_at:
                self.now, _, node, event = heapq.heappop(self._events)
                if not node.gone:
                    event()
            else:
                self.now = poll_at
                sleep = next(rule)
                self._fill_all()
                polls = 1
                if sleep.until_change and self._events:
                    polls = max(1, math.ceil((self._events[0][0] - self.now) / sleep.seconds))
                poll_at += polls * sleep.seconds
        finish_s = None if self.waiting or self.running else self.now
        for node in list(self.nodes):
            self.remove(node)
        self._record()
        return Outcome(self._billed_s, finish_s, tuple(self._fleet))

    def add(self, count: int) -> int:
        """Create as many of these as the cap allows, and say how many that was."""
        count = max(0, min(count, MAX_VMS - len(self.nodes)))
        for _ in range(count):
            node = Node(self.now)
            self.nodes.append(node)
            self._after(BOOT_S, node, partial(self._boot, node))
            self._after(next(self._lifetimes_s), node, partial(self._preempt, node))
        return count

    def remove(self, node: Node) -> None:
        if node.gone:
            return
        node.gone = True
        self.nodes.remove(node)
        self._billed_s += max(MINIMUM_BILLED_S, self.now - node.created_at)
        self._queue.extendleft(node.running)
        self.waiting += len(node.running)
        self.running -= len(node.running)

    def resize(self, size: int) -> bool:
        """As a group or a replica set does: the newest go first, whatever they are running."""
        before = len(self.nodes)
        for node in self.nodes[size:]:
            self.remove(node)
        if size < before:
            # Their events would be skipped, but a rule that churns leaves millions of them.
            self._events = sorted(event for event in self._events if not event[2].gone)
        self.add(size - before)
        return len(self.nodes) != before

    def _after(self, seconds: float, node: Node, event: Callable[[], None]) -> None:
        if seconds < math.inf:
            heapq.heappush(self._events, (self.now + seconds, next(self._sequence), node, event))

    def _boot(self, node: Node) -> None:
        node.ready, node.idle_since = True, self.now
        self._fill(node)

    def _preempt(self, node: Node) -> None:
        self.remove(node)
        self._fill_all()

    def _fill_all(self) -> None:
        if self.waiting:
            for node in sorted((n for n in self.nodes if n.free), key=lambda n: n.free):
                self._fill(node)
        self._record()

    def _fill(self, node: Node) -> None:
        for _ in range(min(node.free, self.waiting)):
            cell, repetition = trial = self._next_trial()
            node.running[trial], node.idle_since = self.now, math.inf
            self.waiting, self.running = self.waiting - 1, self.running + 1
            seconds = self._case.durations_s[cell][repetition - 1]
            self._after(seconds, node, partial(self._end, node, trial))
        self._record()

    def _next_trial(self) -> Trial:
        if self._queue or self._backlog is None:
            return self._queue.popleft()
        if self.now >= self._watched_at + 1:
            self._watched_at = self.now
            self._backlog.watch(
                (cell, self.now - since)
                for n in self.nodes
                for (cell, _), since in n.running.items()
            )
        (trial,) = self._backlog.pop(most_slots=sys.maxsize)
        return trial

    def _end(self, node: Node, trial: Trial) -> None:
        self.ended_s.append(self.now - node.running.pop(trial))
        self.running -= 1
        if not node.running:
            node.idle_since = self.now
        if self._backlog is not None:
            self._backlog.learn(trial[0], self.ended_s[-1])
        self._fill(node)

    def _record(self) -> None:
        if self._fleet and self._fleet[-1][0] == self.now:
            self._fleet.pop()
        if not self._fleet or self._fleet[-1][1:] != (len(self.nodes), self.running):
            self._fleet.append((self.now, len(self.nodes), self.running))
