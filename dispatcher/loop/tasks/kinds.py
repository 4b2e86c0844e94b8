"""A task has a kind, which its id tells. Ids are stored, so these prefixes never change."""

import enum


class Kind(enum.StrEnum):
    TRIAL = "trial"  # one that the file asks for; its id starts with its cell's digest
    CHILD = "child"
    BLOCK = "block"
    BUILD = "build"
    MEASUREMENT = "measure"


_BY_PREFIX = {kind.value: kind for kind in Kind}
_NO_TRIALS = (f"{Kind.BUILD}-", f"{Kind.MEASUREMENT}-")


def kind_of(task: str) -> Kind:
    return _BY_PREFIX.get(task.partition("-")[0], Kind.TRIAL)


def runs_trials(task: str) -> bool:
    return not task.startswith(_NO_TRIALS)
