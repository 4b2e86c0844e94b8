"""Names a crash by its kind and by the functions at the top of its stack."""

import re
import signal
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from measurer.coverage.llvm import run_tool
from measurer.coverage.replay import Ending
from measurer.errors import CannotMeasure

_ENTRY = "LLVMFuzzerTestOneInput"
_SYMBOLS = "build it with -g, and do not strip it"
_FRAME = re.compile(r"^\s*frame (\d+) (0x[0-9a-f]+) (.*)$", re.M)
_SUMMARY = re.compile(r"^SUMMARY: (?:libFuzzer: (.+)|\w+Sanitizer: (data race|[\w-]+))", re.M)
# These depend on the machine and on the limits, and their stacks say little about their cause.
_EXHAUSTED = ("out-of-memory", "rss-limit-exceeded", "SIGKILL")
_SIGNALS = {each.value: each.name for each in signal.Signals}
_SYSTEM_LIBRARY = re.compile(r"((/usr)?/lib(32|64)?/.*|.*/lib(c|m|stdc\+\+|clang_rt\..*))\.so\b")
_LIBRARY_SOURCE = re.compile(r"compiler-rt/|/include/c\+\+/|/include/(.*/)?bits/")
_RUNTIME = re.compile(
    r"_+(interceptor|sanitizer|(a|hwa|l|m|t|ub)san)(_|::)|fuzzer::|operator (new|del)"
)
_COMPILERS_SUFFIX = re.compile(r"( \(|)\.(llvm|__uniq|cold|part|isra|constprop)\b.*")

Address = tuple[str, int]  # a program or library, and an offset in it


@dataclass(frozen=True)
class Crash:
    kind: str
    stack: tuple[Address, ...]


class Frame(msgspec.Struct, rename="pascal"):
    """From llvm-symbolizer."""

    function_name: str
    file_name: str
    line: int


class _Answer(msgspec.Struct, rename="pascal"):
    symbol: list[Frame] = []  # innermost first, where functions were inlined


def read_crash(ending: Ending) -> Crash | None:
    """None if the input hung or ran out of memory."""
    text = ending.output.decode(errors="surrogateescape")
    if summary := _SUMMARY.search(text):
        kind = (summary[1] or summary[2]).replace(" ", "-")
    elif ending.status is None:
        return None
    elif ending.status < 0:
        kind = _SIGNALS.get(-ending.status, f"signal-{-ending.status}")
    else:
        kind = "fuzz-target-exited"
    stack: list[Address] = []
    for number, offset, module in _FRAME.findall(text):
        if stack and number == "0":  # the next stack tells where the memory was allocated
            break
        stack.append((module, int(offset, 16)))
    return None if kind in _EXHAUSTED else Crash(kind, tuple(stack))


class Symbols:
    def __init__(self, program: Path) -> None:
        """Raise unless the program's crashes can be named."""
        listed = run_tool("llvm-nm", "--defined-only", "--no-sort", program, remedy=_SYMBOLS)
        entry = re.search(rf"^(\w+) T {_ENTRY}$".encode(), listed, re.M)
        if not entry:
            raise CannotMeasure(f"{program} has no symbols, so crashes get no names; {_SYMBOLS}")
        self._entry = (str(program), int(entry[1], 16))
        # A sanitizer's own memcpy() and the like.
        self._intercepted = set(re.findall(r" __interceptor_(\w+)", listed.decode("latin-1")))

    def name_crashes(self, crashes: Sequence[Crash], frames: int) -> list[str]:
        found = _symbolize({self._entry, *(each for crash in crashes for each in crash.stack)})
        if not any(frame.line for frame in found.get(self._entry, ())):
            raise CannotMeasure(
                f"{self._entry[0]} has no debug information, so crashes in inlined functions "
                f"cannot be told apart; {_SYMBOLS}"
            )
        names = []
        for crash in crashes:
            stack = [frame for address in crash.stack for frame in found.get(address, ())]
            names.append(name_crash(crash.kind, own_functions(stack, self._intercepted), frames))
        return names


def own_functions(stack: Sequence[Frame], intercepted: set[str]) -> list[str]:
    """The target's functions, without those of the sanitizer and the standard libraries."""
    functions: list[str] = []
    helpers = 0  # how many at the end of `functions` have no source
    for frame in stack:
        name = _COMPILERS_SUFFIX.sub("", frame.function_name)
        if _RUNTIME.match(name) or (name in intercepted and not frame.line):
            del functions[len(functions) - helpers :]  # such as printf_common() under printf()
            helpers = 0
        elif name and not _LIBRARY_SOURCE.search(frame.file_name):
            functions.append(name)
            helpers = 0 if frame.line else helpers + 1
        if name == _ENTRY:
            break
    return functions


def name_crash(kind: str, functions: Sequence[str], frames: int) -> str:
    if kind == "stack-overflow":
        # The stack may run out anywhere in a recursion, so name the functions that recur.
        functions = sorted(name for name, n in Counter(functions).items() if n > 2) or functions
    return f"{kind} in {' < '.join(functions[:frames])}" if functions else kind


def _symbolize(addresses: Iterable[Address]) -> dict[Address, list[Frame]]:
    """The system's libraries are left out, since they differ between machines."""
    offsets = defaultdict(list)
    for module, offset in addresses:
        offsets[module].append(offset)
    found = {}
    for module, asked in offsets.items():
        if _SYSTEM_LIBRARY.match(module) or not Path(module).is_file():
            continue
        lines = "".join(f"{offset:#x}\n" for offset in asked).encode()
        arguments = ("--output-style=JSON", "--inlines", f"--obj={module}")
        remedy = "it must be of LLVM 13 or later"
        answers = run_tool("llvm-symbolizer", *arguments, stdin=lines, remedy=remedy)
        for offset, answer in zip(asked, answers.splitlines(), strict=True):
            found[module, offset] = msgspec.json.decode(answer, type=_Answer).symbol
    return found
