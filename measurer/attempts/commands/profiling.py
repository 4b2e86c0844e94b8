"""For `dispatcher explain`: runs a trial's command under a profiler, and stores the profile."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from measurer.attempts.commands.scripts import CannotStart
from measurer.attempts.execution import CommandEnd, Execution
from measurer.processes.readings import Limits
from measurer.profilers import callgrind, own_command, perf, py_spy
from measurer.profilers.stacks import Profiler, Recording, Samples, merged
from measurer.shared.causes import Cause, Failure
from measurer.shared.results import Metrics
from measurer.shared.stored.profiles import PROFILE_FILE, PROFILERS, Profile
from measurer.shared.tasks import digest_of
from measurer.suites.programs import Length

_KNOWN: dict[str, Profiler] = {"perf": perf, "py-spy": py_spy, "callgrind": callgrind}
_REMEDIES = {
    "perf": "install Debian's linux-perf; it needs kernel.perf_event_paranoid at 2 or less, "
    "and on Compute Engine `container_seccomp: unconfined`",
    "py-spy": "install it with `pip install py-spy`",
    "callgrind": "install Debian's valgrind, which works where sampling is forbidden",
}
_PYTHON = re.compile(r"(?<![\w.-])(python[\d.]*|pytest)(?![\w./-])|\.py\b")
_PROBE_S = 60.0
_READING_S = 600.0
# How long a suite's benchmark runs. The others sample less often than perf, or slow it down.
_UNDER_PERF_S, _OTHERWISE_S = 0.2, 0.5
_SLOWDOWN_OF_CALLGRIND = 25
_LOOP_OF_PYTEST = "runner (fixture.py)"


class ProfiledRun:
    def __init__(self, execution: Execution) -> None:
        assert execution.recipe.profiling
        self._execution, self._asked = execution, execution.recipe.profiling
        self._typical_s = self._asked.typical_s[digest_of(execution.task.params)]
        self._name, self._profiler = self._choose()
        self.length: Length | None = None
        if self._asked.benchmark is not None:
            # Both sides get the same number of iterations, so they share their start-up alike.
            time_s = _UNDER_PERF_S if self._name == "perf" else _OTHERWISE_S
            slowdown = _SLOWDOWN_OF_CALLGRIND if self._name == "callgrind" else 1
            iterations = max(1, round(time_s / max(self._asked.typical_s.values()) / slowdown))
            self.length = Length(iterations, iterations * self._typical_s * slowdown)
        self._recording = self._new_recording(self.length.time_s if self.length else None)

    def wrap(self, arguments: Sequence[str]) -> Sequence[str]:
        return self._profiler.arguments(self._recording, arguments)

    def store(self, end: CommandEnd) -> Failure | None:
        execution = self._execution
        try:
            samples = self._profiler.read(self._recording)
            stacks = merged(
                self._of_an_iteration(samples, end.measured) if self.length else samples
            )
        except (OSError, ValueError) as error:
            return Failure(
                Cause.INSTRUMENT, f"the profiler ({self._name}) gave no profile: {error}"
            )
        shown = {name: self._shown(name) for name in {n for stack, _ in stacks for n in stack}}
        stacks = [(tuple(shown[name] for name in stack), amount) for stack, amount in stacks]
        profile = msgspec.json.encode(Profile(profiler=self._name, stacks=stacks))
        execution.storage.write(f"{execution.folder}/{PROFILE_FILE}", profile)
        return None

    def _shown(self, name: str) -> str:
        """Our folders have other paths on each side."""
        places, guard = self._execution.places, self._execution.guard
        name = name.replace(f"{places.build}/", "").replace(f"{places.work}/", "")
        return guard.log(name.encode()).decode(errors="replace") if guard else name

    def _of_an_iteration(self, samples: Samples, measured: Metrics) -> Samples:
        assert self.length
        if not (ns := measured.get(f"{self._asked.benchmark} ns/op")):
            raise ValueError(f"the benchmark gave no time: {next(iter(measured.values()), '')}")
        if self._execution.recipe.suite == "go":  # it tries one iteration before it runs more
            share = 1 / (self.length.iterations + (self.length.iterations > 1))
            return ((stack, amount * share) for stack, amount in samples)
        # The others choose their number of iterations, so their time is divided up instead.
        stacks = merged(_in_the_loop_of_pytest(samples) if self._name == "py-spy" else samples)
        total = sum(amount for _, amount in stacks)
        if cpu_ns := measured.get(f"{self._asked.benchmark} cpu-ns/op"):
            ns = cpu_ns
        elif self._name == "perf":  # time that it did not see was a wait, and is nobody's
            total = max(total, self.length.time_s)
        return ((stack, amount / total * ns / 1e9) for stack, amount in stacks if amount)

    def _choose(self) -> tuple[str, Profiler]:
        execution, asked = self._execution, self._execution.recipe.profiler
        if isinstance(asked, str) and asked not in PROFILERS:
            text = own_command.with_arguments(asked)
            return "command", own_command.OwnCommand([*execution.arguments_of(text), "profiler"])
        if isinstance(asked, tuple):
            return "command", own_command.OwnCommand(execution.arguments_of(asked))
        # The others would name only functions of the interpreter.
        names = [asked] if asked else ["py-spy"] if self._is_python() else ["perf", "callgrind"]
        if (name := next(filter(self._works, names), None)) is None:
            remedies = "".join(f"\n  -> for {name}, {_REMEDIES[name]}" for name in names)
            raise CannotStart(f"no profiler works on the worker{remedies}")
        return name, _KNOWN[name]

    def _works(self, name: str) -> bool:
        known = self._execution.resources.working_profilers
        if name not in known:
            arguments = _KNOWN[name].arguments(self._new_recording(), ["true"])
            end = self._execution.run(arguments, Limits(_PROBE_S))
            known[name] = end.failure is None
            if end.failure:
                self._execution.note(f"{name} does not work", end.reading.stderr)
        return known[name]

    def _is_python(self) -> bool:
        execution, recipe = self._execution, self._execution.recipe
        if recipe.suite or recipe.worker:
            return recipe.suite in ("pytest", None)
        command = recipe.command or ()
        words = execution.arguments_of(
            tuple(command.split()) if isinstance(command, str) else command
        )
        if _PYTHON.search(" ".join(words)):
            return True
        first = words[0].replace('"', "") if words else ""
        first = str(Path(recipe.folder or execution.places.work, first)) if "/" in first else first
        if program := shutil.which(first, path=execution.variables.get("PATH")):
            with open(program, "rb") as file:
                return bool(re.match(rb"#!.*python", file.readline(4096)))
        return False

    def _new_recording(self, expected_s: float | None = None) -> Recording:
        folder = self._execution.workspace.extra_folder("profile")
        expected_s = expected_s or max(self._asked.typical_s.values())
        # Elsewhere, a thread that waits for a slower one would be named too.
        return Recording(folder, expected_s, self._run, self._execution.recipe.suite == "pytest")

    def _run(self, arguments: Sequence[str]) -> None:
        end = self._execution.run(arguments, Limits(_READING_S))
        if end.failure:
            self._execution.note("while the profile was read", end.reading.stderr)
            raise ValueError(end.failure.reason)


def _in_the_loop_of_pytest(samples: Samples) -> Samples:
    """Leave out pytest's own work, and cut its frames from each stack."""
    for stack, amount in samples:
        loops = [n for n, name in enumerate(stack) if name.endswith(_LOOP_OF_PYTEST)]
        if loops:
            yield stack[loops[0] :], amount
