"""A trial's snapshots and checkpoints: taken each period, and picked up again after a loss."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import Execution
from measurer.files import patterns
from measurer.files.merging import move_into
from measurer.files.storage import pack_verbatim
from measurer.processes.readings import Reading
from measurer.shared.messages import Captured, Checkpointed
from measurer.shared.stored.archives import BadArchive, Found, write
from measurer.shared.stored.snapshots import digest_of_file, list_repeats
from measurer.shared.stored.versions import check_version
from measurer.shared.tasks import Checkpoint

_PROGRESS = "progress.json"
_PROGRESS_VERSION = 1
_FILES = "files"

# A file whose date is older than this cannot change again without getting another date.
_SETTLED_NS = 2 * 10**9

# Storing a snapshot of this size takes time on the trial's core, so the trial stays frozen for it.
_LARGE_BYTES = 4 * 1024 * 1024
_STORED_WITHIN_S = 2.0

_EARLY_S = 0.001  # for no more than this, a trial is not frozen a second time


class DamagedCheckpoint(OSError):
    """No attempt can start from it, so its trial has to start over."""


class _Progress(msgspec.Struct):
    """What a checkpoint holds beside the trial's own files."""

    version: int
    seen: list[str] = []
    children: list[str] = []
    latest: dict[str, str] = {}


def usage_since(start: Checkpoint, reading: Reading) -> tuple[float | None, int | None, int | None]:
    """Return a trial's `cpu_s`, `max_rss_bytes` and `peak_memory_bytes`, across its checkpoints."""
    peak = reading.peak_memory_bytes and max(
        start.peak_memory_bytes or 0, reading.peak_memory_bytes
    )
    if reading.is_partial or start.cpu_s is None:
        return None, None, peak
    largest = max(start.max_rss_bytes or 0, reading.max_rss_bytes)
    return start.cpu_s + reading.cpu_s, largest or None, peak


