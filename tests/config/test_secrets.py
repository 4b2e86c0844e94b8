import pytest

from dispatcher.config.secret_values import from_shell
from dispatcher.errors import UsageError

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
    ],
)
def test_a_credential_in_the_file_gets_a_warning_that_does_not_repeat_it(load, text):
    (warning,) = load(text).warnings
    assert "secrets" in warning and VALUE not in warning


@pytest.mark.parametrize(
    "text",
    [
        "command: x\nenv: {MAX_TOKENS: 4096, TOKENIZER: fast, TOKEN_FILE: a.txt, SORT_KEY: name}",
        "command: git clone https://me:$T@example.com/a ssh://git@example.com:22/b\nsecrets: [T]",
        "command: [sh, -c, 'test -n \"$T\"']\nsecrets: [T]",
        f"command: x\nredis_host: redis://:{VALUE}@host",
    ],
)
def test_harmless_files_get_no_warning(load, text):
    assert load(text).warnings == ()


def test_a_secret_that_would_not_be_expanded_or_is_written_out_is_noticed(load, monkeypatch):
    monkeypatch.setenv("T", VALUE)
    text = f"secrets: T\ncommand: [a, $T]\nenv: {{B: Bearer $T}}\nmeasure: b {VALUE}\n# {VALUE}"
    loaded = load(text)
    assert [warning.split(": ")[1] for warning in loaded.warnings] == ["env", "command", "measure"]
    assert VALUE not in repr((loaded.warnings, loaded.source))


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
