"""A build is shared only among machines of one kind. Here another HOME makes another kind."""

import os
import subprocess

from msgspec.structs import replace

from measurer.shared.messages import Abandoned
from measurer.shared.tasks import BlockTask, BuildTask
from tests.measurer.stand_in import trial

STEPS = (
    "[ $HOME != /broken ] || { echo no compiler >&2; exit 1; }; echo $HOME | tee $BUILD/first"
    " >> $SHARED/steps",
    "echo $(< $BUILD/first) $v $HOME | tee $BUILD/second >> $SHARED/steps",
)


def test_each_kind_of_machine_makes_each_build_once(boss):
    def move_to(home):
        for worker in boss.workers:
            worker.terminate()
            worker.wait()
        return boss.start_worker(env=os.environ | {"HOME": home}, stderr=subprocess.PIPE)

    boss.write_setup(build=STEPS, command="cat $BUILD/second", machines_may_differ=True)
    move_to("/one")
    step = BuildTask(id="first", number=1, params={}, step=0)
    first = boss.run(step).archive
    later = replace(step, step=1, builds=(first,), earlier=(step,))
    x = (first, boss.run(replace(later, id="x", params={"v": "x"})).archive)

    move_to("/two")
    y = (first, boss.run(replace(later, id="y", params={"v": "y"})).archive)
    boss.submit(trial("a", builds=x))
    assert boss.run(trial("b", builds=x)).stdout == boss.outcome("a").stdout == "/two x /two\n"

    move_to("/one")
    pair = (trial("c", builds=x), trial("d", builds=y))
    ends = boss.run(BlockTask(id="block", number=1, params={}, trials=pair)).trials
    assert [end.stdout for end in ends.values()] == ["/one x /one\n", "/one y /one\n"]

    move_to("/two")
    assert boss.run(trial("e", builds=x)).stdout == "/two x /two\n"
    steps = (boss.shared / "steps").read_text().splitlines()
    assert steps == ["/one", "/one x /one", "/two", "/two y /two", "/two x /two", "/one y /one"]

    # A build that is lost has to be made again under the name that the ledger knows.
    move_to("/two")
    (own,) = (path for path in boss.store.list("attempts/x") if "build" in path and path != x[1])
    boss.store.delete(own)
    boss.submit(trial("f", builds=x))
    assert boss.first(Abandoned, "f").damaged_build == x[1]

    # The machine is to blame, not the trial.
    worker = move_to("/broken")
    boss.submit(trial("g", builds=x))
    assert boss.first(Abandoned, "g").cause == "stopped"
    assert b"step 1 failed there (exit code 1): no compiler" in worker.communicate()[1]
