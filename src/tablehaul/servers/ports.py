"""Ports on the loopback address."""

import socket


def is_free(port: int) -> bool:
    """Return whether this process can listen on the port at 127.0.0.1."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """Return a port that the system has free just now."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def listen_on(port: int) -> socket.socket:
    """Listen on a loopback port, with Nagle's algorithm off for each connection.

    An answer's body would otherwise wait 40 ms for the client to acknowledge its headers. asyncio
    turns it off only for a socket that names its protocol, which `create_server`'s does not.
    """
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
