"""Hosts that differ from each other, or from what the file expects."""

import json
from collections import Counter

import pytest

from tests.support.cli import dispatcher
from tests.support.lab import CPUS, Lab
from tests.support.waiting import wait_until


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


def test_identical_variants_get_no_winner_when_one_host_is_twice_as_slow(ssh_hosts, lab):
    quick, slow = (ssh_hosts.add(name, cpus=str(CPUS[0])) for name in ("quick", "slow"))
    with slow.path("/etc/os-release").open("a") as file:
        file.write("VARIANT=other\n")
    for host, pace in ((quick, 1), (slow, 2)):
        host.run(f"echo {pace} > pace")
    lab.write(
        hosts=["quick", "slow"],
        ssh_options=ssh_hosts.options,
        build="cp /etc/os-release $BUILD/os; echo >> ~/builds",
        command="cmp $BUILD/os /etc/os-release && touch ~/began"
        " && until [ -e ~/go ]; do sleep 0.02; done && sleep 0.0$((4 * $(< ~/pace)))",
        # A clock's noise would give a winner now and then, at the stated rate of error.
        measure="printf '{\"time_s\": %d}' $(($(< ~/pace) * (100 + TRIAL_REPETITION % 7)))",
        matrix={"variant": ["a", "b"]},
        trials=20,
    )
    run = lab.start()
    # Or the host that is ready first could run them all.
    wait_until(lambda: all(host.path("/home/tester/began").exists() for host in (quick, slow)))
    for host in (quick, slow):
        host.run("touch go")
    assert run.wait() == 0, lab.output_of(run)

    rows = lab.rows()
    assert Counter(row["state"] for row in rows) == {"done": 40}
    pairs = Counter((row["repetition"], row["host"]) for row in rows)
    assert set(pairs.values()) == {2}
    assert {host for _, host in pairs} == {"quick", "slow"}
    assert [host.run("cat builds") for host in (quick, slow)] == ["\n", "\n"]
    report = json.loads(dispatcher("report", "lab", "--json").stdout)
    (test,) = (each for each in report["comparisons"] if each["metric"] == "time_s")
    assert (test["verdict"], test["ratio"], test["n_a"]) == ("no difference found", 1, 20)


def test_a_host_that_lacks_a_compiler_and_a_program_fails_no_trial(ssh_hosts, lab):
    bare, full = (ssh_hosts.add(name, cpus=str(CPUS[0])) for name in ("bare", "full"))
    # The bare host is the first to take the build, and then the first to take a trial.
    full.run("echo 'until [ -e ~/go ]; do sleep 0.05; done' > .bashrc; cp /bin/true cc")
    full.run("echo 'until [ -e ~/end ]; do sleep 0.05; done' > program; chmod +x program")
    lab.write(
        hosts=["bare", "full"],
        ssh_options=ssh_hosts.options,
        build="touch ~/built; ~/cc || exit 2",
        command="touch ~/began; ~/program",
        trials=6,
    )
    run = lab.start()
    wait_until(bare.path("/home/tester/built").exists, 90)
    full.run("touch go")
    wait_until(bare.path("/home/tester/began").exists, 90)
    full.run("touch end")
    assert run.wait() == 0, lab.output_of(run)

    assert [(row["state"], row["host"]) for row in lab.rows()] == [("done", "full")] * 6
    said = " ".join(lab.output_of(run).split())
    assert "trouble on bare: it cannot start a program that full can: exit code 127" in said


def test_doctor_says_what_is_wrong_with_each_host(ssh_hosts, lab):
    host = ssh_hosts.add("lab", cpus=str(CPUS[0]))
    host.run("touch .cache", user="other")
    lab.write(
        command="true",
        ssh_options=ssh_hosts.options,
        hosts=[
            "lab",
            {"host": "other@lab", "cpus": "4000"},
            {"host": "tester@lab", "python": "/opt/python"},
            "nobody@lab",
        ],
    )

    done = dispatcher("doctor", lab.file, exit_status=1)

    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[0].startswith("ok lab: 1 core; Python 3.")
    assert [line for line in lines if line.startswith("problem")] == [
        "problem other@lab: CPU 4000 is not available there",
        "problem other@lab: /home/other/.cache/measure-worker is full, cannot be written, "
        "or is mounted `noexec`",
        "problem tester@lab: bash: line 1: /opt/python: No such file or directory",
        "problem nobody@lab: nobody@lab: Permission denied (publickey).",
    ]
    assert not list(host.path("/home/tester").iterdir())


def test_plan_says_that_its_forecast_does_not_know_the_cores(lab):
    lab.write(command="true", hosts=["a", "b"], trials=100, expected_duration="1h", deadline="9h")
    said = dispatcher("plan", lab.file).stdout
    assert "with one trial at a time on each host" in said
    assert "past the deadline" not in said
