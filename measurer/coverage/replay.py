"""Runs inputs through a program that is linked with libFuzzer, many to a process."""

import contextlib
import os
import select
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from measurer.coverage.llvm import last_words
from measurer.errors import CannotMeasure

_BATCH = 2000
_TICK_S = 0.05
_GATHER_S = 0.001  # waking for each line would cost more than a quick input does
_LEAST_START_S = 60.0
_MOST_OUTPUT_BYTES = 2**20
_BEGAN, _ENDED = b"\nRunning: ", b"\nExecuted "
# The target's own output is dropped, so only libFuzzer and the sanitizer write to our pipe.
_FLAGS = ("-close_fd_mask=3", "-timeout=0", "-detect_leaks=0", "-rss_limit_mb=2560", "-seed=1")
_SANITIZERS = ("ASAN", "HWASAN", "LSAN", "MSAN", "TSAN", "UBSAN")
# One llvm-symbolizer for all crashes is far quicker than one for each.
_SANITIZER_OPTIONS = (
    "symbolize=0:stack_trace_format='frame %n %o %m':color=never:print_summary=1:detect_leaks=0:"
    "allocator_may_return_null=1:handle_abort=1:handle_sigill=1:handle_sigtrap=1:"
    "halt_on_error=1:print_stacktrace=1:report_error_type=1"
)


@dataclass(frozen=True)
class Ending:
    """How a process ended."""

    status: int | None  # None if it hung
    began: int  # how many inputs it began
    output: bytes  # since the last of them began

    @property
    def in_an_input(self) -> bool:
        return self.began > 0 and _ENDED not in self.output


class Program:
    def __init__(self, path: Path, timeout_s: float, profiles: Path) -> None:
        self.path = path.absolute()
        self._timeout_s = timeout_s
        # A fuzzer's `env` reaches `measure` too, and must not change how its inputs are judged.
        self._variables: Mapping[str, str] = {
            **os.environ,
            **{f"{name}_OPTIONS": _SANITIZER_OPTIONS for name in _SANITIZERS},
            "LLVM_PROFILE_FILE": f"{profiles}/%m.profraw",
        }

    def check(self) -> None:
        """Raise unless it starts, ends, and has libFuzzer's main()."""
        ending = self._run(["-help=1"])
        if b"close_fd_mask" not in ending.output:
            said = last_words(ending.output)
            raise CannotMeasure(
                f"{self.path} does not answer -help=1 as libFuzzer does{said and f' ({said})'}; "
                "link it with clang's -fsanitize=fuzzer, and see that it runs on this machine"
            )
        if ending.status != 0:
            raise CannotMeasure(f"{self.path} fails with no input: {last_words(ending.output)}")

    def replay(self, inputs: Sequence[str], *, repeat: bool) -> Iterator[tuple[str, Ending]]:
        """Run every input, and yield those that crash or hang.

        An input is blamed only if it was the first of its process, so that no earlier input has a
        part in it. A process that dies writes no profile, so with `repeat` its earlier inputs run
        again.
        """
        batches = [inputs[at : at + _BATCH] for at in range(0, len(inputs), _BATCH)]
        while batches:
            if not (batch := batches.pop()):
                continue
            ending = self._run([*_FLAGS, *batch])
            if not ending.began:
                raise CannotMeasure(f"{self.path} ran no input: {last_words(ending.output)}")
            last = ending.began - 1
            if not ending.in_an_input and ending.began == len(batch) and ending.status == 0:
                continue
            if last == 0:
                yield batch[0], ending
                batches.append(batch[1:])
            elif ending.in_an_input:
                batches += [batch[:last] if repeat else (), batch[last:]]
            else:  # it died as it exited, which any of its inputs may have caused
                batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]

    def _run(self, arguments: Sequence[str]) -> Ending:
        try:
            process = psutil.Popen(
                [self.path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=self._variables,
            )
        except OSError as error:
            raise CannotMeasure(
                f"cannot run {self.path}: {error.strerror}; name a program that `build` makes"
            ) from None
        with process:
            try:
                return self._follow(process)
            finally:
                _kill(process)

    def _follow(self, process: psutil.Popen) -> Ending:
        pipe = process.stderr.fileno()
        began, output, clock = 0, b"\n", _Clock(process)
        while True:
            exited = process.poll() is not None
            if select.select([pipe], [], [], 0 if exited else _TICK_S)[0]:
                if piece := os.read(pipe, 2**16):
                    *earlier, output = (output + piece).split(_BEGAN)
                    began += len(earlier)
                    if earlier:
                        clock = _Clock(process)
                    if len(output) < _MOST_OUTPUT_BYTES:
                        time.sleep(_GATHER_S)
                        continue
                    return Ending(None, began, output)  # a sanitizer that reports for ever
                exited = _exits_soon(process)
            if exited:
                return Ending(process.returncode, began, output)
            if clock.tick() > (self._timeout_s if began else max(self._timeout_s, _LEAST_START_S)):
                return Ending(None, began, output)


class _Clock:
    """Counts the time that a process computes or sleeps, but not its wait for a core or a pause.

    So a busy machine does not turn a slow input into a hang.
    """

    def __init__(self, process: psutil.Process) -> None:
        self._process = process
        self._cpu_s: float | None = None
        self._spent_s = 0.0

    def tick(self) -> float:
        cpu_s = sum(self._process.cpu_times()[:2])
        if self._process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
            self._spent_s += _TICK_S
        elif self._cpu_s is not None:
            self._spent_s += cpu_s - self._cpu_s
        self._cpu_s = cpu_s
        return self._spent_s


def _exits_soon(process: psutil.Popen) -> bool:
    try:
        process.wait(_TICK_S)
    except psutil.TimeoutExpired:
        return False
    return True


def _kill(process: psutil.Popen) -> None:
    if process.poll() is None:
        for each in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
