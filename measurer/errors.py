"""The ways in which a worker, or one attempt, cannot go on."""

from measurer.shared.messages import LossCause
from measurer.shared.worker_state import Loss


class Unfit(Exception):
    """This worker cannot serve the experiment. The message gives the cause and a remedy."""


class Interrupted(Exception):
    """An attempt was cut short by something other than its own command."""

    def __init__(self, cause: LossCause, detail: str) -> None:
        super().__init__(detail)
        self.loss = Loss(cause, detail)
