"""Puts stored files back into a trial's folder."""

from pathlib import Path

from measurer.shared.removal import remove


def move_into(source: Path, target: Path) -> None:
    """Merge one folder into another. A file is replaced, never written to: it may be an input."""
    for entry in source.iterdir():
        there = target / entry.name
        if all(path.is_dir() and not path.is_symlink() for path in (entry, there)):
            move_into(entry, there)
        else:
            remove(str(there))
            entry.rename(there)
