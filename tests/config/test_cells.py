import tracemalloc
from collections import defaultdict
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.config import Cells, Experiment


def test_no_matrix_is_one_empty_cell(read):
    cells = Cells(read(""))
    assert (list(cells), cells.axes, list(cells.combinations)) == ([{}], (), [(0,)])
    with pytest.raises(IndexError):
        cells[1]


def test_include_adds_after_exclude_drops(read):
    experiment = read("""
        matrix: {codec: [gz, xz], level: [1, 6, 9]}
        exclude: [{codec: xz}, {level: [6, 9]}]
        include:
          - {codec: gz, level: 1}
          - {codec: xz, level: 9, flags: -e}
          - {codec: lz4}
    """)
    assert [" ".join(cell.values()).strip() for cell in Cells(experiment)] == [
        *("gz 1", "xz 9 -e", "lz4 1", "lz4 6", "lz4 9")
    ]


def test_include_alone_makes_the_cells(read):
    experiment = read("include: [{a: 1}, {a: 2, b: 3}]")
    assert experiment.compare == "a"
    assert list(Cells(experiment)) == [{"a": "1", "b": ""}, {"a": "2", "b": "3"}]


def test_a_million_cells_are_counted_and_grouped_without_being_built():
    thousand = tuple(map(str, range(1000)))
    experiment = Experiment(experiment="x", matrix={"a": thousand, "b": thousand}, compare="b")
    tracemalloc.start()
    cells = Cells(experiment)
    assert (len(cells), len(cells.combinations)) == (1_000_000, 1000)
    assert cells[cells.combinations[-1][7]] == {"a": "999", "b": "7"}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@st.composite
def experiments(draw):
    values = st.lists(st.sampled_from("123"), min_size=1, unique=True)
    matrix = draw(st.dictionaries(st.sampled_from("abcde"), values))
    rules = st.dictionaries(
        st.sampled_from(list(matrix) or "a"), st.sampled_from("123"), min_size=1
    )
    added = st.fixed_dictionaries(
        {axis: st.sampled_from("124") for axis in matrix or "a"}, optional={"z": st.just("1")}
    )
    include = draw(st.lists(added, max_size=4))
    axes = sorted({*matrix, *(axis for cell in include for axis in cell)})
    return Experiment(
        experiment="x",
        matrix=matrix,
        include=include,
        exclude=draw(st.lists(rules, max_size=3)) if matrix else (),
        compare=draw(st.sampled_from(axes)) if axes else None,
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(experiments())
def test_cells_agree_with_building_them_all(experiment):
    cells = Cells(experiment)
    matrix = experiment.matrix
    grid = [dict(zip(matrix, each, strict=True)) for each in product(*matrix.values())]
    kept = [c for c in grid if not any(r.items() <= c.items() for r in experiment.exclude)]
    expected = []
    for cell in [*(kept if matrix or not experiment.include else ()), *experiment.include]:
        if (whole := {axis: cell.get(axis, "") for axis in cells.axes}) not in expected:
            expected.append(whole)
    combinations = defaultdict(list)
    for index, cell in enumerate(expected):
        combinations[tuple(v for axis, v in cell.items() if axis != experiment.compare)].append(
            index
        )

    assert list(cells) == cells[:] == expected
    assert sorted(map(list, cells.combinations)) == sorted(combinations.values())
    for axis in cells.axes:
        assert sorted(cells.values(axis)) == sorted({cell[axis] for cell in expected})
