"""Every call of git. It never asks for a password, and a token reaches it only as a variable."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from dispatcher.config import written_secrets
from dispatcher.config.model import Revision
from dispatcher.config.repository import is_path, location_of
from dispatcher.errors import UsageError
from dispatcher.store.lfs import is_pointer
from dispatcher.store.registry import home
from measurer.shared.tasks import digest_of

_TIMEOUT_S = 3600
_SUBJECT_CHARS = 200
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# What fetching the branches and tags does not bring, at the start of a revision.
_UNLISTED = re.compile(r"(HEAD|refs/(?!heads/|tags/)[\w./-]+|[0-9a-f]{40})(?=$|[~^])")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.ASCII)
# A git hook that starts us has set these for its own repository.
_OF_A_HOOK = re.compile("GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIR.*|QUARANTINE_PATH)")
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",
}
_SETTINGS = (
    ("core.hooksPath", os.devnull),
    ("core.fsmonitor", "false"),
    ("core.logAllRefUpdates", "false"),
    ("gc.autoDetach", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("protocol.version", "2"),  # which lets a commit be fetched by its id
)
# Without these, as if `git lfs install` had not been run, `git lfs pull` writes no file.
_LFS_FILTER = {
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.process": "git-lfs filter-process",
}
_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f"""


class GitError(UsageError):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"repository: {problem}\n  -> {remedy}")
        self.problem = problem


