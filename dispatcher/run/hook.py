"""Posts a message to a chat service's hook. Its URL is a credential, so nothing here shows it."""

import threading
from concurrent.futures import Future

import requests
import tenacity

TRIES = 3
TIMEOUT_S = 5.0
PAUSE_S = 0.5

_PASSING = (408, 429)


class _Undelivered(Exception):
    """Another try may succeed. Its text is ours, because the text of other errors has the URL."""


def post(url: str, text: str) -> str | None:
    """Return why the message was not delivered, or None if it was."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_Undelivered),
        wait=tenacity.wait_exponential(multiplier=PAUSE_S),
        stop=tenacity.stop_after_attempt(TRIES),
        reraise=True,
    )
    try:
        status = retrying(_try_once, url, text)
    except _Undelivered as error:
        return f"the hook {error}, at the last of {TRIES} tries"
    return None if 200 <= status < 300 else f"the hook answered with HTTP status {status}"


def _try_once(url: str, text: str) -> int:
    try:
        status = _post_in_time(url, text)
    except (TimeoutError, requests.Timeout):
        raise _Undelivered(f"did not answer within {TIMEOUT_S:g} s") from None
    except requests.exceptions.SSLError:
        raise _Undelivered("could not be reached over TLS") from None
    except (OSError, ValueError):
        raise _Undelivered("could not be reached") from None
    if status >= 500 or status in _PASSING:
        raise _Undelivered(f"answered with HTTP status {status}")
    return status


def _post_in_time(url: str, text: str) -> int:
    """The library's own timeout bounds neither a name's lookup nor an answer that trickles."""
    answer: Future[int] = Future()

    def send() -> None:
        try:
            # A redirect would turn it into a GET, which succeeds and delivers nothing.
            with requests.post(
                url, json={"text": text}, timeout=TIMEOUT_S, allow_redirects=False, stream=True
            ) as reply:
                answer.set_result(reply.status_code)
        except Exception as error:  # noqa: BLE001 (it is raised in the caller's thread)
            answer.set_exception(error)

    threading.Thread(target=send, daemon=True).start()
    return answer.result(TIMEOUT_S)
