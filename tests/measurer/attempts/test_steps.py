import os
import socket
import sys

import psutil
import pytest

from measurer.processes.ports import Port
from measurer.shared.messages import Abandoned, Captured, Checkpointed
from tests.measurer.stand_in import is_alive, trial
from tests.support.waiting import wait_until

STEPS = {"setup": 'eval "$before"', "command": 'eval "$run"', "teardown": 'eval "$after"'}
SERVER = "setsid sleep 600 & echo $! > $SHARED/$TRIAL_ID"


def steps(name, before=":", run=":", after=":", **fields):
    return trial(name, before=before, run=run, after=after, **fields)


def is_frozen(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def test_steps_surround_each_run_and_come_before_outputs_and_measure(boss):
    measure = """printf '{"order": "%s"}' "$(tr -d '\\n' < order)" """
    boss.start(**STEPS, warmup=1, outputs=("order",), measure=measure)
    alive = "kill -0 $(tail -n 1 pids)"
    outcome = boss.run(
        steps(
            "a",
            before="sleep 600 & echo $! | tee -a pids >> $SHARED/pids; echo s | tee -a order",
            run=f"{alive}; echo c | tee -a order; echo oops >&2",
            after=f"{alive}; echo t | tee -a order",
        )
    )
    assert (outcome.failure, outcome.measured) == (None, {"order": "sctsct"})
    assert boss.read("a", "outputs/order") == b"s\nc\nt\n" * 2
    assert (outcome.stdout, outcome.killed_processes) == ("c\n", 0)
    assert outcome.stderr == (
        "[measure-worker: output of setup]\ns\n"
        "[measure-worker: standard error of command]\noops\n"
        "[measure-worker: output of teardown]\nt\n"
    )
    assert [is_alive(int(pid)) for pid in boss.line("pids").split()] == [False, False]
    failed = boss.run(steps("b", before="exit 3"))
    assert failed.failure == "setup failed: exit code 3, in warm-up 1"


def test_a_server_is_in_none_of_the_numbers(boss):
    boss.start(**STEPS, memory_bytes=60 * 2**20)
    server = (
        "import time; held = b'x' * 100_000_000; print(flush=True); input()\n"
        "end = time.process_time() + 0.4\n"
        "while time.process_time() < end: pass\n"
        "print(flush=True); input()"
    )
    before = 'mkfifo i o; "$python" -S -c "$server" <> i 1<> o & read < o'
    waits, competes = (
        boss.run(steps(f"t{n}", before, run, python=sys.executable, server=server))
        for n, run in enumerate(["echo > i; read < o", "echo > i; until read -t 0; do :; done < o"])
    )
    assert (waits.failure, competes.failure) == (None, None)
    assert waits.cpu_s < 0.2 < waits.wall_s and waits.max_rss_bytes < 30 * 2**20
    # On one core, what is left is the time that something else took.
    assert (competes.cpu_wait_s or 0) < competes.wall_s - competes.cpu_s - 0.3


def test_the_first_failure_is_the_reason_and_nothing_is_left(boss):
    boss.start(**STEPS, timeout_s=1.0, measure_timeout_s=2.0)
    after = "echo > $SHARED/$TRIAL_ID.after; echo bye; "
    cases = {
        ("exit 3", "echo ran", "exit 4"): "setup failed: exit code 3",
        ("wait", "echo ran", ":"): "setup failed: still running after 2 s; start a server with `&`",
        (":", "echo why >&2; exit 5", "exit 4"): "exit code 5",
        (":", "sleep 600", ":"): "timeout: still running after 1 s",
        (":", ":", "exit 4"): "teardown failed: exit code 4",
        (":", ":", "sleep 600"): "teardown failed: still running after 2 s",
    }
    for n, (before, run, end) in enumerate(cases):
        boss.submit(steps(f"t{n}", f"{SERVER}; {before}", run, after + end))
    for n, reason in enumerate(cases.values()):
        outcome = boss.outcome(f"t{n}")
        assert outcome.failure.startswith(reason) and outcome.stdout == ""
        assert (boss.shared / f"t{n}.after").exists() and not is_alive(int(boss.line(f"t{n}")))
    assert boss.outcome("t2").stderr.endswith("why\n")
    assert "teardown failed: exit code 4" in boss.outcome("t2").stderr


def test_the_server_is_paused_moved_and_ended_with_its_trial(boss):
    worker = boss.start(**STEPS)
    run = "echo $$ > $SHARED/$TRIAL_ID.client; sleep 600"
    boss.submit(steps("a", SERVER, run, "touch $SHARED/after"))
    server, client = int(boss.line("a")), int(boss.line("a.client"))
    boss.enforce(paused=True)
    assert is_frozen(server)
    boss.enforce(paused=False)
    assert not is_frozen(server)
    assert os.sched_getaffinity(server) == os.sched_getaffinity(client)
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        boss.enforce(cpus=(cpu,))
        assert os.sched_getaffinity(server) == {cpu} and not is_frozen(server)
    worker.terminate()
    boss.first(Abandoned, "a")
    assert not is_alive(server) and not (boss.shared / "after").exists()


@pytest.mark.parametrize("victim", ["worker", "keeper"])
def test_a_kill_leaves_no_server(boss, victim):
    worker = boss.start(**STEPS)
    run = "echo > $SHARED/running; until [ -e $SHARED/go ]; do sleep 0.02; done"
    boss.submit(steps("a", SERVER, run))
    server = int(boss.line("a"))
    boss.line("running")
    if victim == "worker":
        worker.kill()
    else:
        psutil.Process(server).parent().kill()
        boss.touch("go")
        assert boss.first(Abandoned, "a").cause == "crashed"
        assert boss.run(steps("b", SERVER)).failure is None
    wait_until(lambda: not is_alive(server))


def test_the_last_snapshot_comes_before_teardown(boss):
    boss.start(**STEPS, snapshot=("state",), snapshot_period_s=0.1)
    run = "until [ -e $SHARED/go ]; do sleep 0.02; done; echo last > state"
    boss.submit(steps("a", SERVER, run, "rm state"))
    boss.first(Captured, "a")
    boss.touch("go")
    assert boss.outcome("a").failure is None
    assert b"last\n" in boss.store.read(boss.all(Captured, "a")[-1].archive)


def test_setup_runs_again_on_a_restored_checkpoint_and_may_not_remove_it(boss):
    boss.start(**STEPS, checkpoint=("state",), snapshot_period_s=0.1)
    run = "echo saved > state; until [ -e $SHARED/go ]; do sleep 0.02; done"
    boss.submit(steps("a", SERVER, run))
    boss.first(Checkpointed, "a")
    boss.touch("go")
    boss.outcome("a")
    saved = boss.all(Checkpointed, "a")[-1].checkpoint
    assert boss.run(steps("b", "cp state seen", "cat seen", restore=saved)).stdout == "saved\n"
    assert "setup removed the files" in boss.run(steps("c", "rm state", restore=saved)).failure


def test_a_python_worker_has_steps_and_a_port(boss, tmp_path):
    (tmp_path / "bench.py").write_text(
        "import os\nclass Bench:\n def run(self, params):\n"
        "  return {'same': int(open('port').read().strip() == os.environ['TRIAL_PORT'])}"
    )
    keys = {"setup": "sleep 600 & echo $TRIAL_PORT > port", "teardown": "rm port", "warmup": 1}
    boss.start(worker="bench:Bench", inputs={"bench.py": tmp_path / "bench.py"}, **keys)
    outcome = boss.run(trial("a"))
    assert (outcome.failure, outcome.metrics) == (None, {"same": 1})


def test_success_codes_are_for_the_command_alone(boss):
    boss.start(**STEPS, success_codes=(10, 20))
    cases = {
        "exit 10": (None, 10),
        "sh -c 'exit 20' | tee log": (None, 20),
        "true": ("exit code 0, which is not in success_codes", 0),
        "exit 1": ("exit code 1", 1),
        "kill -USR1 $$": ("killed by signal 10 (SIGUSR1)", None),
    }
    for n, (run, expected) in enumerate(cases.items()):
        outcome = boss.run(steps(f"t{n}", run=run))
        assert (outcome.failure, outcome.exit_code) == expected
    assert boss.run(steps("a", "exit 10")).failure == "setup failed: exit code 10"
    reason = boss.run(steps("b", run="seq 1000000 | head -n 1")).failure
    assert reason.startswith("exit code 141 (SIGPIPE)") and "set +o pipefail" in reason


def test_only_the_last_command_may_end_with_a_success_code(boss):
    boss.start(command='solve() { sh -c "exit $1"; }; eval "$run"', success_codes=(0, 10, 20))
    early = [
        *("solve 10; solve 20", "solve 10; solve 10", "solve 10 && solve 20", "(solve 10; true)"),
        *("for i in 1 2; do solve 10; done", "false | solve 10", "solve 10 | cat"),
        *("solve 10; (solve 20)", "f() { solve 10; return; }; f; true"),
    ]
    for n, run in enumerate(early):
        assert "before the last command" in (boss.run(trial(f"t{n}", run=run)).failure or ""), run
    last = [
        *("cd /; solve 10 # done", "true && solve 10", "(cd /; solve 10)", "yes | solve 10"),
        *("trap 'echo bye' EXIT; solve 10", "solve 10; exit $?", "solve 20 || solve 10"),
        *("set +e; solve 10; code=$?; true; exit $code", "if true; then solve 10; fi"),
        *("f() { solve 10; return $?; }; f", 'solve 10; exit "$?"', "solve 10 | /usr/bin/tee a"),
        "set +o pipefail; false | solve 10",
    ]
    for n, run in enumerate(last):
        outcome = boss.run(trial(f"u{n}", run=run))
        assert (outcome.failure, outcome.exit_code) == (None, 10), run


def test_a_traced_setup_does_not_print_its_environment(boss):
    boss.start(setup="set -x; export A=1", command="true")
    stderr = boss.run(trial("a")).stderr
    assert stderr == "[measure-worker: output of setup]\n+ export A=1\n+ A=1\n+ exit\n"


@pytest.mark.parametrize(
    "end",
    ["", "exit", "trap true EXIT", "trap true EXIT; exit", "exec true", 'rm -rf "$TMPDIR"'],
)
def test_what_setup_exports_reaches_the_command_and_teardown(boss, end):
    boss.start(
        setup=f'export THREADS="$n ${{THREADS-}}é\n"; own=1; unset GONE; cd /; {end}',
        command=("sh", "-c", 'echo "$0|$(printenv THREADS own GONE)"; ls', "$THREADS"),
        teardown='test -n "$THREADS"',
        env={"GONE": "1"},
        warmup=1,
    )
    outcome = boss.run(trial("a", n="4"))
    assert (outcome.failure, outcome.stdout) == (None, "4 é\n|4 é\n")


def test_an_error_of_bash_is_no_success_though_it_has_such_a_code(boss):
    boss.start(command='eval "$run"', success_codes=(0, 1, 2))
    for n, run in enumerate(["grep $typo a", "grep a < missing", "f() { cd missing; }; f"]):
        assert boss.run(trial(f"t{n}", run=run)).failure.endswith("an error of bash itself")
    for n, run in enumerate(["grep a /dev/null", "cd missing || true", "echo no >&2; exit 2"]):
        assert boss.run(trial(f"u{n}", run=run)).failure is None


def test_a_trial_keeps_its_port_and_the_next_gets_a_free_one(boss):
    boss.start("--slots", "1", setup="echo $TRIAL_PORT", command=("echo", "$TRIAL_PORT"))
    first = boss.run(trial("a"))
    assert first.stderr.endswith(first.stdout)
    with socket.create_server(("127.0.0.1", int(first.stdout))):
        second = boss.run(trial("b"))
    assert second.stdout != first.stdout and second.stderr.endswith(second.stdout)
    assert boss.run(trial("c", TRIAL_PORT="mine")).stdout == "mine\n"


def test_no_two_holders_share_a_port(monkeypatch):
    ports = [Port() for _ in range(20)]
    monkeypatch.setattr(os, "urandom", bytes)  # all try the same one first
    try:
        assert len({port.free_number() for port in ports}) == len(ports)
    finally:
        for port in ports:
            port.close()
