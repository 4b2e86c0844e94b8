"""The benchmark of replayed noise still runs. Its figures are not judged here."""

from itertools import islice
from random import Random

import pytest

from benchmarks import gate, replay
from tests.statistics.pairs import noisy


def test_it_prints_every_case(tmp_path, monkeypatch, capsys):
    path = tmp_path / "noise.csv"
    lines = [f"{a},{b}" for a, b in islice(noisy(Random(0)), 200)]
    path.write_text("\n".join(["first_s,second_s", *lines]))
    options = [f"--pairs={path}", "--runs=2", "--suites=1", "--first-seed=0"]
    monkeypatch.setattr("sys.argv", ["replay", *options])
    replay.main()
    printed = capsys.readouterr().out
    assert all(case.name in printed for case in replay.CASES)

    gate.main()
    printed = capsys.readouterr().out
    assert all(case.name in printed for case in gate.CASES)

    path.write_text("first_s,second_s\n1,1\n")
    with pytest.raises(SystemExit):
        replay.main()
    assert "it has 1 pairs" in capsys.readouterr().err
