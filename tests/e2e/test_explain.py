"""`dispatcher explain`, on real stored runs."""

import json
import os
import shlex
import subprocess

import pytest

from tests.support.cli import COMMAND, dispatcher
from tests.support.profilers import needs, needs_perf
from tests.support.repositories import Repo
from tests.support.users import ORDINARY, as_ordinary

C = """
#define WORK(f, n) __attribute__((noipa)) void f(void) { for (volatile int i = 0; i < n; i++); }
WORK(parse, COST * 2000000)
WORK(emit, 2000000)
int main(void) { parse(); emit(); }
"""
NAME = "<script>alert(1)</script> `a|b` [x]"
# It stands in for a profiler, and needs an input that has since been deleted.
PROFILER = 'printf "main;%s %s\\nmain;rest 10\\n" "$(cat name)" "$cost" > "$PROFILE"; "$@"'


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names():
    return [each["name"] for each in json.loads(dispatcher("list", "--json").stdout)]


@needs("gcc")
@needs_perf
@as_ordinary
def test_perf_names_the_function_over_layouts_and_nothing_is_left(lab):
    (lab.folder / "main.c").write_text(C)
    build = {"command": 'gcc -O1 -DCOST=$cost -o "$BUILD/main" main.c', "per": ["cost"]}
    command = 'echo $cost:$(cksum < "$BUILD/main" | tr " " :) >> "$SYNC/starts"; "$BUILD/main"'
    lab.write(matrix={"cost": [1, 9]}, inputs=["main.c"], build=[build], command=command)
    lab.run()
    judged = lab.lines()
    (lab.folder / "main.c").unlink()
    stored = files_in(lab.filestore.parent)

    command = [*ORDINARY, *COMMAND, "explain", "lab", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    first = found["functions"][0]
    assert (first["name"], first["verdict"], found["profiler"]) == ("parse", "slower", "perf")
    assert 0 < first["change_ci"][0] <= first["change_s"] <= first["change_ci"][1]
    assert found["explained_share"] > 0.5
    assert found["layouts"] == (found["pairs"] if lab.rows()[0]["layout"] else 1)
    # Two seeds may give one layout by chance, but not half of them.
    assert found["layouts"] == 1 or len({*judged} & {*lab.lines()[len(judged) :]}) < len(judged) / 2
    assert files_in(lab.filestore.parent) == stored and names() == ["lab"]


def test_an_emulated_run_is_explained_there_and_names_stay_text(lab):
    (lab.folder / "name").write_text(NAME)
    keys = {"inputs": ["name"], "profiler": PROFILER, "trials": 1, "max_instances": 1}
    lab.write(matrix={"cost": [10, 30]}, command=["true"], **keys)
    lab.run("--emulate")
    (lab.folder / "name").unlink()

    done = dispatcher("explain", "lab", "-o", lab.folder / "page.html")

    assert "emulated" in done.stderr and NAME in done.stdout and "rest" not in done.stdout
    page = (lab.folder / "page.html").read_text()
    assert "<script" not in page and '<div class="slower"' in page and "&lt;script&gt;" in page
    assert names() == ["lab"] and os.listdir(lab.filestore.parents[3].parent) == ["lab"]


def test_a_bisection_is_explained_on_a_host_that_builds_again(ssh_hosts, lab):
    repo = Repo(lab.folder / "repo")
    good, bad = repo.commit("good", cost=100), repo.commit("slower", cost=130)
    ssh_hosts.add("a")
    lab.write(
        repository="repo",
        matrix={"revision": ["main"]},
        build=[{"command": 'cp "$SOURCE/cost" "$BUILD"', "per": ["revision"]}],
        command=["true"],
        measure='printf \'{"took_s": %s}\' "$(< "$BUILD/cost").$TRIAL_SEED"',
        profiler='echo "work $(< "$BUILD/cost")" > "$PROFILE"; "$@"',
        ssh_options=ssh_hosts.options,
    )
    told = dispatcher("bisect", lab.file, "--good", good, "--bad", bad, "--metric", "took_s").stdout
    _, *words = shlex.split(told.partition("To find the function: ")[2])

    found = json.loads(dispatcher(*words, "--hosts", "a", "--json").stdout)

    assert (found["baseline"], found["variant"], found["where"]) == (good, bad, {})
    (work,) = found["functions"]
    assert work["change_s"] / work["baseline_s"] == pytest.approx(0.3)
    assert len(names()) == 1


@pytest.mark.parametrize(
    ("profiler", "words"), [(None, ["linux-perf", "valgrind"]), ("env", ["no file at $PROFILE"])]
)
def test_without_a_profile_it_says_what_to_do(lab, profiler, words):
    for program in ("perf", "valgrind"):
        (lab.sync / program).write_text("#!/bin/sh\nexit 1\n")
        (lab.sync / program).chmod(0o755)
    matrix = {"v": ["a", "b"], "w": ["c"]}
    lab.write(
        matrix=matrix,
        compare=["v", "w"],
        trials=1,
        command=["true"],
        env={"PATH": f"{lab.sync}:/usr/bin:/bin"},
    )
    lab.run()

    told = dispatcher("explain", "lab", *["--profiler", profiler] * bool(profiler), exit_status=3)

    assert all(word in told.stderr for word in words), told.stderr
    assert names() == ["lab"]
    if profiler:
        assert (
            "choose from 'v=b w=c'"
            in dispatcher("explain", "lab", "--variant", "a", exit_status=2).stderr
        )
        told = dispatcher("explain", "lab", "--variant", "v=a w=c", exit_status=2)
        assert "it is the baseline" in told.stderr


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [("--profiler", "pref", "did you mean perf?"), ("-o", f"{__file__}/a.html", "cannot write")],
    ids=["profiler", "output"],
)
def test_a_mistake_is_refused_before_anything_is_profiled(flag, value, words):
    assert words in dispatcher("explain", "lab", flag, value, exit_status=2).stderr
