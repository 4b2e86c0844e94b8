"""Finds and runs LLVM's tools."""

import os
import shutil
import subprocess
from pathlib import Path

from measurer.errors import CannotMeasure

_SHOWN_BYTES = 600


def find_tool(name: str) -> str:
    """On PATH, or else beside clang, where Debian's `llvm-N` packages put it."""
    if found := shutil.which(name):
        return found
    clang = shutil.which("clang")
    if clang and (found := shutil.which(name, path=Path(clang).resolve().parent)):
        return found
    raise CannotMeasure(
        f"{name} is not on PATH; install LLVM's tools (`apt install llvm`), "
        "or add llvm to `packages` for a cloud run"
    )


def run_tool(name: str, *arguments: str | Path, remedy: str, stdin: bytes = b"") -> bytes:
    offline = {**os.environ, "DEBUGINFOD_URLS": ""}  # or they ask servers for symbols
    done = subprocess.run(
        [find_tool(name), *arguments], input=stdin, env=offline, capture_output=True, check=False
    )
    if done.returncode:
        said = last_words(done.stderr) or f"status {done.returncode}"
        raise CannotMeasure(f"{name} failed ({said}); {remedy}")
    return done.stdout


def last_words(output: bytes) -> str:
    """The end of a program's output, on one line."""
    return " ".join(output[-_SHOWN_BYTES:].decode(errors="replace").split())
