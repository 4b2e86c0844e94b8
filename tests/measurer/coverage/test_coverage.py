"""`measure-worker coverage` on real builds."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from measurer.coverage.branches import Function, name_branches
from measurer.coverage.crashes import Frame, own_functions, read_crash
from measurer.coverage.replay import Ending
from tests.examples.running import needs

pytestmark = needs("clang", "llvm-cov", "llvm-nm", "llvm-profdata", "llvm-symbolizer")

COVERAGE = ("-fprofile-instr-generate", "-fcoverage-mapping")
SANITIZERS = ("-fsanitize=address,signed-integer-overflow",)


def build(folder, *flags):
    source = shutil.copy(Path(__file__).with_name("target.c"), folder)
    subprocess.run(
        ["clang", "-fsanitize=fuzzer", *flags, source, "-o", folder / "fuzz"], check=True
    )
    return folder / "fuzz"


@pytest.fixture(scope="module")
def covered(tmp_path_factory):
    """It has no debug information."""
    return build(tmp_path_factory.mktemp("covered"), *COVERAGE)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    return build(tmp_path_factory.mktemp("with space"), "-g", *SANITIZERS)


def corpus(folder, *contents):
    folder.mkdir()
    for number, content in enumerate(contents):
        ending = "\nRunning: x" if content == "b" else " id:1,é"
        (folder / f"-{number:05}{ending}").write_text(content)
    return folder


def worker(*arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "measurer", "coverage", *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def sets(*arguments, **variables):
    done = worker(*arguments, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_inputs_that_crash_or_hang_lose_no_other_branch(covered, tmp_path):
    good = ["", "a1", "b", "n", "q", "p"]
    mixed = ["", "d", "a1", "h", "s", "b", "x", "n", "e", "p", "q", "d"]
    elsewhere = build(tmp_path, *COVERAGE)

    clean = sets("--branches", covered, SNAPSHOT=str(corpus(tmp_path / "good", *good)))
    done = worker("--branches", elsewhere, "--timeout", "0.2", corpus(tmp_path / "mixed", *mixed))

    assert json.loads(done.stdout) == clean
    assert (done.stderr.count(" hangs,"), done.stderr.count(" crashes,")) == (2, 4)
    assert {"target.c:33:7-33:16:T", "target.c:33:7-33:16:F"} < set(clean["branches"])
    assert [name for name in clean["branches"] if ">" in name] == [
        "target.c:35:22>target.c:10:22-10:32:T",
        "target.c:35:22>target.c:10:36-10:46:T",
        "target.c:36:22>target.c:10:22-10:32:T",
        "target.c:36:22>target.c:10:36-10:46:F",
    ]


def test_more_inputs_than_one_process_takes(covered, tmp_path):
    inputs = corpus(tmp_path / "inputs", "a", *[""] * 1000, "y", *[""] * 1000, "b")

    branches = sets("--branches", covered, inputs)["branches"]

    assert {"target.c:35:5-35:13:T", "target.c:36:5-36:13:T"} < set(branches)


def test_crashes_of_one_cause_get_one_name(sanitized, tmp_path):
    inputs = "a", "c12", "c123456", "d", "e", "o", "f", "h", "i", "m", "n", "p", "q", "x"
    folder = corpus(tmp_path / "inputs", *inputs)

    found = sets("--crashes", sanitized, "--timeout=0.5", folder, ASAN_OPTIONS="replace_intrin=0")

    assert found == {
        "crashes": [
            "ABRT in check < LLVMFuzzerTestOneInput",
            "fuzz-target-exited",
            "heap-buffer-overflow in copy < LLVMFuzzerTestOneInput",
            "heap-buffer-overflow in print < LLVMFuzzerTestOneInput",
            "signed-integer-overflow in add < LLVMFuzzerTestOneInput",
            "stack-overflow in even < odd",
        ]
    }


def test_an_empty_snapshot_gives_empty_sets(covered, sanitized, tmp_path):
    found = sets("--branches", covered, "--crashes", sanitized, SNAPSHOT=str(tmp_path))

    assert found == {"branches": [], "crashes": []}


def test_what_is_wrong_is_said_even_with_no_inputs(covered, sanitized, tmp_path):
    stripped = tmp_path / "stripped"
    subprocess.run(["strip", sanitized, "-o", stripped], check=True)
    unmapped = build(tmp_path, COVERAGE[0])
    empty = corpus(tmp_path / "empty")

    for arguments, variables, message in [
        (["--branches", sanitized, empty], {}, "records no coverage; compile and link it with"),
        (["--branches", unmapped, empty], {}, "-fcoverage-mapping"),
        (["--crashes", covered, empty], {}, "has no debug information"),
        (["--crashes", stripped, empty], {}, "has no symbols"),
        (["--branches", shutil.which("true"), empty], {}, "link it with clang's -fsanitize=fuzzer"),
        (["--branches", tmp_path / "absent", empty], {}, "absent: No such file"),
        (["--branches", covered, tmp_path / "absent"], {}, "absent: No such file"),
        (["--branches", covered, empty], {"PATH": str(empty)}, "llvm-profdata is not on PATH"),
        (["--branches", covered], {"SNAPSHOT": ""}, "list it under `snapshot`"),
        ([empty], {}, "name a build to run"),
    ]:
        done = worker(*arguments, **variables)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr


def function(path, line):
    span = [line, 1, line, 9]
    return Function([path], [[*span, 1, 0, 0, 0]], [[*span, 1, 0, 0, 0, 4]])


def test_files_of_one_name_are_told_apart_without_their_folders():
    def names(root):
        paths = [(f"{root}/util.c", 1), ("/opt/z/util.c", 2), (f"{root}/copy/util.c", 1)]
        return name_branches([function(path, line) for path, line in paths])

    assert names("/a/build-1") == names("/tmp/other")
    assert len(names("/a")) == 3


def test_the_copies_of_a_template_share_their_branches():
    assert name_branches([function("/a/list.h", 4)] * 2) == ["list.h:4:1-4:9:T"]


def test_a_signal_with_no_name_is_a_crash_too():
    kinds = [read_crash(Ending(-number, 1, b"")).kind for number in (11, 36)]
    assert kinds == ["SIGSEGV", "signal-36"]


def test_a_name_has_only_the_targets_functions():
    stack = [
        Frame("printf_common(void*)", "", 0),
        Frame("printf", "", 0),
        Frame("__asan::Report()", "/src/compiler-rt/lib/asan/asan_report.cpp", 7),
        Frame("std::vector<int>::at(unsigned long)", "/usr/include/c++/12/bits/stl_vector.h", 9),
        Frame("without_source", "", 0),
        Frame("Parser::next() (.llvm.8412)", "/a/parser.cc", 3),
        Frame("LLVMFuzzerTestOneInput", "/a/fuzz.cc", 5),
        Frame("main", "", 0),
    ]

    functions = own_functions(stack, {"printf"})

    assert functions == ["without_source", "Parser::next()", "LLVMFuzzerTestOneInput"]
