"""Finds and masks the values of secrets in files that are about to be stored.

An archive must come back with its true bytes. So it is stored with asterisks in place of each
value, and is followed by a list of those places, which a reader that has the secrets fills again.
"""

import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from measurer.shared.secrets.masking import forms_of, is_ordinary
from measurer.shared.secrets.placeholders import fingerprint
from measurer.shared.stored.archives import BadArchive, chunks_of, overlapping

# It ends a masked archive, after the list and its size. A tar file ends with zeros.
_LAST_BYTES = b"masked-1"
_SIZE_BYTES = 8
_CHECKSUM, _MAGIC = slice(148, 156), slice(257, 263)  # fields of a tar header


class _Masked(msgspec.Struct):
    secret: str
    fingerprint: str  # of the form in which the value stood there
    offsets: list[int]


def held_in(path: Path, secrets: Mapping[str, str], *, with_lines: bool = False) -> str | None:
    """The name of a secret that the file holds.

    Honest files may have one line of a value, such as the first line of a private key.
    """
    found = _find(path, secrets, with_lines=with_lines)
    return found[0] if found else None


def held_in_archive(path: Path, secrets: Mapping[str, str]) -> tuple[str, str] | None:
    """The name of a secret, and that of the member of a tar file that holds it."""
    if (found := _find(path, secrets, with_lines=False)) is None:
        return None
    with tarfile.open(path) as tar:
        return found[0], [member.name for member in tar if member.offset <= found[1]][-1]


def mask(path: Path, secrets: Mapping[str, str]) -> list[_Masked]:
    """Each value becomes as many asterisks, so that all else stays where it is."""
    masked = []
    with path.open("r+b", buffering=0) as file:
        for name, form in _forms(secrets, with_lines=True):
            if offsets := [*_places_of(form, path)]:
                masked.append(_Masked(name, fingerprint(form), offsets))
            for offset in offsets:
                os.pwrite(file.fileno(), b"*" * len(form), offset)
    return masked


def mask_archive(path: Path, secrets: Mapping[str, str]) -> None:
    if masked := mask(path, secrets):
        places = msgspec.json.encode(masked)
        with path.open("ab") as file:
            file.write(places + len(places).to_bytes(_SIZE_BYTES) + _LAST_BYTES)


def unmask_archive(path: Path, secrets: Mapping[str, str]) -> None:
    """Undo `mask_archive`. Raises `BadArchive` if a value is missing or has changed."""
    for each in reversed(_take_masks(path)):
        forms = forms_of(secrets.get(each.secret, ""))
        form = next((form for form in forms if fingerprint(form) == each.fingerprint), None)
        if form is None:
            raise BadArchive(f"its files were stored with another value of {each.secret}")
        with path.open("r+b", buffering=0) as file:
            for offset in each.offsets:
                os.pwrite(file.fileno(), form, offset)


def keep_masks(path: Path) -> list[int]:
    """Make a masked archive a plain tar file, and return the offsets of its masks."""
    offsets = [at for each in _take_masks(path) for at in each.offsets]
    # A masked name needs a new checksum in its header.
    starts = {at - at % tarfile.BLOCKSIZE for at in offsets}
    with path.open("r+b", buffering=0) as file:
        for start in starts:
            block = os.pread(file.fileno(), tarfile.BLOCKSIZE, start)
            if block[_MAGIC].startswith(b"ustar"):
                total = sum(block[: _CHECKSUM.start] + b" " * 8 + block[_CHECKSUM.stop :])
                os.pwrite(file.fileno(), b"%06o\0 " % total, start + _CHECKSUM.start)
    return offsets


def _take_masks(path: Path) -> list[_Masked]:
    """Cut the list of masks off an archive."""
    with path.open("r+b") as file:
        end = file.seek(max(0, path.stat().st_size - _SIZE_BYTES - len(_LAST_BYTES)))
        size = int.from_bytes(file.read(_SIZE_BYTES))
        if file.read() != _LAST_BYTES or size > end:
            return []
        file.seek(end - size)
        places = file.read(size)
        file.truncate(end - size)
    try:
        return msgspec.json.decode(places, type=list[_Masked])
    except msgspec.DecodeError as error:
        raise BadArchive(f"the list of an archive's masks is damaged: {error}") from error


def _find(path: Path, secrets: Mapping[str, str], *, with_lines: bool) -> tuple[str, int] | None:
    forms = _forms(secrets, with_lines=with_lines)
    return next(((name, at) for name, form in forms for at in _places_of(form, path)), None)


def _places_of(value: bytes, path: Path) -> Iterator[int]:
    for offset, text in overlapping(chunks_of(path.resolve()), len(value)):
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield offset + start
            end = start + len(value)


def _forms(secrets: Mapping[str, str], *, with_lines: bool) -> list[tuple[str, bytes]]:
    """The longest come first, since they may hold the others."""
    forms = {
        form: name
        for name, value in secrets.items()
        if not is_ordinary(value)
        for form in forms_of(value, with_lines=with_lines)
        if not is_ordinary(form)
    }
    return [(forms[form], form) for form in sorted(forms, key=len, reverse=True)]
