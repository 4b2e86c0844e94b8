"""Whatever ends a worker, its trials end too, and are not blamed."""

import http.server
import os
import pwd
import signal
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from measurer.errors import Unfit
from measurer.files.storage import Storage
from measurer.shared.messages import Abandoned, Checkpointed, Ended
from measurer.shared.stored.filestore import FilestoreUnavailable, FolderStore
from tests.measurer.stand_in import is_alive, trial
from tests.support.waiting import wait_until

FAMILY = """(setsid sh -c 'echo $$ > $SHARED/daemon; exec sleep 600' &)
sleep 600 & echo $$ $! $PPID > $SHARED/pids; wait"""


def works(*command):
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


NEW_PIDS = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def start_family(boss, command=FAMILY):
    """The worker, its keeper, and every process below the worker."""
    worker = boss.start(command=command)
    boss.submit(trial("a"))
    boss.line("daemon")
    keeper = int(boss.line("pids").split()[-1])
    return worker, keeper, [child.pid for child in psutil.Process(worker.pid).children(True)]


def test_nothing_survives_a_killed_worker(boss):
    worker, _, everyone = start_family(boss)
    worker.kill()
    wait_until(lambda: not any(map(is_alive, everyone)))
    assert not list((boss.folder / "work").iterdir())


def test_a_killed_keeper_costs_one_attempt(boss):
    _, keeper, everyone = start_family(boss, f"[ $TRIAL_ID = a ] || exit 0\n{FAMILY}")
    os.kill(keeper, signal.SIGKILL)
    assert boss.first(Abandoned, "a").cause == "crashed"
    assert not any(map(psutil.pid_exists, everyone))
    assert boss.run(trial("b")).failure is None


def test_nothing_survives_when_worker_and_keeper_die_together(boss):
    worker, keeper, everyone = start_family(boss)
    # The keeper looks for new process groups once a second.
    known_at_s = boss.heartbeat_where(lambda heartbeat: heartbeat.running).running[0].elapsed_s + 2
    boss.heartbeat_where(lambda heartbeat: heartbeat.running[0].elapsed_s > known_at_s)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (keeper, worker.pid):
            os.kill(pid, number)
    wait_until(lambda: not any(map(is_alive, everyone)))


def test_a_trial_that_exits_cleanly_on_shutdown_is_no_success(boss):
    worker, _, everyone = start_family(boss, f"trap 'exit 0' TERM; {FAMILY}")
    for pid in (worker.pid, *everyone):
        if is_alive(pid):
            subprocess.run(["kill", "-TERM", str(pid)], check=False, capture_output=True)
    assert worker.wait(30) == 0 and not any(map(psutil.pid_exists, everyone))
    boss.first(Abandoned, "a")
    assert not boss.all(Ended) and boss.heartbeat_where(lambda heartbeat: heartbeat.leaving)


def test_a_worker_leaves_alone_children_that_it_did_not_start(boss):
    boss.write_setup(command="true")
    wrapper = ["sh", "-c", f'sleep 600 & echo $! > {boss.shared}/other; exec "$@"', "sh"]
    worker = boss.start_worker(prefix=wrapper)
    other = int(boss.line("other"))
    try:
        boss.run(trial("a"))
        worker.terminate()
        assert worker.wait(30) == 0 and is_alive(other)
    finally:
        os.kill(other, signal.SIGKILL)


def test_the_preemption_notice_saves_a_checkpoint(boss):
    notice = threading.Event()

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            notice.wait(120)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"TRUE")

    with http.server.HTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        boss.write_setup(
            command="echo 1 > state; echo > $SHARED/up; sleep 600", checkpoint=("state",)
        )
        worker = boss.start_worker(
            "--watch-preemption",
            env={**os.environ, "GCE_METADATA_HOST": address, "GCE_METADATA_IP": address},
        )
        boss.submit(trial("a"))
        boss.line("up")
        notice.set()
        assert worker.wait(60) == 0
    assert boss.first(Abandoned).cause == "preempted"
    assert boss.store.exists(boss.first(Checkpointed).checkpoint.archive)


