"""One run of a trial's command between `setup` and `teardown`."""

import contextlib
import os
import time
from collections.abc import Callable

import msgspec

from measurer.attempts.commands import shell_text
from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import CommandEnd, Execution
from measurer.attempts.measuring import time_limit_s
from measurer.attempts.supervisor import Interrupted
from measurer.processes.readings import Limits, Reading
from measurer.shared.causes import Cause, Failure
from measurer.shared.recipe import Command

# The CPU time of a live process is told in whole ticks, as user time and as system time.
_DOUBT_S = 2 / os.sysconf("SC_CLK_TCK")


class SetupAndTeardown:
    """Call `around` and then `finish`. A step that the recipe lacks is skipped."""

    def __init__(self, execution: Execution) -> None:
        self.failure: Failure | None = None
        self.had_server = False  # `setup` left processes running
        self._execution = execution
        self._printed = {"setup": b"", "teardown": b""}

    def around(self, run: Callable[[], CommandEnd], offset_s: float) -> CommandEnd | None:
        """Return None if `setup` failed. An attempt that is cut short gets no `teardown`."""
        execution = self._execution
        try:
            execution.exported = self._set_up(offset_s)
            result = None if self.failure else self._beside_leftovers(run)
            now_s = execution.attempt.time_s(time.monotonic())
            self._run_step("teardown", execution.recipe.teardown, now_s)
        except BaseException:
            with contextlib.suppress(Interrupted):
                self._end_leftovers()
            self.finish(None, None)
            raise
        finally:
            execution.exported = {}
        self._end_leftovers()
        return result

    def finish(self, command: Reading | None, failure: Failure | None) -> Failure | None:
        """Add all output to the logs, and return the command's failure or else a step's.

        Standard output is the command's alone. In standard error, what failed comes last.
        """
        execution = self._execution
        if failure and self.failure:
            execution.note(self.failure.reason)
        parts = [(f"output of {name}", text) for name, text in self._printed.items()]
        if command is None:
            parts.reverse()
        else:
            execution.logs["stdout"] += command.stdout
            parts.insert(2 if failure else 1, ("standard error of command", command.stderr))
        if any(self._printed.values()):
            for title, text in parts:
                if text:
                    execution.note(title, text)
        elif command:
            execution.logs["stderr"] += command.stderr
        return failure or self.failure

    def _set_up(self, offset_s: float) -> dict[str, str | None]:
        """Run `setup`, and return the variables that it changed."""
        setup = self._execution.recipe.setup
        if not (isinstance(setup, str) and shell_text.may_export(setup)):
            self._run_step("setup", setup, offset_s)
            return {}
        before, before_path = self._execution.workspace.extra_for_secrets("exports-before")
        after, after_path = self._execution.workspace.extra_for_secrets("exports-after")
        listing = shell_text.with_exports_listed(setup, before_path, after_path)
        self._run_step("setup", listing, offset_s)
        return shell_text.exports_in(before.read(), after.read())

    def _run_step(self, name: str, command: Command | None, offset_s: float) -> None:
        if command is None:
            return
        execution, is_setup = self._execution, name == "setup"
        limits = Limits(time_s=time_limit_s(execution.recipe), may_leave=is_setup)
        try:
            result = execution.run(execution.arguments_of(command), limits, offset_s=offset_s)
        except CannotStart as error:
            problem: str | None = str(error)
        else:
            self._printed[name] = result.reading.stdout + result.reading.stderr
            problem = result.failure.reason if result.failure else None
            if result.reading.cut == "time":
                problem = f"still running after {limits.time_s:g} s; "
                problem += "start a server with `&`, or " if is_setup else ""
                problem += "give it longer with `timeout`"
        if problem:
            cause = Cause.SETUP if is_setup else Cause.TEARDOWN
            self.failure = self.failure or Failure(cause, f"{name} failed: {problem}")

    def _beside_leftovers(self, run: Callable[[], CommandEnd]) -> CommandEnd:
        """Run the command. Time that it waits for processes of `setup` is no disturbance."""
        supervisor = self._execution.supervisor
        if (before_s := supervisor.leftovers_cpu_s()) is None:
            return run()
        self.had_server = True
        result = run()
        if not (wait_s := result.reading.cpu_wait_s):
            return result
        used_s = (supervisor.leftovers_cpu_s() or 0.0) - before_s + _DOUBT_S
        reading = result.reading._replace(cpu_wait_s=max(wait_s - used_s, 0.0))
        return msgspec.structs.replace(result, reading=reading)

    def _end_leftovers(self) -> None:
        if reading := self._execution.supervisor.end_leftovers(self._execution.attempt):
            self._printed["setup"] = reading.stdout + reading.stderr
