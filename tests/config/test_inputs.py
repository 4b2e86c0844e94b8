import os

import msgspec
import pytest

from dispatcher.config import Experiment, limits, load_experiment
from dispatcher.errors import ConfigError


@pytest.fixture
def resolve(write, tmp_path):
    """Reads a file in `here/`, and gives its inputs with sources relative to that folder."""
    for name in (
        *("here/corpus/b", "here/corpus/a", "here/corpus/.hidden", "here/corpus/deep/c"),
        *("here/data/a[1].txt", "here/bench.py", "here/kit/__init__.py"),
        *("away/corpus/x", "away/tool"),
    ):
        write("", name)

    def resolve(text):
        work = "" if "worker" in text else "command: x\n"
        experiment = load_experiment(write(work + text, "here/e.yaml")).experiment
        here = tmp_path / "here"
        assert all(map(os.path.isabs, experiment.inputs.values()))
        inputs = {name: os.path.relpath(path, here) for name, path in experiment.inputs.items()}
        return inputs, experiment.matrix.get("f")

    return resolve


@pytest.mark.parametrize(
    ("written", "inputs"),
    [
        ("corpus/", {"corpus": "corpus"}),
        ("[./corpus/a, corpus]", {"corpus": "corpus"}),
        ("data/a[1].txt", {"data/a[1].txt": "data/a[1].txt"}),
        ("'*.py'", {"bench.py": "bench.py"}),
        ("[../away/tool, ../away/corpus/]", {"tool": "../away/tool", "corpus": "../away/corpus"}),
    ],
)
def test_inputs_appear_under_their_own_names(resolve, written, inputs):
    assert resolve(f"inputs: {written}")[0] == inputs


@pytest.mark.parametrize("stray", ["*", "?"])
def test_a_file_that_is_named_like_the_glob_is_only_one_of_its_matches(resolve, write, stray):
    write("", f"here/corpus/{stray}")
    _, values = resolve(f"matrix: {{f: {{glob: 'corpus/{stray}'}}}}")
    assert {f"corpus/{stray}", "corpus/a", "corpus/b"} <= set(values)


def test_the_whole_folder_leaves_out_the_results(resolve, write):
    write("", "here/results/e/ledger")
    inputs, _ = resolve("inputs: .\nexperiment_filestore: results")
    assert set(inputs) == {"bench.py", "corpus", "data", "e.yaml", "kit"}


def test_a_glob_is_sorted_and_brings_its_files(resolve):
    inputs, values = resolve("matrix: {f: {glob: ./corpus/*}}")
    assert values == ("corpus/a", "corpus/b", "corpus/deep")
    assert inputs == {value: value for value in values}
    assert resolve("matrix: {f: {glob: corpus/*}}\ninputs: corpus")[0] == {"corpus": "corpus"}


def test_a_double_star_spans_folders_but_follows_no_link(resolve, tmp_path):
    for name in ("up", "again"):
        (tmp_path / "here/corpus/deep" / name).symlink_to("..")
    assert resolve("matrix: {f: {glob: corpus/**}}")[1] == ("corpus/a", "corpus/b", "corpus/deep/c")
    assert resolve("matrix: {f: {glob: '**/c'}}")[1] == ("corpus/deep/c",)


def test_matches_outside_the_folder_are_paths_that_a_trial_can_open(resolve, tmp_path):
    glob = "matrix: {f: {glob: ../away/corpus/*}}"
    assert resolve(glob) == ({"away/corpus/x": "../away/corpus/x"}, ("away/corpus/x",))
    assert resolve(f"{glob}\ninputs: ../away/corpus") == (
        {"corpus": "../away/corpus"},
        ("corpus/x",),
    )
    absolute = f"matrix: {{f: {{glob: '{tmp_path}/away/t*'}}}}"
    assert resolve(absolute) == ({}, (f"{tmp_path}/away/tool",))


def test_a_workers_module_comes_along(resolve):
    assert resolve("worker: bench:Bench")[0] == {"bench.py": "bench.py"}
    assert resolve("worker: kit.bench:Bench")[0] == {"kit": "kit"}
    assert resolve("worker: installed:Bench")[0] == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("inputs: absent", "does not exist"),
        ("inputs: [corpus, ../away/corpus]", "would both be `corpus`"),
        ("inputs: [corpus/a, ../away/corpus]", "would both be `corpus`"),
        ("inputs: [../away/corpus, corpus/a]", "would both be `corpus`"),
        ("inputs: ..", "holds the experiment's own folder"),
        ("inputs: data\nexperiment_filestore: data/results", "or its results"),
        ("inputs: /dev/null", "neither a file nor a folder"),
        ("inputs: dangling", "cannot be read"),
        ("matrix: {f: {glob: 'corpus\\*'}}", "write folders with /"),
    ],
)
def test_inputs_that_cannot_work_are_refused(resolve, tmp_path, text, words):
    (tmp_path / "here/dangling").symlink_to("nowhere")
    with pytest.raises(ConfigError, match=words):
        resolve(text)


def test_matches_are_bounded(resolve, monkeypatch):
    monkeypatch.setattr(limits, "GLOB_MATCHES", 2)
    with pytest.raises(ConfigError, match="limit of 2 matches"):
        resolve("inputs: corpus/*")


def test_a_stored_experiment_opens_where_the_files_are_absent(read, write):
    data = write("", "data")
    experiment = read("inputs: data\nmatrix: {f: {glob: d*}}")
    data.unlink()
    assert msgspec.json.decode(msgspec.json.encode(experiment), type=Experiment) == experiment
