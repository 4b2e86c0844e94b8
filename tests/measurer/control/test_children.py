import json
import subprocess

from measurer.shared.messages import Abandoned, Spawned, Started
from measurer.shared.results import Row
from measurer.shared.tasks import MAX_DEPTH
from tests.measurer.stand_in import trial

PARENT = """[ $role = parent ] || exit $role
ids=$(for code in $codes; do measure-worker spawn role=$code; done)
measure-worker wait $ids"""


def finish_children(boss):
    """Play the dispatcher's part for a parent that waits."""
    heartbeat = boss.heartbeat_where(
        lambda heartbeat: any(each.waiting for each in heartbeat.running)
    )
    spawned = {event.child: event.params for event in boss.all(Spawned)}
    assert set(heartbeat.running[0].needs_rows) == spawned.keys()
    rows = []
    for child, params in spawned.items():
        failure = boss.run(trial(child, depth=1, **params)).failure
        state = "failed" if failure else "done"
        rows.append(Row(trial=child, params=params, repetition=1, state=state, reason=failure))
    boss.order(rows=tuple(rows))


def test_on_one_core_a_parent_waits_for_ten_children(boss):
    boss.start("--slots=1", command=PARENT, axes=("role", "codes"))
    boss.submit(trial("parent", role="parent", codes="0 " * 10))
    finish_children(boss)
    outcome = boss.outcome("parent")
    assert outcome.failure is None and outcome.paused_s > 0
    rows = [json.loads(line) for line in boss.read("parent", "stdout").splitlines()]
    assert [row["trial"] for row in rows] == [event.child for event in boss.all(Spawned)]
    assert len({row["trial"] for row in rows}) == 10
    assert rows[0]["params"] == {"role": "0", "codes": "0 " * 10}


def test_a_retried_parent_gets_the_same_children_and_hears_of_a_failure(boss):
    boss.start("--slots=1", command=PARENT, axes=("role", "codes"))
    boss.submit(trial("parent", role="parent", codes="0 3"))
    boss.heartbeat_where(lambda heartbeat: any(each.waiting for each in heartbeat.running))
    boss.order(revoked=(boss.first(Started).attempt,))
    boss.first(Abandoned)
    first = [event.child for event in boss.all(Spawned)]
    boss.events.clear()

    boss.submit(trial("parent", number=2, role="parent", codes="0 3"))
    boss.first(Started)
    finish_children(boss)
    assert [event.child for event in boss.all(Spawned)] == first
    assert boss.outcome("parent").exit_code == 1


def test_mistakes_with_children_are_explained(boss):
    boss.start(command="measure-worker $words", axes=("words",))
    cases = [
        ("spawn colour=red", 0, "'colour' is not an axis; `matrix` has words"),
        ("spawn words", 0, "AXIS=VALUE"),
        ("spawn", MAX_DEPTH, f"depth of {MAX_DEPTH}"),
        ("wait unknown", 0, "no child of this trial"),
    ]
    for n, (words, depth, message) in enumerate(cases):
        outcome = boss.run(trial(f"t{n}", words=words, depth=depth))
        assert outcome.exit_code == 2 and message in outcome.stderr
    assert not boss.all(Spawned)
    assert "only inside a trial" in subprocess.getoutput("measure-worker spawn a=1")
