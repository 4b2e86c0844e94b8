"""Posts a message to a chat service's hook. Its URL is a credential, so nothing here shows it."""

import threading
import time
from concurrent.futures import Future

import requests

TRIES = 3
TIMEOUT_S = 5.0
PAUSE_S = 0.5

_PASSING = (408, 429)


def post(url: str, text: str) -> str | None:
    """Why it was not delivered, or None."""
    problem = None
    for number in range(TRIES):
        time.sleep(number * PAUSE_S)
        try:
            status = _post_in_time(url, text)
        except (TimeoutError, requests.Timeout):
            problem = f"did not answer within {TIMEOUT_S:g} s"
        except requests.exceptions.SSLError:
            problem = "could not be reached over TLS"
        except (OSError, ValueError):  # their words hold the URL
            problem = "could not be reached"
        else:
            if 200 <= status < 300:
                return None
            problem = f"answered with HTTP status {status}"
            if status < 500 and status not in _PASSING:
                return f"the hook {problem}"
    return f"the hook {problem}, at the last of {TRIES} tries"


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
