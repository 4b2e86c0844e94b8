"""The jobs of docs/ci.md are sound, and their steps do what the guide says."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from tests.support.hook import hook  # noqa: F401
from tests.support.suites import GO, NEEDS, OFFLINE, write
from tests.support.waiting import wait_until

GUIDE = (Path(__file__).parent.parent / "docs" / "ci.md").read_text()
GATE, NIGHTLY = re.findall(r"^```yml\n(.*?)^```", GUIDE, re.M | re.S)
(FOR_NIGHTS,) = re.findall(r"^```yaml.*?\n(.*?)^```", GUIDE, re.M | re.S)
BREAK = "sed -i 's/Wait() {/& panic(1);/' queue/work.go"
BRANCH = "$(touch${IFS}ran)"


def bash(script, folder, **variables):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull} | OFFLINE | {"BREAK": BREAK} | variables
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=False).returncode


def actionlint(text):
    return subprocess.run(
        ["actionlint", "-"], input=text, capture_output=True, text=True, check=False
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_jobs_and_would_notice_a_branch_name():
    for job in (GATE, NIGHTLY):
        assert (found := actionlint(job)).returncode == 0, found.stdout
    assert (
        "untrusted"
        in actionlint(GATE.replace('"$RUNNER_TEMP/table.md"', '"${{ github.head_ref }}"')).stdout
    )


@NEEDS["go"]
def test_a_failed_gate_fails_the_job_and_still_writes_the_summary(tmp_path):
    write(origin := tmp_path / "origin", GO)
    pull_request = """
        git init -qb main; git config user.name a; git config user.email a@example.com
        git add .; git commit -qm first; git commit -qm second --allow-empty
        git checkout -qb "$BRANCH"; eval "$BREAK"; git commit -qam 'break it'
        git checkout -q --detach main; git merge -q --no-ff --no-edit "$BRANCH"
        git init -q ../work; cd ../work; git remote add origin ../origin
        git fetch -q origin; git fetch -q origin HEAD; git checkout -q FETCH_HEAD
    """
    assert bash(pull_request, origin, BRANCH=BRANCH) == 0

    summary = tmp_path / "summary"
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    runner["GITHUB_BASE_REF"] = "main"
    _, _, measure, *rest = yaml.safe_load(GATE)["jobs"]["gate"]["steps"]
    assert bash(measure["run"], tmp_path / "work", **runner) == 4
    for step in rest:
        assert step["if"] == "always()" and bash(step["run"], tmp_path / "work", **runner) == 0
    assert re.search(r"^\|.*FAILS gate", summary.read_text(), re.M)
    assert list(tmp_path.rglob("ran")) == []


@NEEDS["go"]
@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_night_tells_of_a_failed_gate_and_never_shows_an_earlier_table(tmp_path, hook):  # noqa: F811
    write(work := tmp_path / "work", GO | {"nightly.yaml": FOR_NIGHTS})
    commits = """
        git init -qb main; git config user.name a; git config user.email a@example.com
        git add .; git commit -qm first; eval "$BREAK"; git commit -qam 'break it'
    """
    assert bash(commits, work) == 0
    note, _, measure, summarise = yaml.safe_load(NIGHTLY)["jobs"]["nightly"]["steps"]

    def job(name, secret):
        env, summary = tmp_path / f"{name}.env", tmp_path / f"{name}.md"
        summary.touch()
        assert bash(note["run"], work, GITHUB_ENV=str(env)) == 0
        runner = dict([env.read_text().strip().split("=")], RUNNER_TEMP=str(tmp_path))
        status = bash(measure["run"], work, CHAT_WEBHOOK=secret, **runner)
        bash(summarise["run"], work, GITHUB_STEP_SUMMARY=str(summary), **runner)
        return status, summary.read_text()

    status, summary = job("first", hook.url)
    (message,) = hook.texts
    assert status == 4 and "FAILS gate" in summary
    assert "failed its gate" in message and "break it" in message
    second = int(time.time())
    wait_until(lambda: int(time.time()) > second)
    assert job("without its secret", "") == (2, "")
