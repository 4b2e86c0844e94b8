"""When `notify` is told, and what becomes of a hook that fails. No run is needed for that."""

import sys

import pytest
from msgspec.structs import replace

from dispatcher.config import Experiment
from dispatcher.run import hook as posting
from dispatcher.run.end import INTERRUPTED, announced, describe_failure, record_failure
from dispatcher.run.notify import notify_of_no_start
from dispatcher.series.store import Series
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status, ended
from measurer.shared.stored.filestore import FolderStore
from tests.support.hook import HANG, Hook
from tests.support.traces import traces

TOKEN = "tok_9fK2mQx7Lw4ZbN8vR3pY"


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(posting, "PAUSE_S", 0)
    with Hook() as running:
        yield running


def manifest_of(url, **keys):
    return Manifest(
        experiment=Experiment(experiment="x", notify=url, **keys), uid="u", seed=1, launch="a"
    )


def end(state, reason=""):
    return ended(Status(experiment="x", state="running"), state, reason)


@pytest.mark.parametrize(
    ("status", "is_failure"),
    [
        (end("finished"), False),
        (end("interrupted", INTERRUPTED), False),
        (end("stopped", "stopped on request"), False),
        (end("stopped", "the deadline was reached"), True),
    ],
    ids=range(4),
)
def test_each_end_is_told_once_to_those_who_asked(hook, tmp_path, status, is_failure):
    store = FolderStore(tmp_path)
    for events, count in [(["regression"], 0), (["failure"], is_failure), *[(["always"], 1)] * 2]:
        assert announced(store, manifest_of(hook.url, notify_on=events), status, {}) == status
        assert len(hook.texts) == count
    assert status.reason in hook.texts[0]
    announced(store, replace(manifest_of(hook.url, notify_on=["always"]), launch="b"), status, {})
    assert len(hook.texts) == (1 if status.state == "finished" else 2)


@pytest.mark.parametrize(
    ("answers", "tries", "problem"),
    [
        ([500, 429], 3, None),
        ([503] * 3, 3, "answered with HTTP status 503, at the last of 3 tries"),
        ([302], 1, "answered with HTTP status 302"),
        ([HANG] * 3, None, "did not answer within 0.05 s, at the last of 3 tries"),
    ],
)
def test_a_hook_in_trouble_is_tried_again_briefly(hook, monkeypatch, answers, tries, problem):
    hook.answers = answers
    if tries is None:
        monkeypatch.setattr(posting, "TIMEOUT_S", 0.05)
    assert posting.post(hook.url, "hello") == (problem and f"the hook {problem}")
    assert hook.texts == ["hello"] * (problem is None) and tries in (None, hook.tries)


def test_a_hook_that_is_down_changes_only_the_reason_and_is_told_by_the_next_launch(hook, tmp_path):
    with Hook() as gone:
        pass
    status = end("finished")
    after = announced(
        FolderStore(tmp_path), manifest_of(gone.url, notify_on=["always"]), status, {}
    )
    assert replace(after, reason="") == status
    assert "could not be reached" in after.reason and "127.0.0.1" not in after.reason
    announced(FolderStore(tmp_path), manifest_of(hook.url, notify_on=["always"]), status, {})
    assert len(hook.texts) == 1


def test_a_dispatcher_that_is_killed_while_it_tries_leaves_the_message_due(
    hook, tmp_path, monkeypatch
):
    arguments = (
        FolderStore(tmp_path),
        manifest_of(hook.url, notify_on=["always"]),
        end("finished"),
        {},
    )
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(posting, "post", lambda *_: sys.exit())
        announced(*arguments)
    announced(*arguments)
    assert len(hook.texts) == 1


def test_an_ordinary_value_changes_no_figure_or_command_of_a_message(hook, tmp_path):
    store, secrets = FolderStore(tmp_path / "1234"), {"PIN": "1234"}
    record_failure(store, manifest_of(hook.url), "wrong: 1234\n  -> try again", secrets)
    assert "wrong: ***\n  \N{RIGHTWARDS ARROW} try again" in hook.texts[0]
    assert f"dispatcher report {store.url}" in hook.texts[0]


def test_a_failure_is_told_with_its_reason_and_without_secrets(hook, tmp_path):
    store, secrets = FolderStore(tmp_path), {"HOOK": f"{hook.url}\n", "KEY": TOKEN}
    manifest = manifest_of("$HOOK", secrets=tuple(secrets))
    reason = describe_failure(store, manifest, KeyError(TOKEN), secrets)
    record_failure(store, manifest, reason, secrets)
    series, reason = Series(str(tmp_path), "x"), f"no way in with {TOKEN}"
    assert notify_of_no_start(series, manifest.experiment, "x-1", reason, secrets) is None
    assert "KeyError('***')" in hook.texts[0]
    assert hook.texts[1] == "`x-1` could not start.\n```\nno way in with ***\n```"
    assert store.exists("tracebacks/a.txt") and traces(TOKEN, tmp_path) == []
