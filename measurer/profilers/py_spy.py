"""py-spy, which samples Python's own stacks."""

import json
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import PurePath

from measurer.profilers.stacks import Recording, Samples, rate_hz

# py-spy gives up unless it soon finds a Python, kills its command once the last Python has ended,
# and has an exit status of its own. So the command gets a Python for its parent.
_PARENT = """import os, subprocess, sys
path = [os.path.dirname(sys.argv[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
code = subprocess.call(sys.argv[2:], stdout=9, env={**os.environ, "PYTHONPATH": ":".join(path)})
with open(sys.argv[1], "w") as file: print(code if code >= 0 else 128 - code, file=file)
"""
# py-spy looks for new processes every 0.1 s, so each Python waits for it. Otherwise a slower start
# would push later functions into its sight, and they would be blamed.
_SITECUSTOMIZE = """import os, sys, time
time.sleep(0.15)
sys.path.remove(os.path.dirname(__file__))
ours = sys.modules.pop(__name__)
try: import sitecustomize
except ImportError: sys.modules[__name__] = ours
"""
_SETS_THE_PATH = re.compile(r"\bPYTHONPATH=")
_SHELL = 'PATH="$PATH:$1"; shift; "$@" 9>&1 >/dev/null; [ -s "$0" ] && exit "$(cat "$0")"'


def arguments(recording: Recording, command: Sequence[str]) -> list[str]:
    status = str(recording.folder / "status")
    (recording.folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    if shlex.quote(folder := str(recording.folder)) == folder:  # so it is safe in any shell text
        command = [_SETS_THE_PATH.sub(rf"\g<0>{folder}:", word) for word in command]
    return [
        *("sh", "-c", _SHELL, status, sysconfig.get_path("scripts")),
        *("py-spy", "record", "--subprocesses", "--nonblocking", "--nolineno"),
        *("--format=speedscope", f"--rate={rate_hz(recording, 499)}"),
        *["--idle"] * recording.counts_waits,
        f"--output={recording.folder}/samples.json",
        *("--", os.path.realpath(sys.executable), "-IS", "-c", _PARENT, status, *command),
    ]


def read(recording: Recording) -> Samples:
    found = json.loads((recording.folder / "samples.json").read_bytes())
    frames, is_empty = found["shared"]["frames"], True
    ours = str(recording.folder / "sitecustomize.py")
    for thread in found["profiles"]:
        for sample, seconds in zip(thread["samples"], thread["weights"], strict=True):
            # A stack starts with a frame for each process on the way to it. The first is ours.
            own = [frames[at] for at in sample if frames[at]["file"]]
            if own and len(sample) - len(own) > 1 and own[-1]["file"] != ours:
                is_empty = False
                script = own[0]["file"] if own[0]["name"] == "<module>" else ""
                yield tuple(_name(f["name"], f["file"], script) for f in own), seconds
    if is_empty:
        raise ValueError(
            "it saw no Python at work; give Python more to do, "
            "or use `--profiler perf` for native code"
        )


def _name(function: str, file: str, script: str) -> str:
    """The two sides' files are in different folders, and their scripts may differ in name."""
    path = PurePath(file)
    module = path.parent.name if path.name == "__init__.py" else path.name
    return f"{function} ({'__main__' if file == script else module})"
