"""Refuses sockets beyond loopback, in the tests and in every Python process that they start."""

import ipaddress
import os
import socket
import sys

LOG_VARIABLE = "LOOPBACK_GUARD_LOG"


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        sock, address = arguments[:2]
        if sock.family not in (socket.AF_INET, socket.AF_INET6):
            return
        host = address[0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host is None or is_loopback(host):
        return
    # Written down as well as raised, since the code under test may swallow the error.
    with open(os.environ[LOG_VARIABLE], "a") as log:
        log.write(f"{event} {host!r} from {sys.argv}\n")
    raise PermissionError(f"tests may not reach {host!r}")


if LOG_VARIABLE in os.environ:
    sys.addaudithook(check)
