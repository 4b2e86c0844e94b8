from tests.measurer.stand_in import trial

MODULE = """
import os

class Bench:
    def run(self, params):
        print("running")
        return eval(params["answer"])
"""


def test_any_class_with_run_is_a_worker(boss, tmp_path):
    (tmp_path / "bench.py").write_text(MODULE)
    boss.start(worker="bench:Bench", inputs={"bench.py": tmp_path / "bench.py"}, env={"E": "1"})
    good = boss.run(trial("good", answer="{'e': params['E'], 'n': 2}"))
    assert (good.failure, good.metrics, good.stdout) == (None, {"e": "1", "n": 2}, "running\n")
    odd = boss.run(trial("odd", answer="{'x': float('nan'), 'n': 2}"))
    assert odd.metrics == {"x": None, "n": 2}

    raised = boss.run(trial("raised", answer="1 / 0"))
    assert raised.failure == "ZeroDivisionError: division by zero"
    assert "Traceback" in raised.stderr and "bench.py" in raised.stderr
    cases = {
        "None": "must return a dict",
        "{'x': object()}": "JSON cannot hold",
        "os._exit(0)": "before `run` had returned",
        "os.abort()": "SIGABRT",
    }
    for n, (answer, reason) in enumerate(cases.items()):
        assert reason in boss.run(trial(f"t{n}", answer=answer)).failure
