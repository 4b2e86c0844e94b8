"""`dispatcher compare` reads a command line as hyperfine does, or says what to type instead."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
import typer

from dispatcher import UsageError
from dispatcher.cli.app import app
from dispatcher.cli.commands import compare
from dispatcher.cli.hyperfine import OUR_WAY

COMMAND = typer.main.get_command(app).commands["compare"]
needs_hyperfine = pytest.mark.skipif(not shutil.which("hyperfine"), reason="needs hyperfine")


class WouldStart(Exception):
    pass


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """The experiment that a command line would start."""

    def start(loaded, *_):
        raise WouldStart(loaded.experiment)

    def plan(line):
        with pytest.raises(WouldStart) as caught:
            COMMAND.main(shlex.split(line), standalone_mode=False)
        return caught.value.args[0]

    monkeypatch.setattr(compare, "start", start)
    monkeypatch.chdir(tmp_path)
    return plan


@needs_hyperfine
@pytest.mark.parametrize(
    "line",
    [
        "-L a 1,2 -L b x,y 'true {a}{b}' 'true {b} {a}'",
        r"--parameter-list a '1\,2,,3\\,4\x' 'true {a} {c} {{a}}.'",
        "-L a '{b},1' -L b 2 'true {a}{b}'",
        "'true {n}' --parameter-scan n 1 3 -n 'x{n}'",
        "-L n 1,2 -n a --command-name=b 'true {n}'",
        "-n a true 'true -L'",
        "-r 2 -- true 'true -N'",
    ],
)
def test_commands_have_hyperfines_names_and_order(planned, line):
    runs = [] if "-r" in line.split() else ["-r", "2"]
    arguments = ["hyperfine", "-N", "--export-json", "out.json", *runs, *shlex.split(line)]
    subprocess.run(arguments, check=True, capture_output=True)
    with open("out.json") as file:
        names = [each["command"] for each in json.load(file)["results"]]
    assert list(planned(line).settings["command"]) == names


@needs_hyperfine
def test_every_flag_of_hyperfine_is_taken_or_explained():
    shown = subprocess.run(["hyperfine", "-h"], check=True, capture_output=True, text=True).stdout
    lines = re.findall(r"^ {2,8}(-[\w-]+)(?:, (--[\w-]+))?", shown, re.MULTILINE)
    flags = {flag for line in lines for flag in line} - {"", "-h", "--help"}
    ours = {flag for option in COMMAND.params for flag in option.opts}
    assert len(flags) > 25
    assert flags - ours - OUR_WAY.keys() == set() == ours & OUR_WAY.keys()


def test_values_may_look_like_flags_and_unused_parameters_tell_commands_apart(planned):
    assert list(planned("-P n -1 0 true").settings["command"]) == ["true (n = -1)", "true (n = 0)"]
    assert list(planned("-Lx -N,-i -n -w{x} true").settings["command"]) == ["-w-N", "-w-i"]


def test_the_first_command_is_the_baseline_of_a_fixed_number_of_runs(planned):
    experiment = planned("-r 7 -n z -n a true true")
    assert (experiment.trials, experiment.baseline) == (7, "z")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("true -M5", "hyperfine's -M.*\n.*--max-trials"),
        ("gzip -c data", "a flag of gzip, put each command in quotes"),
        ("true --export-json=x", "--json > FILE"),
        ("true -L a", "write -L VAR VALUES"),
        ("true -L a 1 -L a 2", "twice"),
        ("true -L a 1 -P b 1 2", "only parameter"),
        ("true -P a 1 2 -P b 1 2", "only parameter"),
        ("true -P a 0.1 0.5", "list other values with -L"),
        ("true -P a 3 1", "lower one first"),
        ("true -P a 1 999999999999", "up to 100 commands"),
        ("true " * 101, "was given 101"),
        (f"-L a {'x' * 1000} {'{a}' * 1000}", "with its parameters"),
        ("true -L a \udcff", "not valid UTF-8"),
        ("true -n a -n b", "--command-name was given 2 times, for 1 command\n"),
        ("true true -L a 1,2 -n a -n b", "2 times, for 4 commands"),
        ("true -n ''", "is no name"),
        ("true true true -p x -p y", "--prepare was given 2 times"),
        ("true true true --setup x --setup y", "once for each"),
        ("true --setup make --prepare sync", "run before `dispatcher compare`"),
        ("true ' '", "is empty"),
        ("true true --setup ''", "is empty"),
        ("true \udcff", "not valid UTF-8"),
        ("true " + "b" * 120_001, "longer than the limit"),
        ("true --gate", "--gate needs two commands"),
        ("true true --runs 5 --threshold 5%", "--threshold cannot be combined with --runs"),
        ("true --runs 0", "use 1 to"),
        ("true --runs auto", "use 1 to"),
        ("true --metric time", "choose from wall_s, cpu_s"),
        ("true --input missing", "not a file that each run can read"),
        ("true --input .", "not a file that each run can read"),
        ("true --export-markdown missing/out.md", "cannot write"),
        ("true --export-markdown - --json", "both print"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_cannot_run_is_refused_before_anything_does(planned, line, said):
    with pytest.raises(UsageError, match=said):
        planned(line)
