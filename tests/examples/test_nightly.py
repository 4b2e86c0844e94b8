"""Three nights of the example, from a private repository, each as on a fresh machine of a CI."""

import json
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from dispatcher.analysis.result import analyse
from dispatcher.cli.app import app
from dispatcher.reporting.markdown import render_markdown
from dispatcher.reporting.page.render import render_html
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.store import registry
from dispatcher.store.manifest import read_manifest
from tests.examples.running import EXAMPLES, needs
from tests.support.cli import dispatcher
from tests.support.git_server import TOKEN, GitServer
from tests.support.hook import Hook
from tests.support.traces import traces


@needs("git", "gcc")
def test_three_dated_nights(tmp_path, monkeypatch):
    example = shutil.copytree(EXAMPLES / "nightly", tmp_path / "example")
    tips = []
    with GitServer(example) as server, Hook() as hook:
        monkeypatch.setenv("GIT_TOKEN", TOKEN)
        monkeypatch.setenv("CHAT_WEBHOOK", hook.url)
        settings = {
            "repository": server.url("sample"),
            "secrets": "[GIT_TOKEN, CHAT_WEBHOOK]",
            "experiment_filestore": tmp_path / "runs",
            "measure": "$BUILD/bench",  # a count, which no noise can move
            "metrics": "{divisions: lower}",
            "warmup": 0,
        }
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        for night, exit_status in enumerate((0, 4, 0)):
            monkeypatch.setenv("DISPATCHER_HOME", str(tmp_path / f"home-{night}"))
            subprocess.run(["bash", example / "sample-repository.sh"], check=True)
            tips.append((example / "sample/.git/refs/heads/main").read_text().strip())
            file = example / "experiment.yaml"
            done = dispatcher("run", file, "--dated", *flags, exit_status=exit_status)
            assert f"main is {tips[-1][:12]} Write the news" in done.stdout
            assert "warning" not in done.stderr
            assert len(hook.texts) == (night > 0)

    history = json.loads(CliRunner().invoke(app, ["history", "nightly", "--json"]).stdout)
    runs = history["runs"]
    first = runs[0]["revisions"]["last-change"]
    assert [run["gate"] for run in runs] == ["pass", "fail", "pass"]
    assert [run["revisions"]["main"] for run in runs] == tips
    assert [run["revisions"]["last-change"] for run in runs[1:]] == [first, tips[1]]
    ratios = [run["comparisons"][0]["ratio"] for run in runs]
    assert ratios == [1, pytest.approx(2, rel=0.05), 1]
    [total] = history["totals"]
    assert (total["runs"], total["verdict"], total["last"]) == (2, "worse", tips[2])
    assert total["ratio_ci"] == pytest.approx([ratios[1]] * 2)
    assert all(word in hook.texts[0] for word in (runs[1]["name"], first[:12], tips[1][:12]))
    assert f"--good {first} --bad {tips[1]} --metric " in hook.texts[0]

    store = registry.locate(runs[1]["name"]).open()
    data = load_run_data(read_manifest(store), store, "finished")
    for report in (render_html(data), render_markdown(analyse(data))):
        assert tips[1][:12] in report and "Write the news" in report
    assert traces(TOKEN, tmp_path) == traces(hook.path, tmp_path) == []
