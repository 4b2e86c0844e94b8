"""What `setup` left running. It has a keeper to itself, so it is in no command's reading."""

from collections.abc import Sequence

from measurer.processes.keepers import KeeperDied, KeeperHandle
from measurer.processes.readings import Reading


class Leftovers:
    """Each call raises `KeeperDied` if the keeper is gone, or was told to terminate."""

    def __init__(self, keeper: KeeperHandle, cpus: Sequence[int] | None) -> None:
        self.keeper = keeper
        self._cpus = cpus
        self._is_frozen = False
        self._is_gone = False

    def cpu_s(self) -> float:
        return self._checked(self.keeper.read(with_logs=False)).cpu_s

    def freeze(self) -> None:
        if not self._is_frozen:
            self._checked(self.keeper.freeze())
            self._is_frozen = True

    def pin(self, cpus: Sequence[int] | None) -> None:
        if cpus and cpus != self._cpus:
            self._checked(self.keeper.pin(cpus))
            self._cpus = cpus

    def thaw(self) -> None:
        if self._is_frozen:
            self.keeper.thaw()
            self._is_frozen = False
            self.cpu_s()  # answered only once the thaw is done

    def end(self) -> Reading:
        """The reading has all that `setup` and its processes printed."""
        if not self._is_gone:
            self.keeper.end()
            if (reading := self.keeper.receive()).cut is None:
                return reading
        raise KeeperDied

    def _checked(self, reading: Reading) -> Reading:
        if reading.finished:
            self._is_gone = True
            self.keeper.process.kill()  # it would answer nothing more
            raise KeeperDied
        return reading
