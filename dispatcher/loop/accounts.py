"""Which events count, and what they mean for the ledger. This is where a trial counts once.

A task has at most one running attempt. A start is accepted only for a task that waits, with a
number above all its earlier ones, and any other event only from that running attempt.
"""

import itertools
import math

from dispatcher.config import Experiment
from dispatcher.loop.catalog import Catalog
from dispatcher.loop.work import Work
from dispatcher.store.ledger import records
from dispatcher.store.ledger.records import Began, Result
from dispatcher.store.ledger.rows import with_snapshots
from dispatcher.store.ledger.state import History
from dispatcher.store.ledger.writer import Ledger
from measurer.shared import messages
from measurer.shared.messages import Event, LossCause
from measurer.shared.results import MEASURE_FAILED, Host, Outcome, Row
from measurer.shared.tasks import attempt_folder

MAX_CRASHES = 5
FALLBACK_AFTER_LOSSES = 2
MAX_CHILDREN_IN_ALL = 1_000_000


class Accounts:
    def __init__(
        self, experiment: Experiment, ledger: Ledger, catalog: Catalog, work: Work, emulated: bool
    ) -> None:
        self._experiment = experiment
        self._ledger = ledger
        self._state = ledger.state
        self._catalog = catalog
        self._work = work
        self._emulated = emulated
        self._measurement_of: dict[str, str] = {}
        self._blocked_builds: set[str] = set()
        self._root_trials = len(catalog.cells) * catalog.trials
        self._may_fall_back = experiment.falls_back

    @property
    def total_trials(self) -> int:
        return self._root_trials + len(self._state.children)

    def resume(self) -> None:
        """Offer all that the ledger leaves open."""
        state, work = self._state, self._work
        for task in itertools.chain(state.done, state.failed, state.running):
            work.remove(task)
        for trial in [task for task, history in state.histories.items() if history.snapshots]:
            self._measure_next(trial)
        for child in state.children.values():
            self._catalog.builds_for(child.params)
        self._note_new_builds(list(self._catalog.builds))
        for task in [*state.histories, *state.children]:
            history = state.histories.get(task)
            if task in state.running or state.has_ended(task) or (history and history.draft):
                work.remove(task)
            elif task in state.children or self._catalog.locate(task):
                work.offer(task)

    def start(self, event: messages.Started, worker: str, host: Host) -> bool:
        history = self._state.histories.get(event.task) or History()
        # A job may come from a dispatcher that knew of checkpoints and builds it never stored.
        if event.number <= history.attempts or event.restore != history.checkpoint:
            return False
        if not self._work.remove(event.task):
            return False
        if self._work.awaits_build(event.task):
            self._work.offer(event.task)
            return False
        self._ledger.add(
            Began(
                task=event.task,
                attempt=event.attempt,
                number=event.number,
                at=event.at,
                worker=worker,
                host=host,
                restore=event.restore,
            )
        )
        self._measure_next(event.task)
        return True

    def accept(self, event: Event) -> None:
        began = self._state.running.get(event.task)
        if began is None or began.attempt != event.attempt:
            return
        match event:
            case messages.Ended():
                self._end(began, event.outcome)
            case messages.Abandoned():
                self.lose(began, event.cause, event.detail)
            # What an earlier dispatcher stored, and did not live to acknowledge, comes again.
            case messages.Captured() if event.index == len(
                self._state.histories[event.task].snapshots
            ):
                self._store_snapshot(event)
            case messages.Checkpointed():
                stored = records.CheckpointStored(task=event.task, checkpoint=event.checkpoint)
                self._ledger.add(stored)
            case messages.Spawned():
                self._add_child(event)

    def lose_all_on(self, instance: str, cause: LossCause, detail: str) -> None:
        for began in list(self._state.running_on.get(instance, {}).values()):
            self.lose(began, cause, detail)

    def lose(self, began: Began, cause: LossCause, detail: str) -> None:
        task = began.task
        if self._state.running.get(task) is not began:
            return  # a measurement, dropped a moment ago with the trial that it belonged to
        self._ledger.add(records.Lost(task=task, attempt=began.attempt, cause=cause, detail=detail))
        history = self._state.histories[task]
        losses = history.preemptions + history.crashes
        if losses >= self._experiment.max_lost_attempts or history.crashes >= MAX_CRASHES:
            reason = f"lost {losses} times, which is the limit; last: {detail or cause}"
            if task in self._work.measuring:
                reason = f"{MEASURE_FAILED}: {reason}"
            self._conclude(task, began, Outcome(failure=reason, stdout=None, stderr=None))
            return
        self._measure_next(task)
        self._work.offer(task)
        if history.preemptions >= FALLBACK_AFTER_LOSSES:
            self.fall_back(task)

    def fall_back(self, task: str) -> bool:
        """Move a waiting task to standard VMs, if `on_demand_fallback` has room for it."""
        allowed = math.ceil(round(self._experiment.on_demand_fallback * self._root_trials, 6))
        moved = self._state.on_fallback
        # A child stays with its parent, which could otherwise hold the only VM for ever.
        if not self._may_fall_back or len(moved) >= allowed or task in self._state.children:
            return False
        if task not in moved:
            self._ledger.add(records.MovedToFallback(task=task))
            self._work.follow_fallback()
        return True

    def fail_if_unbuilt(self, task: str) -> bool:
        """End a task whose build failed, with that build's log."""
        broken = next((b for b in self._work.builds_of(task) if b.outcome.failure), None)
        if broken is None:
            return False
        log = broken.outcome
        reason = f"{log.failure}"
        if not reason.startswith("build "):
            build = self._catalog.builds[broken.task]
            axes = "".join(f" {axis}={value}" for axis, value in build.params.items())
            reason = f"build {build.step + 1}{axes} failed: {reason}"
        self._work.remove(task)
        outcome = Outcome(failure=reason, stdout=log.stdout, stderr=log.stderr)
        self._conclude(task, None, outcome, broken.folder)
        return True

    def _end(self, began: Began, outcome: Outcome) -> None:
        task = began.task
        seconds = outcome.slot_s if outcome.slot_s is not None else outcome.wall_s
        if seconds is not None:
            self._work.learn(task, seconds + (began.restore.time_s if began.restore else 0.0))
        if outcome.failure and self._state.histories[task].failures < self._experiment.retries:
            self._ledger.add(records.Failed(task=task, attempt=began.attempt, outcome=outcome))
            self._measure_next(task)
            self._work.offer(task)
        else:
            self._conclude(task, began, outcome)

    def _conclude(
        self, task: str, began: Began | None, outcome: Outcome, folder: str | None = None
    ) -> None:
        folder = attempt_folder(task, began.attempt) if began else folder
        if task in self._catalog.builds:
            self._ledger.add(records.Built(task=task, outcome=outcome, folder=folder))
            self._work.unbuilt.discard(task)
            self._release_builds()
        elif trial := self._work.measuring.get(task):
            self._ledger.add(
                records.SnapshotMeasured(task=task, trial=trial, outcome=outcome, folder=folder)
            )
            self._measure_next(trial)
        else:
            history = self._state.histories.get(task) or History()
            result = self._result(task, history, began, outcome, folder)
            if history.unmeasured and not outcome.failure:
                self._ledger.add(records.Ran(draft=result))
            else:
                self._finish(history, result)

    def _result(
        self, trial: str, history: History, began: Began | None, end: Outcome, folder: str | None
    ) -> Result:
        params, repetition = self._work.identity(trial)
        child = self._state.children.get(trial)
        host = began.host if began else None
        row = Row(
            trial=trial,
            params=params,
            repetition=repetition,
            state="failed" if end.failure else "done",
            reason=end.failure,
            exit_code=end.exit_code,
            attempts=history.attempts,
            lost_attempts=history.lost,
            wall_s=end.wall_s,
            paused_s=end.paused_s,
            cpu_s=end.cpu_s,
            max_rss_bytes=end.max_rss_bytes,
            cpus=end.cpus,
            host=host.name if host else None,
            zone=host.zone if host else None,
            machine_type=host.machine_type if host else None,
            cpu_model=host.cpu_model if host else None,
            parent=child.parent if child else None,
            metrics={**end.metrics, **end.measured},
            seed=self._catalog.seed(repetition),
            started_at=began.at if began else None,
            restored=bool(began and began.restore),
            emulated=self._emulated,
            folder=folder,
        )
        return Result(
            row=row,
            stdout=end.stdout,
            stderr=end.stderr,
            slot_s=end.slot_s,
            own_metrics=end.metrics,
            builds=self._work.archives_of(trial),
            snapshot_archives=tuple(snapshot.archive for snapshot in history.snapshots),
        )

    def _finish(self, history: History, result: Result) -> None:
        if history.snapshots:
            result = with_snapshots(result, [snapshot.as_row() for snapshot in history.snapshots])
        self._ledger.add(result)
        self._measure_next(result.row.trial)

    def _store_snapshot(self, event: messages.Captured) -> None:
        self._ledger.add(
            records.SnapshotStored(
                task=event.task, attempt=event.attempt, time_s=event.time_s, archive=event.archive
            )
        )
        if self._experiment.measure is None:
            name = self._state.histories[event.task].snapshots[-1].measure_task
            self._ledger.add(
                records.SnapshotMeasured(task=name, trial=event.task, outcome=Outcome())
            )
        self._measure_next(event.task)

    def _measure_next(self, trial: str) -> None:
        """Keep exactly the trial's first unmeasured snapshot on offer, as STATE needs order."""
        history = self._state.histories.get(trial)
        snapshot = history.unmeasured if history else None
        due = snapshot.measure_task if snapshot else None
        if (before := self._measurement_of.get(trial)) != due:
            if before:
                self._work.remove(before)
                del self._work.measuring[before], self._measurement_of[trial]
            if due:
                self._work.measuring[due], self._measurement_of[trial] = trial, due
                if due not in self._state.running:
                    self._work.offer(due)
        if history and history.draft and due is None:
            self._finish(history, history.draft)

    def _add_child(self, event: messages.Spawned) -> None:
        if event.child in self._state.children:
            return
        self._ledger.add(
            records.ChildAdded(
                task=event.child,
                parent=event.task,
                params=event.params,
                repetition=self._work.identity(event.task)[1],
                depth=self._work.depth_of(event.task) + 1,
            )
        )
        if len(self._state.children) > MAX_CHILDREN_IN_ALL:
            reason = f"not run: an experiment may have {MAX_CHILDREN_IN_ALL:,} child trials"
            self._conclude(event.child, None, Outcome(failure=reason))
            return
        self._note_new_builds(self._catalog.builds_for(event.params))
        self._work.offer(event.child)
        if self._state.on_fallback and self._work.awaits_build(event.child):
            self._work.follow_fallback()

    def _note_new_builds(self, builds: list[str]) -> None:
        new = {b for b in builds if b not in self._state.built and b not in self._work.unbuilt}
        self._work.unbuilt |= new
        self._blocked_builds |= new - self._state.running.keys()
        self._release_builds()

    def _release_builds(self) -> None:
        for build in sorted(self._blocked_builds):
            if self._work.unbuilt.isdisjoint(self._catalog.builds[build].needs):
                self._blocked_builds.remove(build)
                self._work.offer(build)
