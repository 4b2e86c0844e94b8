"""With `suite`: lists the benchmarks of a build, and runs those that a trial is given."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from measurer.attempts.commands.profiling import ProfiledRun
from measurer.attempts.execution import CommandEnd, Execution
from measurer.attempts.measuring import time_limit_s
from measurer.files.build_folders import PRODUCT
from measurer.files.plans import BuildPlan
from measurer.harnesses.suite import Suite
from measurer.processes.readings import Limits, Reading
from measurer.shared.causes import Cause, Failure
from measurer.shared.results import BENCHMARK_ERROR, MAX_HARNESS_BYTES, UNREADABLE, Metrics
from measurer.suites import cargo, go, google_benchmark, pytest_benchmark
from measurer.suites.programs import Build, CannotList, Kind, Listing, Output, Program

_KINDS: dict[str | None, Kind] = {
    "go": go,
    "cargo": cargo,
    "pytest": pytest_benchmark,
    "google-benchmark": google_benchmark,
}
_LISTING = ".benchmarks.json"  # in $BUILD
# The names become one argument, and a regular expression that C++ compiles by recursion.
_MOST_CHARS_OF_NAMES = 10_000
_SHORTEST_LISTING_S = 600.0
_MOST_MESSAGE_CHARS = 200
_OF_A_BENCHMARK = (Cause.EXIT_CODE, Cause.SIGNAL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")


def list_benchmarks(execution: Execution, step: Reading) -> tuple[dict[str, str], float]:
    """The program of each benchmark, and the time that one takes to start. Raises `CannotList`."""
    limit_s = max(time_limit_s(execution.recipe), _SHORTEST_LISTING_S)

    def run(arguments: Sequence[str]) -> Output:
        end = execution.run(arguments, Limits(limit_s, stdout_bytes=MAX_HARNESS_BYTES))
        output = _output_of(end)
        if end.failure and end.reading.stderr:
            execution.note("while the benchmarks were listed", end.reading.stderr)
        if end.failure and end.failure.cause not in _OF_A_BENCHMARK:
            raise CannotList(f"the benchmarks could not be listed: {output.complaint}")
        return output

    build = _build_of(execution)
    listing = _KINDS[execution.recipe.suite].find(build, run, _text(step.stdout + step.stderr))
    found = {name: program.path for program in listing.programs for name in program.benchmarks}
    if not found:
        notes = "".join(f"; {name}: {text}" for name, text in listing.notes.items())
        raise CannotList(f"the build has no benchmark that can run{notes}")
    (build.folder / _LISTING).write_bytes(msgspec.json.encode(listing))
    return found | {_benchmark_of(note): "" for note in listing.notes}, listing.startup_s


def run_benchmarks(
    execution: Execution, names: Sequence[str], limits: Limits, profiled: ProfiledRun | None
) -> CommandEnd:
    """Each name gets numbers or a note, unless the trial as a whole fails."""
    build, wanted = _build_of(execution), set(names)
    listing = msgspec.json.decode((build.folder / _LISTING).read_bytes(), type=Listing)
    metrics = {note: text for note, text in listing.notes.items() if _benchmark_of(note) in wanted}
    if profiled:
        build = build._replace(length=profiled.length)
    trial = _Processes(execution, build, limits, profiled.wrap if profiled else list)
    for program in listing.programs:
        for left in _batches([name for name in program.benchmarks if name in wanted]):
            while left and not trial.failure:
                metrics |= (measured := trial.measure(program, left))
                told = set(map(_benchmark_of, measured))
                left[:] = [name for name in left if name not in told]
    return trial.end(metrics)


def unneeded_programs(plan: BuildPlan, names: Sequence[str]) -> set[str]:
    """The suite's programs that have none of these benchmarks."""
    file = plan.trees[PRODUCT].entries.get(f"/{_LISTING}")
    if not file or not file.archive:
        return set()
    listing = msgspec.json.decode(b"".join(file.archive.chunks(file.member)), type=Listing)
    unneeded = (each for each in listing.programs if each.benchmarks.keys().isdisjoint(names))
    return {f"{PRODUCT}/{each.path}" for each in unneeded}


