"""Which profilers this machine allows."""

import functools
import shutil
import subprocess
import sysconfig

import pytest


@functools.cache
def perf_works():
    command = ["sh", "-c", "perf record -NB --no-bpf-event -e cpu-clock:u -o - true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def needs(program, path=None):
    is_there = shutil.which(program) or shutil.which(program, path=path)
    return pytest.mark.skipif(not is_there, reason=f"needs {program}")


needs_perf = pytest.mark.skipif(not perf_works(), reason="needs perf, and leave to sample")
needs_py_spy = needs("py-spy", sysconfig.get_path("scripts"))
