import sys
import time
from random import Random

from dispatcher.cli.progress import describe, headline, progress, watching
from dispatcher.config import Experiment
from dispatcher.config.forms.own_machines import Host
from dispatcher.fleets.choose import backend_for
from dispatcher.store.status import ScalingEvent, Status, TrialCounts, read_status
from measurer.shared.messages import CoreHolder
from tests.support.worlds import audited


def test_the_live_line_shows_comparisons_closing_and_the_widest_interval_narrowing():
    world = audited(
        matrix={"v": ["a", "b"], "ratio": ["1.0", "2.0"]},
        compare="v",
        trials="auto",
        baseline="a",
        threshold=0.001,
        max_trials=60,
        max_instances=1,
        duration_s=lambda params, _: (
            (float(params["ratio"]) if params["v"] == "b" else 1) * noise.lognormvariate(0, 0.05)
        ),
    )
    noise, backend, seen = Random(1), backend_for(Experiment(experiment="e")), []
    for done in (10, 50, 120):
        assert world.run_until(lambda: (s := read_status(world.store)) and s.trials.done >= done)  # noqa: B023
        seen.append(read_status(world.store))

    assert headline(seen[0], backend).startswith("0/2 comparisons decided, 1")
    assert headline(seen[1], backend).startswith("1/2 comparisons decided, widest interval ±")
    assert seen[2].comparisons.widest_interval < seen[1].comparisons.widest_interval


def test_a_terminal_is_told_who_holds_the_cores(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    holder = CoreHolder(pid=4711, experiment="gate", filestore="/a b/gate", is_orphan=True)
    with progress(backend_for(Experiment(experiment="e"))) as draw:
        draw(Status(experiment="e", state="running", cores_held_by=(holder,)))
    screen = capsys.readouterr().err
    assert "\x1b[2K" in screen and "done. Waiting for cores, held by the experiment gate" in screen
    assert "whose dispatcher is gone; `dispatcher stop '/a b/gate'` ends it" in screen


def test_a_pipe_gets_a_line_only_when_something_changes(capsys, monkeypatch):
    place = {"machine_type": "n2-standard-2", "zone": "z", "spot": True}
    event = ScalingEvent(at=0, action="lost", vms=1, reason="preempted", **place)
    with watching(backend_for(Experiment(experiment="e"))) as draw:
        for second in range(1, 100):
            monkeypatch.setattr(time, "monotonic", lambda: second)  # noqa: B023
            status = Status(
                experiment="e",
                state="running",
                trials=TrialCounts(total=2, done=int(second >= 50)),
                scaling=(event,) * (second >= 20),
                estimated_spend_usd=second,
                updated_at=second,
            )
            draw(status)
    first, lost, last = capsys.readouterr().out.splitlines()
    assert (first, last) == ("0/2 done, about $1.00", "1/2 done, about $50.00")
    assert lost.endswith(" lost 1 Spot n2-standard-2 VM in z: preempted")


def test_a_run_with_no_hosts_in_use_has_no_empty_table():
    backend = backend_for(Experiment(experiment="e", hosts=(Host(host="lab1"),)))
    assert "instance" not in describe(Status(experiment="e", state="finished"), backend)
