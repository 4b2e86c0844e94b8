"""Asks Google again after a fault that may pass, and never after one that will not."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import tenacity

from gcp.errors import CloudError, Kind, from_reply

T = TypeVar("T")

REQUEST_TIMEOUT_S = 20.0

_ATTEMPTS = 10
_PATIENCE_S = 60.0


def persistently(call: Callable[[], T]) -> T:
    """Make a call that is safe to repeat. Every failure comes out as a `CloudError`."""

    def attempt() -> T:
        with classified():
            return call()

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, CloudError) and e.transient),
        wait=tenacity.wait_random_exponential(multiplier=0.1, max=10),
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_PATIENCE_S),
        reraise=True,
    )(attempt)


@contextlib.contextmanager
def classified() -> Iterator[None]:
    """Turn what Google's clients and their transport raise into a `CloudError`."""
    import requests
    import urllib3
    from google.api_core import exceptions as api
    from google.auth import exceptions as auth

    try:
        yield
    except api.GoogleAPICallError as error:
        body = getattr(error.response, "content", None) or str(error.message).encode()
        raise from_reply(int(error.code or 500), body) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError, auth.TransportError) as error:
        raise CloudError(Kind.TRANSIENT, f"no answer from Google: {error}") from error
    except auth.GoogleAuthError as error:
        # A metadata server that is slow to give a token also shows as a failed refresh.
        passing = error.retryable or isinstance(error.__cause__, auth.TransportError)
        raise CloudError(Kind.TRANSIENT if passing else Kind.NO_CREDENTIALS, str(error)) from error


@contextlib.contextmanager
def tolerating(*kinds: Kind) -> Iterator[None]:
    """Leave the block quietly on an error of one of these kinds."""
    try:
        yield
    except CloudError as error:
        if error.kind not in kinds:
            raise
