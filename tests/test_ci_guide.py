"""The jobs of docs/ci.md are sound, and the gate's steps do what the guide says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

GUIDE = (Path(__file__).parent.parent / "docs" / "ci.md").read_text()
GATE, NIGHTLY = re.findall(r"^```yml\n(.*?)^```", GUIDE, re.M | re.S)
BRANCH = "$(touch${IFS}ran)"


def actionlint(text):
    return subprocess.run(
        ["actionlint", "-"], input=text, capture_output=True, text=True, check=False
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_jobs_and_would_notice_a_branch_name():
    for job in (GATE, NIGHTLY):
        assert (found := actionlint(job)).returncode == 0, found.stdout
    assert "untrusted" in actionlint(GATE.replace('"$NAME"', '"${{ github.head_ref }}"')).stdout


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_failed_gate_fails_the_job_and_still_writes_the_summary(tmp_path):
    def bash(script, folder, **variables):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull} | variables
        return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=False).returncode

    (origin := tmp_path / "origin").mkdir()
    (origin / "gate.yaml").write_text(re.search(r"^```yaml\n(.*?)^```", GUIDE, re.M | re.S)[1])
    (origin / "bench.sh").write_text("#!/bin/sh\n")
    pull_request = """
        git init -qb main; git config user.name a; git config user.email a@example.com
        git add .; git commit -qm first; git commit -qm second --allow-empty
        git checkout -qb "$BRANCH"; echo 'exit 1' >> bench.sh; git commit -qam 'break it'
        git checkout -q main; git merge -q --no-ff --no-edit "$BRANCH"
        git clone -q --depth 2 "file://$PWD" ../work
    """
    assert bash(pull_request, origin, BRANCH=BRANCH) == 0

    summary = tmp_path / "summary"
    runner = {"NAME": "gate-1-1", "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(summary)}
    _, _, measure, *rest = yaml.safe_load(GATE)["jobs"]["gate"]["steps"]
    assert bash(measure["run"], tmp_path / "work", **runner) == 4
    for step in rest:
        assert step["if"] == "always()" and bash(step["run"], tmp_path / "work", **runner) == 0
    assert re.search(r"^\|.*FAILS gate", summary.read_text(), re.M)
    assert list(tmp_path.rglob("ran")) == []
