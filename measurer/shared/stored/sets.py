"""How a trial's sets are stored: only the names that were new, with the time of their snapshot.

A file is gzip, with a line of JSON for each measurement that found something. A trial's files are
named by their content and never change, so an attempt that does not count spoils nothing.
"""

import gzip
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

# So many files of one length become one, which keeps a trial's files few and its storage small.
_JOINED = 10


class Addition(msgspec.Struct, frozen=True):
    time_s: float | None  # None without snapshots
    new: dict[str, list[str]]  # by metric


def additions_in(content: bytes) -> list[Addition]:
    return msgspec.json.Decoder(Addition).decode_lines(gzip.decompress(content))


class TrialSets:
    """The union of what the measurements of one trial have given so far."""

    def __init__(self, trial: str, paths: Sequence[str], read: Callable[[str], bytes]) -> None:
        self.paths = tuple(paths)
        self._trial = trial
        self._files: list[tuple[int, bytes]] = []  # how many lines each has, and its content
        self._names: dict[str, set[str]] = {}
        for content in map(read, paths):
            additions = additions_in(content)
            self._files.append((len(additions), content))
            for addition in additions:
                self._note(addition)

    def size(self, metric: str) -> int:
        return len(self._names.get(metric, ()))

    def add(
        self,
        given: Mapping[str, Iterable[str]],
        time_s: float | None,
        write: Callable[[str, bytes], None],
    ) -> None:
        new = {key: sorted({*names} - self._names.get(key, set())) for key, names in given.items()}
        if not any(new.values()):
            return
        self._note(addition := Addition(time_s, new))
        lines, content = 1, gzip.compress(msgspec.json.encode(addition) + b"\n", 6, mtime=0)
        files = self._files
        while [length for length, _ in files[1 - _JOINED :]] == [lines] * (_JOINED - 1):
            content = b"".join(part for _, part in files[1 - _JOINED :]) + content
            lines *= _JOINED
            del files[1 - _JOINED :]
        path = f"attempts/sets-{self._trial}/{hashlib.sha256(content).hexdigest()[:24]}.jsonl.gz"
        write(path, content)
        self.paths = (*self.paths[: len(files)], path)
        files.append((lines, content))

    def _note(self, addition: Addition) -> None:
        for metric, names in addition.new.items():
            self._names.setdefault(metric, set()).update(names)
