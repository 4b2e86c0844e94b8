import pytest

from measurer.shared.causes import Cause
from measurer.shared.results import MAX_HARNESS_BYTES
from tests.measurer.stand_in import trial

RESULT = r"printf 'BenchmarkA \t1\t5 ns/op\n'"
FILLER = "head -c 3000000 /dev/zero; echo"


@pytest.mark.parametrize("key", ["command", "measure"])
def test_output_is_read_whole_and_a_failure_says_why(boss, key):
    boss.start(**{"command": ("true",), key: 'eval "$script"'}, harness="go", warmup=1)
    large = boss.run(trial("large", script=f"{FILLER}; {RESULT}; {FILLER}"))
    assert (large.failure, large.measured) == (None, {"BenchmarkA ns/op": 5})
    if key == "command":
        assert b"bytes were cut here" in boss.read("large", "stdout")
    cases = {
        "echo hello": "It starts 'hello'",
        f"{RESULT}; echo '--- FAIL: BenchmarkB'; exit 1": "exit code 1: BenchmarkB failed",
    }
    for n, (script, reason) in enumerate(cases.items()):
        outcome = boss.run(trial(f"t{n}", script=script))
        assert reason in outcome.failure and outcome.measured == {}
        assert (outcome.cause is Cause.MEASURE) == (key == "measure")


def test_output_past_the_limit_is_never_read_by_its_ends(boss):
    boss.start(command=f"{RESULT}; head -c {MAX_HARNESS_BYTES} /dev/zero", harness="go")
    assert "more than 256 MiB" in boss.run(trial("a")).failure
