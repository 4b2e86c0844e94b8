"""Cells that differ in what they run, and in how many cores they have."""

import itertools

import pytest

from measurer.shared.cores import allowed_cpus, read_cores
from tests.support.cli import dispatcher
from tests.support.lab import MARK, ONE_CPU

CORES = [core.cpu for core in read_cores(allowed_cpus())][:2]
TWO_CORES = ("--cpus", ",".join(map(str, CORES)))
needs_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two physical cores")
NPROC = """printf '{"cores": %d}' "$(nproc)" """


def test_named_values_reach_their_builds_and_trials(lab):
    values = [
        {"name": "a", "env": {"N": "1"}},
        {"name": "b", "env": {"N": "2"}, "command": "echo $((N * 10)) > out"},
        {"name": "slow", "command": ["sleep", "60"], "timeout": "50ms"},
    ]
    lab.write(
        matrix={"v": values},
        env={"N": "0"},
        build={"command": 'echo "$N" > "$BUILD/n"', "per": "v"},
        command="echo $N > out",
        measure="""printf '{"out": %d, "built": %d}' "$(cat out)" "$(cat "$BUILD/n")" """,
    )
    lab.run(exit_status=1)
    found = {row["params"]["v"]: row["reason"] or row["metrics"] for row in lab.rows()}
    assert found == {
        "a": {"out": 1, "built": 1},
        "b": {"out": 20, "built": 2},
        "slow": "timeout: still running after 0.05 s",
    }


@needs_two_cores
def test_a_sweep_over_cores_packs_and_shares_none(lab):
    lab.write(
        matrix={"n": ["a", "b"], "runner_num_cpu_cores": [1, 2]},
        compare="runner_num_cpu_cores",
        trials=4,
        command='echo "+$TRIAL_ID" >> "$SYNC/log"; sleep 0.03; echo "-$TRIAL_ID" >> "$SYNC/log"',
        measure=NPROC,
    )
    assert "needs 2 physical cores" in lab.run(*ONE_CPU, exit_status=2).stderr
    lab.run(*TWO_CORES)
    rows = {row["trial"]: row for row in lab.rows()}
    assert len(rows) == 16
    for row in rows.values():
        cores = int(row["params"]["runner_num_cpu_cores"])
        assert (len(row["cpus"]), row["metrics"]["cores"], row["attempts"]) == (cores, cores, 1)
    running = set()
    for line in lab.lines("log"):
        running ^= {line[1:]}
        cpus = list(itertools.chain(*(rows[trial]["cpus"] for trial in running)))
        assert len(cpus) == len(set(cpus))


@needs_two_cores
def test_a_block_pins_each_trial_to_its_own_share(lab):
    lab.write(
        matrix={"runner_num_cpu_cores": [1, 2]},
        trials="auto",
        command=["true"],
        measure=NPROC,
        metrics={"cores": "higher"},
    )
    lab.run(*TWO_CORES)
    found = {(*r["params"].values(), r["metrics"]["cores"], *r["cpus"]) for r in lab.rows()}
    assert found == {("1", 1, CORES[0]), ("2", 2, *CORES)}


def test_a_named_value_may_be_added_or_mended_until_it_has_a_success(lab):
    def write(**numbers):
        lab.write(
            matrix={"v": [{"name": name, "env": {"N": n}} for name, n in numbers.items()]},
            build={"command": 'echo "$N" > "$BUILD/n"', "per": "v"},
            command=f'{MARK}; [ "$(cat "$BUILD/n")" != 0 ]',
        )

    write(a=1, b=0)
    lab.run(exit_status=1)
    write(a=1, b=2, c=3)
    plan = dispatcher("plan", lab.file)
    assert "    b: N=2\n" in plan.stdout and not plan.stderr
    lab.run()
    assert [row["state"] for row in lab.rows()] == ["done"] * 3
    assert len(lab.lines()) == 4
    write(a=1, b=4, c=3)
    assert "value 'b': env changed" in dispatcher("plan", lab.file).stderr
    assert "value 'b': env changed" in lab.run(exit_status=2).stderr


def test_a_file_or_an_input_that_only_failed_may_be_mended(lab):
    (lab.folder / "in").mkdir()
    (lab.folder / "in/a").write_text("good")
    (lab.folder / "in/b").write_text("bad")
    matrix = {"file": {"glob": "in/*"}, "runner_machine_type": ["c3-standard-4"]}
    lab.write(matrix=matrix, command="false")
    lab.run(exit_status=1)
    lab.write(matrix=matrix, command=f'{MARK}; grep good "$file"')
    assert "earlier run is kept" in lab.run(exit_status=1).stderr
    (lab.folder / "in/b").write_text("good")
    assert "a local run ignores machine types" in lab.run().stderr
    assert [row["state"] for row in lab.rows()] == ["done"] * 2
    assert len(lab.lines()) == 3
    assert "axis without effect" in dispatcher("report", lab.name, "--json").stdout
