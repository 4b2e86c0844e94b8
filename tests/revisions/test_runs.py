import json
import shutil

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import UsageError
from dispatcher.run.start import Options, start
from tests.support.cli import dispatcher
from tests.support.lab import Lab
from tests.support.repositories import Repo

STEP = """
echo "$COMMIT" >> "$SYNC/builds"
test -x "$SOURCE/script"
test "$(readlink "$SOURCE/link")" = ../outside
test -z "$(git -C "$SOURCE" status --porcelain)"
echo more >> "$SOURCE/size"
head -1 "$SOURCE/size" > "$BUILD/size"
"""
KEYS = {
    "repository": "project",
    "build": [{"per": ["revision"], "command": STEP}],
    "command": 'test -z "$(printenv SOURCE)$(ls -A)"',
    "measure": r'echo "{\"size\": $(cat "$BUILD/size"), \"commit\": \"$COMMIT\"}"',
}


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


def begin(lab, revisions, **options):
    """Prepare a run, and leave it unfinished."""
    file = lab.write(matrix={"revision": revisions}, **KEYS)
    launch = start(load_experiment(file), Options(**options), (told := []).append)
    launch.backend.folder.unlock()
    found = launch.manifest.experiment.revisions
    return {value: each.commit for value, each in found.items()}, told


def test_a_run_keeps_its_commits_and_grows_and_is_refused_once_they_have_moved(lab):
    repo = Repo(lab.folder / "project")
    (repo.path / "script").touch(0o755)
    (repo.path / "link").symlink_to("../outside")
    (repo.path / ".gitattributes").write_text("size export-ignore")
    first, second = repo.commit("One", size="1\n"), repo.commit("Two", size="2\n")
    repo.git("tag", "1.10", first)
    assert begin(lab, ["1.10"])[0] == {"1.10": first}
    repo.git("tag", "--force", "1.10", second)
    (lab.filestore / f"sources/{first}.tar").write_bytes(b"damaged")
    assert f"1.10 is {first[:12]} One" in lab.run().stdout

    refusal = lab.run(exit_status=2).stderr
    assert all(word in refusal for word in (first[:12], second[:12], "--dated", "--restart"))

    repo.git("tag", "--force", "1.10", first)
    begin(lab, ["1.10", "main"])
    shutil.rmtree(repo.path)  # neither an unfinished run nor its workers need it
    lab.run()
    assert lab.lines("builds") == [first, second]
    assert [row["metrics"] for row in lab.rows()] == [
        {"size": 1, "commit": first},
        {"size": 2, "commit": second},
    ]
    report = json.loads(dispatcher("report", "lab", "--json").stdout)
    assert report["revisions"] == {"1.10": first, "main": second}
    assert report["subjects"] == {first: "One", second: "Two"}


def test_what_git_cannot_find_is_said_before_anything_is_stored(lab):
    repo = Repo(lab.folder / "project")
    first = repo.commit("One", size=1)
    with pytest.raises(UsageError, match="has no revision 'v1' and 'mian'"):
        begin(lab, ["v1", "main", "mian"])
    with pytest.raises(UsageError, match="would be the parent of main"):
        begin(lab, ["last-run", "main"])
    second = repo.commit("Two")
    (repo.path / "size").write_text("edited")
    found, [warning] = begin(lab, ["last-run", "main"])
    assert found == {"last-run": first, "main": second}
    assert "not committed" in warning
