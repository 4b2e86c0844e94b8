"""`agree` and withheld verdicts, in whole runs."""

import json

from tests.support.cli import dispatcher

GATE = {"matrix": {"v": ["old", "new"]}, "trials": "auto", "gate": True, "max_trials": 10}


def causes():
    report = json.loads(dispatcher("report", "lab", "--json").stdout)
    return {test.get("why_withheld") for test in report["comparisons"]}


def test_another_exit_code_fails_the_gate(lab):
    lab.write(**GATE, success_codes=[10, 20], command="exit $([ $v = old ] && echo 10 || echo 20)")
    lab.run(exit_status=4)

    assert causes() == {"disagreement"}


def test_the_whole_output_is_compared_though_its_middle_is_not_kept(lab):
    zeros = "head -c 3000000 /dev/zero"
    keys = {"matrix": {"v": ["old", "same", "new"]}, "agree": "stdout"}
    lab.write(**keys, command=f"{zeros}; echo ${{v/same/old}}; {zeros}")
    lab.run()

    digests = {row["params"]["v"]: row["stdout_digest"] for row in lab.rows()}
    assert digests["old"] == digests["same"] != digests["new"]
    assert causes() == {None, "disagreement"}


def test_a_variant_that_is_stopped_by_the_clock_does_not_pass(lab):
    keys = {"max_total_time": "0.3s", "measure": """echo '{"errors": 0}'""", "min_trials": 8}
    lab.write(**GATE, **keys, command="[ $v = old ] || sleep 60")
    lab.run(exit_status=5)

    assert causes() == {"unequal time"}


def test_a_run_shows_the_exit_codes_that_differ(lab):
    matrix = {"solver": ["right", "wrong"], "n": [2, 3]}
    command = "[ $solver$n = wrong3 ] && exit 20 || exit 10"
    lab.write(matrix=matrix, command=command, success_codes=[10, 20], trials=1)
    assert "exit_code (right gave 10 and wrong gave 20 for n=3)" in lab.run().stdout
