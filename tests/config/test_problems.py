"""A wrong file gets its line, the cause and a remedy."""

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import ConfigError


def test_every_problem_is_told_at_once_and_in_order(problems, tmp_path):
    found = problems("""
        trails: 10
        timeout: 5m
        timeout: 6m
        retries:
        matrix:
          file: {glob: "corpus/*"}
          PATH: [a]
          opt-level: [1]
        cloud_compute_zone: us-central1
        measure: echo '{"a": 1}'
        outputs: [../out]
    """)
    expected = [
        "1: trails: unknown key -> did you mean `trials`?",
        "3: timeout: given twice, first on line 2",
        "4: retries: the value is blank",
        "6: matrix.file: `corpus/*` matches nothing",
        "7: matrix.PATH: each axis is an environment variable, so this one would replace PATH",
        "8: matrix.opt-level: `opt-level` is not a valid variable name",
        "9: cloud_compute_zone: `us-central1` is a region, not a zone",
        "11: outputs: `../out` leads outside",
        "command: is missing",
    ]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected
    assert [path.name for path in tmp_path.iterdir()] == ["experiment.yaml"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("Max-Total-Time: 5", 1, "did you mean `max_total_time`?"),
        ("runs: 5", 1, "did you mean `trials`?"),
        ("colour: red", 1, "start it with `x-`"),
        ("trials: 0", 1, "use 1 to 5,000,000"),
        ("trials: 2.5", 1, "not a whole number"),
        ("trials: 1.000", 1, "not a whole number"),
        ("trials: 1,000", 1, "no comma"),
        ("trials: [1]", 1, "found a list"),
        ("trials: true", 1, "not a number"),
        ("timeout: 1:30", 1, "not a duration"),
        ("timeout: 1,5h", 1, "not a duration"),
        ("timeout: 1h30", 1, "not a duration"),
        ("timeout: -5", 1, "out of range"),
        ("timeout: .inf", 1, "not a duration"),
        ("runner_memory: 512", 1, "with the unit"),
        ("runner_disk_size: 1GB", 1, "use 10GB"),
        ("on_demand_fallback: 10", 1, "write 10%"),
        ("budget_usd: 0", 1, "budget of 0"),
        ("prices: {spott: 1}", 1, "did you mean `spot`?"),
        ("prices: {spot: 1, preemptible: 2}", 1, "given twice"),
        ("local_experiment: maybe", 1, "true or false"),
        ("instrument: [memcheck, callgrind]", 1, "expected one value"),
        ("metrics:\n  bytes: lowre", 2, "did you mean `lower`?"),
        ("worker: bench.py:Bench", 1, "bench:Bench"),
        ("worker: bench:Bench", 1, "not both"),
        ("measure: []", 1, "the list is empty"),
        ("measure: [ -f out ]", 1, "not a program's name"),
        ("measure: ! grep error log", 1, "unknown tag"),
        ("measure: !!python/name:os.system x", 1, "unknown tag"),
        ('measure: "a\\0b"', 1, "NUL"),
        ("env: [A=1]", 1, "env: {NAME: value}"),
        ("env:\n  A:", 2, 'write "" for no text'),
        ("env: {TRIAL_ID: 1}", 1, "the worker sets"),
        ("env: {PATH: '$PATH:/opt'}", 1, "would not be expanded"),
        ("matrix: {a: [1]}\nenv: {a: 2}", 2, "also an axis"),
        ("matrix: {RANDOM: [1]}", 1, "bash sets"),
        ("matrix: {a: []}", 1, "has no values"),
        ("matrix:\n  a:\n  - 1\n  -\n", 4, "blank"),
        ("matrix:\n  a:\n  - 1\n  - '1'\n", 4, "`1` is listed twice"),
        ("matrix:\n  a: 1, 2", 2, "write `[1, 2]` for several"),
        ("matrix:\n  a: corpus/*", 2, '{glob: "corpus/*"}'),
        ("matrix:\n  a: [[1, 2]]", 2, "found a list"),
        ("matrix:\n  a: {globs: x}", 2, "did you mean `glob`?"),
        ("matrix:\n  a: [1]\n  a: [2]", 3, "matrix.a: given twice"),
        ("matrix:\n  a: [1]\n  exclude:\n  - a: 1", 3, "stand beside `matrix`"),
        ("matrix: {py: [3.9, 3.10]}\nexclude:\n- py: 3.1", 3, "matches nothing: py is never `3.1`"),
        ("matrix: {level: [1]}\nexclude:\n- levle: 1", 3, "did you mean `level`?"),
        ("matrix: {a: [1]}\nexclude: [{a: 1}]", 2, "drops every cell"),
        ("matrix: {a: [1]}\nexclude: [{}]", 2, "names no axis"),
        ("matrix: {a: [1], b: [2]}\ninclude: [{a: 1, c: 3}]", 2, "leaves out b"),
        ("matrix: {codec: [a]}\ncompare: codecs", 2, "did you mean `codec`?"),
        ("build:\n- command: make\n  per: [cc]", 3, "`cc` is not an axis"),
        ("build:\n- per: []", 2, "has no `command`"),
        ("checkpoint: /tmp/state", 1, "outside the trial's folder"),
        ("snapshot: a/../../b", 1, "outside the trial's folder"),
        ("packages: ['--allow-unauthenticated']", 1, "Debian package"),
        ("cloud_project: My Project\nlocal_experiment: true", 1, "project's id"),
        ("experiment_filestore: s3://data", 1, "gs://my-bucket"),
        ("experiment_filestore: gs://data/../x", 1, "gs://my-bucket"),
        ("experiment_filestore: experiment.yaml", 1, "is a file"),
        ("schedule: 0 0 * *", 1, "five fields"),
        ("schedule: 0 0 0 * * *", 1, "five fields"),
        ("schedule: 0 0 L * *", 1, "does not take `L`"),
        ("schedule: 0 25 * * *", 1, "hour"),
        ("schedule: 0 0 30 2 *", 1, "not a usable cron line"),
        ("timezone: berlin", 1, "did you mean `Europe/Berlin`?"),
        ("timezone: ../../etc/passwd", 1, "not a time zone"),
        ("timezone: Europe", 1, "not a time zone"),
        ("schedule: */5 * * * *", 1, "in quotes"),
        ("schedule: * * * * *", 1, "in quotes"),
        ("outputs: *log", 1, "in quotes"),
        ('trials: 1\nmeasure: "$cc" -O2 x.c', 2, "whole value in quotes"),
        ('measure: "grep \\d"', 1, "single quotes"),
        ("measure: 'open\ntrials: 1", 1, "never closed"),
        ("outputs: [a, b\ntrials: 1", 1, "close each ["),
        ("trials: 1\n  measure: 'x'", 2, "line this up"),
        ("trials: 1\nretries:2\nwarmup: 1", 2, "space after the colon"),
        ("trials:\u00a01\nretries: 1", 1, "no-break"),
        ("env:\n\u00a0\u00a0A: 1", 2, "no-break"),
        ("trials: 1\n---\ntrials: 2", 3, "second YAML document"),
        ("- trials: 1", 1, "a mapping of keys"),
        ("<<: [1]", 1, "only mappings merge"),
        ("x-a: &a [*a]", 1, "no anchor"),
        ("trials: 1\n# \x1b[2J", 2, "U+001B"),
        ("# é\n".encode() + "# é\n".encode("cp1252"), 2, "does not allow the byte 0xE9"),
        ("trials: 1\n# \0", 2, "plain text"),
    ],
)
def test_a_problem_has_its_line_and_remedy(problem, text, line, words):
    found = problem(text)
    assert found.startswith(f"{line}: "), found
    assert words in found


