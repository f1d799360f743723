"""This module runs a Prefect server on a free loopback port, as a process of its own.

It prints its port once it is ready, and ends when its standard input closes. So it cannot outlive
the command that started it, even one that was killed.
"""

import asyncio
import os
import socket
import sys
import threading

import uvicorn
from prefect.server.api.server import create_app


async def _serve() -> None:
    """Print the port once the server is ready, and serve until standard input closes."""
    app = create_app(ephemeral=True, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=exit_with_parent, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.02)
        if server.started:
            print(listener.getsockname()[1], flush=True)
        await serving


if __name__ == "__main__":
    asyncio.run(_serve())
