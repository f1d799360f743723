"""Reading of a file in a child process, since the library is C code and may crash."""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tablehaul.errors import Damage, TablehaulError
from tablehaul.formats.statistical.dictionary import Block, Dictionary
from tablehaul.formats.statistical.signatures import FileKind

Table = tuple[Dictionary, Iterator[Block]]

# By name, since not every system has each of these signals.
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL")
_REASONS = {
    **dict.fromkeys(_FAULTS, "its reader crashed"),
    "SIGPROF": "its reader made no progress",
}
_ENDINGS = {-one: _REASONS[one.name] for one in signal.Signals if one.name in _REASONS}


@contextmanager
def read_in_child(kind: FileKind, path: Path, *, as_bytes: bool) -> Iterator[Iterator[Table]]:
    """Yield the file's tables. Each one's blocks are read before the next table, or not at all."""
    arguments = [kind.name, str(path), "bytes" if as_bytes else "text"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", str(__package__), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as child,
    ):
        try:
            yield _tables(_messages(child, log))
        finally:
            child.kill()


def _messages(child: subprocess.Popen[bytes], log: IO[bytes]) -> Iterator[Dictionary | Block]:
    assert child.stdout
    try:
        while (message := pickle.load(child.stdout)) is not None:
            if isinstance(message, Exception):
                raise message
            yield message
    except (EOFError, pickle.UnpicklingError):
        child.stdout.close()
        if ending := _ENDINGS.get(child.wait()):
            raise Damage(ending) from None
        log.seek(0)
        why = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise TablehaulError(
            f"The process that runs pyreadstat ended early ({why or f'code {child.returncode}'}).",
            "Check that pyreadstat is installed, and that the machine has memory to spare.",
        ) from None


def _tables(messages: Iterator[Dictionary | Block]) -> Iterator[Table]:
    latest = next(messages, None)

    def blocks() -> Iterator[Block]:
        nonlocal latest
        while isinstance(latest := next(messages, None), list):
            yield latest

    while isinstance(latest, Dictionary):
        yield latest, (own := blocks())
        for _ in own:
            pass
