import pytest

from dispatcher.config.secret_values import from_shell
from dispatcher.errors import UsageError
from measurer.shared.secrets.placeholders import filled

VALUE = "v4lue-0f-the-t0ken"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("secrets: [$TOKEN]", "takes only names"),
        (f"secrets: [TOKEN={VALUE}]", "takes only names"),
        ("secrets: [BUILD]", "the worker sets"),
        ("secrets: [A]\nenv: {A: b}", "also a key of `env`"),
        ("secrets: [a]\nmatrix: {a: [1]}", "also an axis"),
        ("notify: $HOOK", "$HOOK is not one of `secrets`"),
        (f"notify: ftp://example.com/{VALUE}", "is no http or https URL"),
        ("notify_on: always", "there is no `notify`"),
        ("notify: http://h/\nnotify_on: [regresion]", "did you mean `regression`?"),
        ("notify: http://h/\nnotify_on: []", "the list is empty"),
    ],
)
def test_mistakes_are_refused_and_no_value_is_repeated(problem, text, expected):
    said = problem(text)
    assert expected in said and VALUE not in said


@pytest.mark.parametrize(
    "text",
    [
        f"command: x\nenv: {{GITHUB_TOKEN: {VALUE}}}",
        f"command: x\nenv: {{db_password: {VALUE}}}",
        f"command: x\nenv: {{AUTH: ghp_{VALUE}}}",
        f"command: x\nmatrix: {{a: [{{name: b, env: {{API_KEY: {VALUE}}}}}]}}",
        f"command: x\nenv: {{DB: 'postgres://me:{VALUE}@host/db'}}",
        f"command: x\nbuild: git clone https://me:{VALUE}@example.com/a",
        f"command: [curl, 'https://{VALUE}{VALUE}@example.com/a']",
        f"command: curl 'https://example.com/a?access_token={VALUE}'",
        f"command: x\nnotify: https://hooks.slack.com/services/T0/B0/{VALUE}",
        f"command: x\nnotify: https://me:{VALUE}@example.com/a",
        f"command: x\nnotify: https://chat.example.com/hooks/{VALUE}",
        f"command: x --header=ghp_{VALUE}",
        f"command: API_TOKEN={VALUE} x",
        f"command: x\nsetup: export PGPASSWORD='{VALUE}'; y",
        f"command: x\nenv: {{AZURE_PAT: {VALUE}{VALUE}}}",
        f"command: x {VALUE}\ndescription: {VALUE}\nenv: {{A_TOKEN: {VALUE}}}",
    ],
)
def test_a_credential_in_the_file_becomes_a_secret(load, text):
    loaded = load(text)
    assert VALUE not in repr(loaded) and loaded.warnings == ()
    (value,) = (secrets := from_shell(loaded.experiment)).values()
    assert VALUE in value and VALUE in repr(filled(loaded.experiment, secrets))


def test_a_credential_that_is_overridden_or_commented_out_is_not_shown(load):
    text = f"command: x\nenv: {{API_KEY: old-{VALUE}}}\n# https://h/?token=older-{VALUE}"
    loaded = load(text, f"env.API_KEY=new-{VALUE}")
    assert VALUE not in repr(loaded)
    assert [*from_shell(loaded.experiment).values()] == [f"new-{VALUE}"]


def test_a_plain_password_is_a_secret_only_where_it_is_one(load):
    loaded = load("command: postgres\nenv: {PGPASSWORD: postgres, DB: 'x://me:postgres@h'}")
    assert loaded.experiment.command == "postgres"
    assert "postgres" not in repr(loaded.experiment.env)
    assert loaded.source.count("postgres") == 1


def test_a_value_of_an_axis_keeps_its_settings_and_stays_apart_from_the_others(load):
    a, b = (f"https://h/?token={VALUE}-{end}" for end in "ab")
    text = f"command: x\nmatrix: {{url: ['{a}', {{name: '{b}', timeout: 5}}]}}\nbaseline: '{b}'"
    experiment = load(text).experiment
    first, second = experiment.matrix["url"]
    assert first != second == experiment.baseline and VALUE not in repr(experiment)
    assert experiment.settings_of({"url": second}).timeout == 5


@pytest.mark.parametrize(
    "text",
    [
        "command: x\nenv: {MAX_TOKENS: 4096, TOKENIZER: fast, TOKEN_FILE: a.txt, SORT_KEY: name}",
        "command: x\nenv: {EOS_TOKEN: '<|endoftext|>', PAD_TOKEN: 50256, PASSWORD: ./file}",
        "command: x\nenv: {USE_PASSWORD: 'true'}",
        "command: x\nenv: {PAT: Sherlock Holmes, NAME_PAT: '(Sherlock|Watson|Irene)[a-z]+'}",
        "command: A_TOKEN=$OTHER_VALUE B_TOKEN=read_token_$n PGPASSWORD=postgres x token=a.b_cdef",
        "command: git clone https://me:$T@example.com/a ssh://git@example.com:22/b\nsecrets: [T]",
        "command: [sh, -c, 'test -n \"$T\"']\nsecrets: [T]",
        f"command: x\nredis_host: redis://:{VALUE}@host",
    ],
)
def test_harmless_files_get_no_warning(load, text):
    loaded = load(text)
    assert loaded.warnings == () and loaded.experiment.secrets in ((), ("T",))


def test_a_secret_that_would_not_be_expanded_or_is_written_out_is_dealt_with(load, monkeypatch):
    monkeypatch.setenv("T", VALUE)
    text = f"secrets: T\ncommand: [a, $T]\nenv: {{B: Bearer $T}}\nmeasure: b {VALUE}\n# {VALUE}"
    loaded = load(text)
    assert [warning.split(": ")[1] for warning in loaded.warnings] == ["env", "command"]
    assert VALUE not in repr(loaded)


def test_each_secret_that_is_of_no_use_is_named(read, monkeypatch):
    for name, value in {"GOOD": VALUE, "EMPTY": " ", "SHORT": "ab", "LONG": "x" * 70_000}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError) as raised:
        from_shell(read("secrets: [GOOD, EMPTY, SHORT, LONG, NEVER_SET]"))
    for words in ("EMPTY is empty", "SHORT is too short", "NEVER_SET is not set", "65,536 bytes"):
        assert words in str(raised.value)
    with pytest.raises(UsageError, match="with GOOD, `notify` is no http") as raised:
        from_shell(read("secrets: GOOD\nnotify: $GOOD"))
    assert VALUE not in str(raised.value)
