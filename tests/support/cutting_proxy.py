"""A loopback proxy to PostgreSQL's socket, which cuts its connections at a chosen moment."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class CuttingProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, socket_path, moment):
        """`moment` is "copy", within the third COPY's data, or "commit", which publishes."""
        super().__init__(("127.0.0.1", 0), Relay)
        self.socket_path = str(socket_path)
        self.moment = moment
        self.copies = 0
        self.has_cut = False
        self.url = (
            f"postgresql://tablehaul@127.0.0.1:{self.server_address[1]}/tablehaul?sslmode=disable"
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, is_publishing = self.server, self.request, False
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.socket(socket.AF_UNIX) as server, suppress(ConnectionError):
            server.connect(proxy.socket_path)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                (server if source is client else client).sendall(data)
                is_publishing |= b"ANALYZE" in data
                proxy.copies += b"PGCOPY" in data
                if source is server or proxy.has_cut:
                    continue
                if proxy.moment == "copy" and proxy.copies >= 3 and b"PGCOPY" in data:
                    proxy.has_cut = True
                    return
                if proxy.moment == "commit" and is_publishing and b"COMMIT" in data:
                    proxy.has_cut = True
                    server.recv(1 << 16)
                    return
