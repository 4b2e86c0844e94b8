import re

import pytest

from dispatcher.analysis.result import analyse
from dispatcher.config import Experiment
from dispatcher.config.model import Revision
from dispatcher.reporting import messages
from dispatcher.store.manifest import Manifest
from dispatcher.store.status import Status
from tests.reporting.runs import auto, blocks, noisy, row, run_of, timed

SLOW, FAST = [2 + n / 100 for n in range(8)], [1 + n / 100 for n in range(8)]


def text_of(data, name="night", state="finished", **keys):
    manifest = Manifest(
        experiment=Experiment(experiment=name, **keys), uid="u", seed=1, arguments=("a.yaml",)
    )
    status = Status(experiment=name, state=state, reason="" if state == "finished" else "no money")
    message = messages.of_end(manifest, f"gs://b/{name}", status, analyse(data))
    return messages.as_chat_text(message, "https://hooks.slack.com/x")


def test_a_failed_gate_names_the_worst_changes_the_commits_and_the_report():
    ratios = {"huge-gain": 0.2, "same": 1.0, **{f"slow{n}": 1.1 + n / 10 for n in range(7)}}
    rows = [row for name, ratio in ratios.items() for row in blocks(noisy(ratio, 40), {"b": name})]
    text = text_of(
        run_of(rows, **auto(len(ratios), gate=True)),
        revisions={
            "old": Revision(commit="a" * 40),
            "new": Revision(commit="b" * 40, subject="Hi"),
        },
        compare="revision",
        report_filestore="gs://reports/",
    )
    assert text.startswith("`night` failed its gate.\n```\nChange in wall_s against old:\n")
    assert re.findall(r"^  new (\S+): \+\d", text, re.M) == [f"slow{n}" for n in (6, 5, 4, 3, 2)]
    assert "and 2 more" in text and f"new is {'b' * 12} Hi" in text
    assert f"dispatcher bisect a.yaml --good {'a' * 40} --bad {'b' * 40}" in text
    assert "Report: gs://reports/night/report.html" in text


@pytest.mark.parametrize(
    "url", ["https://chat.googleapis.com/v1/spaces/a/messages", "https://mattermost.test/hooks/a"]
)
def test_other_services_get_no_escapes_of_slack_and_no_mention_or_link(url):
    names = "Sort<int> & Map<std::string>"
    markup = ["<users/all>", "<https://a.b|c>", "<!channel>", "<@U1>", f"<{'5f' * 13}>"]
    message = messages.Message("night", "finished.", [names, *markup])
    text = messages.as_chat_text(message, url)
    assert names in text and not any(each in text for each in markup)
    assert "Sort&lt;int&gt; &amp;" in messages.as_chat_text(message, "https://hooks.slack.com/a")


def test_a_run_that_is_cut_short_still_names_its_failed_gate():
    text = text_of(run_of(blocks(noisy(1.2, 40)), **auto(gate=True)), state="stopped")
    assert text.startswith("`night` failed its gate, and did not finish")
    assert "FAILS gate" in text and "no money" in text


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (run_of(timed(old=FAST, new=SLOW), baseline="old"), True),
        (run_of(timed(old=FAST, new=SLOW), baseline="new"), False),
        (run_of(timed(old=FAST, new=SLOW)), True),
        (run_of(timed(old=SLOW, new=FAST)), False),
        (run_of(timed(old=FAST, new=FAST)), False),
        (run_of(timed(old=FAST)), False),
        (run_of(blocks(noisy(1.2, 40)), **auto()), True),
        (run_of(blocks(noisy(1.0, 40)), **auto(gate=True)), False),
    ],
    ids=range(8),
)
def test_a_regression_is_a_failed_gate_or_else_a_worse_verdict(data, expected):
    assert analyse(data).has_regression is expected
    assert ("regression" in text_of(data)) is expected


def test_users_text_neither_mentions_anyone_nor_leaves_its_block():
    evil = "```<!channel> @everyone x@here @bob &lt;\n"
    rows = [*timed({"b": evil}, old=FAST, new=SLOW), *timed({"b": "other"}, old=FAST, new=FAST)]
    revisions = {"new": Revision(commit="b" * 40, subject=evil)}
    text = text_of(run_of(rows, baseline="old"), "@all", revisions=revisions)
    assert text.count("&lt;!channel&gt;") == text.count("&amp;lt;") == 2
    assert text.count("`") == 8 and not re.search(r"[<>]|@\w", text)


def test_a_night_that_never_had_trials_counts_none():
    manifest = Manifest(experiment=Experiment(experiment="night"), uid="u", seed=1)
    status = Status(experiment="night", state="stopped", reason="repository: cannot read it")
    assert messages.of_end(manifest, "gs://b/night", status, None).headline == "did not finish."


def test_a_failed_build_is_told_with_the_compilers_error():
    run = run_of([*timed(old=FAST), row("new", None, state="failed", reason="build failed")])
    run.failures[0].log = ["cc a.c", "a.c:3: error: no such type", "make: *** Error 1"]

    assert "1 failed: build failed\n  a.c:3: error: no such type\n" in text_of(run)


def test_a_page_that_could_not_be_written_is_not_linked():
    experiment = Experiment(experiment="night", report_filestore="gs://reports")
    manifest = Manifest(experiment=experiment, uid="u", seed=1)
    status = Status(experiment="night", state="finished")

    message = messages.of_end(manifest, "gs://b/night", status, None, has_page=False)

    assert message.lines == ["Report: dispatcher report gs://b/night"]
