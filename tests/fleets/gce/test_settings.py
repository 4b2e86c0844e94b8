from tests.e2e.test_settings import NPROC, needs_two_cores
from tests.fleets.gce.world import experiment_file
from tests.support.cli import results


@needs_two_cores
def test_named_values_of_two_widths_share_a_vm(emulator, start, tmp_path):
    values = [
        {"name": "narrow", "command": "true"},
        {"name": "wide", "command": "test $N = 2", "env": {"N": 2}, "runner_num_cpu_cores": 2},
    ]
    file = experiment_file(
        tmp_path,
        matrix={"v": values},
        command="false",
        measure=NPROC,
        trials=2,
        runner_machine_type="n2d-standard-4",
        max_instances=1,
    )
    assert start("run", file).wait(180) == 0
    found = sorted((row["params"]["v"], row["metrics"]["cores"]) for row in results("exp"))
    assert found == [("narrow", 1)] * 2 + [("wide", 2)] * 2
