"""A file means the same however it was saved or spelt."""

import codecs
import json
import unicodedata
from pathlib import Path

import msgspec
import pytest
import yaml

from dispatcher.config import Experiment, Prices, load_experiment

FILES = Path(__file__).parent / "files"
TEXT = (FILES / "everything.yaml").read_text(encoding="utf-8")

SAVED = {
    "utf-8 with a mark": TEXT.encode("utf-8-sig"),
    "two marks": codecs.BOM_UTF8 + TEXT.encode("utf-8-sig"),
    "notepad": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "no last newline": TEXT.rstrip().encode(),
    "document markers": f"%YAML 1.2\n---\n{TEXT}...\n".encode(),
    "an empty second document": f"---\n{TEXT}---\n".encode(),
    "comments": TEXT.replace("trials: 1200", "# many\ntrials: 1200  # really").encode(),
    "tabs on empty lines": TEXT.replace("trials:", "\t\n\t# note\ntrials:").encode(),
    "tab after a colon": TEXT.replace("trials: ", "trials:\t").encode(),
    "quoted numbers": TEXT.replace("1200", '"1200"').replace("0.25", "'0.25'").encode(),
    "a decomposed name": TEXT.replace("café", unicodedata.normalize("NFD", "café")).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_means_the_same_however_it_is_saved(load, way):
    assert load(SAVED[way]).experiment == load(TEXT).experiment


@pytest.mark.parametrize(
    "encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "cp1252"]
)
@pytest.mark.parametrize("words", ["café", "™", "½ ¼ ©®™"])
def test_another_encoding_is_refused_and_never_misread(problem, encoding, words):
    assert "save the file as plain text in UTF-8" in problem(f"setup: {words}".encode(encoding))


@pytest.mark.parametrize("words", ["✓ → ≥ ∑", "81 ℃, 9 µm", "压缩", "🚀🎉", "═══╗"])
def test_valid_utf8_is_never_taken_for_something_else(load, words):
    loaded = load(f"# coding: cp1252\ncommand: echo {words}\n")
    assert (loaded.experiment.command, loaded.warnings) == (f"echo {words}", ())


def test_numbers_are_stored_as_the_first_release_stored_them(read):
    experiment = read(f"seed: {2**63 - 1}\ntimeout: 5\nbudget_usd: 1e99\nprices: 1")
    stored = json.loads(msgspec.json.encode(experiment))
    numbers = [stored["seed"], stored["timeout"], stored["budget_usd"], stored["prices"]["spot"]]
    assert repr(numbers) == "[9223372036854775807, 5.0, 1e+99, 1.0]"


def test_what_a_file_resolves_to_was_stored_by_the_first_release(load):
    stored = msgspec.json.decode((FILES / "stored-0.1.json").read_bytes(), type=Experiment)
    assert stored == load(TEXT).experiment
    assert msgspec.json.decode(msgspec.json.encode(stored), type=Experiment) == stored
    assert stored.matrix["python"] == ("3.9", "3.10")
    assert (stored.timeout, stored.runner_memory) == (5400, 512 * 2**20)


def test_json_is_yaml_too(load):
    as_json = json.dumps(yaml.load(TEXT, yaml.BaseLoader), indent="\t")
    assert load(as_json.encode()).experiment == load(TEXT).experiment


def test_spaces_accents_and_brackets_in_the_path(write):
    write("", "mes expériences [1]/corpus/é a.txt")
    path = write("command: x\nmatrix: {f: {glob: corpus/*}}", "mes expériences [1]/Größe (2).yaml")
    experiment = load_experiment(path).experiment
    assert experiment.experiment == "Größe (2)"
    assert experiment.matrix == {"f": ("corpus/é a.txt",)}


def test_values_stay_as_typed(read):
    typed = ("3.10", "no", "010", "1e3", "2020-10-13", "0x1F", "1:30", "null", "~", "True", ".5")
    lines = "".join(f"    - {value}\n" for value in typed)
    experiment = read(f"matrix:\n  v:\n{lines}    - ''\nenv: {{A: 1.50, B: off}}")
    assert experiment.matrix["v"] == (*typed, "")
    assert experiment.env == {"A": "1.50", "B": "off"}


def test_anchors_merge_keys_and_x_keys(read):
    experiment = read("""
        x-levels: &levels [1, 6]
        x-quick: &quick {trials: 2, timeout: 1m}
        x-slow: &slow {timeout: 1h, retries: 3}
        trials: 5
        <<: [*quick, *slow]
        matrix: {level: *levels, x-note: whatever}
    """)
    assert (experiment.trials, experiment.timeout, experiment.retries) == (5, 60, 3)
    assert experiment.matrix == {"level": ("1", "6")}


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("true", "true"),
        ("[sleep, 0.10]", ("sleep", "0.10")),
        ("""printf '{"n": %d}' "$(wc -c < out)\"""", """printf '{"n": %d}' "$(wc -c < out)\""""),
        ("""echo '{"n": "#1 #2"}'  # it's JSON""", """echo '{"n": "#1 #2"}'"""),
        ("echo result:", "echo result:"),
        ("|\n  cat <<-END\n  \tindented\n  END\n", "cat <<-END\n\tindented\nEND\n"),
    ],
)
def test_commands(load, line, command):
    loaded = load(f"command: {line}\ntrials: 2\nmeasure: {line}".encode())
    assert (loaded.experiment.command, loaded.experiment.measure) == (command, command)
    assert not loaded.warnings


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('command: echo "item #1"', "a quote seems to stay open"),
        ("command: echo \u201chi\u201d", "U+201C"),
        ("command: sleep\u00a01", "U+00A0"),
        ("command: x\nmatrix: {a: [b,\u00a0c]}", "U+00A0"),
        ("command: x\ntimeout: 1m\nmax_total_time: 2m", "not above max_total_time"),
    ],
)
def test_what_is_legal_but_hardly_meant_gets_a_warning(load, text, warning):
    [given] = load(text).warnings
    assert warning in given


