"""The time to a gate's answer on a real project, beside running its whole suite in each trial.

    python -m benchmarks.real_suite PROJECT [--patch FILE] [--rounds N] [--alone]

PROJECT is a git repository with benchmarks of Go, cargo or pytest. It is cloned, and the clone
gets the patch, or else a new file that nothing reads. The whole suite runs with the command that
docs/harnesses.md gives, for as long a value as `suite` takes. Both ways have the same threshold,
are timed with their builds, and take turns. Run this on a quiet machine.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from dispatcher.revisions.clones import clone_around
from dispatcher.revisions.suites import GATE_MAX_TRIALS, Found, find_suite
from measurer.shared.suite_builds import DEFAULT_BUILDS

DISPATCHER = (sys.executable, "-m", "dispatcher")
ANSWERS = {0: "passed", 4: "failed", 5: "undecided"}
WHOLE = {
    "go": ("go", "go test -v -run '^$' -bench . -benchmem -benchtime 20ms ./..."),
    "cargo": ("cargo", "CARGO_TARGET_DIR=target cargo bench --workspace --no-fail-fast 2>&1"),
    "pytest": (
        "pytest-benchmark",
        ".venv/bin/pytest -q -ra --no-fold-skipped --benchmark-enable --benchmark-only "
        "--benchmark-max-time=0.03 --benchmark-json=/dev/stdout",
    ),
}


def file_for_whole_suite(clone: Path, found: Found, max_trials: int) -> str:
    harness, command = WHOLE[found.kind]
    files = shlex.join(found.files) if found.kind == "pytest" else ""
    keys = {
        "repository": str(clone),
        "matrix": {"revision": ["HEAD", "working-tree"]},
        "build": [{"per": ["revision"], "command": DEFAULT_BUILDS[found.kind]}],
        "command": f'cd "$BUILD" && {command} {files}',
        "harness": harness,
    }
    gate = {"trials": "auto", "threshold": "5%", "gate": True, "max_trials": max_trials}
    return json.dumps(keys | gate)


def timed(arguments: list[str], clone: Path) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        done = subprocess.run(
            [*DISPATCHER, *arguments],
            cwd=clone,
            env=os.environ | {"DISPATCHER_HOME": home},
            capture_output=True,
            text=True,
            check=False,
        )
        elapsed_s = time.perf_counter() - began
    if done.returncode not in ANSWERS:
        raise SystemExit(done.stdout + done.stderr)
    return elapsed_s, ANSWERS[done.returncode]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--patch", type=Path, help="the change to check")
    parser.add_argument("--rounds", type=int, default=1, help="of each way (1)")
    parser.add_argument("--max-trials", type=int, default=GATE_MAX_TRIALS, help="of each way")
    parser.add_argument("--alone", action="store_true", help="run only `dispatcher gate`")
    options = parser.parse_args()
    times, answers = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    with tempfile.TemporaryDirectory() as folder:
        clone, file = Path(folder, "project"), Path(folder, "whole.yaml")
        subprocess.run(["git", "clone", "--quiet", options.project, clone], check=True)
        if options.patch:
            subprocess.run(["git", "apply", options.patch.resolve()], cwd=clone, check=True)
        else:
            (clone / "A-CHANGE").touch()
        ways = {"gate": ["gate", "--base=HEAD", f"--max-trials={options.max_trials}"]}
        if not options.alone:
            found = find_suite(clone_around(clone, os.environ), None)
            if found.kind not in WHOLE:
                parser.error(f"a suite of {found.kind} can be timed only with --alone")
            file.write_text(file_for_whole_suite(clone, found, options.max_trials))
            ways["the whole suite"] = ["run", str(file)]
        for number in range(options.rounds):
            for name in reversed(ways) if number % 2 else ways:
                elapsed_s, answer = timed(ways[name], clone)
                print(f"{name}: {answer} after {elapsed_s:.1f} s", flush=True)
                times[name].append(elapsed_s)
                answers[name][answer] += 1
    for name, each in times.items():
        counts = ", ".join(f"{count} {answer}" for answer, count in answers[name].items())
        print(f"{name}: median {median(each):.1f} s; {counts}")
    if not options.alone:
        print(f"ratio: {median(times['gate']) / median(times['the whole suite']):.2f}")


if __name__ == "__main__":
    main()
