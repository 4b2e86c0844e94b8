"""A repository: what its revisions name, and what its commits hold."""

import contextlib
import fcntl
import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from dispatcher.config import written_secrets
from dispatcher.config.model import Revision
from dispatcher.config.repository import WORKING_TREE, is_path, location_of
from dispatcher.revisions.command import Git, GitError, environment_for, printable
from dispatcher.store.registry import home
from measurer.shared.tasks import digest_of

__all__ = ["GitError", "Repository"]

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# What fetching the branches and tags does not bring, at the start of a revision.
_UNLISTED = re.compile(r"(HEAD|refs/(?!heads/|tags/)[\w./-]+|[0-9a-f]{40})(?=$|[~^])")
# Fetching what a partial clone lacks must not start any upkeep of that clone.
_NO_UPKEEP = {"gc.auto": "0", "maintenance.auto": "false", "fetch.writeCommitGraph": "false"}


class Repository:
    """A folder is read where it is, and never written. A URL is copied, and kept up to date.

    `cache` is a bare repository in `DISPATCHER_HOME`. It is the copy of a URL. For a folder, it
    takes the objects that git would add there: those that a partial clone lacks, and those of the
    working tree.
    """

    def __init__(
        self, repository: str, environment: Mapping[str, str], *, with_helpers: bool = True
    ) -> None:
        """`environment` is git's, and has each `$NAME` that stands before the URL's @."""
        repository = written_secrets.with_values(repository)
        self.address = location_of(repository).address
        self.folder = Path(repository).absolute() if is_path(repository) else None
        self.cache = home().absolute() / "repositories" / f"{digest_of(self.address)}.git"
        variables = environment_for(repository, environment, with_helpers)
        self.plain_git = Git(self.folder or self.cache, variables, self.address)
        self.cache_git = self.plain_git.at(self.cache).with_variables(GIT_DIR=str(self.cache))
        self._fetched: dict[str, str] = {}

    @cached_property
    def git(self) -> Git:
        """Git in this repository. The first use checks a folder, or fetches a URL."""
        if not self.folder:
            self._fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            return self.cache_git
        answer = self.plain_git("rev-parse", "--show-object-format", "--show-cdup")
        kind, _, above = answer.strip().partition("\n")
        if above:
            problem = f"{self.address} is only a folder within a repository"
            raise GitError(problem, f"name its top, {os.path.normpath(self.folder / above)}")
        with self._locked_cache():
            if not (self.cache / "objects").exists():
                self.cache_git(
                    "init", "--quiet", "--bare", "--template=", f"--object-format={kind}"
                )
        git = self.plain_git.with_settings(_NO_UPKEEP | {"lfs.storage": str(self.cache / "lfs")})
        objects = str(self.cache / "objects")
        return git.with_variables(GIT_OBJECT_DIRECTORY=objects, **self.alternates)

    @cached_property
    def alternates(self) -> dict[str, str]:
        """The variable that lets git read the objects of a folder from elsewhere."""
        if not self.folder:
            return {}
        escaped = re.sub(r'["\\]', r"\\\g<0>", str(self.plain_git.path("objects")))
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}

    def find(self, revision: str) -> Revision | None:
        """The commit that a branch, a tag, `A...B` or anything else of git's names now."""
        git = self.git
        if "..." in revision:
            return self._merge_base(revision)
        revision = re.sub(r"^@(?=$|[~^])", "HEAD", revision)  # a copy's own HEAD means nothing
        if not self.folder and (unlisted := _UNLISTED.match(revision)):
            if (name := self._fetch_unlisted(unlisted[0])) is None:
                return None
            revision = name + revision[unlisted.end() :]
        if (found := self._find_here(revision)) or not self.folder:
            return found
        # A checkout in CI has only the remote's branches.
        name = re.split("[~^]", revision)[0]
        if name == "HEAD" or (name != revision and self._find_here(name)):
            return None
        remotes = sorted(git("remote").split(), key=lambda remote: remote != "origin")
        there = (self._find_here(f"refs/remotes/{remote}/{revision}") for remote in remotes)
        return next(filter(None, there), None)

    def how_to_get(self, revision: str) -> str:
        """A remedy for a revision that `find` does not find."""
        remedy = "name a branch, tag or commit that it has"
        if not (self.folder and self.git.ask("config", "remote.origin.url")):
            return remedy
        sides = (re.split("[~^]", side)[0] for side in revision.split("..."))
        name = next((each for each in sides if each and not self.find(each)), "")
        if not (name or self.shallow_commits()):
            return remedy
        return f"{remedy}, or {self.how_to_fetch()}"

    def how_to_fetch(self) -> str:
        """A clone for CI often has one branch, and only its last commit."""
        deepen = " --unshallow" * bool(self.shallow_commits())
        return (
            f"run `git fetch{deepen} --tags origin '+refs/heads/*:refs/remotes/origin/*'` "
            "(in GitHub Actions, give actions/checkout `fetch-depth: 0`)"
        )

    def shallow_commits(self) -> set[str]:
        """Those whose parents a shallow clone lacks."""
        file = self.git.path("shallow")
        return {*file.read_text().split()} if file.exists() else set()

    def tags(self, patterns: Sequence[str]) -> list[str]:
        """By the dates of their commits, oldest first, and then as version numbers."""
        form = "--format=%(refname:strip=2) %(committerdate:unix)%(*committerdate:unix)"
        lines = self.git("for-each-ref", "--sort=version:refname", form, "refs/tags").split("\n")
        dates = {}
        for name, _, date in (line.partition(" ") for line in lines if line):
            is_wanted = any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            # A tag of a tag has no date yet, and a tag of a file has none at all.
            if is_wanted and (date := date or self.date_of(f"refs/tags/{name}")):
                dates[name] = int(date)
        return sorted(dates, key=dates.__getitem__)

    def date_of(self, revision: str) -> str:
        """In seconds since 1970. Empty if it names no commit."""
        line = self.git.ask("rev-list", "--timestamp", "-1", f"{revision}^{{commit}}", "--")
        return line.partition(" ")[0]

    def first_parents(self, good: str, bad: str) -> list[Revision]:
        """The commits of `bad`'s own line that `good` lacks, oldest first. Both are full ids."""
        return self._list("--first-parent", "--reverse", "--end-of-options", f"{good}..{bad}")

    def line_of(self, commit: str) -> list[str]:
        """The ids of this commit and of its first parents, newest first."""
        return self.git("rev-list", "--first-parent", commit, "--").split()

    def diff(self, old: str, new: str, *options: str) -> str:
        """Between two full ids. The user's settings do not change its form."""
        return self.git("diff-tree", "-r", *options, old, new, "--")

    def branch(self) -> str:
        """The one that is checked out, if it is a folder whose HEAD is not detached."""
        return printable(self.git.ask("symbolic-ref", "--short", "HEAD")) if self.folder else ""

    def has_changes(self) -> bool:
        """Whether it is a folder in which a tracked file is not as committed."""
        with contextlib.suppress(GitError):
            return bool(self.folder and self.git("status", "--porcelain", "-uno", "--no-renames"))
        return False

    def files(self, commit: str) -> list[str]:
        return self._as_it_is.records("ls-tree", "-r", "--name-only", commit)

    def changed_files(self, one: str, other: str) -> list[str]:
        return self._as_it_is.records("diff-tree", "-r", "--name-only", one, other)

    def text_of(self, commit: str, path: str) -> str:
        """Return no text for a path that is no file, such as a submodule."""
        with contextlib.suppress(GitError):
            return self._as_it_is("cat-file", "blob", f"{commit}:{path}")
        return ""

    @property
    def _as_it_is(self) -> Git:
        """To read a commit that was found earlier, a URL need not be fetched again."""
        return self.git if self.folder else self.cache_git

    def _merge_base(self, revision: str) -> Revision | None:
        names = [each or "HEAD" for each in revision.split("...")]
        sides = [self.find("HEAD" if name == WORKING_TREE else name) for name in names]
        ids = [side.commit for side in sides if side]
        if len(names) != 2 or len(ids) != 2:
            return None
        base, cuts = self.git.ask("merge-base", *ids), self.shallow_commits()
        if base and cuts and base not in ids:
            # A later merge base may lie behind a commit at which the clone is cut off.
            since = f"--max-age={self.date_of(base)}"
            if cuts.intersection(self.git("rev-list", since, *ids, f"^{base}", "--").split()):
                base = ""
        if base:
            return self._find_here(base)
        both = " and ".join(map(printable, names))
        if cuts:
            problem = f"{self.address} is a shallow clone, too short to show where {both} parted"
            raise GitError(problem, self.how_to_fetch())
        raise GitError(f"{both} have no commit in common", "name two revisions of one history")

    @contextlib.contextmanager
    def _locked_cache(self) -> Iterator[None]:
        self.cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.cache.mkdir(exist_ok=True)
        with self.cache.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _fetch(self, *refs: str) -> None:
        with self._locked_cache():
            for stale in self.cache.rglob("*.lock"):  # of a git that was killed
                stale.unlink()
            self.cache_git("init", "--quiet", "--bare", "--template=")
            options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head")
            self.cache_git("fetch", *options, "--", self.address, *refs)

    def _fetch_unlisted(self, name: str) -> str | None:
        if _COMMIT.fullmatch(name) and self._find_here(name):
            return name
        if name not in self._fetched:
            ref = f"refs/asked/{digest_of(name)}"
            try:
                self._fetch(f"+{name}:{ref}")
            except GitError:
                return None  # it was reached a moment ago
            self._fetched[name] = ref
        return self._fetched[name]

    def _find_here(self, revision: str) -> Revision | None:
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        commit = self.git.ask(*verify)
        return self._list("--max-count=1", commit)[0] if _COMMIT.fullmatch(commit) else None

    def _list(self, *arguments: str) -> list[Revision]:
        lines = self.git("rev-list", "--encoding=UTF-8", "--format=%s%x00", *arguments, "--")
        return [
            Revision(commit=commit, subject=printable(subject))
            for commit, subject in re.findall(r"commit (\w+)\n([^\0]*)\0", lines)
        ]
