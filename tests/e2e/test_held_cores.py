"""A job that CI has killed leaves trials on the cores. The next one says whose they are."""

import re
import shlex
import subprocess
import sys

from measurer.shared.messages import CoreHolder
from measurer.worker.core_holders import find_holders
from tests.support.cli import dispatcher
from tests.support.lab import HOLD, MARK, ONE_CPU
from tests.support.waiting import wait_until


def test_the_next_run_names_the_holder_and_a_command_that_ends_it(lab, monkeypatch, tmp_path):
    lab.write(command=f'{MARK}; [ "$EXPERIMENT" = lab ] || {HOLD}')
    with monkeypatch.context() as job:
        job.setenv("DISPATCHER_HOME", str(tmp_path / "home of the killed job"))
        killed = lab.start("--name", "earlier", *ONE_CPU)
    try:
        lab.wait_for_starts(1)
        killed.kill()
        waiting = lab.start(*ONE_CPU)
        pattern = (
            r"held by the experiment earlier \(process (\d+), whose dispatcher is gone; `(.*)`"
        )
        said = wait_until(lambda: re.search(pattern, lab.output_of(waiting)))
        (holder,) = wait_until(lambda: lab.status()["cores_held_by"])
        assert holder["pid"] == int(said[1])
        assert said[0] in dispatcher("status", lab.name).stdout

        dispatcher(*shlex.split(said[2])[1:])
        assert waiting.wait() == 0
        assert lab.output_of(waiting).count("Waiting for cores") == 1
        assert lab.status()["cores_held_by"] == []
    finally:
        dispatcher("stop", tmp_path / "home of the killed job" / "experiments" / "earlier")


def test_a_holder_that_does_not_answer_is_known_by_its_process(tmp_path):
    (tmp_path / "core-3").touch()
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1]), 2); print(flush=True); input()"
    command = [sys.executable, "-c", hold, tmp_path / "core-3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert find_holders(tmp_path, {2, 3}) == (CoreHolder(pid=holder.pid),)
        assert find_holders(tmp_path, {2}) == ()
        holder.communicate(b"\n")
