"""Listening on loopback."""

import socket

from tablehaul.servers.ports import listen_on


def test_a_connection_sends_without_waiting_for_an_acknowledgement():
    with (
        listen_on(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