@pytest.mark.parametrize(
    ("key", "spellings", "value"),
    [
        ("timeout", ["5400", "5.4e3", "90m", "1h30m", "1h 30min", "1.5h", "1.5 Hours"], 5400),
        ("timeout", ["1:30:00", "5_400s"], 5400),
        ("timeout", ["7d", "1w"], 604_800),
        ("timeout", ["0.5", "500ms", ".5s"], 0.5),
        ("runner_memory", ["512 MiB", "512Mi", "512m", "0.5GiB", "536870912"], 2**29),
        ("runner_memory", ["12GB", "12 gb", "12000MB"], 12 * 10**9),
        ("trials", ["1000", "1_000", "1e3", "'1000'", "1000.0", "01000", "+1000"], 1000),
        ("on_demand_fallback", ["0.1", "10%", "10 %"], 0.1),
        ("budget_usd", ["12.5", "$12.50", "12.5 USD"], 12.5),
        ("preemptible_runners", ["false", "False", "no", "'false'", "off", "0"], False),
        ("instrument", ["callgrind", "Callgrind"], "callgrind"),
        ("outputs", ["out", "[out/]", "[./out, out]"], ("out",)),
        ("packages", ["[g++, xz-utils]", "g++ xz-utils", "g++, xz-utils"], ("g++", "xz-utils")),
        ("schedule", ["0 0 * * *", "'@daily'", "'0  0 * * *'"], "0 0 * * *"),
        ("schedule", ["'*/5 1-3 * jan sun,7'"], "*/5 1-3 * JAN SUN,7"),
        ("experiment_filestore", ["gs://data/a", "gs://data//a/"], "gs://data/a"),
        ("metrics", ["{b: lower}", "{b: Lower}", "{b: min}"], {"b": "lower"}),
        ("seed", ["0"], 0),
        ("timeout", ["null", "~"], None),
        ("prices", ["0.2", "$0.20/h", "{n2d-standard-4: 0.2}"], Prices(spot=0.2, standard=0.2)),
        (
            "prices",
            [
                "{spot: 0.04, standard: 0.17}",
                "{preemptible: 0.04, on_demand: 0.17}",
                "{spot_per_hour: 0.04, On-Demand: 0.17, dispatcher: null}",
                "{n2d-standard-4: {spot: 0.04, on_demand: 0.17}, c3-standard-8: 1}",
                "{spot: {n2d-standard-4: 0.04}, standard: 0.17}",
            ],
            Prices(spot=0.04, standard=0.17),
        ),
    ],
)
def test_spellings_of_one_value(read, key, spellings, value):
    for spelling in spellings:
        assert getattr(read(f"{key}: {spelling}"), key) == value, spelling


def test_a_build_is_a_step_a_command_or_a_list_of_them(read):
    def steps(build):
        return [(s.command, s.per) for s in read(f"matrix: {{cc: [a]}}\nbuild: {build}").build]

    assert steps("make") == [("make", ())]
    assert steps("{command: make, per: cc}") == [("make", ("cc",))]
    assert steps("[make, {command: [cc, -c], per: [cc]}]") == [
        ("make", ()),
        (("cc", "-c"), ("cc",)),
    ]
