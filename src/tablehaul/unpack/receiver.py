"""What the readers of archives hand their members to, and how they fail.

No member's name is ever used as a path: the receiver chooses where bytes go.
"""

from typing import Protocol

from tablehaul.runtime.settings import settings

ENCRYPTED = "an archive with a password"


class Output(Protocol):
    def write(self, block: bytes, /) -> int: ...
    def close(self) -> None: ...


class Receiver(Protocol):
    def wants(self, name: str, size: int, *, regular: bool) -> bool: ...
    def create(self, name: str | None) -> Output:
        """Where a member goes. The content of a compressed file has no name of its own."""


class Unreadable(Exception):
    """A sound file that cannot be unpacked. The message says what it is."""


class WrongPassword(Exception):
    """With 7z, damage looks the same."""


def password() -> str:
    if secret := settings().archive_password:
        return secret.get_secret_value()
    raise Unreadable(ENCRYPTED)
