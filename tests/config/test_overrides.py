import pytest


@pytest.mark.parametrize(
    "text",
    [
        "true",
        "echo a: b # c",
        '"$cc" -O2 x.c',
        "'a b'",
        "[ -f x ]",
        '[ "$a" = "b,c" ]',
        "[[ $a == b ]] && echo {a,b}",
        "{ a; b; } > out",
        "! grep x",
        "a=1 b=2 env",
        "one\n\ttwo\n",
        "*.sh",
    ],
)
def test_a_command_stays_the_text_that_it_was(load, text):
    assert load("", f"command={text}").experiment.command == text


@pytest.mark.parametrize("text", ["[sleep, 0.10]", '["sleep", "0.10"]', '[ "sleep", "0.10" ]'])
def test_a_command_may_be_a_list(load, text):
    assert load("", f"command={text}").experiment.command == ("sleep", "0.10")


def test_dotted_keys_change_one_entry(read):
    experiment = read(
        "matrix: {codec: [a], level: [9], size: [1]}\nenv: {A: 1}",
        "matrix.level=[1, 010]",
        "matrix.size=3.10",
        "env.B=x: y #z",
        "env.C=",
        "env.D='q'",
        "metrics.time.user=lower",
        "prices.spot=0.1",
    )
    assert list(experiment.matrix.items()) == [
        ("codec", ("a",)),
        ("level", ("1", "010")),
        ("size", ("3.10",)),
    ]
    assert experiment.env == {"A": "1", "B": "x: y #z", "C": "", "D": "q"}
    assert (experiment.metrics, experiment.prices.spot) == ({"time.user": "lower"}, 0.1)


def test_the_last_override_wins_and_null_unsets(read):
    experiment = read("trials:\ntimeout: 1m", "trials=2", "trials=3", "timeout=null")
    assert (experiment.trials, experiment.timeout) == (3, None)


def test_an_override_replaces_a_key_under_its_other_name(read):
    assert read("cloud_project: a", "project=b", target="local").cloud_project == "b"
    assert read("project: a", "cloud_project=null").local_experiment


def test_an_override_leaves_an_aliased_mapping_alone(read):
    experiment = read("matrix: &m {a: 1, b: 2}\ninclude: [*m]", "matrix.a=5")
    assert experiment.include == ({"a": "1", "b": "2"},)


def test_narrowing_the_matrix_needs_no_change_to_exclude(load):
    loaded = load("command: x\nmatrix: {a: [1, 2]}\nexclude: [{a: 2}]", "matrix.a=[1]")
    assert loaded.experiment.matrix == {"a": ("1",)}
    assert "matches nothing" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("override", "start"),
    [
        ("trials", "--set trials: is not KEY=VALUE"),
        ("trails=1", "--set trails: unknown key -> did you mean `trials`?"),
        ("trials=", "--set trials: the value is blank"),
        ("matrix.a=[1,", "--set matrix.a: not valid YAML"),
        ("matrix.a=1,2", "--set matrix.a: `1,2` could be one value or several"),
        ("outputs.0=b", "--set outputs.0: `outputs` is a list"),
        ("env.A=\udcff", "--set env.A: is not valid UTF-8"),
    ],
)
def test_a_bad_override_is_named(problem, override, start):
    assert problem("outputs: [a]", override).startswith(start)
