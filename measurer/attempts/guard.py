"""Keeps secrets out of what an attempt reports and stores. Only a run with secrets loads this."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from measurer.shared.results import Outcome
from measurer.shared.secrets import secret_files
from measurer.shared.secrets.masking import Masker, is_ordinary
from measurer.shared.secrets.placeholders import filled, listed_among, written_among

_T = TypeVar("_T")


class Guard(Masker):
    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__(secrets)
        self._secrets = secrets
        self._listed, self._written = listed_among(secrets), written_among(secrets)

    def filled(self, value: _T) -> _T:
        return filled(value, self._written) if self._written else value

    def of_child(self, params: Mapping[str, str]) -> dict[str, str]:
        """Raises `ValueError` for a secret, since the axes of a child are stored in its row."""
        written = sorted(self._written.items(), key=lambda each: -len(each[1]))
        given = dict(params)
        for axis in params:
            for name, value in written:
                if not is_ordinary(value):
                    given[axis] = given[axis].replace(value, f"${{{name}}}")
            if self.name(given[axis]) != given[axis]:
                raise ValueError(
                    f"the value of {axis} holds a secret, and would be stored; "
                    "the child has the secret's variable, so let it read that"
                )
        return given

    def outcome(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            failure=outcome.failure and self.text(outcome.failure),
            metrics=self.strings_in(outcome.metrics),
            measured=self.strings_in(outcome.measured),
        )

    def output(self, name: str, path: Path, copy: Path, note: Callable[[str], None]) -> Path:
        """The file to store."""
        if (secret := secret_files.held_in(path, self._secrets, with_lines=True)) is None:
            return path
        secret_files.mask(shutil.copyfile(path, copy), self._secrets)
        note(f"the output {name!r} holds the secret {secret}, and is stored with it masked")
        return copy

    def finds_in(self, path: Path) -> bool:
        return secret_files.held_in(path, self._listed) is not None

    def mask_clones(self, folder: str, note: Callable[[str], None]) -> None:
        """Git keeps the URL that it cloned, token and all. No trial runs that file."""
        for parent, _, names in os.walk(folder):
            path = Path(parent, "config")
            name = path.relative_to(folder)
            if "config" in names and ".git" in name.parts and not path.is_symlink():
                with contextlib.suppress(OSError):  # `refusal_of_build` then names the file
                    if secret := secret_files.held_in(path, self._listed):
                        secret_files.mask(path, self._listed)
                        note(f"the secret {secret} is masked in {str(name)!r}")

    def refusal_of_build(self, archive: Path) -> str | None:
        """A build is kept when a listed secret changes, so it could not be unmasked then."""
        if (found := secret_files.held_in_archive(archive, self._listed)) is None:
            return None
        secret, member = found
        file = f"$BUILD/{member[6:]}" if member.startswith("build/") else member.partition("/")[2]
        return (
            f"the step left the secret {secret} in {file}, which would be stored; "
            "remove it before the step ends"
        )

    def mask_archive(self, archive: Path) -> None:
        """`Storage` gives it back with its true bytes."""
        secret_files.mask_archive(archive, self._secrets)
