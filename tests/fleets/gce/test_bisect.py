import json
import signal
import subprocess

from tests.fleets.gce.world import experiment_file
from tests.support.cli import COMMAND, dispatcher
from tests.support.repositories import Repo
from tests.support.waiting import wait_until


def test_a_bisection_goes_on_after_ctrl_c_with_secrets_and_leaves_no_vm(
    emulator, tmp_path, monkeypatch
):
    monkeypatch.setenv("FACTOR", "1000000007")
    repo = Repo(tmp_path / "repo")
    good, culprit = (repo.commit("a change", score=score) for score in (100, 80))
    build = f'echo "$COMMIT" >> {tmp_path}/builds; test "$FACTOR"; cp "$SOURCE/score" "$BUILD"'
    file = experiment_file(
        tmp_path,
        repository="repo",
        matrix={"revision": ["main"]},
        build=[{"command": build, "per": ["revision"]}],
        command=f"if mkdir {tmp_path}/held; then sleep 1000; fi",
        measure="""printf '{"score": %d}' "$(cat "$BUILD/score")" """,
        metrics={"score": "higher"},
        secrets=["FACTOR"],
        notify="http://127.0.0.1:1/hook",
        notify_on="always",
        max_instances=1,
    )
    words = ["bisect", str(file), "--good", good, "--bad", "main", "--json"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: (tmp_path / "held").exists() or process.poll() is not None, 200)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, emulator.inventory()) == (130, [])

    done = dispatcher(*words, timeout=400)
    found = json.loads(done.stdout)
    assert (found["culprit"], found["range"]) == (culprit, [good, culprit])
    assert (found["ratio"], found["ratio_ci"], found["explains"]) == (0.8, [0.8, 0.8], "all")
    assert sorted((tmp_path / "builds").read_text().split()) == sorted([good, culprit])
    assert "notify" not in done.stderr
    assert emulator.inventory() == []
