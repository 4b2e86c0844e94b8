"""What an export must not hold: its author's secrets, names and paths."""

import contextlib
import os
import pwd
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from dispatcher.config.repository import is_path
from dispatcher.store.manifest import Manifest
from dispatcher.store.registry import home
from measurer.shared.secrets.masking import Masker, forms_of, is_ordinary

# Accounts that come with a system, an image or a CI service, and name nobody.
_COMMON = (
    "root admin user guest nobody test ubuntu debian ec2-user runner jenkins vagrant docker git "
    "build builder dev app vscode codespace jovyan"
)
# Code and data hold these names by chance, as they do any name of three letters.
_ALSO_WORDS = (
    "alpha bench bill chase cloud data demo deploy drew frank fuzz grant lane main mark mass "
    "miles page perf rich student will worker"
)
_SHORTEST_NAME = 3
_SHORTEST_IN_BINARY = 6  # random bytes hold shorter words by chance
_SYSTEM = re.compile(
    r"/(usr|s?bin|lib\w*|etc|dev|proc|sys|opt|run|boot|snap|nix|var(?!/(tmp|home)))\b"
)
_TEMPORARY = re.compile(r"(/var)?/tmp\b/?")
_FOR_DATA = re.compile(r"/(home|Users|mnt|media|data|scratch|work|nfs|srv)\b")
_HOME = re.compile(r"/(?:home|Users)/([^/]+)")
_ABSOLUTE = re.compile(
    r"""(?:(?<![^\s=:,(<>\[])|(?<=-[IL])|(?<=file://)|(?<=["'`])(?<![\w})].))"""
    r"(?:/[\w.+@-]+)+/[\w.+@*-]*"
)


class Finding(NamedTuple):
    what: str
    text: str | None = None  # that `--allow` takes; None for a secret


class Privacy:
    def __init__(
        self,
        *,
        secrets: Mapping[str, str],
        paths: Iterable[str],
        words: Iterable[str],
        hosts: Iterable[str] = (),
        allowed: Collection[str] = (),
    ) -> None:
        self.allowed = tuple(filter(None, allowed))
        self._masker = Masker(secrets)
        self._folders: dict[str, int] = {}
        self._secrets = {
            form: name
            for name, value in secrets.items()
            for form in forms_of(value, with_lines=False)
            if not (is_ordinary(value) or is_ordinary(form))
        }
        hosts = {*hosts}
        # A host such as `gpu` may also be a word of the study, so it is hidden only in logs.
        words = {*words, *(host for host in hosts if not is_ordinary(host))} - {*_COMMON.split()}
        words = {word for word in words if len(word) >= _SHORTEST_NAME}
        self._short = {w for w in words if len(w) == _SHORTEST_NAME or w in _ALSO_WORDS.split()}
        accounts = (form for name in self._short for form in (f"{name}@", f"~{name}/"))
        texts = {*paths, *accounts, *(words - self._short)}
        self._needles = sorted(map(os.fsencode, texts))
        self._in_text = self._pattern(texts)
        self._in_logs = self._pattern(texts | hosts | self._short)
        # Of the bytes around a match, enough to tell whether it is a word, and whether allowed.
        self.reach = 1 + max(
            map(len, [b"", *self._secrets, *self._needles, *map(os.fsencode, self.allowed)])
        )

    def find(self, data: bytes, start: int = 0, end: int | None = None) -> Finding | None:
        """What begins between `start` and `end`. The bytes around them are only context."""
        for form, name in self._secrets.items():
            if form in data:
                return Finding(f"the value of the secret {name}")
        # The pattern is slow, so it reads only around the places that a plain search finds.
        for needle in self._needles:
            if len(needle) < _SHORTEST_IN_BINARY and b"\0" in data:
                continue
            at = data.find(needle, start)
            while 0 <= at < (len(data) if end is None else end):
                near = self._in_text.finditer(data, max(0, at - self.reach), at + self.reach)
                if any(found.start() == at and found[1] == needle for found in near):
                    text = os.fsdecode(needle)
                    return Finding(f"your {'path' if text[0] == '/' else 'name'} {text}", text)
                at = data.find(needle, at + 1)
        return None

    def find_in_key(self, text: str) -> Finding | None:
        """In a command or a value, also any other path that only the author's machines have."""
        paths = (path for path in _ABSOLUTE.findall(text) if self._is_own(path))
        return self.find(os.fsencode(text)) or next(
            (Finding(f"your path {path}", path) for path in paths if not _is_scratch(path)), None
        )

    def without_secrets(self, text: str) -> str:
        return self._masker.name(text)

    def in_name(self, text: str) -> str:
        """For the names of metrics and the like, which must stay apart."""
        return _hidden(self._in_text, self.without_secrets(text))

    def in_value(self, text: str) -> str:
        """For what trials measured. Folders get numbers, so that values which differ still do."""

        def numbered(path: re.Match[str]) -> str:
            if not self._is_own(path[0]):
                return path[0]
            folder, name = (path[0], "") if _HOME.fullmatch(path[0]) else os.path.split(path[0])
            return f"...{self._folders.setdefault(folder, len(self._folders) + 1)}/{name}"

        if text in self._short and text not in self.allowed:
            return "***"
        return _ABSOLUTE.sub(numbered, self.in_name(text))

    def in_log(self, text: str) -> str:
        """For text that is only read."""
        return _hidden(self._in_logs, self._masker.text(self.in_value(text)))

    def _is_own(self, path: str) -> bool:
        if _SYSTEM.match(path) or path.startswith(self.allowed):
            return False
        return bool(_FOR_DATA.match(path)) or os.path.isdir(f"/{path.split('/')[1]}")

    def _pattern(self, texts: Iterable[str]) -> re.Pattern[bytes]:
        """Its group is what is private. What is allowed matches first, outside the group."""

        def any_of(options: Iterable[str]) -> bytes:
            longest_first = sorted(map(os.fsencode, options), key=len, reverse=True)
            return b"|".join(map(re.escape, longest_first)) or b"(?!)"

        texts = [*texts]
        # A path may follow a letter, as in `-I/home/...`.
        paths = any_of(text for text in texts if text.startswith("/"))
        end = rb"(?:(?<=[@/])|(?![A-Za-z0-9]))"
        private = rb"(?:%b|(?<![A-Za-z0-9])(?:%b))%b" % (paths, any_of(texts), end)
        return re.compile(b"%b|(%b)" % (any_of(self.allowed), private))


