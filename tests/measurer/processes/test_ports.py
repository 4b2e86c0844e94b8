import socket
from types import SimpleNamespace

import pytest

from measurer.processes import ports

QUIET, OTHER = 1, 2


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(ports, "time", clock)
    return clock


@pytest.fixture
def port(clock):
    """After many trials of one cell that left it free."""
    port = ports.Port()
    assert len({port.number, *(port.number_for(QUIET) for _ in range(20))}) == 1
    yield port
    port.close()


def notices_a_server(port):
    with socket.socket() as server:
        server.bind(("127.0.0.1", number := port.number))
        return port.number_for(QUIET) != number


def test_between_quiet_trials_the_port_is_looked_at_only_now_and_then(port, clock):
    assert not notices_a_server(port)
    clock.now += 0.03
    assert notices_a_server(port)


def test_it_is_looked_at_after_another_cell_and_always_once_it_was_taken(port):
    port.number_for(OTHER)
    assert notices_a_server(port)
    for _ in range(20):
        port.number_for(QUIET)
    assert notices_a_server(port)
