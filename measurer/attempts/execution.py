"""One trial, build or measurement at work in a slot: its variables, commands, logs and uploads."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import msgspec

from measurer.attempts.attempt import Attempt
from measurer.attempts.commands import scripts, shell_text
from measurer.attempts.monitor import StateMonitor
from measurer.attempts.resources import Resources
from measurer.attempts.supervisor import CommandSupervisor, Interrupted, PeriodicWork
from measurer.attempts.workspace import Places, Workspace
from measurer.errors import Unfit
from measurer.files.build_copies import OwnFiles
from measurer.processes.launchers import MAX_SCRIPT_BYTES
from measurer.processes.readings import Limits, Reading
from measurer.shared.causes import Cause, Failure
from measurer.shared.recipe import Command
from measurer.shared.results import INLINE_LOG_BYTES, Metrics
from measurer.shared.tasks import BuildTask, MeasureTask, TrialTask, attempt_folder
from measurer.shared.variables import ATTEMPT_VARIABLE

_FIRST_LOG_UPLOAD_S = 1.0
_LOG_UPLOAD_PERIOD_S = 60.0


class BuildDisturbed(Interrupted):
    """The task has to run again, and will then have a copy of the build to itself."""


class CommandEnd(msgspec.Struct, frozen=True):
    reading: Reading
    paused_s: float
    failure: Failure | None  # whatever was not a plain exit with a code that means success
    measured: Metrics = {}  # by the benchmarks of a `suite`

    @property
    def exit_code(self) -> int | None:
        status = self.reading.status
        return status if status is not None and status >= 0 else None


class Execution:
    def __init__(
        self,
        attempt: Attempt,
        task: TrialTask | BuildTask | MeasureTask,
        monitor: StateMonitor,
        resources: Resources,
        workspace: Workspace,
        supervisor: CommandSupervisor,
    ) -> None:
        self.attempt = attempt
        self.task = task  # the attempt's own, or a trial of its block
        self.folder = attempt_folder(task.id, attempt.id)
        self.recipe = attempt.recipe.with_settings(task.settings)
        self.monitor = monitor
        self.resources = resources
        self.storage = resources.storage
        self.guard = resources.guard_of(self.recipe.secrets) if self.recipe.secrets else None
        self.workspace = workspace
        self.supervisor = supervisor
        self.places = workspace.places_of(task)
        self.variables = {**self.recipe.env, **task.params}
        if guard := self.guard:
            self.recipe, self.variables = guard.filled(self.recipe), guard.filled(self.variables)
        self.params = msgspec.json.encode(self.variables)
        self._absent = scripts.left_out(self.variables)
        self.exported: Mapping[str, str | None] = {}  # by `setup`; None if it unset the variable
        self._has_port = isinstance(task, TrialTask) and "TRIAL_PORT" not in self.variables
        self._add_own_variables()
        self.layout_files: OwnFiles = {}
        self.link_s: float | None = None
        self.is_linked = False
        self.has_captures = False  # a snapshot or checkpoint of this attempt
        self.logs = {"stdout": b"", "stderr": b""}
        self._stored_logs: dict[str, bytes] = {}
        self._uploader: ThreadPoolExecutor | None = None
        self._uploads: list[Future[None]] = []
        self._periodic: PeriodicWork | None = None
        self._logs_due_s = 0.0
        self._started_s = 0.0

    def move_to(self, places: Places) -> None:
        """A build's path is known only once its archive has been read."""
        self.places = places
        self.variables.update(TRIAL_PARAMS=places.params, BUILD=places.build, TMPDIR=places.tmp)

    def for_step(self, task: BuildTask) -> "Execution":
        """Prepare another build step in the same folders, with its own variables and logs."""
        around = (self.monitor, self.resources, self.workspace, self.supervisor)
        other = Execution(self.attempt, task, *around)
        other.folder, other.exported = self.folder, self.exported
        other.move_to(self.places)
        other.variables["TMPDIR"] = str(self.workspace.extra_folder("earlier-tmp"))
        other.variables["TRIAL_PARAMS"] = other._write_extra("earlier.json", other.params)
        return other

    def rest(self) -> None:
        self.supervisor.rest(self.attempt)

    def start_over(self) -> None:
        """Forget a run of the task that does not count, with all that it stored."""
        self.finish_uploads()
        for path in list(self.storage.store.list(self.folder)):
            self.storage.store.delete(path)
        self.logs, self._stored_logs = {"stdout": b"", "stderr": b""}, {}
        self.supervisor.last_reading = None
        self.attempt.spawn_counts.clear()
        self.move_to(self.workspace.places_of(self.task))

    def raise_if_build_is_disturbed(self, *, closely: bool = True) -> None:
        if self.workspace.is_build_disturbed(closely=closely):
            raise BuildDisturbed("stopped", "$BUILD was written to while another attempt used it")

    def renew_port(self) -> None:
        """Call this before each run of the command, and before its arguments are made."""
        if self._has_port:
            self.variables["TRIAL_PORT"] = str(self.workspace.port.free_number())

    def _add_own_variables(self) -> None:
        task, variables = self.task, self.variables
        if self.recipe.folder:  # a Makefile may well read $BUILD
            self.variables = {**self.recipe.env, ATTEMPT_VARIABLE: self.attempt.id}
            self._has_port = False
            return
        if "PATH" in variables:
            variables["PATH"] += f":{self.resources.programs}"
        variables["EXPERIMENT"] = self.recipe.experiment
        variables["TRIAL_ID"] = task.trial if isinstance(task, MeasureTask) else task.id
        if not isinstance(task, BuildTask):
            variables["TRIAL_REPETITION"] = str(task.repetition)
            variables["TRIAL_SEED"] = str(task.seed)
        if isinstance(task, MeasureTask) and task.time_s is not None:
            variables.setdefault("SNAPSHOT_TIME_S", f"{task.time_s:.6f}".rstrip("0").rstrip("."))
        self.move_to(self.places)
        variables[ATTEMPT_VARIABLE] = self.attempt.id

    def arguments_of(self, command: Command) -> Sequence[str]:
        if isinstance(command, str) and not scripts.fits_as_argument(command):
            return (*scripts.BASH, self._write_script("command.sh", command.encode()))
        return scripts.arguments_of(command, *self._environment())

    def _environment(self) -> tuple[dict[str, str], set[str]]:
        """The variables to set, and the names to leave unset."""
        given = {name: value for name, value in self.exported.items() if value is not None}
        return self.variables | given, (self._absent | self.exported.keys()) - given.keys()

    def run(
        self,
        arguments: Sequence[str],
        limits: Limits,
        periodic: PeriodicWork | None = None,
        offset_s: float = 0.0,
        success_codes: Collection[int] = (0,),
    ) -> CommandEnd:
        folder = self.recipe.folder or self.places.work
        script = scripts.script_of(arguments, folder, *self._environment())
        if len(script) > MAX_SCRIPT_BYTES:
            script = scripts.script_that_reads(self._write_script("launch.sh", script))
        self._periodic, self._started_s = periodic, offset_s
        self._logs_due_s = offset_s + _FIRST_LOG_UPLOAD_S
        reading, paused_s = self.supervisor.run(
            self.attempt, script, limits, self, offset_s, success_codes
        )
        if self.guard:
            stdout, whole = map(self.guard.to_parse, (reading.stdout, reading.whole_stdout))
            reading = reading._replace(stdout=stdout, whole_stdout=whole)
        limit = limits.memory_bytes
        # A peak between two looks at the tree still shows in its largest process.
        if limit and (reading.cut == "memory" or reading.max_rss_bytes > limit):
            reason = f"out of memory: used more than runner_memory ({limit / 2**20:g} MiB)"
            return CommandEnd(reading, paused_s, Failure(Cause.MEMORY, reason))
        # It may also have ended by itself, between two looks.
        if reading.cut == "cpu" or (limits.cpu_s is not None and reading.cpu_s > limits.cpu_s):
            reason = f"cpu_timeout: used {self.recipe.cpu_timeout_s or 0:g} s of CPU time"
            return CommandEnd(reading, paused_s, Failure(Cause.CPU_TIMEOUT, reason))
        if reading.cut != "time" and reading.status in success_codes:
            if reading.status and scripts.is_error_of_bash(reading.status, reading.stderr):
                reason = f"exit code {reading.status}, from an error of bash itself"
                return CommandEnd(reading, paused_s, Failure(Cause.EXIT_CODE, reason))
            unstarted = self._why_unstarted(reading, arguments[0])
            if not unstarted and scripts.could_not_start(reading):
                reason = f"exit code {reading.status} with an error, so a program could not start"
                unstarted = Failure(Cause.CANNOT_START, reason)
            return CommandEnd(reading, paused_s, unstarted)
        return CommandEnd(reading, paused_s, self._failure_of(reading, arguments[0], limits))

    def keep_logs(self, reading: Reading) -> None:
        self.logs["stdout"] += reading.stdout
        self.logs["stderr"] += reading.stderr

    def note(self, title: str, text: bytes = b"") -> None:
        """Add words of our own to the attempt's standard error."""
        gap = b"\n" if self.logs["stderr"][-1:] not in (b"", b"\n") else b""
        line = f"[measure-worker: {title}]\n".encode(errors="backslashreplace")
        self.logs["stderr"] += gap + line + text

    def in_background(self, upload: Callable[[], None]) -> None:
        """Uploads happen in order, on a thread that a pause does not have to wait for."""
        if self._uploader is None:
            self._uploader = ThreadPoolExecutor(1)
        while self._uploads and self._uploads[0].done():
            self._uploads.pop(0).result()
        self._uploads.append(self._uploader.submit(upload))

    def await_uploads(self, most_s: float) -> None:
        wait(self._uploads, most_s)

    def finish_uploads(self) -> None:
        if self._uploader:
            self._uploader.shutdown(cancel_futures=self.attempt.revoked)
            self._uploader = None
        while self._uploads:
            if not (upload := self._uploads.pop(0)).cancelled():
                upload.result()

    def store_log(self, stream: str) -> str | None:
        """Return a log that is short text. Store any other as a file, and return None."""
        log = self.logs[stream]
        if not log:
            return ""
        if self.guard:
            log = self.guard.log(log)
        text = None
        if len(log) <= INLINE_LOG_BYTES:
            with contextlib.suppress(UnicodeDecodeError):
                text = log.decode()
        if text is None or stream in self._stored_logs:
            self.storage.write(f"{self.folder}/{stream}", log)
            self._stored_logs[stream] = log
        return text

    def salvage(self) -> None:
        """Store what an attempt that was cut short has to show, as far as that is possible."""
        with contextlib.suppress(OSError, Unfit):
            self.finish_uploads()
        if reading := self.supervisor.last_reading:
            self.supervisor.last_reading = None
            self.keep_logs(reading)
        self._try_to_store(self.logs)

    def due_s(self) -> float:
        return min(self._logs_due_s, self._periodic.due_s()) if self._periodic else self._logs_due_s

    def look(self) -> None:
        now_s = self.attempt.time_s(time.monotonic())
        if now_s >= self._logs_due_s:
            self.raise_if_build_is_disturbed(closely=False)  # so a long trial wastes little time
            self._logs_due_s = now_s + min(now_s - self._started_s, _LOG_UPLOAD_PERIOD_S)
            reading = self.supervisor.read(with_logs=True)
            logs = {stream: log + getattr(reading, stream) for stream, log in self.logs.items()}
            if all(upload.done() for upload in self._uploads) and any(logs.values()):
                self.in_background(lambda: self._try_to_store(logs))
        if self._periodic and now_s >= self._periodic.due_s():
            self._periodic.look()

    def before_leaving(self) -> None:
        if self._periodic:
            self._periodic.before_leaving()

    def _try_to_store(self, logs: Mapping[str, bytes]) -> None:
        for stream, raw in logs.items():
            log = self.guard.log(raw) if self.guard else raw
            if log and not self.recipe.folder and log != self._stored_logs.get(stream):
                with contextlib.suppress(OSError):
                    self.storage.store.write(f"{self.folder}/{stream}", log)
                    self._stored_logs[stream] = log

    def _write_script(self, name: str, content: bytes) -> str:
        file, path = self.workspace.extra_for_secrets(name)
        with open(file.fileno(), "wb", closefd=False) as buffered:
            buffered.write(content)
        return str(path)

    def _write_extra(self, name: str, content: bytes) -> str:
        path = self.workspace.extra(name)
        path.write_bytes(content)
        path.chmod(0o644)
        return str(path)

    def _failure_of(self, reading: Reading, program: str, limits: Limits) -> Failure | None:
        status = reading.status
        if reading.cut == "time":
            return Failure(Cause.TIMEOUT, f"timeout: still running after {limits.time_s or 0:g} s")
        if status is None:
            return None
        if status == 0:
            return Failure(Cause.EXIT_CODE, "exit code 0, which is not in success_codes")
        if status < 0:
            return Failure(Cause.SIGNAL, f"killed by signal {_signal_name(-status)}")
        if unstarted := self._why_unstarted(reading, program):
            return unstarted
        if status == 128 + signal.SIGPIPE and program == scripts.BASH[0]:
            return Failure(
                Cause.EXIT_CODE,
                f"exit code {status} (SIGPIPE): a pipe's reader, such as `head`, ended before its "
                "writer; if that is meant, start with `set +o pipefail`",
            )
        reason = shell_text.refusal_in(reading.stderr) or f"exit code {status}"
        return Failure(Cause.EXIT_CODE, reason)

    def _why_unstarted(self, reading: Reading, program: str) -> Failure | None:
        if reading.status not in (126, 127):
            return None
        if not self._can_run(program):
            problem = "no such program" if reading.status == 127 else "not executable"
        elif reading.stderr == os.fsencode(f"sh: 1: exec: {program}: not found\n"):
            problem = "its interpreter is missing, or its first line ends in CRLF"
        else:
            return None
        reason = f"cannot run {program!r}: {problem} (exit code {reading.status})"
        return Failure(Cause.CANNOT_START, reason)

    def _can_run(self, program: str) -> bool:
        if "/" in program:
            folder = self.recipe.folder or self.workspace.work
            return bool(shutil.which(os.path.join(folder, program)))
        inherited = f"{self.resources.programs}:{os.environ.get('PATH', os.defpath)}"
        return bool(shutil.which(program, path=self.variables.get("PATH", inherited)))


def _signal_name(number: int) -> str:
    try:
        return f"{number} ({signal.Signals(number).name})"
    except ValueError:
        return str(number)
