"""Makes a repository of the measured checkouts, with none of their history or its authors."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from dispatcher.config import Experiment
from dispatcher.config.repository import is_path
from dispatcher.revisions.command import Git, environment_for
from dispatcher.revisions.resolving import copy_branch
from dispatcher.run.exporting.privacy import Privacy
from measurer.shared.secrets.placeholders import PLACEHOLDER

_WITHOUT_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def address_for_others(experiment: Experiment, privacy: Privacy) -> str | None:
    """The URL without its login. None if it is private, or may lack one of the commits."""
    address = experiment.repository or ""
    if is_path(address) or address.startswith("file:"):
        return None
    address = re.sub(r"^(https?://)[^/]*@", r"\1", address)
    address = re.sub(r"^(\w+://)?(?!git@)[^/@]*@", r"\1", address)
    is_lost = any(revision.is_aside for revision in experiment.revisions.values())
    is_private = privacy.find(address.encode()) or PLACEHOLDER.search(address)
    return None if is_lost or is_private else address


class _Checkout(NamedTuple):
    distance: int  # from its tag, in commits
    tag: str
    date: str
    tree: str


class NewRepository:
    """Empty commits stand for those since a tag, so `git describe` gives the same version."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        environment = environment_for(str(folder), {**os.environ, **_WITHOUT_SETTINGS}, False)
        self._plain = Git(folder, environment, folder.name)
        self._git = self._plain.with_variables(GIT_DIR=str(folder))
        self._git("init", "--quiet", "--bare", "--template=")
        (folder / "info").mkdir()
        (folder / "info/attributes").write_text("* -text -filter\n")  # take the bytes as they are
        self._checkouts: dict[str, _Checkout] = {}

    def add(self, commit: str, checkout: Path) -> str:
        """Returns its nearest tag. Submodules become plain folders."""
        described, date = "", "0"
        if (checkout / ".git").is_dir():
            own = self._plain.at(checkout)
            described = own.ask("describe", "--tags", "--long")
            date = own.ask("rev-list", "--timestamp", "-1", "HEAD", "--").partition(" ")[0] or date
        for folder, folders, _ in os.walk(checkout):
            if ".git" in folders:
                folders.remove(".git")
                shutil.rmtree(Path(folder, ".git"))
        adding = self._git.at(checkout).with_variables(GIT_WORK_TREE=str(checkout))
        adding("add", "--all", "--force")
        tag, distance, _ = described.rsplit("-", 2) if described else ("", "0", "")
        self._checkouts[commit] = _Checkout(int(distance), tag, date, adding("write-tree").strip())
        (self._git.folder / "index").unlink(missing_ok=True)
        return tag

    def finish(self) -> None:
        branches = {commit: f"refs/heads/{copy_branch(commit)}" for commit in self._checkouts}
        stream: list[str] = []
        tagged: dict[str, int] = {}  # the mark of each tag's commit
        # A commit that has a tag comes before those that are described by that tag.
        for commit in sorted(branches, key=self._checkouts.__getitem__):
            distance, tag, date, tree = self._checkouts[commit]
            who, branch = f"dispatcher <> {date} +0000", branches[commit]
            if is_shared := bool(distance and tag in tagged):
                stream.append(f"reset {branch}\nfrom :{tagged[tag]}\n")
            for step in range(int(is_shared), distance + 1):
                mark = len(stream) + 1
                text = f"The files of {commit}" if step == distance else "Left out"
                files = f'M 040000 {tree} ""\n' if step == distance else ""
                head = f"commit {branch}\nmark :{mark}\ncommitter {who}\n"
                stream.append(f"{head}data {len(text)}\n{text}\n{files}")
                if tag and tag not in tagged:
                    tagged[tag] = mark
                    stream.append(f"tag {tag}\nfrom :{mark}\ntagger {who}\ndata 0\n")
        self._git("fast-import", "--quiet", stdin="".join(stream))
        self._git("repack", "-adnq", "--no-write-bitmap-index")
        shutil.rmtree(self._git.folder / "info")
        self._git("symbolic-ref", "HEAD", next(iter(branches.values())))
