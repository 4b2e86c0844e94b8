import socket

from measurer.processes.ports import Port


def test_a_port_that_was_long_left_free_is_given_up_as_soon_as_it_is_taken():
    port = Port()
    try:
        (number,) = {port.free_number() for _ in range(100)}
        with socket.socket() as server:
            server.bind(("127.0.0.1", number))
            assert port.free_number() != number
    finally:
        port.close()
