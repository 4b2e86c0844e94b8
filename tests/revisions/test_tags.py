import dataclasses

import pytest
from msgspec.structs import replace

from dispatcher.analysis.result import analyse
from dispatcher.config import load_experiment
from dispatcher.errors import ConfigError
from dispatcher.reporting.charts.scaling_data import releases
from dispatcher.revisions.tags import tags_in
from dispatcher.schedules.jobs import _checked_timetable
from tests.reporting.runs import TIMEOUT, row, run_of, timed
from tests.support.cli import dispatcher
from tests.support.lab import Lab
from tests.support.repositories import Repo

KEYS = {
    "matrix": {"revision": {"tags": "v*"}},
    "build": [{"per": ["revision"], "command": 'cp "$SOURCE/size" "$BUILD"'}],
    "command": ["true"],
    "measure": r'echo "{\"size\": $(cat "$BUILD/size")}"',
    "metrics": {"size": "lower"},
}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "project")
    for day, size, tags in ((1, 30, ["v2020"]), (2, 20, ["v1.10", "v1.9", "nightly"])):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2020-01-0{day} 12:00")
        repo.commit("Release", size=size)
        for tag in tags:
            repo.git("tag", tag)
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    repo.git("tag", "--force", "-am", "Tagged long afterwards", "v2020", "HEAD^")
    repo.git("tag", "v-of-no-commit", "HEAD^{tree}")
    return repo


def loaded(repo, **keys):
    return load_experiment({"repository": str(repo.path)} | KEYS | keys, tags_in=tags_in)


def test_tags_are_in_the_order_of_their_commits_and_then_of_versions(repo):
    for address in (str(repo.path), repo.path.as_uri()):
        experiment = loaded(repo, repository=address).experiment
        assert experiment.matrix == {"revision": ("v2020", "v1.9", "v1.10")}
    keys = {"matrix": {"revision": {"tags": ["v1.*", "n*"]}}, "exclude": {"revision": "v1.9"}}
    assert loaded(repo, **keys).experiment.matrix == {"revision": ("nightly", "v1.9", "v1.10")}


def test_tags_that_cannot_be_had_are_refused(repo):
    for keys, said in (
        ({"matrix": {"revision": {"tags": "1.*"}}}, r"no tag that matches .1\.\*.\n.*v1\.10"),
        ({"matrix": {"version": {"tags": "v*"}}}, "only the axis `revision`"),
        ({"matrix": {"revision": {"tags": "v*", "glob": "*"}}}, "has both"),
        ({"repository": None}, "needs a `repository`"),
        ({"repository": "http://$HOME@127.0.0.1:9/a"}, "not one of `secrets`"),
    ):
        with pytest.raises(ConfigError, match=said):
            loaded(repo, **keys)


def test_a_schedule_refuses_tags_and_the_working_tree(repo):
    for values, said in (({"tags": "v*"}, "miss new tags"), ("working-tree", "VM has no `working")):
        with pytest.raises(ConfigError, match=said):
            _checked_timetable(loaded(repo, matrix={"revision": values}))


def test_a_new_tag_joins_the_run_and_its_chart(repo, tmp_path):
    with Lab(tmp_path) as lab:
        lab.write(repository="project", **KEYS | {"matrix": {"revision": {"tags": "v2*"}}})
        lab.run()
        repo.git("tag", "v2021", repo.commit("Release", size=10))
        lab.run()
        assert [each["metrics"]["size"] for each in lab.rows()] == [30, 10]
        figures = tmp_path / "figures"
        dispatcher("report", "lab", "-o", tmp_path / "lab.html", "--figures", figures)
        assert "v2021" in (figures / "releases-size.svg").read_text()


def test_a_release_that_fails_leaves_a_gap():
    run = run_of([*timed(v9=[3], v11=[1]), row("v10", 9, state="failed", reason=TIMEOUT)])
    tags = ("v9", "v10", "v11")
    run = dataclasses.replace(
        run,
        rows=[replace(each, params={"revision": each.params[run.compare]}) for each in run.rows],
        axes=("revision",),
        compare="revision",
        values={"revision": tags},
        has_tags=True,
    )
    analysis = analyse(run)
    [found] = releases(analysis, analysis.metrics)
    assert found.names == tags
    assert [([*p.sample], p.failed) for p in found.lines[None]] == [
        ([3], False),
        ([], True),
        ([1], False),
    ]


def test_what_moved_most_along_the_releases_is_drawn_first():
    metrics = {"v1": {"a": 0, "b": 900, "c": 1}, "v2": {"a": 0, "b": 1000, "c": 2}}
    rows = [replace(row("", metrics=m), params={"revision": tag}) for tag, m in metrics.items()]
    fields = {"compare": "revision", "variants": [*metrics], "values": {"revision": (*metrics,)}}
    analysis = analyse(run_of(rows, has_tags=True, **fields))
    own = [metric for metric in analysis.metrics if metric.name in "abc"]
    assert [each.metric.name for each in releases(analysis, own)] == ["c", "b", "a"]


def test_tags_within_a_list_are_refused_as_such(repo):
    matrix = {"revision": [{"tags": "v*"}, "HEAD"]}
    with pytest.raises(ConfigError, match="in place of the list"):
        load_experiment(KEYS | {"repository": str(repo.path), "matrix": matrix}, name="e")
