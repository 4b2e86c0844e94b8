"""The ways in which a worker cannot go on."""

from pathlib import Path


class Unfit(Exception):
    """This worker cannot serve the experiment. The message gives the cause and a remedy."""


class CannotMeasure(Exception):
    """`measure-worker coverage` has no number to give. The message gives the cause and a remedy."""


class FilesDeleted(Unfit):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"something deleted its files in {folder}; exclude {folder.parent}/measure-* "
            "from whatever cleans that folder, and run again to continue"
        )