def _is_scratch(path: str) -> bool:
    """`/tmp/` itself, or a file in it that is not there, and that trials must therefore make."""
    top = _TEMPORARY.match(path)
    return top is not None and (top[0] == path or not os.path.lexists(path))


def _hidden(pattern: re.Pattern[bytes], text: str) -> str:
    def mask(found: re.Match[bytes]) -> bytes:
        return found[0] if not found[1] else b"..." if found[1].startswith(b"/") else b"***"

    return pattern.sub(mask, text.encode(errors="replace")).decode(errors="replace")


def privacy_of(
    manifest: Manifest,
    filestore: str,
    secrets: Mapping[str, str],
    hosts: Iterable[str],
    allowed: Collection[str],
) -> Privacy:
    """The author is both whoever exports, and whoever's paths the run has recorded."""
    experiment = manifest.experiment
    places = {*filter(None, _places(manifest, filestore))}
    paths = {place.rstrip("/") for place in places if place.startswith("/")}
    homes = [found for path in paths if (found := _HOME.match(path))]
    paths |= {found[0] for found in homes}
    destinations = [*hosts, *(each.host for each in experiment.hosts), os.uname().nodename]
    logins = [each.removeprefix("ssh://").rpartition("@") for each in destinations]
    words = [
        *_user_names(),
        *(found[1] for found in homes),
        *(user for user, _, _ in logins),
        *(place.split("/")[2] for place in places if place.startswith("gs://")),
        *filter(None, [experiment.cloud_project]),
    ]
    return Privacy(
        secrets=secrets,
        # A folder such as /data or /var/tmp names nobody, and ends many an innocent path.
        paths={path for path in paths if path.count("/") > 1} - {"/var/tmp"},
        words=words,
        hosts=(name for _, _, host in logins for name in _names_of(host)),
        allowed=allowed,
    )


def _places(manifest: Manifest, filestore: str) -> Iterator[str | None]:
    experiment = manifest.experiment
    yield from (filestore, experiment.experiment_filestore, experiment.report_filestore)
    yield from (str(home()), own := os.path.expanduser("~"), os.path.realpath(own))
    yield from map(os.path.dirname, manifest.arguments[:1])
    for name, source in experiment.inputs.items():
        if not _SYSTEM.match(source):
            yield source.removesuffix(f"/{name}")
    if is_path(repository := (experiment.repository or "").removeprefix("file://")):
        yield repository


def _names_of(host: str) -> set[str]:
    """A number, as at the start of an address, is no name."""
    return {name for name in (host, host.partition(".")[0]) if name and not name.isdigit()}


def _user_names() -> Iterator[str]:
    yield from (os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER"))
    with contextlib.suppress(KeyError):
        yield pwd.getpwuid(os.getuid()).pw_name
