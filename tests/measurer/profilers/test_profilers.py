"""Each real profiler, on a program whose busy function is known."""

import subprocess
import sys
from collections import Counter

import pytest

from measurer.profilers import callgrind, own_command, perf, py_spy
from measurer.profilers.stacks import Recording, merged, native_name
from tests.support.profilers import needs, needs_perf, needs_py_spy

C = """#include <stdio.h>
static __attribute__((noinline)) void busy(long n) { for (volatile long i = 0; i < n; i++); }
int main(void) { busy(STEPS); puts("said"); return 3; }
"""
PYTHON = """import sys, time
assert time.time() - float(sys.argv[1]) > 0.1  # py-spy looks for new processes that often
def busy():
    while time.process_time() < 0.3:
        for _ in range(10000): pass
busy()
print(WORD)
raise SystemExit(3)
"""
ODD_FOLDER = "100% of it"


def profile(profiler, command, tmp_path, name=ODD_FOLDER):
    (folder := tmp_path / name).mkdir()
    recording = Recording(folder, 0.1, lambda arguments: subprocess.run(arguments, check=True))
    arguments = profiler.arguments(recording, command)
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (3, "said\n"), done.stderr
    return merged(profiler.read(recording))


def own_times(stacks):
    own = Counter()
    for stack, amount in stacks:
        own[stack[-1]] += amount
    return own


def compiled(tmp_path, steps, *flags):
    (tmp_path / "main.c").write_text(C)
    command = ["gcc", f"-DSTEPS={steps}", *flags, "-o", "my (main)", "main.c"]
    subprocess.run(command, cwd=tmp_path, check=True)
    return [str(tmp_path / "my (main)")]


@needs("gcc")
@needs_perf
@pytest.mark.parametrize(("flag", "name"), [("-O2", "busy"), ("-s", "[my (main)]")])
def test_perf_names_a_function_or_else_its_file(tmp_path, flag, name):
    stacks = profile(perf, compiled(tmp_path, 30_000_000, flag), tmp_path)

    assert own_times(stacks).most_common(1)[0][0] == name


@needs("gcc")
@needs("valgrind")
def test_callgrind_counts_only_a_functions_own_instructions(tmp_path):
    own = own_times(profile(callgrind, compiled(tmp_path, 1_000_000, "-O2"), tmp_path))

    assert own.most_common(1)[0][0] == "busy" and 3e6 < own["busy"] < 1e7
    assert 0 < own["main"] < 100


@needs_py_spy
@pytest.mark.parametrize(
    ("folder", "start"), [(ODD_FOLDER, ""), ("plain", 'PYTHONPATH="${1%/*}" ')]
)
def test_py_spy_follows_a_shell_and_each_python_waits_for_it(tmp_path, monkeypatch, folder, start):
    (script := tmp_path / "old.py").write_text(PYTHON)
    (tmp_path / "sitecustomize.py").write_text("import builtins; builtins.WORD = 'said'")
    monkeypatch.setenv("PYTHONPATH", "" if start else str(tmp_path))
    command = ["sh", "-c", start + '"$0" "$1" $(date +%s.%N); exit $?', sys.executable, str(script)]

    stacks = profile(py_spy, command, tmp_path, folder)

    assert max(stacks, key=lambda each: each[1])[0] == ("<module> (__main__)", "busy (__main__)")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("parse.isra.0.cold", "parse"),
        ("lex(char*) [clone .constprop.0]", "lex(char*)"),
        ("shop::wait::h0123456789abcdef", "shop::wait"),
        ("main.(*Queue).partition", "main.(*Queue).partition"),
        (None, "[speed]"),
    ],
)
def test_a_function_has_one_name_in_every_build(symbol, name):
    assert native_name(symbol, "/build/deps/speed-0123456789abcdef") == name


def test_a_large_profile_is_cut_down_but_keeps_all_own_time():
    samples = [((*"ab" * 200, f"f{n}"), 1.0) for n in range(2)]
    samples += [((f"caller {n}", "leaf"), 0.5) for n in range(5000)]

    stacks = merged(samples)

    assert len(stacks) <= 2001 and max(len(stack) for stack, _ in stacks) <= 101
    assert own_times(stacks) == {"f0": 1, "f1": 1, "leaf": 2500}


def test_folded_stacks_may_hold_spaces_and_end_in_crlf():
    assert [*own_command.parse(["main;a b 2\r\n", "\n"])] == [(("main", "a b"), 2)]


@pytest.mark.parametrize("line", ["main", "main;a b", "main -1", "main nan"])
def test_a_line_that_is_no_folded_stack_is_named(line):
    with pytest.raises(ValueError, match="line 2 of"):
        list(own_command.parse(["main 1\n", line]))
