"""`secrets` and `notify` on this machine."""

import base64
import hashlib
import json
import os
import subprocess
import sys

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


def test_python_workers_and_steps_are_masked_and_so_are_snapshots(lab, monkeypatch):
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
    assert all(said in logs for said in ("up ***", "down ***"))
    assert traces(TOKEN[:6], os.environ["DISPATCHER_HOME"]) == []


def test_secrets_written_in_the_file_reach_the_commands_and_nothing_else(lab, hook):  # noqa: F811
    url = f"https://example.com/data?token={ROTATED}"
    lab.write(
        env={"A_TOKEN": TOKEN},
        inputs=[lab.file.name],
        build='echo "$A_TOKEN" > "$BUILD/key"',
        command=f"echo $A_TOKEN '{url}' | tee out; grep -c {ROTATED} {lab.file.name} > count",
        outputs=["out"],
        measure='KEY=$(cat $BUILD/key out count); echo \'{"digest": "\'' + DIGEST + "'\"}'",
        notify=hook.url,
        notify_on="always",
    )
    other = "--set=env.B_TOKEN=tok_third_7Gs2Vb9Qe"
    said = [lab.run(other, "--detach").stderr]
    wait_until(lambda: hook.texts and lab.status()["state"] == "finished")
    (row,) = lab.rows()
    assert row["metrics"] == {"digest": digest(f"{TOKEN}\n{TOKEN} {url}\n1")}
    said += [lab.run(other).stderr, dispatcher("plan", lab.file, other).stdout, *hook.texts]
    assert "B_TOKEN" not in os.environ and len(lab.rows()) == 1
    assert (
        "export DISPATCHER_SECRET_"
        in dispatcher("replay", lab.name, row["trial"], exit_status=2).stderr
    )
    for name in ("page.html", "page.md"):
        dispatcher("report", lab.name, "-o", lab.folder / name)
        said.append((lab.folder / name).read_text())
    for value in (TOKEN, ROTATED, "tok_third", hook.path):
        assert traces(value, os.environ["DISPATCHER_HOME"]) == []
        assert value not in "".join(said)
    assert "env changed" in lab.run("--set=env.B_TOKEN=tok_fourth_1", exit_status=2).stderr


def test_a_replay_finds_a_written_secret_in_the_file(lab):
    lab.write(env={"A_TOKEN": TOKEN}, command=f"KEY=$A_TOKEN; echo {DIGEST} $KEY")
    lab.run()
    replayed = dispatcher("replay", lab.name, lab.rows()[0]["trial"])
    assert f"{digest(TOKEN)} ***" in replayed.stdout + replayed.stderr


def test_a_run_stored_with_a_token_is_shown_without_it_and_goes_on(lab):
    command = f"{MARK}; echo {TOKEN}; echo said $A_TOKEN"
    lab.write(env={"A_TOKEN": TOKEN}, command=command)
    lab.run()
    path = lab.filestore / "experiment.json"
    stored = json.loads(path.read_text()) | {"format": 2, "source": lab.file.read_text()}
    stored["experiment"] |= json.loads(lab.file.read_text()) | {"secrets": []}
    path.write_text(json.dumps(stored))
    dispatcher("report", lab.name, "-o", page := lab.folder / "page.html")
    assert "A_TOKEN" in page.read_text() and TOKEN not in page.read_text()

    lab.run("--set", "trials=2")
    assert len(lab.lines()) == len(lab.rows()) == 2
    assert TOKEN not in path.read_text()


def test_a_checkpoint_and_a_snapshot_are_stored_masked_and_come_back_whole(lab, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    lab.write(
        command=f"""
        if [ -e saved ]; then cp saved "$SYNC/restored"; else
          printf 'a %s b' "$KEY" | base64 > t; echo "$KEY" >> t; mv t saved; {MARK}; sleep 1000
        fi; cp saved out; touch out-$KEY""",
        checkpoint=["saved"],
        snapshot=["saved"],
        snapshot_period=0.2,
        outputs=["out*"],
        measure="[ ! -e $SNAPSHOT/saved ] || cp $SNAPSHOT/saved $STATE; "
        'KEY=$(cat $STATE/saved || true); echo \'{"digest": "\'' + DIGEST + "'\"}'",
        secrets=["KEY"],
    )
    first = lab.start()
    lab.wait_for_starts(1)
    taken = set(lab.filestore.glob("attempts/*/*/checkpoint-*.tar"))
    wait_until(lambda: set(lab.filestore.glob("attempts/*/*/checkpoint-*.tar")) - taken)
    dispatcher("stop", lab.name)
    first.wait()
    lab.run()
    encoded = base64.b64encode(f"a {TOKEN} b".encode()).decode()
    assert lab.lines("restored") == [encoded, TOKEN]
    assert lab.rows()[0]["metrics"] == {"digest": digest(f"{encoded}\n{TOKEN}")}
    dispatcher("outputs", lab.name, copies := lab.folder / "copies")
    assert any(path.read_text().endswith("***\n") for path in copies.glob("*/snapshot-*/saved"))
    for value in (TOKEN, encoded[4:-8]):
        assert traces(value, os.environ["DISPATCHER_HOME"], copies) == []


def test_equal_files_with_a_secret_are_copied_from_a_snapshot_whatever_their_names(lab):
    lab.write(
        command='echo "$A_TOKEN" | tee a.txt b.txt > $A_TOKEN.txt',
        env={"A_TOKEN": TOKEN},
        snapshot=["*.txt"],
        measure="echo {}",
        trials=1,
    )
    lab.run()
    dispatcher("outputs", lab.name, copies := lab.folder / "copies")
    copied = {path.name: path.read_text() for path in copies.glob("*/snapshot-*/*")}
    masked = "*" * len(TOKEN)
    assert copied == dict.fromkeys(("a.txt", "b.txt", f"{masked}.txt"), f"{masked}\n")


def test_a_secret_is_refused_as_an_argument_of_spawn(lab, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    command = '[ $a != top ] || measure-worker spawn "a=x$KEY"'
    lab.write(matrix={"a": ["top"]}, command=command, secrets=["KEY"])
    lab.run(exit_status=1)
    assert "the value of a holds a secret" in dispatcher("logs", lab.name).stdout
    assert traces(TOKEN, os.environ["DISPATCHER_HOME"]) == []


def test_outputs_has_a_snapshot_file_that_repeats_a_masked_one(lab, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    measure = r'echo "{\"names\": $(wc -l < "$SNAPSHOT_NAMES")}"'
    lab.write(command="echo $KEY | tee a > b", snapshot=["[ab]"], measure=measure, secrets=["KEY"])
    lab.run()
    dispatcher("outputs", lab.name, copies := lab.folder / "copies")
    found = {path.name: path.read_text().strip() for path in copies.glob("*/snapshot-*/*")}
    assert found == dict.fromkeys("ab", "*" * len(TOKEN))
    assert lab.rows()[0]["snapshots"][-1]["metrics"] == {"names": 2}


def test_python_is_not_given_a_token_that_a_release_stored(lab):
    value = "a9f3k2m8q7w1z5x4c6"
    lab.write(env={"WORD": value}, command="true", measure=r'echo "{\"$WORD\": 1}"')
    lab.run()
    path = lab.filestore / "experiment.json"
    path.write_text(path.read_text().replace("WORD", "A_TOKEN"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    for method in ("results", "report"):
        script = f"import dispatcher; print(dispatcher.Run('lab').{method}())"
        printed = subprocess.check_output([sys.executable, "-c", script], text=True)
        assert "***" in printed and value not in printed
