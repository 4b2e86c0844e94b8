"""An experiment whose program reports where its code lies as its time, so that no clock is read."""

import shutil

import pytest

NEEDS_CC = pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed")

_BUILD = r"""
cat > main.c <<'END'
#include <stdio.h>
extern char __executable_start;
int main(void) {
    long offset = (char *)main - &__executable_start;
    printf("BenchmarkA 1 %f ns/op %ld offset\n", COST * (1 + offset % 4096 / 1e6), offset);
}
END
cc -DCOST="$cost" main.c -o "$BUILD/program"
"""


def keys_with(command):
    """The second variant costs 20% more. `command` runs before the program."""
    return {
        "matrix": {"cost": [100, 120]},
        "build": [{"command": _BUILD, "per": ["cost"]}],
        "command": f'{command}\n"$BUILD/program"',
        "harness": "go",
        "metrics": {"* ns/op": "lower", "wall_s": "ignore"},
        "trials": "auto",
        "gate": True,
    }


def offset_of(row):
    (offset,) = (value for name, value in row["metrics"].items() if name.endswith(" offset"))
    return offset


def check_layouts(rows, report):
    (found,) = report["comparisons"]
    assert (found["gate"], found["pairs"], found["layouts"]) == ("fail", 10, 8)
    rows = [row for row in rows if row["repetition"] <= 10]
    assert sorted(row["layout"] for row in rows) == sorted([1, 2, 3, 5, 5, 6, 7, 8, 10, 10] * 2)
    offsets = {(row["params"]["cost"], row["layout"], offset_of(row)) for row in rows}
    assert len(offsets) == 16, "a layout is the same wherever and whenever it is linked"
    assert len({offset for *_, offset in offsets}) > 8
