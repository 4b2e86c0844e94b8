"""A worker that is started before it is known to be needed, and told its arguments later.

It loads its libraries on one core while the dispatcher loads its own on another. So this module is
imported first of all, and imports little.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

# -P keeps modules in the user's working folder from standing in for ours.
WORKER = (sys.executable, "-P", "-m", "measurer")

_waiting: list["subprocess.Popen[bytes]"] = []


@contextlib.contextmanager
def standing_by() -> Iterator[None]:
    with contextlib.suppress(OSError):  # the usual start will say what is wrong
        _waiting.append(
            subprocess.Popen(
                [*WORKER, "standby"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        )
    try:
        yield
    finally:
        dismiss()


def employ(arguments: Sequence[str], log: str) -> "subprocess.Popen[bytes] | None":
    """Have it go on as `measure-worker ARGUMENTS >>LOG 2>&1`. None if there is none."""
    if not _waiting or _waiting[0].poll() is not None:
        return None
    line = _waiting[0].stdin
    assert line is not None
    try:
        with line:
            line.write(b"\0".join(map(os.fsencode, [log, *arguments])))
    except BrokenPipeError:
        dismiss()
        return None
    return _waiting.pop()


def dismiss() -> None:
    while _waiting:
        with _waiting.pop() as process:
            process.kill()
