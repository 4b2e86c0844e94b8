"""Which machines can run each other's builds."""

import contextlib
import functools
import os
import shutil
from pathlib import Path

from measurer.files.build_folders import build_dir
from measurer.shared.tasks import digest_of

# What `-march=native` goes by, in the words of x86, Arm, POWER and RISC-V.
_CPU_FACTS = ("model name", "flags", "CPU part", "Features", "cpu", "isa")
_SYSTEM_FILES = ("/etc/os-release", "/etc/ld.so.cache")
_PATHS = ("HOME", "PATH", "LD_LIBRARY_PATH")


@functools.cache
def machine_kind() -> str:
    """A digest that is equal where the CPU, the system's libraries and the paths are.

    It errs towards a difference, which costs only another build.
    """
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = sorted({line for line in lines if line.partition(":")[0].strip() in _CPU_FACTS})
    system = {}
    for file in _SYSTEM_FILES:
        with contextlib.suppress(OSError):
            system[file] = Path(file).read_bytes().hex()
    # A venv links to its Python.
    python = os.path.realpath(shutil.which("python3") or "/")
    paths = [build_dir(), python, *(os.environ.get(name) for name in _PATHS)]
    return digest_of([os.uname().machine, cpu, system, paths])