class Repository:
    """A folder is read where it is. A URL is copied into `DISPATCHER_HOME`, and kept up to date."""

    def __init__(
        self, repository: str, environment: Mapping[str, str], *, with_helpers: bool = True
    ) -> None:
        """`environment` is git's, and has each `$NAME` that stands before the URL's @."""
        repository = written_secrets.with_values(repository)
        self.address = location_of(repository).address
        self._environment = _environment_for(repository, environment, with_helpers)
        self._is_folder = is_path(repository)
        copy = home() / "repositories" / f"{digest_of(self.address)}.git"
        self._folder = Path(repository) if self._is_folder else copy
        self._is_open = False
        self._fetched: dict[str, str] = {}

    def find(self, revision: str) -> Revision | None:
        """The commit that a branch, a tag or anything else that git understands names now."""
        self._open()
        revision = re.sub(r"^@(?=$|[~^])", "HEAD", revision)  # a copy's own HEAD means nothing
        if not self._is_folder and (unlisted := _UNLISTED.match(revision)):
            if (name := self._fetch_unlisted(unlisted[0])) is None:
                return None
            revision = name + revision[unlisted.end() :]
        return self._find_here(revision)

    def first_parents(self, good: str, bad: str) -> list[Revision]:
        """The commits of `bad`'s own line that `good` lacks, oldest first. Both are full ids."""
        self._open()
        return self._list("--first-parent", "--reverse", "--end-of-options", f"{good}..{bad}")

    def line_of(self, commit: str) -> list[str]:
        """The ids of this commit and of its first parents, newest first."""
        self._open()
        return self._git("rev-list", "--first-parent", commit, "--").split()

    def diff(self, old: str, new: str, *options: str) -> str:
        """Between two full ids. The user's settings do not change its form."""
        self._open()
        return self._git("diff-tree", "-r", *options, old, new, "--")

    def branch(self) -> str:
        """The one that is checked out, if it is a folder whose HEAD is not detached."""
        with contextlib.suppress(GitError):
            if self._is_folder:
                return _printable(self._git("symbolic-ref", "--short", "HEAD").strip())
        return ""

    def has_changes(self) -> bool:
        """Whether it is a folder in which a tracked file is not as committed."""
        with contextlib.suppress(GitError):
            return self._is_folder and bool(self._git("status", "--porcelain", "-uno"))
        return False

    def files(self, commit: str) -> list[str]:
        return self._git("ls-tree", "-r", "-z", "--name-only", commit).split("\0")[:-1]

    def changed_files(self, one: str, other: str) -> list[str]:
        return self._git("diff-tree", "-r", "-z", "--name-only", one, other).split("\0")[:-1]

    def text_of(self, commit: str, path: str) -> str:
        """Return no text for a path that is no file, such as a submodule."""
        with contextlib.suppress(GitError):
            return self._git("cat-file", "blob", f"{commit}:{path}")
        return ""

    def check_out(self, commit: str, target: Path) -> None:
        """With its submodules. It is a repository of that one commit, which names no other."""
        if self.find(commit) is None:
            remedy = "push it again, or pass --restart to measure what is there now"
            raise GitError(f"{self.address} has no commit {commit}", remedy)
        target.mkdir(parents=True, exist_ok=True)
        kind = "sha1" if len(commit) == 40 else "sha256"
        self._git("init", "--quiet", "--template=", f"--object-format={kind}", folder=target)
        fetch = ("fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head")
        self._git(*fetch, "--no-recurse-submodules", "--", str(self._folder), commit, folder=target)
        self._git(
            "checkout", "--quiet", "--detach", "--no-recurse-submodules", commit, folder=target
        )
        self._bring_lfs_files(target)
        for path, url, own_commit in self._submodules(target):
            submodule = self._submodule(path, url, own_commit)
            try:
                submodule.check_out(own_commit, target / path)
            except GitError as error:
                raise self._of_submodule(path, commit, error) from None

    def _bring_lfs_files(self, checkout: Path) -> None:
        """Replace each pointer of Git LFS with its file, from our own store or from the server."""
        paths = self._git("ls-files", "-z", ":(attr:filter=lfs)", folder=checkout).split("\0")
        if not (pointers := [path for path in paths if is_pointer(checkout / path)]):
            return
        server, said = self.address, ""
        if self._is_folder:
            server = self._folder.as_uri()
            with contextlib.suppress(GitError):
                server = self._git("config", "remote.origin.url").strip()
        store = self._folder / self._git("rev-parse", "--git-common-dir").rstrip("\n") / "lfs"
        # This goes in the checkout's own file: as a variable it would also reach a server's folder.
        self._git("config", "lfs.storage", str(store), folder=checkout)
        settings = {"remote.origin.url": server, **_LFS_FILTER}
        try:
            self._git("lfs", "pull", "--include=", "--exclude=", folder=checkout, settings=settings)
        except GitError as error:
            said = re.sub(r"//[^/\s]*@", "//", "".join(error.problem.partition("\n")[1:]))
        self._git("config", "--remove-section", "lfs", folder=checkout)
        if left := [path for path in pointers if is_pointer(checkout / path)]:
            raise GitError(
                f"{left[0]!r} is in Git LFS, and only its pointer could be had{said}",
                f"install git-lfs, and check that `git lfs pull` works for {self.address}",
            )

    def _of_submodule(self, path: str, commit: str, error: GitError) -> GitError:
        """Its URL is not in the user's file, so a remedy for that URL would not help."""
        remedy = "check its URL and commit; a token in `repository` serves that host alone"
        if self._is_folder:
            remedy = f"run `git submodule update --init --recursive` in {self.address}"
        place = f"it is the submodule {path!r} of {commit[:12]}"
        return GitError(f"{error.problem}\n  {place}", remedy)

    def _open(self) -> None:
        if self._is_open:
            return
        if self._is_folder:
            if above := self._git("rev-parse", "--show-cdup").strip():
                top = os.path.normpath(self._folder / above)
                problem = f"{self.address} is only a folder within a repository"
                raise GitError(problem, f"name its top, {top}")
        else:
            self._fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        self._is_open = True

    def _fetch(self, *refs: str) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        with self._folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for stale in self._folder.rglob("*.lock"):  # of a git that was killed
                stale.unlink()
            self._git("init", "--quiet", "--bare", "--template=")
            options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head")
            self._git("fetch", *options, "--", self.address, *refs)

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
        try:
            commit = self._git(*verify).strip()
        except GitError:
            return None
        return self._list("--max-count=1", commit)[0] if _COMMIT.fullmatch(commit) else None

    def _list(self, *arguments: str) -> list[Revision]:
        lines = self._git("rev-list", "--encoding=UTF-8", "--format=%s%x00", *arguments, "--")
        return [
            Revision(commit=commit, subject=_printable(subject))
            for commit, subject in re.findall(r"commit (\w+)\n([^\0]*)\0", lines)
        ]

    def _submodules(self, checkout: Path) -> Iterator[tuple[str, str, str]]:
        """The path, URL and commit of each one that `git submodule update` would bring."""
        if not (checkout / ".gitmodules").is_file():
            return
        listed = self._git("config", "--null", "--list", "--file=.gitmodules", folder=checkout)
        keys = {
            key: value for key, _, value in (each.partition("\n") for each in listed.split("\0"))
        }
        names = {
            path: key.removesuffix("path") for key, path in keys.items() if key.endswith(".path")
        }
        for entry in self._git("ls-files", "--stage", "-z", folder=checkout).split("\0"):
            name = names.get(path := entry.partition("\t")[2])
            is_wanted = name and entry.startswith("160000 ") and keys.get(f"{name}update") != "none"
            if is_wanted and (url := keys.get(f"{name}url")):
                yield path, url, entry.split()[1]

    def _submodule(self, path: str, url: str, commit: str) -> "Repository":
        if self._is_folder and (self._folder / path / ".git").exists():
            here = Repository(str(self._folder / path), self._environment)
            if here.find(commit):
                return here
        base = self.address
        if url.startswith(("./", "../")):
            with contextlib.suppress(GitError):
                base = self._git("config", "remote.origin.url").strip()
            url = _joined(base, url)
        if _is_on_this_machine(url) and not _is_on_this_machine(self.address):
            problem = f"the submodule {path!r} of {self.address} names a folder of this machine"
            raise GitError(problem, "give it a URL in .gitmodules")
        # The login is in our environment, for our own host. What a commit says is never expanded.
        return Repository(location_of(url).address, self._environment)

    def _git(
        self, *arguments: str, folder: Path | None = None, settings: Mapping[str, str] = {}
    ) -> str:
        # As variables, since a URL among them may hold a password.
        more = _as_variables(settings.items(), int(self._environment["GIT_CONFIG_COUNT"]))
        command = ["git", "-C", str(folder or self._folder), *arguments]
        if not (folder or self._is_folder):
            command.insert(3, "--bare")
        try:
            # Without a terminal, ssh cannot ask for anything either.
            process = subprocess.Popen(
                command,
                env=self._environment | more,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            remedy = "install it, for example with `sudo apt-get install git`"
            raise GitError("git is not on PATH", remedy) from None
        with process:
            try:
                output, complaint = process.communicate(timeout=_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise self._failure(f"git {arguments[0]} took over an hour") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise self._failure(complaint.decode(errors="replace"))
        return os.fsdecode(output)

    def _failure(self, complaint: str) -> GitError:
        login = self._environment.get("LOGIN_PASSWORD") or self._environment.get("LOGIN_USER")
        lines = (complaint.replace(login, "***") if login else complaint).strip().splitlines()
        said = "".join(f"\n  | {_printable(line)}" for line in lines[:6] if line.strip())
        remedy = "check the path" if self._is_folder else "check the URL and your access to it"
        if self.address.startswith("http"):
            remedy += "; a token goes in `secrets`, and into the URL as https://user:$NAME@host/..."
        return GitError(f"cannot read {self.address}{said}", remedy)


def _environment_for(
    repository: str, given: Mapping[str, str], with_helpers: bool
) -> dict[str, str]:
    environment = {name: value for name, value in given.items() if not _OF_A_HOOK.fullmatch(name)}
    settings, location = list(_SETTINGS), location_of(repository)
    if not with_helpers:
        settings.append(("credential.helper", ""))
    if location.login:
        # Git would hand a whole URL to its transport as an argument, where anyone can read it.
        user, _, password = location.login.partition(":")
        environment["LOGIN_USER"] = _expanded(user, given)
        environment["LOGIN_PASSWORD"] = _expanded(password, given)
        key = f"credential.{location.site}"
        if password or "$" in user:
            # The empty value drops the user's own helpers, which would store the token.
            settings += [(f"{key}.helper", ""), (f"{key}.helper", _HELPER)]
        else:
            settings += [(f"{key}.username", unquote(user)), (f"{key}.helper", _HELPER)]
    return (
        environment | _VARIABLES | _as_variables(settings, int(given.get("GIT_CONFIG_COUNT") or 0))
    )


def _as_variables(settings: Iterable[tuple[str, str]], count: int) -> dict[str, str]:
    variables: dict[str, str] = {}
    for key, value in settings:
        variables |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    return variables | {"GIT_CONFIG_COUNT": str(count)}


def _expanded(text: str, environment: Mapping[str, str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if not (value := environment.get(name := found[1] or found[2], "").strip()):
            raise GitError(f"${name} is not set", "export it, and try again")
        return value

    return _VARIABLE.sub(value_of, unquote(text))


def _joined(base: str, relative: str) -> str:
    base, gap = base.rstrip("/"), "/"
    while relative.startswith(("./", "../")):
        step, _, relative = relative.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")  # host:project
            base, gap = base[:cut], base[cut]
    return base + gap + relative


def _is_on_this_machine(address: str) -> bool:
    return is_path(address) or address.startswith("file:")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:_SUBJECT_CHARS]).strip()
