"""What trials are given, and what comes back from them."""

import json
from collections import Counter

from tests.support.cli import dispatcher
from tests.support.lab import MARK, ONE_CPU


def test_from_zero_workers_a_hundred_trials_finish_and_nothing_is_left(lab):
    lab.write(matrix={"n": ["a", "b", "c", "d"]}, trials=25, command=MARK, compare="n")
    lab.run()
    rows = lab.rows()
    assert sorted(lab.lines()) == sorted(row["trial"] for row in rows)
    assert Counter((r["params"]["n"], r["repetition"]) for r in rows) == Counter(
        (n, repetition) for n in "abcd" for repetition in range(1, 26)
    )
    assert {(r["state"], r["attempts"], r["lost_attempts"]) for r in rows} == {("done", 1, 0)}
    assert (lab.status()["state"], lab.status()["instances"]) == ("finished", [])
    assert lab.processes() == []


def test_variants_run_side_by_side_in_an_order_that_the_seed_repeats(lab):
    command = 'echo "$v$TRIAL_REPETITION" >> "$SYNC/$EXPERIMENT"'
    lab.write(matrix={"v": ["A", "B"]}, trials=10, command=command, seed=5)
    lab.run(*ONE_CPU)
    lab.run(*ONE_CPU, "--name", "again")
    order = lab.lines("lab")
    blocks = [order[index : index + 2] for index in range(0, 20, 2)]
    assert [sorted(block) for block in blocks] == [[f"A{n}", f"B{n}"] for n in range(1, 11)]
    assert {block[0][0] for block in blocks} == {"A", "B"}
    assert lab.lines("again") == order
    seeds = {(row["repetition"], row["seed"]) for row in lab.rows()}
    assert len(seeds) == len({seed for _, seed in seeds}) == 10


def test_inputs_env_outputs_and_measure_work_together(lab):
    (lab.folder / "corpus").mkdir()
    (lab.folder / "corpus" / "a b.txt").write_text("12345")
    (lab.folder / "corpus" / "$(c).txt").write_text("123")
    lab.write(
        matrix={"file": {"glob": "corpus/*"}},
        inputs=["corpus/"],
        env={"SUFFIX": "!!"},
        command='{ cat "$file"; printf %s "$SUFFIX"; } > out',
        outputs=["out"],
        measure="printf '{\"bytes\": %d}' $(wc -c < out)",
    )
    lab.run()
    found = {
        row["params"]["file"]: (
            row["metrics"],
            (lab.filestore / row["folder"] / "outputs" / "out").read_text(),
        )
        for row in lab.rows()
    }
    assert found == {
        "corpus/a b.txt": ({"bytes": 7}, "12345!!"),
        "corpus/$(c).txt": ({"bytes": 5}, "123!!"),
    }


def test_a_trial_that_always_dies_early_fails_once_after_its_retries(lab):
    lab.write(
        trials=10,
        retries=2,
        command=f'{MARK}; [ "$TRIAL_REPETITION" != 4 ] || {{ echo "no luck" >&2; exit 7; }}',
    )
    done = lab.run(exit_status=1)
    (failed,) = [row for row in lab.rows() if row["state"] == "failed"]
    assert (failed["repetition"], failed["exit_code"], failed["attempts"]) == (4, 7, 3)
    assert len(lab.rows()) == 10
    assert len(lab.lines()) == 12
    assert failed["reason"] in done.stderr
    assert "no luck" in done.stderr
    assert dispatcher("logs", "lab", failed["trial"]).stdout.count("no luck") == 3


def test_each_way_of_failing_has_its_own_reason(lab):
    ways = {
        "exit": "exit 3",
        "signal": "kill -SEGV $$",
        "timeout": "sleep 600",
        "memory": "x=$(head -c 300000000 /dev/zero | tr '\\0' x); sleep 600",
        "lost": "kill -KILL $PPID; sleep 600",
        "measure": "touch bad",
    }
    lab.write(
        matrix={"way": list(ways)},
        command=f"case $way in {' '.join(f'{way}) {text};;' for way, text in ways.items())} esac",
        measure="if [ -e bad ]; then echo nonsense; else echo {}; fi",
        timeout="5s",
        runner_memory="30MiB",
    )
    lab.run(exit_status=1)
    rows = {row["params"]["way"]: row for row in lab.rows()}
    assert [way for way, row in rows.items() if way not in row["reason"]] == []
    assert (rows["lost"]["lost_attempts"], rows["lost"]["wall_s"]) == (5, None)
    assert rows["measure"]["metrics"] == {}


def test_a_lost_batch_blames_only_the_trial_that_was_running(lab):
    once = 'mkdir "$SYNC/once" 2>/dev/null'
    kill_worker = "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600"
    lab.write(
        trials=200, command=f"if [ $TRIAL_REPETITION = 90 ] && {once}; then {kill_worker}; fi"
    )
    lab.run(*ONE_CPU)
    rows = lab.rows()
    assert len(rows) == 200
    blamed = [
        (r["repetition"], r["attempts"], r["lost_attempts"]) for r in rows if r["attempts"] > 1
    ]
    assert blamed == [(90, 2, 1)]


def test_a_value_too_long_for_the_environment_arrives_in_trial_params(lab):
    lab.write(matrix={"big": ["x" * 200_000]}, command='cp "$TRIAL_PARAMS" "$SYNC/params"')
    lab.run()
    assert json.loads((lab.sync / "params").read_text())["big"] == "x" * 200_000


def test_on_one_core_a_parent_waits_for_ten_children_and_a_retry_gets_the_same_ones(lab):
    command = f"""
        if [ "$part" != all ]; then {MARK}; exit; fi
        ids=$(for n in 0 1 2 3 4 5 6 7 8 9; do measure-worker spawn part=$n; done)
        measure-worker wait $ids > "$SYNC/rows"
        ! mkdir "$SYNC/once" || exit 1
    """
    lab.write(matrix={"part": ["all"]}, command=command, retries=1)
    lab.run(*ONE_CPU)
    *children, parent = lab.rows()
    assert (parent["parent"], parent["attempts"]) == (None, 2)
    assert [row["parent"] for row in children] == [parent["trial"]] * 10
    assert sorted(lab.lines()) == sorted(row["trial"] for row in children)
    seen = [json.loads(line) for line in (lab.sync / "rows").read_text().splitlines()]
    assert sorted(seen, key=str) == sorted(children, key=str)
    assert lab.status()["trials"]["total"] == 11


def test_a_python_worker_gives_metrics_and_its_exception_is_the_reason(lab):
    (lab.folder / "halver.py").write_text(
        "class Halver:\n    def run(self, params):\n        return {'half': 1 / int(params['n'])}\n"
    )
    lab.write(matrix={"n": ["0", "2"]}, worker="halver:Halver", inputs=["halver.py"])
    lab.run(exit_status=1)
    rows = {row["params"]["n"]: row for row in lab.rows()}
    assert rows["2"]["metrics"] == {"half": 0.5}
    assert "ZeroDivisionError" in rows["0"]["reason"]
    assert "halver.py" in dispatcher("logs", "lab", rows["0"]["trial"]).stdout


def test_a_worker_that_cannot_serve_the_experiment_stops_the_run_with_its_reason(lab):
    lab.write(worker="no_such_module:Worker")
    assert "no_such_module" in lab.run(exit_status=3).stderr
    assert lab.rows() == []
