import gzip
import os
import subprocess

import pytest

from dispatcher.config import Cells, load_experiment
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import Repository
from dispatcher.revisions.resolving import with_commits
from dispatcher.run.exporting import folder
from dispatcher.store.recipe import CellSettings
from dispatcher.store.run_folder import RunFolder
from tests.support.git_server import TOKEN, GitServer
from tests.support.repositories import Repo, files_in

BUILD = 'build: [{per: [revision], command: cp -r "$SOURCE" "$BUILD"}]\ncommand: "true"\n'


def refusal(author, *allowed, error=UsageError):
    before = set(author.target.parents[1].iterdir())
    with pytest.raises(error) as raised:
        author.export(*allowed)
    assert set(author.target.parents[1].iterdir()) == before
    return str(raised.value)


def test_inputs_with_odd_names_come_along_and_the_files_own_copy_is_replaced(author):
    for name in ("a*[b]", "~c", "d[1]", " e[1] "):
        (author.folder / name).write_text(name)
    author.store("# by mhopper\ninputs: .\ncommand: ls\nenv: {API_TOKEN: Zq81hTr0pLm4}\n")

    read = author.export()

    assert read.inputs.keys() == author.experiment.inputs.keys()
    assert (read.env, read.secrets) == (
        {"API_TOKEN": "${DISPATCHER_SECRET_1}"},
        ("DISPATCHER_SECRET_1",),
    )
    assert not load_experiment(author.target / "experiment.yaml").warnings
    everything = b"".join(files_in(author.target).values()).decode()
    for private in ("mhopper", "Zq81hTr0pLm4", author.experiment.secrets[0]):
        assert private not in everything
    assert any("unfinished" in note for note in author.notes)


def test_what_names_the_author_is_refused_in_one_message_until_it_is_allowed(author):
    (author.folder / "notes").write_text("by mhopper")
    Repo(author.folder / "vendor")
    author.store(f"inputs: [notes, vendor]\ncommand: ls\nenv: {{DATA: {author.home}/data}}\n")

    message = refusal(author)

    assert f"env.DATA holds your path {author.home}" in message
    assert "inputs: notes holds your name mhopper" in message
    assert "inputs: vendor/.git holds a git history" in message
    assert f"--allow {author.home} --allow mhopper --allow vendor/.git" in message
    assert author.export(str(author.home), "mhopper", "vendor/.git").env == author.experiment.env


@pytest.mark.parametrize(
    ("keys", "content"),
    [
        ("secrets: [KEY]", gzip.compress(TOKEN.encode() * 9, mtime=0)),
        (f"env: {{API_TOKEN: {TOKEN}}}", TOKEN.encode()),
    ],
)
def test_an_input_that_holds_a_secret_is_refused_whatever_is_allowed(
    author, monkeypatch, keys, content
):
    monkeypatch.setenv("KEY", TOKEN)
    for name, own in (("a", b"x"), ("b", content), ("c", b"x")):
        (author.folder / name).write_bytes(own)
    author.store(f"inputs: [a, b, c]\ncommand: ls\n{keys}\n")
    lines = refusal(author, TOKEN, "b").splitlines()
    assert len(lines) == 3
    assert lines[1].startswith("  inputs: b holds")
    assert "secret" in lines[1]
    assert TOKEN not in "".join(lines)


def test_only_a_new_or_empty_folder_is_written_and_a_failure_leaves_nothing(author, monkeypatch):
    (other := author.home / "experiment.yaml").write_text("mine")
    author.store(f"inputs: [{other}]\ncommand: ls\n")
    assert "experiment.yaml has the name of the export's own" in refusal(author)
    author.store("command: ls\n")
    with monkeypatch.context() as patch:
        patch.setattr(folder, "render_html", lambda _: os.mkdir("/"))
        refusal(author, error=OSError)
    author.target.mkdir(parents=True)
    author.export()
    assert sorted(os.listdir(author.target)) == ["experiment.yaml", "report.html", "results.csv"]
    assert "is no empty folder" in refusal(author)


def test_an_input_keeps_a_name_that_the_export_would_use(author):
    (author.folder / "results.csv").write_text("mine")
    author.store("inputs: [results.csv]\ncommand: ls\n")
    assert [*author.export().inputs] == ["results.csv"]
    assert (author.target / "results.csv").read_text() == "mine"
    assert (author.target / "exported-results.csv").read_text().startswith("trial,")


@pytest.mark.parametrize("user", ["max", "mark", "test", "ubuntu"])
def test_a_name_that_code_holds_by_chance_is_no_cause(author, monkeypatch, user):
    monkeypatch.setenv("USER", user)
    (author.folder / f"{user}.c").write_text(f"int {user}(int a) {{ return ~{user}; }}")
    author.store(f"inputs: [{user}.c]\nmatrix: {{mode: [min, {user}]}}\ncommand: ls --{user}\n")
    assert author.export().matrix == {"mode": ("min", user)}


