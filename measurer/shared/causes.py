"""Why an attempt failed, and whose fault that is."""

from enum import StrEnum, auto

from msgspec import Struct


class Cause(StrEnum):
    """The values are stored in the ledger and printed in rows, so none may be renamed."""

    EXIT_CODE = auto()
    SIGNAL = auto()
    TIMEOUT = auto()
    CPU_TIMEOUT = auto()
    MEMORY = auto()
    CANNOT_START = auto()
    EXCEPTION = auto()  # in a Python worker
    BAD_OUTPUT = auto()  # of a harness, a Python worker or a build step
    INSTRUMENT = auto()
    SETUP = auto()
    TEARDOWN = auto()
    MEASURE = auto()
    BUILD = auto()  # a step that the task needs failed
    NOT_RUN = auto()  # a child trial was refused, or `only` leaves a build no benchmark
    # The task, its build or its measurement lost its machine too often.
    LOST = auto()
    BUILD_LOST = auto()
    MEASURE_LOST = auto()

    @property
    def is_machine_fault(self) -> bool:
        """Any other failure counts against the variant."""
        return self in (Cause.LOST, Cause.BUILD_LOST, Cause.MEASURE_LOST)

    @property
    def is_of_measure(self) -> bool:
        """The trial's own command succeeded, so `remeasure` can still give it numbers."""
        return self in (Cause.MEASURE, Cause.MEASURE_LOST)


class AsBuilt(StrEnum):
    """Why a program cannot be linked in other layouts. The values are stored."""

    UNKNOWN_LINK = auto()  # no recorded link made its code
    CHANGED = auto()  # after its link, in a way that we cannot repeat
    NOT_REPRODUCED = auto()  # the recorded link fails, or gives other code
    HOLDS_SECRET = auto()  # in an input or an argument of its link
    OWN_LINKER = auto()  # or a system library, that the run installed and other workers may lack


class Failure(Struct, frozen=True):
    cause: Cause
    reason: str  # a sentence for people, which no code reads
