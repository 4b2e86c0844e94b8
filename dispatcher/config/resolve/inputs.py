"""Which of the user's files a trial sees, and under which names."""

import os
import re
import stat
from collections.abc import Iterator, Sequence

from dispatcher.config import limits
from dispatcher.config.findings import Refused, Scope, quoted
from dispatcher.config.forms.basic import WrittenPath
from dispatcher.config.resolve.globbing import find


class Inputs:
    """Gathers the files that an experiment names, starting from the folder of its YAML."""

    def __init__(self, folder: str, filestores: Sequence[str]) -> None:
        self._folder = folder
        self._inside = os.path.join(folder, "")
        self._filestores = filestores
        self._sources: dict[str, str] = {}
        self._names: dict[str, str] = {}
        # Each folder above an input's name, and where it is on this machine.
        self._parents: dict[str, str] = {}
        self._matches_left = limits.GLOB_MATCHES

    def by_name(self) -> dict[str, str]:
        """No name lies within another."""
        return {
            name: source
            for name, source in sorted(self._sources.items())
            if not any(parent in self._sources for parent in _above(name))
        }

    def add_listed(self, path: WrittenPath, scope: Scope) -> None:
        try:
            for match in self._find(path.text):
                source = self._absolute(match)
                if source != self._folder:
                    self._add(self._name_inside(source) or os.path.basename(source), source)
                    continue
                for name in self._find("*"):
                    if not self._holds_results(self._absolute(name)):
                        self._add(name, self._absolute(name))
        except Refused as refused:
            scope.add(path.place, refused.problem, refused.remedy)

    def add_axis(self, patterns: Sequence[WrittenPath], scope: Scope) -> tuple[str, ...]:
        """The values of a glob axis: each is a path that works from a trial's folder."""
        values: set[str] = set()
        for path in patterns:
            try:
                values.update(map(self._value_for, self._find(path.text)))
            except Refused as refused:
                scope.add(path.place, refused.problem, refused.remedy)
        return tuple(sorted(values))

    def add_module(self, worker: str) -> None:
        """Bring the worker's module or package along, if it lies beside the YAML."""
        top, *within = worker.partition(":")[0].split(".")
        package = self._absolute(top)
        if os.path.isfile(f"{package}/__init__.py") or (within and os.path.isdir(package)):
            self._add(top, package)
        elif os.path.isfile(f"{package}.py"):
            self._add(f"{top}.py", f"{package}.py")

    def _value_for(self, match: str) -> str:
        if os.path.isabs(match):
            return match
        source = self._absolute(match)
        if source == self._folder:
            raise Refused("matches the experiment's own folder", "narrow the glob")
        name = self._name_inside(source)
        if name is None:
            known = next((top for top in (source, *_above(source)) if top in self._names), None)
            name = self._names[known] + source[len(known) :] if known else None
        name = name or re.sub(r"^(\.\.(/|$))+", "", match)
        self._add(name, source)
        return name

    def _find(self, pattern: str) -> list[str]:
        matches = find(pattern, self._folder, most=self._matches_left + 1)
        if len(matches) > self._matches_left:
            self._matches_left = 0
            raise Refused(
                f"with {quoted(pattern)}, globs pass the limit of {limits.GLOB_MATCHES:,} matches",
                "narrow them, or name folders in place of their files",
            )
        self._matches_left -= len(matches)
        if not matches:
            what = "matches nothing" if re.search(r"[*?\[]", pattern) else "does not exist"
            remedy = f"check the path; a relative one starts at {self._folder}"
            if "\\" in pattern or "$" in pattern or "{" in pattern:
                remedy = "write folders with /, and without $variables or {braces}"
            raise Refused(f"{quoted(pattern)} {what}", remedy)
        if bad := next((each for each in matches if re.search("[\ud800-\udfff]", each)), None):
            raise Refused(
                f"the name of {quoted(bad)} is not UTF-8", "rename it, or use a UTF-8 locale"
            )
        return matches

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._folder, path))

    def _name_inside(self, source: str) -> str | None:
        return source.removeprefix(self._inside) if source.startswith(self._inside) else None

    def _holds_results(self, source: str) -> bool:
        return any(f"{store}/".startswith(f"{source}/") for store in self._filestores)

    def _add(self, name: str, source: str) -> None:
        _check_readable(source)
        if not name or self._inside.startswith(f"{source}/") or self._holds_results(source):
            raise Refused(
                f"{quoted(source)} holds the experiment's own folder or its results",
                "name only the files and folders that trials need",
            )
        if re.search("[\ud800-\udfff]", source):
            raise Refused(f"the path {quoted(source)} is not UTF-8", "rename its folder")
        # Two inputs may overlap only where they are the same files.
        claims = [(name, source, self._sources.get(name) or self._parents.get(name))]
        for parent, origin in zip(_above(name), _above(source), strict=False):
            claims.append((parent, origin, self._sources.get(parent)))
            self._parents.setdefault(parent, origin)
        for claimed, ours, theirs in claims:
            if theirs not in (None, ours):
                raise Refused(
                    f"{ours} and {theirs} would both be {quoted(claimed)} in a trial's folder",
                    "rename one, or name a folder above it",
                )
        self._sources[name] = source
        self._names[source] = name


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _check_readable(source: str) -> None:
    try:
        mode = os.stat(source).st_mode
    except OSError as error:
        raise Refused(f"{source} cannot be read: {error.strerror}", "mend or remove it") from None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise Refused(f"{source} is neither a file nor a folder", "leave it out")
    if not os.access(source, os.R_OK):
        raise Refused(f"{source} cannot be read", "check its permissions")
