"""Keeps secrets out of what an attempt reports and stores. Only a run with secrets loads this."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from measurer.shared import secret_files
from measurer.shared.masking import Masker
from measurer.shared.results import Outcome


class Guard(Masker):
    def __init__(self, secrets: Mapping[str, str]) -> None:
        super().__init__(secrets)
        self._secrets = secrets

    def outcome(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            failure=outcome.failure and self.text(outcome.failure),
            metrics=self.strings_in(outcome.metrics),
            measured=self.strings_in(outcome.measured),
        )

    def output(self, name: str, path: Path, copy: Path, note: Callable[[str], None]) -> Path:
        """The file to store."""
        if (secret := secret_files.held_in(path, self._secrets)) is None:
            return path
        secret_files.mask(shutil.copyfile(path, copy), self._secrets)
        note(f"the output {name!r} holds the secret {secret}, and is stored with it masked")
        return copy

    def mask_clones(self, folder: str, note: Callable[[str], None]) -> None:
        """Git keeps the URL that it cloned, token and all. No trial runs that file."""
        for parent, _, names in os.walk(folder):
            path = Path(parent, "config")
            name = path.relative_to(folder)
            if "config" in names and ".git" in name.parts and not path.is_symlink():
                with contextlib.suppress(OSError):  # `refusal_of_build` then names the file
                    if secret := secret_files.held_in(path, self._secrets):
                        secret_files.mask(path, self._secrets)
                        note(f"the secret {secret} is masked in {str(name)!r}")

    def refusal_of_build(self, archive: Path) -> str | None:
        """The rest of a build cannot be masked, since trials would then run something else."""
        if (found := secret_files.held_in_archive(archive, self._secrets)) is None:
            return None
        secret, member = found
        file = f"$BUILD/{member[6:]}" if member.startswith("build/") else member.partition("/")[2]
        return (
            f"the step left the secret {secret} in {file}, which would be stored; "
            "remove it before the step ends"
        )

    def notice(self, archive: Path, note: Callable[[str], None]) -> None:
        """For what must come back as it was."""
        if found := secret_files.held_in_archive(archive, self._secrets):
            note(f"{found[1]!r} holds the secret {found[0]}, and is stored in {archive.name}")