@pytest.mark.parametrize(("flag", "cause"), [(b"TRUE", "preempted"), (b"FALSE", "stopped")])
def test_a_shutdown_that_outruns_the_notice_is_told_by_the_flag(boss, flag, cause):
    flags, watching, over = [b"FALSE"], threading.Event(), threading.Event()

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "wait_for_change" in self.path:
                watching.set()
                over.wait(120)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(flags[-1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        boss.write_setup(command="echo > $SHARED/up; sleep 600")
        worker = boss.start_worker(
            "--watch-preemption",
            env={**os.environ, "GCE_METADATA_HOST": address, "GCE_METADATA_IP": address},
        )
        try:
            boss.submit(trial("a"))
            boss.line("up")
            assert watching.wait(60)
            flags.append(flag)
            worker.terminate()
            assert worker.wait(60) == 0
        finally:
            over.set()
            server.shutdown()
    assert boss.first(Abandoned).cause == cause


@pytest.mark.skipif(not works(*NEW_PIDS, "true"), reason="needs a PID namespace")
def test_as_pid_1_a_worker_reaps_orphans_and_heeds_sigterm(boss):
    boss.write_setup(command="true")
    outer = boss.start_worker(prefix=NEW_PIDS)
    assert boss.run(trial("a")).failure is None
    (worker,) = psutil.Process(outer.pid).children()
    try:
        before = set(worker.children())
        enter = ["nsenter", "--pid", f"--target={worker.pid}"]
        subprocess.run([*enter, "sh", "-c", "sleep 600 >/dev/null 2>&1 &"], check=True)
        (orphan,) = set(worker.children()) - before
        orphan.kill()
        wait_until(lambda: not psutil.pid_exists(orphan.pid))
    finally:
        worker.terminate()
    assert outer.wait(30) == 0


@as_root
def test_trials_run_as_the_trial_user(boss, tmp_path):
    (tmp_path / "input").write_bytes(b"x" * (9 << 20))
    tries = f"cat {boss.folder}/password; chmod u+w input; echo >> input; kill -0 $(cat $SHARED/w)"
    script = f'id -u; touch out "$TMPDIR/t"; cat "$TRIAL_PARAMS" >/dev/null; set +e; {tries}; :'
    inputs = {"input": tmp_path / "input"}
    keys = {"setup": 'export LONG="$(seq 2000)"', "inputs": inputs, "outputs": ("out",)}
    worker = boss.start("--trial-user=nobody", command=f'test "$LONG"; {script}', **keys)
    (boss.shared / "w").write_text(str(worker.pid))
    outcome = boss.run(trial("a"))
    assert outcome.stdout == f"{pwd.getpwnam('nobody').pw_uid}\n"
    assert outcome.stderr.count("Permission denied") + outcome.stderr.count("not permitted") == 4
    assert boss.files_of("a") == ["outputs/out"]


@pytest.mark.skipif(not works("unshare", "--mount", "true"), reason="needs a mount namespace")
def test_a_full_disk_stops_the_worker_and_fails_no_trial(boss):
    (small := boss.folder / "work").mkdir()
    mount = f'mount -t tmpfs -o size=8m tmpfs {small} && exec "$@"'
    boss.write_setup(command="head -c 20000000 /dev/zero > out")
    worker = boss.start_worker(prefix=["unshare", "--mount", "sh", "-c", mount, "sh"])
    boss.submit(trial("a"))
    assert worker.wait(60) == 2
    assert b"is full" in boss.store.read("refusals/vm.json")
    assert boss.first(Ended | Abandoned).cause == "stopped"


def test_a_filestore_that_refuses_the_worker_makes_it_unfit(tmp_path):
    class Refusing(FolderStore):
        def upload(self, path, source):
            raise PermissionError("denied")

    with pytest.raises(Unfit, match="read and write the filestore"):
        Storage(Refusing(tmp_path)).upload("out", Path(__file__))


def test_an_upload_outlasts_a_passing_fault(tmp_path):
    faults = [FilestoreUnavailable("503")] * 2

    class Shaky(FolderStore):
        def write(self, path, data):
            if faults:
                raise faults.pop()
            super().write(path, data)

    Storage(Shaky(tmp_path)).write("log", b"kept")
    assert (tmp_path / "log").read_bytes() == b"kept"
