"""Valgrind's callgrind, which counts instructions and needs no leave from the kernel."""

from collections.abc import Iterable, Sequence

from measurer.profilers.stacks import Recording, Samples, native_name

_OPTIONS = (
    *("--tool=callgrind", "--quiet", "--trace-children=yes", "--vgdb=no", "--separate-recs=1"),
    *("--compress-strings=no", "--compress-pos=no"),
    "--dump-before=fork",  # or a forked process starts with its parent's counts
)


def arguments(recording: Recording, command: Sequence[str]) -> list[str]:
    folder = str(recording.folder).replace("%", "%%")
    return [
        *("env", "GODEBUG=asyncpreemptoff=1"),  # callgrind cannot follow Go's signals
        *("valgrind", *_OPTIONS, f"--callgrind-out-file={folder}/%p.out", *command),
    ]


def read(recording: Recording) -> Samples:
    for path in recording.folder.iterdir():
        with path.open(errors="replace") as lines:
            yield from parse(lines)


def parse(lines: Iterable[str]) -> Samples:
    program, name, is_call = "", "", False
    for line in lines:
        key, _, value = line.rstrip("\n").partition("=")
        if key == "ob":
            program = "unknown" if value == "???" else value
        elif key == "fn":
            name = native_name(None if value.startswith("0x") else value, program)
        elif line[0].isdigit() and not is_call and (costs := line.split()[1:]):
            yield (name,), int(costs[0])
        is_call = key == "calls"  # the next line has the cost of the function that is called
