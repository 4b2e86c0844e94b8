"""Linux's perf. Its software clock needs no hardware counter, and no root at paranoia level 2."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from measurer.profilers.stacks import Recording, Samples, native_name, rate_hz

_FRAME = re.compile(r"\s*[0-9a-f]+ (.*) \(([/\[].*)\)$")
# Without the first three, perf fills ~/.debug and takes a second to end. A user may lock little
# memory, and each perf takes a buffer for every CPU.
_OPTIONS = ("--no-buildid", "--no-buildid-cache", "--no-bpf-event", "--mmap-pages=16", "--quiet")
_SCRIPT = (
    'exec perf script --input="$0/perf.data" --fields=period,ip,sym,dso --no-inline >"$0/text"'
)


def arguments(recording: Recording, command: Sequence[str]) -> list[str]:
    return [
        *("perf", "record", *_OPTIONS, "--event=cpu-clock:u"),
        *("--call-graph=fp", "--user-callchains"),  # those of the kernel may need root
        f"--freq={rate_hz(recording, 3989)}",  # a prime, to be in step with no timer
        f"--output={recording.folder}/perf.data",
        *("--", *command),
    ]


def read(recording: Recording) -> Samples:
    recording.run(["sh", "-c", _SCRIPT, str(recording.folder)])
    with (recording.folder / "text").open(errors="replace") as lines:
        yield from parse(lines)


def parse(lines: Iterable[str]) -> Samples:
    """Each sample is a paragraph: its nanoseconds, and then its frames from the innermost."""
    for is_gap, paragraph in groupby(lines, str.isspace):
        if is_gap:
            continue
        period, *rest = paragraph
        frames = [found.groups() for line in rest if (found := _FRAME.match(line.rstrip()))]
        # Without frame pointers, perf takes any data on the stack for a caller.
        callers = [symbol for symbol, _ in frames[1:] if symbol != "[unknown]"]
        symbol, program = frames[0] if frames else ("[unknown]", "unknown")
        own = native_name(None if symbol == "[unknown]" else symbol, program)
        yield (*(native_name(each, "") for each in reversed(callers)), own), int(period) / 1e9