def test_the_repeat_of_an_export_can_be_exported_as_the_same_study(author):
    repo = Repo(author.home / "parser")
    commits = {"v9": repo.commit("one", n=1), "v10": repo.commit("two", n=2)}
    for tag, commit in commits.items():
        repo.git("tag", tag, commit)
    repo.git("tag", "v11")
    keys = "repository: ../parser\nmatrix: {revision: {tags: 'v*'}}\nexclude: {revision: v11}\n"
    author.store(keys + BUILD)
    first = author.export()
    author.folder, author.target = author.target, author.target.with_name("second")
    author.store((author.folder / "experiment.yaml").read_text())

    second = author.export()

    assert first.commits == second.commits == commits
    assert first.tags == second.tags == second.matrix["revision"] == ("v9", "v10")
    assert first.experiment != second.experiment


def test_a_run_that_goes_on_is_refused(author):
    author.store("command: ls\n")
    lock = RunFolder(author.entry.filestore)
    assert lock.try_lock()
    try:
        assert "is still running" in refusal(author)
    finally:
        lock.unlock()


def test_lost_inputs_are_named(author):
    (author.folder / "data").touch()
    author.store("inputs: [data]\ncommand: ls\n")
    store = author.entry.open()
    store.delete(next(store.list("inputs/")))
    assert "is missing or damaged" in refusal(author, error=DispatcherError)


def test_each_revision_keeps_its_files_and_its_version(author, tmp_path):
    repo, inner = Repo(author.folder), Repo(tmp_path / "inner")
    inner.commit("inner", part="p")
    repo.commit("old", gone="by mhopper")
    repo.git("rm", "gone")
    repo.git("submodule", "add", inner.path, "inner")
    repo.git("config", "-f", ".gitmodules", "submodule.inner.url", "../inner")
    (repo.path / "link").symlink_to("n")
    repo.commit("one", n=1, **{"dos": "a\r\n", ".gitattributes": "n eol=crlf\n"})
    repo.git("tag", "v1")
    repo.commit("two", n=2)
    repo.commit("three", n="3\n", **{".gitignore": "n\n"})
    keys = "repository: .\nmatrix: {revision: [main, v1, working-tree]}\n"
    keys += "include: [{revision: main~1}]\n"
    author.store(f"# by mhopper\n{keys}{BUILD}")

    read = author.export()

    exported = Repository(read.repository, os.environ)
    repeat = with_commits(read, exported, print)
    versions = {"main": "v1-2", "v1": "v1-0", "main~1": "v1-1", "working-tree": "v1-3"}
    for number, (value, version) in enumerate(versions.items()):
        measured = author.experiment.revisions[value].commit
        check_out(Repository(str(repo.path), os.environ), measured, old := tmp_path / f"a{number}")
        check_out(exported, repeat.revisions[value].commit, new := tmp_path / f"b{number}")
        (old / "experiment.yaml").unlink(missing_ok=True)
        assert files_in(new) == files_in(old)
        described = subprocess.check_output(["git", "describe", "--long"], cwd=new, text=True)
        assert described.startswith(f"{version}-g")
        assert CellSettings(repeat).of({"revision": value}).env == {"COMMIT": measured}


def test_sources_are_searched_for_secrets_which_must_be_set_for_that(author, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    Repo(author.folder).commit("one", n=1)
    (author.folder / ".env").write_text(TOKEN)
    author.store(f"repository: .\nmatrix: {{revision: [working-tree]}}\nsecrets: KEY\n{BUILD}")
    assert ".env in working-tree holds the value of the secret KEY" in refusal(author)
    monkeypatch.delenv("KEY")
    assert "KEY is not set" in refusal(author)


@pytest.mark.parametrize("name", ["parser", "mhopper-parser"])
def test_a_url_is_pinned_without_its_login_unless_it_names_the_author(
    author, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("GIT_TOKEN", TOKEN)
    repo = Repo(tmp_path / "served" / name)
    commit = repo.commit("one", n=1)
    repo.git("tag", "v1")
    with GitServer(tmp_path / "served") as server:
        keys = f"repository: {server.url(name)}\nmatrix: {{revision: {{tags: 'v*'}}}}\n"
        author.store(f"{keys}secrets: GIT_TOKEN\n{BUILD}")
    read = author.export()
    assert ([*Cells(read)], read.secrets, read.tags) == ([{"revision": "v1"}], (), ("v1",))
    if name == "parser":
        assert (read.repository, read.commits) == (server.url(name, user=""), {"v1": commit})
    else:
        assert read.repository == str(author.target / "sources.git")


def test_a_pinned_value_stays_when_its_branch_moves_and_a_missing_commit_is_named(tmp_path):
    repo = Repo(tmp_path)
    old, _ = repo.commit("one"), repo.commit("two")

    def commit_of(pin):
        keys = {"repository": tmp_path, "matrix": {"revision": "main"}, "command": "echo $COMMIT"}
        experiment = load_experiment(keys | {"commits": {"main": pin}}).experiment
        repository = Repository(str(tmp_path), os.environ)
        return with_commits(experiment, repository, print).revisions["main"].commit

    assert commit_of(old) == old
    with pytest.raises(UsageError, match="has no commit 0000"):
        commit_of("0" * 40)
    with pytest.raises(DispatcherError, match="no full id"):
        commit_of(old[:12])
