"""Sends the requests of the services that we reach through the discovery client."""

import re
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any

from gcp import clients
from gcp.errors import CloudError, Kind, from_reply
from gcp.retries import REQUEST_TIMEOUT_S, persistently

Json = dict[str, Any]

# Of a job or a secret. An image may be in a project that the caller cannot charge.
_PROJECT = re.compile(r"/projects/([^/]+)/(?:secrets|locations(?:\?|/[^/]+/jobs))")


def send(request: Any) -> Json:
    """Send a request that is safe to repeat."""
    from googleapiclient.errors import HttpError
    from httplib2 import HttpLib2Error

    named = _PROJECT.search(request.uri)

    def attempt() -> Json:
        http = clients.authorised_http(REQUEST_TIMEOUT_S, named[1] if named else None)
        try:
            reply: Json = request.execute(http=http)
            return reply
        except HttpError as error:
            raise from_reply(error.resp.status, error.content) from error
        except (OSError, HTTPException, HttpLib2Error) as error:
            raise CloudError(Kind.TRANSIENT, f"no answer from Google: {error}") from error
        finally:
            http.close()

    return persistently(attempt)


def every_item(method: Callable[..., Any], key: str, **parameters: str) -> Iterator[Json]:
    token = None
    while True:
        page = send(method(pageToken=token, **parameters))
        yield from page.get(key, ())
        if not (token := page.get("nextPageToken")):
            return
