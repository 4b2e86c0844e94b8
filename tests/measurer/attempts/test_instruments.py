import shutil
import subprocess

import pytest

from tests.measurer.stand_in import trial

pytestmark = pytest.mark.skipif(
    not (shutil.which("valgrind") and shutil.which("gcc")), reason="needs valgrind and gcc"
)

SOURCE = """
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int argc, char **argv) {
    for (volatile long n = atol(argv[1]); n > 0; n--) {}
    if (argv[2][0] == 'l') argv[0] = malloc(100), argv[0] = 0;
    if (argv[2][0] == 'f' && fork()) wait(0);
    return 0;
}
"""


@pytest.fixture
def program(tmp_path):
    subprocess.run(["gcc", "-xc", "-", "-o", tmp_path / "p"], input=SOURCE, text=True, check=True)
    return {"p": tmp_path / "p"}


def test_memcheck_fails_a_leak_and_keeps_the_report(boss, program):
    boss.start(command="./p 1 $mode; exit", instrument="memcheck", inputs=program)
    boss.submit(trial("leak", mode="leak"))
    assert boss.run(trial("clean", mode="clean")).failure is None
    assert boss.outcome("leak").failure == "memcheck found memory errors or leaks: 1"
    reports = [boss.read("leak", name) for name in boss.files_of("leak") if "instrument/" in name]
    assert any(b"100 bytes in 1 blocks are definitely lost" in report for report in reports)


def test_callgrind_counts_each_instruction_once(boss, program):
    boss.start(command=("./p", "$n", "$mode"), instrument="callgrind", inputs=program)
    cases = [("1000000", "once"), ("1000000", "once"), ("2000000", "once"), ("1000000", "fork")]
    first, again, double, forked = (
        boss.run(trial(f"t{index}", n=n, mode=mode)).metrics["instructions"]
        for index, (n, mode) in enumerate(cases)
    )
    assert again == pytest.approx(first, rel=0.001) and forked == pytest.approx(first, rel=0.01)
    assert double == pytest.approx(2 * first, rel=0.05)
    assert any(name.startswith("instrument/callgrind.out.") for name in boss.files_of("t0"))
