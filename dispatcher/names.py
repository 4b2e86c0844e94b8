"""Short forms of names for people. Stored data and JSON keep the full ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

COMMIT_DIGITS = 12

_GAP = "\N{HORIZONTAL ELLIPSIS}"
_COMMIT = re.compile(
    r"(?:^|(?<=\.\.\.)|(?<=\brevision=))(?=\d*[a-f])[0-9a-f]{40}(?=$|\.\.\.|[~^ ])"
)
_GO = re.compile(r"(Benchmark\S*) \((\S+)\)( \S+)?")
_PYTEST = re.compile(r"([^\s:]+\.py)::(.+)")
_JAVA = re.compile(r"(?:[a-z_][a-z0-9_]*\.){2,}([A-Z][\w$]*\.\w.*)")
# A unit such as ns/op is one word.
_WORD = re.compile(
    r" [\w-]{1,8}/\w{1,3}$|[A-Z]?[a-z]{1,12}|[A-Z]{1,12}(?![a-z])|\d{1,12}|.", re.DOTALL
)


def short_commit(revision: str) -> str:
    """Shorten a full commit id, also in `A...B`, `A^` and the title of a build."""
    return _COMMIT.sub(lambda found: found[0][:COMMIT_DIGITS], revision)


def readable(names: Iterable[str]) -> dict[str, str]:
    """The shortest form of each name that none of the others has."""
    forms = {name: dict.fromkeys(forms_of(name)) for name in names}
    uses = Counter(form for own in forms.values() for form in own)
    return {name: next((f for f in own if uses[f] == 1), name) for name, own in forms.items()}


def forms_of(name: str) -> list[str]:
    """From the shortest to the whole. A benchmark's package or file only tells namesakes apart."""
    if go := _GO.fullmatch(name):
        benchmark, package, unit = go.groups("")
        return [benchmark + unit, *(f"{benchmark} ({end}){unit}" for end in _endings(package))]
    if pytest := _PYTEST.fullmatch(name):
        return [pytest[2], *(f"{end}::{pytest[2]}" for end in _endings(pytest[1]))]
    if java := _JAVA.fullmatch(name):
        return [java[1], name]
    return [short_commit(name), name]


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[-count:]) for count in (1, 2, 3, len(parts))]


def fitted(names: Sequence[str], width: int) -> list[str]:
    """Cut the names that exceed `width`, and keep the words that tell them apart."""
    words = {name: _WORD.findall(name) for name in names}
    forks: dict[str, list[int]] = {name: [] for name in words}
    groups = [(list(words), 0)]
    while groups:  # each holds names that begin alike, and splits where they first differ
        group, start = groups.pop()
        if len(group) < 2:
            continue
        fork, branches = start, defaultdict(list)
        while len({tuple(words[name][fork : fork + 1]) for name in group}) == 1:
            fork += 1
        for name in group:
            forks[name].append(fork)
            branches[tuple(words[name][fork : fork + 1])].append(name)
        groups += ((branch, fork + 1) for branch in branches.values())
    short = {name: _cut(words[name], forks[name], width) for name in words}
    uses, seen = Counter(short.values()), Counter[str]()
    for name, form in short.items():
        if uses[form] > 1:  # there is no room for all that differs
            seen[form] += 1
            number = f" #{seen[form]}"
            short[name] = _cut(words[name], forks[name], width - len(number)) + number
    return [short[name] for name in names]


def _cut(words: Sequence[str], forks: Sequence[int], width: int) -> str:
    """Keep the words at the forks, and then those nearest to a fork or to either end."""
    if len(whole := "".join(words)) <= width:
        return whole
    anchors = [*reversed(forks), len(words) - 1, 0]
    nearest = (at + side * far for far in range(width) for at in anchors for side in (1, -1))
    kept: set[int] = set()
    size = 1  # with an ellipsis for each gap
    for at in dict.fromkeys(at for at in nearest if 0 <= at < len(words)):
        gaps = sum(0 <= beside < len(words) and beside not in kept for beside in (at - 1, at + 1))
        if (grown := size + len(words[at]) + gaps - 1) <= width and (gaps < 2 or at in anchors):
            kept.add(at)
            size = grown
    runs = groupby(range(len(words)), kept.__contains__)
    return "".join("".join(words[at] for at in run) if is_kept else _GAP for is_kept, run in runs)