class Captures:
    def __init__(self, execution: Execution, start: Checkpoint) -> None:
        self._execution = execution
        self._attempt = execution.attempt
        self._recipe = execution.recipe
        self._start = start
        self._held_before_s = execution.supervisor.held_s
        self._scratch = execution.workspace.extra("captures")
        self._scratch.mkdir(0o700)
        self._snapshots = start.snapshots
        self.unmatched = self._recipe.snapshot  # by every snapshot so far
        self.frozen_s = start.frozen_s
        self._checkpoints = 0
        self._stored: list[tuple[int, str]] = []  # each checkpoint's event number and archive
        self._seen: set[str] = set()
        self._latest: dict[str, str] = {}  # the digest of each name when it was last read
        self._left_out: set[str] = set()
        self._settled: dict[str, tuple[int, ...]] = {}
        self._restored: list[str] = []
        self._unsent: list[Callable[[], None]] = []  # each stores a snapshot that is packed
        self._unsent_bytes = 0
        self._due_s = self._next_period(start.time_s)
        if start.archive:
            self._restore(start.archive)

    def begin(self) -> None:
        """Pack the snapshot of time 0, before the command starts.

        It is stored with the next capture. Until then the attempt can still start over unseen.
        """
        if self._recipe.snapshots_at_zero and not self._start.archive:
            self._pack_snapshot(0.0)

    def due_s(self) -> float:
        return self._due_s

    def look(self) -> None:
        """The tree is frozen meanwhile, so its clock stops and its files are from one instant."""
        supervisor, began = self._execution.supervisor, time.monotonic()
        if not _is_ending(reading := supervisor.freeze(self._attempt)):
            # The keeper's clock is the trial's. It is behind ours if it was slow to start or thaw.
            if (time_s := self._start.time_s + reading.wall_s) < self._due_s - _EARLY_S:
                supervisor.thaw(self._attempt)
                return
            self._check_build()
            size = self._take_snapshot(time_s)
            size += self._save_checkpoint(reading)
            if size >= _LARGE_BYTES:
                self._execution.await_uploads(_STORED_WITHIN_S)
        supervisor.thaw(self._attempt)
        self.frozen_s += time.monotonic() - began
        now_s = self._attempt.time_s(time.monotonic())
        self._due_s = self._next_period(max(now_s, self._due_s))

    def before_leaving(self) -> None:
        if self._recipe.checkpoint:
            reading = self._execution.supervisor.freeze(self._attempt)
            if not _is_ending(reading) and not self._execution.workspace.is_build_disturbed():
                self._store_snapshots()  # the checkpoint counts them
                self._save_checkpoint(reading)

    def check_restored(self) -> None:
        """Fail if `setup` removed the restored files, or the trial would lose its past work."""
        if self._restored and not any(map(os.path.lexists, self._restored)):
            raise CannotStart(
                "setup removed the files that were restored from a checkpoint; "
                "have it leave the paths of `checkpoint` alone"
            )

    def finish(self, time_s: float) -> None:
        if self._recipe.snapshot:
            self._check_build()
            self._take_snapshot(time_s)

    def _check_build(self) -> None:
        """Nothing is captured after a disturbance, so every stored checkpoint stays good."""
        self._execution.raise_if_build_is_disturbed()
        self._execution.has_captures = True

    def _next_period(self, after_s: float) -> float:
        period_s, total_s = self._recipe.snapshot_period_s, self._recipe.max_total_time_s
        due_s = (math.floor(after_s / period_s + 1e-9) + 1) * period_s
        # The last snapshot stands for a period that ends with the trial.
        return math.inf if total_s is not None and due_s >= total_s - 1e-9 else due_s

    def _take_snapshot(self, time_s: float) -> int:
        """Returns how many bytes there are to store."""
        self._pack_snapshot(time_s)
        return self._store_snapshots()

    def _store_snapshots(self) -> int:
        while self._unsent:
            self._execution.in_background(self._unsent.pop(0))
        size, self._unsent_bytes = self._unsent_bytes, 0
        return size

    def _pack_snapshot(self, time_s: float) -> None:
        if not self._recipe.snapshot:
            return
        execution, attempt, index = self._execution, self._attempt, self._snapshots
        self._snapshots += 1
        packed = self._scratch / f"snapshot-{index}.tar"
        found = patterns.files(execution.workspace.work, self._recipe.snapshot, self._leave_out)
        self.unmatched = patterns.unmatched(execution.workspace.work, self.unmatched)
        count = write(self._to_pack(found), packed)
        self._unsent_bytes += packed.stat().st_size
        self._mask_secrets(packed)
        archive = f"{execution.folder}/{packed.name}" if count else None
        event = Captured(
            task=attempt.task.id, attempt=attempt.id, index=index, time_s=time_s, archive=archive
        )

        def store() -> None:
            if archive:
                execution.storage.upload(archive, packed)
            packed.unlink()
            execution.monitor.record(event)

        self._unsent.append(store)

    def _to_pack(self, found: Iterable[Found]) -> Iterator[Found]:
        settled_ns, repeats = time.time_ns() - _SETTLED_NS, {}
        for file in found:
            before = self._latest.get(file.name)
            if not (now := self._digest(file, settled_ns)) or now == before:
                continue
            is_repeat = before is None and now in self._seen
            # A file that is stored masked is listed too, or its repeats could not be traced to it.
            if is_repeat or self._execution.guard:
                repeats[file.name] = now
            if not is_repeat:
                yield file
            self._seen.add(now)
            self._latest[file.name] = now
        if repeats:
            yield list_repeats(repeats, self._scratch)

    def _digest(self, file: Found, settled_ns: int) -> str | None:
        """Return None for a file that cannot have changed, or cannot be read."""
        name, path, status = file
        mark = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if self._settled.get(name) == mark:
            return None
        try:
            now = digest_of_file(path)
        except PermissionError as error:
            self._leave_out(name, error)
            return None
        if status.st_ctime_ns < settled_ns:
            self._settled[name] = mark
        return now

    def _mask_secrets(self, packed: Path) -> None:
        if guard := self._execution.guard:
            guard.mask_archive(packed)

    def _leave_out(self, name: str, error: OSError) -> None:
        if name not in self._left_out:
            self._left_out.add(name)
            self._execution.note(f"{name!r} is left out of a snapshot: {error.strerror}")

    def _save_checkpoint(self, reading: Reading) -> int:
        """The tree must be frozen. Returns how many bytes there are to store."""
        execution, start = self._execution, self._start
        time_s = start.time_s + reading.wall_s
        # With no files, the next attempt would start from nothing on a clock that goes on.
        if not (paths := patterns.matches(execution.workspace.work, self._recipe.checkpoint)):
            return 0
        self._checkpoints += 1
        packed = self._scratch / f"checkpoint-{self._checkpoints}.tar"
        with execution.monitor.lock:
            children = sorted(self._attempt.children)
        progress = self._scratch / _PROGRESS
        so_far = _Progress(_PROGRESS_VERSION, sorted(self._seen), children, self._latest)
        progress.write_bytes(msgspec.json.encode(so_far))
        entries = {os.path.normpath(f"{_FILES}/{name}"): path for name, path in paths.items()}
        pack_verbatim({**entries, _PROGRESS: progress}, packed)
        self._mask_secrets(packed)
        cpu_s, max_rss_bytes, peak_memory_bytes = usage_since(start, reading)
        checkpoint = Checkpoint(
            archive=f"{execution.folder}/{packed.name}",
            time_s=time_s,
            snapshots=self._snapshots,
            cpu_s=cpu_s,
            paused_s=start.paused_s + execution.supervisor.held_s - self._held_before_s,
            max_rss_bytes=max_rss_bytes,
            peak_memory_bytes=peak_memory_bytes,
            frozen_s=self.frozen_s,
        )
        size = packed.stat().st_size
        execution.in_background(lambda: self._store_checkpoint(checkpoint, packed))
        return size

    def _store_checkpoint(self, checkpoint: Checkpoint, packed: Path) -> None:
        storage, monitor, attempt = self._execution.storage, self._execution.monitor, self._attempt
        storage.upload(checkpoint.archive, packed)
        packed.unlink()
        event = Checkpointed(task=attempt.task.id, attempt=attempt.id, checkpoint=checkpoint)
        if (number := monitor.record(event)) is not None:
            self._stored.append((number, checkpoint.archive))
        # A checkpoint is of no more use once the ledger has two later ones.
        with contextlib.suppress(OSError):
            while len(self._stored) > 2 and not attempt.revoked:
                if self._stored[2][0] >= monitor.state.acknowledged:
                    break
                storage.store.delete(self._stored.pop(0)[1])

    def _restore(self, archive: str) -> None:
        execution, restored = self._execution, self._scratch / "restored"
        try:
            execution.storage.unpack(archive, restored)
        except BadArchive as error:
            raise DamagedCheckpoint(str(error)) from error
        if not (restored / _PROGRESS).is_file():
            raise DamagedCheckpoint(f"{archive} is damaged: it has no {_PROGRESS}")
        data = (restored / _PROGRESS).read_bytes()

        def refusal(found: int) -> OSError:
            known = f"this worker reads format {_PROGRESS_VERSION}"
            return OSError(f"the checkpoint {archive} has format {found}, and {known}")

        try:
            check_version(data, "version", _PROGRESS_VERSION, refusal, exact=True)
            progress = msgspec.json.decode(data, type=_Progress)
        except msgspec.DecodeError as error:
            raise DamagedCheckpoint(f"the checkpoint {archive} is damaged: {error}") from error
        self._seen.update(progress.seen)
        self._latest = progress.latest
        self._attempt.children.update(progress.children)
        if not (restored / _FILES).is_symlink():
            execution.resources.give_to_trials(restored / _FILES)
            move_into(restored / _FILES, Path(execution.workspace.work))
        if self._recipe.setup:
            found = patterns.files(
                execution.workspace.work, self._recipe.checkpoint, self._leave_out
            )
            self._restored = [file.path for file in found]


def _is_ending(reading: Reading) -> bool:
    return reading.cut is not None or reading.status is not None
