"""Whole runs on real hosts. Trials give their own `cost`, so no verdict rests on time."""

import fcntl
import hashlib
import json
import os
import re
import sys
import time
from collections import defaultdict

import pytest

import dispatcher as package
from tests.support.cli import dispatcher
from tests.support.lab import CPUS, Lab
from tests.support.repositories import Repo
from tests.support.waiting import wait_until

SECRET = "s3cret-7f1c9a2e"
# It takes no CPU while it waits.
HOLD = 'echo "$HOSTNAME" >> "$SYNC/held"; flock --shared "$SYNC/gate" true'
WITHOUT_REDIS = """
import runpy
from dispatcher.run.serving import redis_server
redis_server.find_server = lambda: None
runpy.run_module("dispatcher", run_name="__main__")
"""


@pytest.fixture
def lab(tmp_path, ssh_hosts):
    with Lab(tmp_path) as lab, (lab.sync / "gate").open("w") as gate:
        lab.sync.chmod(0o777)
        fcntl.flock(gate, fcntl.LOCK_EX)
        lab.open_gate = lambda: fcntl.flock(gate, fcntl.LOCK_UN)
        for name in ("held", "starts"):
            (lab.sync / name).touch()
            (lab.sync / name).chmod(0o666)
        yield lab


def add(lab, ssh_hosts, names, **options):
    return [ssh_hosts.add(name, cpus=str(CPUS[0]), share=[lab.sync], **options) for name in names]


def until(condition, timeout_s=60.0):
    """For conditions that cost a process each time."""
    return wait_until(lambda: condition() or time.sleep(0.5), timeout_s, condition)


def leftovers(host):
    """All workers of a machine share its locks, and sshd is slow to notice a cut network."""
    files = (path for path in host.files() if "/measure-" in path)
    found = [*host.processes(), *files]
    return [each for each in found if not re.search(r"^sshd|-locks(/core-.*)?$", each)]


def await_holding(lab, *hosts):
    wait_until(lambda: {*lab.lines("held")} >= {*hosts}, 90, f"a trial on each of {hosts}")
    (lab.sync / "held").write_text("")


def test_a_verdict_outlasts_a_dead_host_a_cut_network_and_a_killed_dispatcher(
    lab, ssh_hosts, monkeypatch
):
    monkeypatch.setenv("TOKEN", SECRET)
    a, b, c = hosts = add(lab, ssh_hosts, "abc", sshd=["DisableForwarding yes"])
    (lab.folder / "costs").write_text("old 100\nnew 150\n")
    lab.write(
        hosts=["a", "tester@b", "c"],
        ssh_options=ssh_hosts.options,
        matrix={"v": ["old", "new"]},
        trials="auto",
        min_trials=20,
        inputs=["costs"],
        secrets=["TOKEN"],
        build=[{"command": 'sed -n "s/^$v //p" costs > "$BUILD/cost"', "per": ["v"]}],
        # What it exports is too much for a pipe, so it reaches the command through a file.
        setup='export LONG="$TOKEN$(seq 2000)"\n'
        f'echo . >> "$SYNC/starts"; [ "$(wc -l < "$SYNC/starts")" -le 8 ] || {{ {HOLD}; }}',
        command='echo "$HOSTNAME" > where; printf %s "$TOKEN" | sha256sum; echo "$TOKEN" >&2',
        measure="""printf '{"cost": %d}' "$(cat "$BUILD/cost")" """,
        metrics={"cost": "lower"},
        outputs=["where"],
        worker_timeout="10s",
    )
    first = lab.start()
    await_holding(lab, "a", "b", "c")
    assert not any(SECRET in line for line in c.processes())
    assert not any(SECRET in " ".join(process.cmdline()) for process in lab.processes())
    assert c.run(f"grep -rlF {SECRET} /tmp /var/tmp /dev/shm /home/tester || true") == ""
    open_to_others = "find /tmp/measure-* ! -name 'core-*' ! -type d -readable 2>/dev/null || true"
    assert c.run(open_to_others, user="other") == ""
    assert c.run("cat /proc/net/tcp* | grep -c ' 0A .* 2001 ' || true") == "0\n", "no port is open"

    a.kill()
    b.cut()
    cut_at = time.monotonic()
    until(lambda: lab.status()["lost_attempts"] >= 2)
    assert leftovers(a), "the power cut left its folders"
    a.boot()
    await_holding(lab, "a")
    until(lambda: not leftovers(b))
    time.sleep(max(0, cut_at + 60 - time.monotonic()))
    b.restore()
    assert "trouble on tester@b" in lab.output_of(first)

    first.kill()
    first.wait()
    until(lambda: not (any(map(leftovers, hosts)) or lab.processes()))
    (lab.sync / "held").write_text("")
    second = lab.start()
    await_holding(lab, "a", "b", "c")
    lab.open_gate()
    assert second.wait(120) == 0, lab.output_of(second)

    [cost] = json.loads(dispatcher("report", lab.name, "--json").stdout)["comparisons"]
    assert (cost["a"], cost["verdict"], cost["ratio"]) == ("new", "worse", pytest.approx(1.5))
    rows, pairs = lab.rows(), defaultdict(list)
    assert len({row["trial"] for row in rows}) == len(rows)
    assert {row["host"] for row in rows} == {"a", "tester@b", "c"}
    assert all(row["kernel"] and row["host_memory_bytes"] for row in rows)
    for row in rows:
        assert row["state"] == "done"
        where = (lab.filestore / row["folder"] / "outputs" / "where").read_text()
        assert where == row["host"].removeprefix("tester@") + "\n"
        pairs[row["repetition"]].append(row["host"])
    assert all(len(both) == 2 and both[0] == both[1] for both in pairs.values())
    logs = dispatcher("logs", lab.name, rows[0]["trial"])
    assert hashlib.sha256(SECRET.encode()).hexdigest() in logs.stdout
    assert SECRET not in logs.stdout + logs.stderr
    assert [leftovers(host) for host in hosts] == [[], [], []]


