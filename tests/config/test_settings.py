"""Named values, the axes that set a size, and the warnings about them."""

import pytest

from dispatcher.config import CellSettings, Size, size_of, sizes_in, width_of

NAMED = """
matrix:
  cc:
    - {name: gcc-O2, env: {CC: gcc, CFLAGS: -O2}, timeout: 1m}
    - {name: "3.10", command: [sleep, 1], runner_num_cpu_cores: 2, runner_memory: 1GiB}
    - plain
"""


def test_a_named_value_is_its_name_and_sets_keys_for_its_cells(read):
    experiment = read(NAMED)
    assert experiment.matrix == {"cc": ("gcc-O2", "3.10", "plain")}
    assert experiment.settings_of({"cc": "gcc-O2"}) == CellSettings(
        env={"CC": "gcc", "CFLAGS": "-O2"}, timeout=60
    )
    assert experiment.settings_of({"cc": "3.10"}).command == ("sleep", "1")
    assert experiment.settings_of({"cc": "plain"}) == CellSettings()
    assert sizes_in(experiment) == (Size((), 1, None), Size((), 2, 2**30))


def test_set_chooses_a_named_value_by_its_name(read):
    assert read(NAMED, "matrix.cc=gcc-O2").settings["cc"].keys() == {"gcc-O2"}
    assert read(NAMED, "matrix.cc=[plain, 3.10]").settings["cc"].keys() == {"3.10"}


def test_axes_set_different_things_together(read):
    experiment = read("matrix: {a: [{name: x, env: {A: 1}}], b: [{name: y, env: {B: 2}}]}")
    assert experiment.settings_of({"a": "x", "b": "y"}).env == {"A": "1", "B": "2"}


@pytest.mark.parametrize(
    ("matrix", "said"),
    [
        ("{a: [{name: x, env: {A: 1}}], b: [{name: y, env: {A: 2}}]}", "`env.A`, and so does"),
        ("{a: [{name: x, timeout: 1}], b: [{name: y, timeout: 1}]}", "`timeout`, and so does"),
        ("{a: [{name: x, runner_memory: 1G}], runner_memory: [2G]}", "and so does the axis a"),
        ("{a: [{name: x, env: {b: 1}}], b: [1]}", "b in `env` is also an axis"),
        ("{a: [{env: {A: 1}}]}", "no `name`"),
        ("{a: [{name: x, timout: 1}]}", "did you mean `timeout`?"),
        ("{a: [{name: x}, x]}", "listed twice"),
        ("{a: [{name: x, env: {BUILD: 1}}]}", "sets the variable BUILD itself"),
        ("{runner_num_cpu_cores: [1, 0]}", "`0` is out of range"),
        ("{runner_memory: [lots]}", "is not a size"),
        ("{runner_machine_type: [Big]}", "is not a machine type"),
        ("{runner_memory: [{name: small}]}", "take no names"),
    ],
)
def test_what_cannot_be_set(problem, matrix, said):
    assert said in problem(f"matrix: {matrix}")


def test_named_values_may_give_every_command(load, problems):
    named = "matrix: {a: [{name: x, command: 'true'}%s]}\n"
    assert load(named % "").experiment.command is None
    assert "is missing where a is `y`" in problems(named % ", y")[0]
    assert "not both" in problems(named % "" + "worker: json:JSONDecoder")[0]


def test_the_default_machine_type_grows_for_each_size(read):
    sweep = "matrix: {v: [a, b], runner_num_cpu_cores: [1, 2, 4]}\n"
    sizes = sizes_in(read(sweep, target="emulate"))
    assert [(*size.machine_types, size.cores, width_of(size, sizes)) for size in sizes] == [
        ("n2d-standard-4", 1, 1),
        ("n2d-standard-4", 2, 2),
        ("n2d-standard-8", 4, 1),
    ]
    paired = read(sweep + "trials: auto\ncompare: runner_num_cpu_cores", target="emulate")
    assert {size.machine_types for size in sizes_in(paired)} == {("n2d-standard-8",)}


def test_only_cells_that_run_have_a_size(read):
    experiment = read("""
        matrix: {runner_num_cpu_cores: [1, 2], runner_memory: [1G, 2G]}
        exclude: [{runner_num_cpu_cores: 2}]
        include: [{runner_num_cpu_cores: 3, runner_memory: 1G}]
    """)
    found = [(size.cores, size.memory >> 30) for size in sizes_in(experiment)]
    assert found == [(1, 1), (1, 2), (3, 1)]


def test_any_of_a_list_of_machine_types_will_do(read, problem):
    experiment = read(
        "runner_machine_type: [c3-standard-4, n2-standard-4]\nprices: {n2-standard-4: 0.5}",
        target="emulate",
    )
    assert size_of(experiment, {}).machine_types == ("c3-standard-4", "n2-standard-4")
    assert experiment.prices_of("n2-standard-4").spot == 0.5
    assert experiment.prices_of("c3-standard-4").spot is None
    assert "the list is empty" in problem("runner_machine_type: []")


def test_machine_types_are_not_compared_on_one_machine(load, problem):
    axis = "matrix: {runner_machine_type: [n2d-standard-4, c3-standard-4]}\n"
    (warning,) = load(axis, "command=true").warnings
    assert "a local run ignores machine types" in warning
    assert "each pair on one machine" in problem(axis + "trials: auto", target="emulate")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("matrix: {CFLAGS: [-O0, -O2]}\nbuild: make", "`per: [CFLAGS]`"),
        ("matrix: {flags: [-O0, -O2]}\nbuild: make", "`per: [flags]`"),
        ("matrix: {opt: [0, 2]}\nbuild: cc -O$opt a.c", "uses $opt"),
        ("matrix: {opt: [0, 2]}\nbuild: make opt=$opt", "`per: [opt]`"),
        ("matrix: {v: [{name: a, env: {CC: gcc}}, b]}\nbuild: make", "`per: [v]`"),
        ("matrix: {v: [{name: a, env: {N: 1}}]}\nbuild: make N=${N}", "uses $N"),
        ("env: {DATA: ~/data}", "`~` is not your home"),
    ],
)
def test_a_file_that_would_not_measure_its_variants_is_refused(problem, content, said):
    assert said in problem(content)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("matrix: {CFLAGS: [-O0, -O2]}\nbuild: ./fetch\nsetup: cc $CFLAGS a.c", None),
        (
            "env: {CC: cc}\nmatrix: {v: [{name: a, env: {CC: gcc}}, b]}\n"
            "build: [$CC tool.c, {command: make, per: v}]",
            None,
        ),
        ("matrix: {CFLAGS: [-O0, -O2]}\nbuild: [./fetch, {command: make, per: CFLAGS}]", None),
        ("matrix: {n: [1, 2]}\nbuild: for n in 1 2; do make $n; done", None),
        ("matrix: {level: [-1, -9]}\nbuild: make", None),
        (
            "include: [{variant: fast, delay: 0.01}, {variant: slow, delay: 0.2}]",
            "{name: fast, env: {delay: 0.01}}",
        ),
        ("include: [{variant: fast, delay: 1}, {variant: slow, delay: 1}]", None),
    ],
)
def test_a_file_that_hardly_does_what_was_meant_gets_a_warning(load, content, said):
    warnings = load(content, "command=true").warnings
    assert [said in warning for warning in warnings] == [True] if said else not warnings
