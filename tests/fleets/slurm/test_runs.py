"""Whole runs on a real Slurm, as an ordinary user."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.lab import HOLD, MARK, Lab
from tests.support.waiting import wait_until

SECRET = "s3cret-of-the-run"
USUALLY = ("-m", "dispatcher")
WITHOUT_REDIS = (
    "-c",
    "from dispatcher.run.serving import redis_server; redis_server.find_server = lambda: None\n"
    "from dispatcher.__main__ import main; main()",
)


class SlurmLab(Lab):
    """Its commands run on the cluster's login node."""

    def __init__(self, folder, cluster):
        super().__init__(folder)
        self.cluster, self.python = cluster, sys.executable
        self._path = os.environ["PATH"].removeprefix(f"{cluster.clients()}:")

    def start(self, *words, how=USUALLY):
        with (self.folder / f"run-{len(self._started)}.log").open("w") as log:
            command = [*self.cluster.enter, f"PATH={self._path}", self.python, *how, *words]
            self._started.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self._started[-1]

    def finish(self, process, exit_status=0):
        assert process.wait() == exit_status, self.output_of(process)
        assert "Traceback" not in self.output_of(process)
        return " ".join(self.output_of(process).split())

    def say(self, *words, exit_status=0):
        return self.finish(self.start(*words), exit_status)


@pytest.fixture
def lab(tmp_path, cluster, slurm_on_path):
    with SlurmLab(tmp_path, cluster) as lab:
        yield lab
        assert cluster.queue() == []


def holders_of(secret, *folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_a_run_outlasts_several_jobs_with_a_secret_and_no_redis_installed(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("URL_WITH_IT", f"https://me:{SECRET}@example.invalid")
    # A job has 55 s for trials, so that a third one never fits.
    command = f'{MARK}; echo "$SLURM_JOB_ID" >> "$SYNC/jobs"; echo "$TOKEN ${{#TOKEN}}"; sleep 19'
    slurm = {"time": "1m", "cores": 1}
    lab.write(command=command, trials=5, secrets=["TOKEN"], slurm=slurm, max_instances=1)
    run = lab.start("run", lab.file, how=WITHOUT_REDIS)

    lab.wait_for_starts(1)
    (password_file,) = lab.filestore.glob("slurm/*.password")
    password = password_file.read_text()
    assert stat.S_IMODE(password_file.stat().st_mode) == 0o600
    arguments = " ".join(word for process in lab.processes() for word in process.cmdline())
    assert "redis_stand_in" in arguments and password not in arguments and SECRET not in arguments
    assert holders_of("--slurm-job", lab.cluster.folder)  # so Slurm's copies are searched
    assert holders_of(password, lab.cluster.folder, lab.filestore) == [password_file]
    assert holders_of(SECRET, lab.cluster.folder, lab.filestore) == []

    lab.finish(run)
    rows = lab.rows()
    assert [(row["state"], row["attempts"]) for row in rows] == [("done", 1)] * 5
    assert len(set(lab.lines("jobs"))) >= 3
    assert len({row["env_digest"] for row in rows}) == 1
    assert {row["host"] for row in rows} <= {"n1", "n2"}
    assert all(row["kernel"] and row["host_memory_bytes"] for row in rows)
    logs = lab.say("logs", lab.name, rows[0]["trial"])
    assert f" {len(SECRET)}" in logs and SECRET not in logs
    assert not (lab.filestore / "slurm").exists()


def test_jobs_that_are_cancelled_and_a_dispatcher_that_is_killed_lose_no_trial(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    # Only one of these jobs runs at a time.
    command = f'{MARK}; trap "exit 0" TERM; {HOLD}'
    slurm = {"cores": 1, "options": ["--licenses=one"]}
    lab.write(command=command, trials=8, secrets=["TOKEN"], slurm=slurm, expected_duration="5m")
    run, queue = lab.start("run", lab.file), lab.cluster.queue
    lab.wait_for_starts(1)
    wait_until(lambda: sorted(queue()) == ["PENDING"] * 4 + ["RUNNING"], what="a short queue")
    (worker,) = lab.workers()
    assert len(worker.cpu_affinity()) == 1
    status_file = lab.filestore / "status.json"
    wait_until(lambda: "4 waiting in the queue (Licenses)" in status_file.read_text())
    assert "pending 0 Licenses" in lab.say("status", lab.name)

    lab.cluster.run("scancel", "--me", "--state=RUNNING")
    lab.wait_for_starts(2)
    run.kill()
    wait_until(lambda: queue() == ["RUNNING"], what="the waiting jobs to be cancelled")
    assert not [*lab.filestore.glob("slurm/*.password")]

    run = lab.start("run", lab.file)
    wait_until(lambda: "PENDING" in queue())
    lab.say("pause", lab.name)
    lab.say("resume", lab.name)
    lab.open_gate()
    lab.finish(run)
    assert [row["state"] for row in lab.rows()] == ["done"] * 8
    assert sum(row["lost_attempts"] for row in lab.rows()) == 1
    assert len(lab.lines()) == 9


@pytest.mark.parametrize("is_alive", [True, False], ids=["alive", "dead"])
def test_stop_cancels_the_jobs_of_its_run_and_no_others(lab, is_alive):
    other = lab.cluster.run("sbatch", "--parsable", "--hold", "--job-name=lab", "--wrap=true")
    lab.write(command=f"{MARK}; {HOLD}", trials=1, slurm={})
    run = lab.start("run", lab.file)
    lab.wait_for_starts(1)
    if not is_alive:
        run.kill()
    lab.say("stop", lab.name)
    assert lab.cluster.queue("%i") == other.split()
    assert not (lab.filestore / "slurm").exists()
    lab.cluster.run("scancel", other.strip())


def test_a_refused_job_ends_the_run_and_doctor_foresees_it(lab):
    lab.write(command="true", slurm={"partition": "missing"})
    assert "invalid partition specified: missing" in lab.say("run", lab.file, exit_status=3)
    assert "problem job: sbatch: error: invalid partition" in lab.say(
        "doctor", lab.file, exit_status=1
    )
    said = lab.say("doctor", lab.file, "--set=slurm={time: 2h}")
    assert "warning time: the partition main allows at most 1:00:00" in said
    assert "ok job: Slurm expects one to start" in said


def test_a_node_that_cannot_see_the_filestore_is_named(lab):
    store = lab.cluster.unshared / "results"
    lab.write(command="true", slurm={"partition": "apart"}, experiment_filestore=str(store))
    assert f"apart cannot see or write {store}/lab;" in lab.say("run", lab.file, exit_status=3)


def test_a_node_that_cannot_see_our_python_is_named(lab):
    (link := lab.cluster.unshared / "python").symlink_to(sys.prefix)
    lab.python = os.fspath(link / Path(sys.executable).relative_to(sys.prefix))
    lab.write(command="true", slurm={"partition": "apart"})
    assert f"apart cannot run {lab.python};" in lab.say("run", lab.file, exit_status=3)