def test_a_run_is_steered_and_goes_on_beside_hosts_that_are_down_or_refuse(lab, ssh_hosts):
    a = ssh_hosts.add("a", share=[lab.sync])
    idle, down, small = add(lab, ssh_hosts, ["idle", "down", "small"])
    down.kill()
    a.path("/home/tester/.bashrc").write_text("echo Welcome; printf 'no end of line'\n")
    big = os.urandom(3_000_000)
    (lab.folder / "big").write_bytes(big)
    lab.write(
        hosts=["down", "nobody@a", {"host": "small", "cpus": 8000}, {"host": "a", "cpus": CPUS[0]}],
        ssh_options=ssh_hosts.options,
        inputs=["big"],
        command=f"cp big copy; echo begun; echo 1 > seen; {HOLD}",
        outputs=["copy"],
        snapshot=["seen"],
        measure="echo {}",
    )
    first = lab.start()
    await_holding(lab, "a")
    run = package.Run(lab.name)
    wait_until(lambda: [each["zone"] for each in lab.status()["instances"]] == ["a"])
    assert "host" in dispatcher("status", lab.name).stdout
    until(lambda: "begun" in dispatcher("logs", lab.name).stdout)
    run.pause()
    assert "T" in a.run("ps -o state= -C flock")
    run.resume()
    run.pin({CPUS[-1]})
    assert a.run("taskset -cp $(pgrep -x flock)").split()[-1] == str(CPUS[-1])
    dispatcher("stop", lab.name)
    assert first.wait(60) == 3
    assert leftovers(a) == []

    second = lab.start("--hosts", "a,idle,small")
    until(lambda: lab.lines("held") and len(lab.status()["instances"]) == 1)
    lab.open_gate()
    assert second.wait(60) == 0, lab.output_of(second)
    [row] = lab.rows()
    assert (lab.filestore / row["folder"] / "outputs" / "copy").read_bytes() == big
    assert [snapshot["metrics"] for snapshot in row["snapshots"]] == [{}, {}]
    until(lambda: not (leftovers(idle) or leftovers(small)))


def test_with_no_usable_host_the_run_ends_in_the_words_of_ssh(lab, ssh_hosts):
    add(lab, ssh_hosts, "ab")
    config = ssh_hosts.folder / "ssh_config"
    config.write_text(f"Host b\n  UserKnownHostsFile /dev/null\n{config.read_text()}")
    lab.write(
        hosts=["nobody@a", "b", {"host": "a", "python": "py9"}, {"host": "other@a", "cpus": 8000}],
        ssh_options=[*ssh_hosts.options, "-o", "BatchMode=no"],
        command="true",
    )
    said = " ".join(lab.run(exit_status=3).stderr.split())
    assert "nobody@a: Permission denied (publickey)" in said
    assert "Host key verification failed" in said
    assert "py9: not found -> name its Python" in said
    assert "other@a: CPU 8000 is not available" in said
    lab.run("--local", "--name", "here")


def test_a_bisection_runs_on_a_host_with_the_stand_in_for_redis(lab, ssh_hosts, monkeypatch):
    add(lab, ssh_hosts, "a", shell="/bin/sh")
    repo = Repo(lab.folder / "repo")
    commits = [repo.commit(f"number {n}", cost=cost) for n, cost in enumerate([100, 130])]
    lab.write(
        repository="repo",
        ssh_options=ssh_hosts.options,
        matrix={"revision": commits},
        build=[{"command": 'cp "$SOURCE/cost" "$BUILD"', "per": ["revision"]}],
        command='echo "BenchmarkParse 1 $(< "$BUILD/cost") ns/op"',
        harness="go",
        trials="auto",
    )
    monkeypatch.setattr("tests.support.cli.COMMAND", [sys.executable, "-c", WITHOUT_REDIS])
    words = ("--hosts", "a", "--good", commits[0], "--bad", commits[1], "--json")
    found = json.loads(dispatcher("bisect", lab.file, *words).stdout)
    assert found["culprit"] == commits[1]
    assert {row["host"] for row in package.Run(found["experiment"]).results()} == {"a"}
