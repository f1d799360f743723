"""Real FTP and SFTP servers on loopback, from pyftpdlib and AsyncSSH."""

import asyncio
import os
import threading
from contextlib import contextmanager

import asyncssh
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

USER, PASSWORD = "ada", "s3c@ret"


class Server:
    def __init__(self):
        self.reads, self.logins, self.port, self.host_key = [], [], None, None
        self.refusals = {}
        """The FTP reply to listing a folder, by its name. Over SFTP, any means a denial."""


@contextmanager
def ftp_server(root, without=()):
    """`without` names commands that an old server lacks."""
    state, done = Server(), threading.Event()

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0
        proto_cmds = {k: v for k, v in FTPHandler.proto_cmds.items() if k not in without}  # noqa: RUF012

        def ftp_RETR(self, file):
            state.reads.append(self._restart_position)
            return super().ftp_RETR(file)

        def ftp_MLSD(self, path):
            return self.listed(path, super().ftp_MLSD)

        def ftp_LIST(self, path):
            return self.listed(path, super().ftp_LIST)

        def listed(self, path, answer):
            reply = state.refusals.get(path.rpartition("/")[2])
            if isinstance(reply, bytes):  # The listing itself.
                return self.push_dtp_data(reply, cmd="LIST")
            if reply and reply.startswith("226"):
                self.success = reply
                return self.push_dtp_data(b"\r\n", cmd="LIST")
            return self.respond(reply) if reply else answer(path)

        def respond(self, reply, **options):
            if reply.startswith("226"):
                reply = vars(self).pop("success", reply)
            super().respond(reply, **options)

    Handler.authorizer.add_user(USER, PASSWORD, str(root), perm="elradfmw")
    Handler.authorizer.add_anonymous(str(root))
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    state.port = server.address[1]

    def serve():
        while not done.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield state
    finally:
        done.set()
        thread.join()


@contextmanager
def sftp_server(root, client_key):
    state, key = Server(), asyncssh.generate_private_key("ssh-ed25519")
    state.host_key = key.export_public_key().decode().strip()

    connections = []

    class Logins(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def password_auth_supported(self):
            return True

        def public_key_auth_supported(self):
            return True

        def validate_password(self, username, password):
            state.logins.append(password)
            return (username, password) == (USER, PASSWORD)

        def validate_public_key(self, username, key):
            return key.public_data == client_key.public_data

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=bytes(root))

        def open(self, path, flags, attributes):
            state.reads.append(path)
            return super().open(path, flags, attributes)

        def scandir(self, path):
            if os.fsdecode(path).rpartition("/")[2] in state.refusals:
                raise asyncssh.SFTPPermissionDenied("Permission denied")
            return super().scandir(path)

    async def start():
        return await asyncssh.listen(
            "127.0.0.1", 0, server_factory=Logins, server_host_keys=[key], sftp_factory=Files
        )

    async def hang_up():
        for connection in connections:
            connection.abort()
            await connection.wait_closed()

    async def stop():
        server.close()
        await hang_up()
        await server.wait_closed()
        await asyncio.sleep(0.02)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    state.port = server.get_port()
    state.hang_up = lambda: asyncio.run_coroutine_threadsafe(hang_up(), loop).result(30)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield state
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