class _Processes:
    """Those of one trial. They run one after another, and share its limits."""

    def __init__(
        self,
        execution: Execution,
        build: Build,
        limits: Limits,
        wrap: Callable[[Sequence[str]], Sequence[str]],
    ) -> None:
        self._wrap = wrap
        self.failure: Failure | None = None
        self._execution, self._build, self._limits = execution, build, limits
        self._kind = _KINDS[execution.recipe.suite]
        self._ends: list[CommandEnd] = []

    def measure(self, program: Program, names: Sequence[str]) -> Metrics:
        """After a crash, the benchmarks that had yet to start are missing from the result."""
        by_id = {program.benchmarks[name]: name for name in names}
        end, suite = self._run(self._kind.arguments(self._build, program, [*by_id])), Suite()
        if end.failure and end.failure.cause not in _OF_A_BENCHMARK:
            self.failure = end.failure
            return {}
        output = _output_of(end)
        with contextlib.suppress(ValueError, msgspec.ValidationError):
            self._kind.read(output.stdout, suite)
        metrics = {
            f"{by_id[_benchmark_of(metric)]} {metric.rpartition(' ')[2]}": value
            for metric, value in suite.metrics().items()
            # One that began and never ended has not gone unread, but crashed.
            if _benchmark_of(metric) in by_id and not (end.failure and value == UNREADABLE)
        }
        told = set(map(_benchmark_of, metrics))
        untold = [name for name in names if name not in told]
        if end.failure and untold:
            metrics[f"{untold[0]} {BENCHMARK_ERROR}"] = output.complaint[:_MOST_MESSAGE_CHARS]
        elif end.failure and suite.errors.keys().isdisjoint(by_id):  # such as their parent in Go
            said = "".join(f"; {name}: {text}" for name, text in suite.errors.items())
            self.failure = Failure(end.failure.cause, output.complaint + said[:_MOST_MESSAGE_CHARS])
        else:
            metrics |= {f"{name} {BENCHMARK_ERROR}": UNREADABLE for name in untold}
        return metrics

    def end(self, measured: Metrics) -> CommandEnd:
        """As if they had been one command."""
        if not self._ends:
            self._run(["true"])
        readings = [end.reading for end in self._ends]
        waits = [each.cpu_wait_s for each in readings if each.cpu_wait_s is not None]
        peaks = [each.peak_memory_bytes for each in readings if each.peak_memory_bytes]
        reading = readings[-1]._replace(
            wall_s=sum(each.wall_s for each in readings),
            cpu_s=sum(each.cpu_s for each in readings),
            max_rss_bytes=max(each.max_rss_bytes for each in readings),
            stdout=b"".join(each.stdout for each in readings),
            stderr=b"".join(each.stderr for each in readings),
            cpu_wait_s=sum(waits) if len(waits) == len(readings) else None,
            peak_memory_bytes=max(peaks, default=None),
            is_partial=any(each.is_partial for each in readings),
        )
        paused_s = sum(end.paused_s for end in self._ends)
        return CommandEnd(reading, paused_s, self.failure, measured)

    def _run(self, arguments: Sequence[str]) -> CommandEnd:
        execution, limits = self._execution, self._limits
        if limits.time_s is not None:
            spent_s = sum(end.reading.wall_s for end in self._ends)
            limits = limits._replace(time_s=max(limits.time_s - spent_s, 0.0))
        if limits.cpu_s is not None:
            used_s = sum(end.reading.cpu_s for end in self._ends)
            limits = limits._replace(cpu_s=limits.cpu_s - used_s)
        offset_s = execution.attempt.time_s(time.monotonic()) if self._ends else 0.0
        self._ends.append(execution.run(self._wrap(arguments), limits, offset_s=offset_s))
        return self._ends[-1]


def _build_of(execution: Execution) -> Build:
    command, places = execution.recipe.command, execution.places
    arguments = execution.arguments_of(command) if command else ()
    exported = {name: value for name, value in execution.exported.items() if value is not None}
    return Build(Path(places.build), Path(places.tmp), execution.variables | exported, arguments)


def _batches(names: Sequence[str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for name in names:
        if batch and size + len(name) > _MOST_CHARS_OF_NAMES:
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += len(name)
    yield batch


def _benchmark_of(metric: str) -> str:
    return metric.rpartition(" ")[0]


def _output_of(end: CommandEnd) -> Output:
    reading, failure = end.reading, end.failure.reason if end.failure else None
    stdout = _text(reading.whole_stdout or reading.stdout)
    return Output(stdout, _text(reading.stderr), failure, reading.wall_s)


def _text(output: bytes) -> str:
    return _COLOUR.sub("", output.decode(errors="replace"))
