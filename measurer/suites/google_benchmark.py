"""The programs that `command` runs. Variables steer them, so that it may be any shell text."""

import re
from collections.abc import Sequence

from measurer.harnesses import google_benchmark
from measurer.harnesses.suite import Suite
from measurer.suites.programs import Build, CannotList, Listing, Program, Run, escaped, process

_TIME_S = "0.03"


def find(build: Build, run: Run, log: str) -> Listing:
    listed, nothing = (
        run(process(".", build.command, {"BENCHMARK_LIST_TESTS": "true", "BENCHMARK_FILTER": only}))
        for only in (".", "^$")
    )
    if listed.failure:
        raise CannotList(f"`command` could not list its benchmarks: {listed.complaint}")
    lines = listed.stdout.splitlines()
    # What the program prints even so is text of its own, unless `command` has its own filter.
    others = {""} if nothing.stdout == listed.stdout else {"", *nothing.stdout.splitlines()}
    suite = Suite()
    names = [suite.distinct(line) for line in lines if line not in others]
    program = Program(path="command", benchmarks={name: name for name in names})
    return Listing(programs=[program], startup_s=listed.wall_s)


def arguments(build: Build, program: Program, ids: Sequence[str]) -> list[str]:
    names = dict.fromkeys(name for each in ids for name in (each, re.sub(r" #\d+$", "", each)))
    variables = {
        "BENCHMARK_FILTER": f"^({'|'.join(map(escaped, names))})$",
        "BENCHMARK_MIN_TIME": build.variables.get("BENCHMARK_MIN_TIME", _TIME_S),
        "BENCHMARK_OUT": "/dev/fd/3",
        "BENCHMARK_OUT_FORMAT": "json",
    }
    if build.length:
        variables["BENCHMARK_MIN_TIME"] = f"{build.length.time_s:f}"
    return process(".", build.command, variables, results_on_3=True)


def read(text: str, suite: Suite) -> None:
    # A crash leaves the results so far, in a list that is not closed.
    is_whole = text.rstrip().endswith("]\n}")
    google_benchmark.read(text if is_whole else f"{text}]}}", suite)
