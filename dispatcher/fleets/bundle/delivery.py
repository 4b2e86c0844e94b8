"""The dispatcher's side of the exchange with `on_host.py`, over the input and output of ssh."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import msgspec

from dispatcher.fleets.bundle import on_host
from dispatcher.fleets.bundle.facts import HostFacts, HostUnfit
from dispatcher.fleets.bundle.packing import bundle_for

__all__ = ["HostUnfit", "LinkClosed", "deliver", "probe", "remote_command"]

_LONGEST_LINE = 1 << 20
# Any Python can run this, even Python 2.
_FIRST_LINES = """
if sys.version_info >= (3, 11):
    exec({script!a})
else:
    import json
    problem = "%s is Python %s, and the worker needs 3.11 or later" % (
        sys.executable, sys.version.split()[0])
    remedy = "name a later one in `hosts`, as in {{host: NAME, python: python3.12}}"
    print("\\n" + {prefix!a} + json.dumps({{"unfit": problem + "\\n  -> " + remedy}}))
"""


class LinkClosed(ConnectionError):
    """The other side has gone. The standard error of ssh says why."""


class _Answer(msgspec.Struct):
    facts: HostFacts | None = None
    wants: bool = False
    ready: bool = False
    unfit: str | None = None


def remote_command(python: str = "python3") -> str:
    """What to have ssh run. It means the same to sh, csh and fish."""
    home = "~/" if python.startswith("~/") else ""
    program = home + shlex.quote(python.removeprefix(home))
    alarm = f"signal.alarm({on_host.PATIENCE_S})"
    # The home folder must not hide the standard library.
    code = f"import sys; sys.path[:] = filter(None, sys.path); import signal; {alarm}"
    return f"exec {program} -c '{code}; exec(sys.stdin.readline())'"


def probe(output: IO[bytes], input: IO[bytes]) -> HostFacts:
    """Ask `remote_command` about its host. It changes nothing, and ends with its input."""
    script = Path(on_host.__file__).read_text()
    lines = _FIRST_LINES.format(script=script, prefix=on_host.PREFIX)
    facts = _ask(output, input, f"exec({lines!a})\n".encode()).facts
    assert facts
    return facts


def deliver(output: IO[bytes], input: IO[bytes], arguments: Sequence[str]) -> HostFacts:
    """Have `remote_command` become `python -m ARGUMENTS`, with the same input and output."""
    facts = probe(output, input)
    try:
        bundle = bundle_for(facts.platform)
    except OSError as error:
        raise HostUnfit(f"cannot pack the worker for {facts.platform}: {error}") from error
    request = msgspec.json.encode({"digest": bundle.digest, "arguments": arguments})
    if _ask(output, input, request + b"\n").wants:
        archive = bundle.archive()
        _ask(output, input, b"%d\n%b" % (len(archive), archive))
    return facts


def _ask(output: IO[bytes], input: IO[bytes], message: bytes) -> _Answer:
    try:
        unsent = memoryview(message)
        while unsent:
            unsent = unsent[input.write(unsent) :]
        input.flush()
    except BrokenPipeError as error:
        raise LinkClosed from error
    prefix = on_host.PREFIX.encode()
    while line := output.readline(_LONGEST_LINE):
        if line.startswith(prefix) and line.endswith(b"\n"):
            answer = msgspec.json.decode(line.removeprefix(prefix), type=_Answer)
            if answer.unfit:
                raise HostUnfit(answer.unfit)
            return answer
    raise LinkClosed
