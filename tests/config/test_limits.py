import subprocess
import sys

import pytest

from dispatcher.config import Cells


def doubling(first, again):
    levels = (f"x-{n}: &a{n} {again.replace('@', f'*a{n - 1}')}" for n in range(1, 60))
    return "\n".join([f"x-0: &a0 {first}", *levels])


def axes(count, size):
    return "matrix:\n" + "".join(f"  a{n}: {list(range(size))}\n" for n in range(count))


PAST_A_LIMIT = {
    "8 MiB": lambda: "#" * (8 * 2**20 + 1),
    "32 levels": lambda: "x-a: " + "[" * 1_000_000,
    "aliases expanded": lambda: doubling("[x]", "[@, @]"),
    "500,000 values": lambda: doubling("{a: 1}", "{<<: [@, @]}"),
    "16,777,216 characters": lambda: f"x-a: &a {'x' * 100_000}\nx-b: [{'*a, ' * 1000}]",
    "1,000,000,000,000 trials": lambda: axes(12, 10),
    "6,000,000 trials, past the limit of 5,000,000": lambda: axes(3, 100) + "trials: 6",
    "101 axes": lambda: axes(101, 1),
    "20,000 entries": lambda: axes(3, 100) + "include: [{a0: new}, {a1: new}, {a2: new}]",
    "50,000,000": lambda: axes(3, 100) + f"exclude: [{'{a0: 1}, ' * 5001}]",
    "5,000": lambda: "packages: " + "gcc " * 5001,
    "120,000 bytes": lambda: "measure: " + "x" * 120_001,
    "100 problems": lambda: "".join(f"key{n}: 1\n" for n in range(5000)),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_by_its_name(problems, limit):
    assert limit in problems(PAST_A_LIMIT[limit]().encode(), "command=true")[-1]


def test_the_limit_on_trials_counts_what_exclude_leaves(read):
    experiment = read(axes(3, 100) + f"trials: 10\nexclude: {{a1: {list(range(50))}}}")
    assert len(Cells(experiment)) * experiment.trials == 5_000_000


def test_a_value_of_megabytes_is_kept(read):
    value = "x" * 3_000_000
    assert read(f"matrix: {{a: [{value}]}}".encode()).matrix["a"] == (value,)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_heaviest_file_is_refused_in_little_memory(write):
    path = write(b"x-a: {" + b"".join(b"k%x: vw," % n for n in range(700_000)) + b"}")
    script = """if True:
        import re, sys
        from dispatcher.config import load_experiment
        try:
            load_experiment(sys.argv[1])
        except Exception as error:
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], error)
    """
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert "500,000 values" in output
    assert int(output.split()[0]) * 1024 < 200e6


def test_reading_a_stored_experiment_loads_no_reader():
    script = "import sys, dispatcher.config; print('yaml' in sys.modules, 'cronsim' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False\n"
