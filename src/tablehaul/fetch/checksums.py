"""The SHA-256 of a file, which may be begun before it is asked for."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tablehaul.runtime.disk import Stamped, blocks_of
from tablehaul.runtime.progress import Advance

# The thread waits for the GIL twice a block, which is long while Python is importing.
_EARLY_BLOCK = 16 << 20


class _Begun:
    def __init__(self, file: Stamped) -> None:
        self.digest, self.size = hashlib.sha256(), 0
        self._is_stopped = False
        self._thread = threading.Thread(target=self._read, args=[file.path], name="tablehaul")
        self._thread.start()

    def _read(self, path: Path) -> None:
        # Whoever goes on from here meets the error again, and reports it.
        with suppress(OSError), path.open("rb") as file:
            while not self._is_stopped and (block := file.read(_EARLY_BLOCK)):
                self.digest.update(block)
                self.size += len(block)

    def stop(self) -> None:
        self._is_stopped = True
        self._thread.join()


_begun: dict[Stamped, _Begun] = {}


@contextmanager
def head_start(path: Path) -> Iterator[None]:
    """If it is a file, begin its checksum in the background."""
    with suppress(OSError, ValueError):
        if path.is_file():
            file = Stamped.of(Path(os.path.abspath(path)))  # noqa: PTH100
            _begun[file] = _Begun(file)
    try:
        yield
    finally:
        while _begun:
            _begun.popitem()[1].stop()


def checksum(path: Path, tell: Advance = lambda size: None) -> str:
    digest, size = hashlib.sha256(), 0
    if begun := _begun.pop(Stamped.of(path), None):
        begun.stop()
        digest, size = begun.digest, begun.size
        tell(size)
    with blocks_of(path, size) as blocks:
        for block in blocks:
            digest.update(block)
            tell(len(block))
    return digest.hexdigest()
