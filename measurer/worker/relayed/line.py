"""The worker's end of the pipes: calls and their replies, and noticing that the line is dead."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from measurer.shared.relay import (
    PING_S,
    Call,
    Failure,
    Pipes,
    Reply,
    Start,
    Stop,
    ToWorker,
    Verb,
)
from measurer.shared.stored.filestore import FilestoreUnavailable

_FIRST_SILENCE_S = 60.0


class Line:
    """Once it is dead it stays so, and every call raises `ConnectionError`."""

    def __init__(self, pipes: Pipes) -> None:
        self.pipes = pipes
        self.must_stop = False
        self.on_orders: Callable[[bytes], None] = lambda _: None
        self.start: Future[Start] = Future()
        self._silence_s = _FIRST_SILENCE_S
        self._is_dead = False
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._unanswered: dict[int, Future[Any]] = {-1: self.start}
        for work in (self._listen, self._await_silence):
            threading.Thread(target=work, daemon=True).start()

    def call(
        self, verb: Verb, path: bytes = b"", data: bytes = b"", transfer: int = 0, offset: int = 0
    ) -> Future[Any]:
        reply: Future[Any] = Future()
        with self._lock:
            if self._is_dead:
                reply.set_exception(_gone())
            else:
                self._unanswered[number := next(self._numbers)] = reply
                self.pipes.send(Call(number, verb, path, data, transfer, offset))
        return reply

    def _listen(self) -> None:
        try:
            for message in self.pipes.receive():
                match message:
                    case Start():
                        self._silence_s = message.silence_s
                        self._answer(-1, message, None)
                    case Reply():
                        self._answer(message.number, message.value, message.failure)
                    case ToWorker():
                        self.on_orders(message.orders)
                    case Stop():
                        self.must_stop = True
        finally:
            self._die()

    def _await_silence(self) -> None:
        """A network that is cut closes no pipe."""
        while self.pipes.silent_s < self._silence_s:
            time.sleep(PING_S)
        self._die()

    def _answer(self, number: int, value: object, failure: Failure | None) -> None:
        with self._lock:
            reply = self._unanswered.pop(number, None)
        if reply is None:
            return
        if failure is None:
            reply.set_result(value)
        elif failure.may_pass:
            reply.set_exception(FilestoreUnavailable(failure.text))
        else:  # OSError becomes the subclass that suits the number
            reply.set_exception(OSError(failure.errno, failure.text))

    def _die(self) -> None:
        with self._lock:
            self._is_dead = self.must_stop = True
            replies, self._unanswered = self._unanswered, {}
        for reply in replies.values():
            reply.set_exception(_gone())


def _gone() -> ConnectionError:
    return ConnectionError("the connection to the dispatcher is lost")