@pytest.mark.parametrize(("space", "words"), [("\t", "a tab"), ("\u00a0", "no-break")])
def test_only_the_first_tab_or_special_space_is_named(problem, space, words):
    found = problem(f"trails: 1\nenv:\n{space}A: 1\n{space}B: 2")
    assert found.startswith("3: ")
    assert words in found


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\xfea\x00b",
        b"PK\x03\x04\x81\x8d",
        b"\xef\xbb\xbf# caf\xe9\n",
        "# 圧縮、テスト\n".encode("shift-jis"),
        "# 圧縮、テスト \n".encode("shift-jis"),
    ],
)
def test_bytes_that_are_not_utf8(problem, data):
    assert problem(data).startswith("1: the file is not UTF-8")


def test_a_misspelt_key_is_not_also_called_missing(problems):
    assert problems("comand: x") == ["1: comand: unknown key -> did you mean `command`?"]


def test_messages_hold_nothing_that_a_terminal_obeys(problems):
    found = problems('"\\e[2J": 1\ntrials: "\\e]0;x\\a\\n1"\ncommand: x')
    assert len(found) == 2
    assert all(line.isprintable() and "\\x1b" in line for line in found)


@pytest.mark.parametrize(("name", "words"), [("absent.yaml", "no such file"), ("", "a folder")])
def test_a_path_that_is_no_file(tmp_path, name, words):
    with pytest.raises(ConfigError, match=words):
        load_experiment(tmp_path / name)
