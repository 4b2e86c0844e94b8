"""A trial as a worker is given it, and as its row records it."""

from collections.abc import Sequence

from dispatcher.loop.tasks.builds import Builds
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.loop.tasks.layouts import Layouts
from dispatcher.store.ledger.records import Began, Result
from dispatcher.store.ledger.state import LedgerState
from measurer.shared.results import Outcome, Row
from measurer.shared.tasks import TrialTask


class Trials:
    """Those of the file, and their children."""

    def __init__(
        self, catalog: Catalog, state: LedgerState, builds: Builds, layouts: Layouts, emulated: bool
    ) -> None:
        self._catalog = catalog
        self._state = state
        self._builds = builds
        self._layouts = layouts
        self._emulated = emulated

    def identity(self, trial: str) -> tuple[dict[str, str], int]:
        """Its axes and repetition."""
        if child := self._state.children.get(trial):
            return child.params, child.repetition
        place = self._catalog.locate(trial)
        assert place is not None, trial
        return self._catalog.params_of(place[0]), place[1]

    def depth(self, trial: str) -> int:
        return self._state.children[trial].depth if trial in self._state.children else 0

    def needs(self, trial: str) -> Sequence[str]:
        return self._catalog.builds_for(self.identity(trial)[0]) if self._catalog.builds else ()

    def describe(self, trial: str, number: int) -> TrialTask:
        params, repetition = self.identity(trial)
        benchmarks = None
        if self._catalog.step_that_lists is not None:
            benchmarks = self._catalog.benchmarks_of(self._state.built, params)
        task = TrialTask(
            id=trial,
            number=number,
            params=params,
            builds=self._builds.archives(self.needs(trial)),
            settings=self._catalog.settings.of(params),
            width=self._catalog.settings.width(params),
            repetition=repetition,
            seed=self._catalog.seed(repetition),
            depth=self.depth(trial),
            restore=self._state.history(trial).checkpoint,
            benchmarks=benchmarks,
        )
        return self._layouts.assign(task)

    def result(self, trial: str, began: Began | None, end: Outcome, folder: str | None) -> Result:
        """`began` is its last attempt, if it had one."""
        params, repetition = self.identity(trial)
        history, child = self._state.history(trial), self._state.children.get(trial)
        host = began.host if began else None
        row = Row(
            trial=trial,
            params=params,
            repetition=repetition,
            state="failed" if end.failure else "done",
            reason=end.failure,
            cause=end.cause,
            exit_code=end.exit_code,
            attempts=history.attempts,
            lost_attempts=history.lost,
            wall_s=end.wall_s,
            paused_s=end.paused_s,
            cpu_s=end.cpu_s,
            max_rss_bytes=end.max_rss_bytes,
            cpus=end.cpus,
            host=host.in_rows if host else None,
            zone=host.zone if host else None,
            machine_type=host.machine_type if host else None,
            cpu_model=host.cpu_model if host else None,
            kernel=host.kernel if host else None,
            host_memory_bytes=host.memory_bytes if host else None,
            parent=child.parent if child else None,
            metrics={**end.metrics, **end.measured},
            seed=self._catalog.seed(repetition),
            started_at=began.at if began else None,
            restored=bool(began and began.restore),
            emulated=self._emulated,
            folder=folder,
            retried_failures=max(0, history.attempts - history.lost - 1),
            launch=began.launch if began else self._state.launch,
            inputs_digest=host.inputs_digest if host else None,
            image_digest=host.image_digest if host else None,
            env_digest=host.env_digest if host else None,
            cpu_wait_s=end.cpu_wait_s,
            killed_processes=end.killed_processes,
            stdout_digest=end.stdout_digest,
            peak_memory_bytes=end.peak_memory_bytes,
            frozen_s=end.frozen_s,
            had_server=end.had_server,
            opened_working_copy=end.opened_working_copy,
            layout=end.layout,
            sets=end.sets,
        )
        return Result(
            row=row,
            stdout=end.stdout,
            stderr=end.stderr,
            slot_s=end.slot_s,
            own_metrics=end.metrics,
            unmatched=end.unmatched,
            builds=self._builds.archives(self.needs(trial)),
            snapshot_archives=tuple(snapshot.archive for snapshot in history.snapshots),
        )
