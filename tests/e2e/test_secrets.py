"""`secrets` and `notify` on this machine."""

import hashlib
import os

from tests.support.cli import dispatcher
from tests.support.hook import hook  # noqa: F401
from tests.support.lab import HOLD, MARK
from tests.support.traces import traces
from tests.support.waiting import wait_until

TOKEN, ROTATED = "tok_9fK2mQx7Lw4ZbN8vR3pY", "tok_second_5Hd8Jc1Tn6Ws"
DIGEST = '$(printf %s "$KEY" | md5sum | cut -c1-8)'

COMMAND = """
echo "short $KEY"; echo "$KEY true" > out
case $kind in
  long) for n in 1 2 3; do head -c 2097140 /dev/zero; [ $n = 3 ] || printf %s "$KEY"; done >&2;;
  fails) echo "denied: $KEY" >&2; exit 3;;
esac
"""
MEASURE = f"""
[ $kind != garbled ] || {{ printf '%50s' | tr ' ' x; echo "$KEY"; exit; }}
echo '{{"fine": true,'
echo '"said": "key '$KEY'", "digest": "'{DIGEST}'", "built": "'$(cat $BUILD/digest)'"}}'
"""


def digest(value):
    return hashlib.md5(value.encode()).hexdigest()[:8]


def test_a_secret_reaches_every_command_and_nothing_that_is_stored(lab, hook, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HOOK", hook.url)
    monkeypatch.setenv("FLAG", "true")
    lab.write(
        matrix={"kind": ["plain", "long", "fails", "garbled", "<!channel>"]},
        build=[
            f'echo "$KEY"; echo {DIGEST} > "$BUILD/digest"',
            'git init -q "$BUILD/lib"; git -C "$BUILD/lib" remote add a "http://me:$KEY@host/a"',
            {
                "per": "kind",
                "command": '[ $kind != "<!channel>" ] || echo "$KEY" > "$BUILD/config"',
            },
        ],
        command=COMMAND,
        outputs=["out"],
        measure=MEASURE,
        secrets=["KEY", "HOOK", "FLAG"],
        notify="$HOOK",
    )
    assert "KEY is not set" in lab.run(exit_status=2).stderr
    assert os.listdir(os.environ["DISPATCHER_HOME"]) == []

    monkeypatch.setenv("KEY", TOKEN)
    hook.answers = [503]
    run = lab.run(exit_status=1)
    rows = {row["params"]["kind"]: row for row in lab.rows()}
    assert rows["plain"]["metrics"] == {
        "fine": True,
        "said": "key ***",
        "digest": digest(TOKEN),
        "built": digest(TOKEN),
    }
    assert "x***" in rows["garbled"]["reason"]
    assert "left the secret KEY in $BUILD/config" in rows["<!channel>"]["reason"]
    folder = lab.filestore / rows["long"]["folder"]
    assert (folder / "outputs" / "out").read_text() == "*" * len(TOKEN) + " true\n"
    assert b"***\n[measure-worker: " in (folder / "stderr").read_bytes()
    assert "denied: ***" in run.stderr and "FLAG is so plain" in run.stderr
    (message,) = hook.texts
    assert (
        "3 trials failed" in message and "exit code 3" in message and str(lab.filestore) in message
    )
    for piece in (TOKEN[:8], TOKEN[-8:], hook.path):
        assert traces(piece, os.environ["DISPATCHER_HOME"], lab.folder) == []
        assert piece not in run.stdout + run.stderr + message

    lab.run(exit_status=1)
    assert len(hook.texts) == 1

    monkeypatch.delenv("KEY")
    assert "KEY is not set" in dispatcher("remeasure", lab.name, lab.file, exit_status=2).stderr


def test_a_rotated_secret_replaces_the_worker_and_not_the_experiment(lab, hook, monkeypatch):  # noqa: F811
    monkeypatch.setenv("KEY", TOKEN)
    command = f'{MARK}; echo {DIGEST} >> "$SYNC/keys"; [ "$(wc -l < "$SYNC/keys")" = 1 ] || {HOLD}'
    lab.write(command=command, trials=2, secrets="KEY", notify=hook.url, notify_on="always")
    first = lab.start("--cpus", str(min(os.sched_getaffinity(0))))
    lab.wait_for(done=1)
    wait_until(lambda: len(lab.lines("keys")) == 2)
    assert [each for each in lab.processes() if TOKEN in " ".join(each.cmdline())] == []
    first.kill()
    first.wait()

    monkeypatch.setenv("KEY", ROTATED)
    hook.answers = [404]
    second = lab.start()
    wait_until(lambda: digest(ROTATED) in lab.lines("keys"))
    lab.open_gate()
    assert second.wait() == 0
    assert len({row["env_digest"] for row in lab.rows()}) == 1
    for said in (lab.output_of(second), lab.status()["reason"]):
        assert "not delivered: the hook answered with HTTP status 404" in said
        assert hook.path not in said


WORKER = """
import os
class Bench:
    def run(self, params):
        open("seen", "w").write(os.environ["KEY"])
        if params["kind"] == "raises":
            raise KeyError("x" * 480 + os.environ["KEY"])
        return {os.environ["KEY"]: [{"said": os.environ["KEY"]}]}
"""


def test_python_workers_and_steps_are_masked_and_files_are_noticed(lab, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    (lab.folder / "bench.py").write_text(WORKER)
    (lab.folder / "data").mkdir()
    (lab.folder / "data" / ".env").write_text(f"KEY={TOKEN}")
    lab.write(
        matrix={"kind": ["returns", "raises"]},
        worker="bench:Bench",
        inputs=["data"],
        setup='echo "up $KEY"',
        teardown='echo "down $KEY"',
        snapshot=["seen"],
        secrets=["KEY"],
    )
    assert "data/.env holds the value of the secret KEY" in lab.run(exit_status=2).stderr
    (lab.folder / "data" / ".env").unlink()
    lab.run(exit_status=1)

    rows = {row["params"]["kind"]: row for row in lab.rows()}
    assert rows["returns"]["metrics"] == {"***": [{"said": "***"}]}
    assert rows["raises"]["reason"].endswith("x***'")
    logs = dispatcher("logs", lab.name).stdout
    assert all(said in logs for said in ("up ***", "down ***", "'seen' holds the secret KEY"))
    places = traces(TOKEN[:6], os.environ["DISPATCHER_HOME"])
    assert places and all("snapshot-0.tar" in place for place in places)
