"""The version of the package, and the files that come with it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

__version__ = "0.2.0"


def shipped(name: str) -> "Path":
    """`docker`, `experiment_configs` or `constraints.txt`, from the wheel or the checkout."""
    from pathlib import Path  # not above, where it would hold up the start of the worker

    package = Path(__file__).parent
    packed = package / "_shipped" / name
    return packed if packed.exists() else package.parent / name
