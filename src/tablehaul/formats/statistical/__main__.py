"""The process that reads one file, and writes what it finds to its output as pickles."""

import pickle
import signal
import sys
from pathlib import Path

from tablehaul.errors import Damage
from tablehaul.formats.statistical.dictionary import Undecodable
from tablehaul.formats.statistical.library import read_tables
from tablehaul.formats.statistical.signatures import FileKind

# The processor time for one block, after which the library is taken to be in a loop.
_LEAST_SECONDS = 60
_BYTES_A_SECOND = 1_000_000


def _limit(seconds: float) -> None:
    """End this process after so much more processor time, and let no crash leave a core file."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, seconds)


def main(kind: FileKind, path: Path, *, as_bytes: bool) -> None:
    seconds = _LEAST_SECONDS + path.stat().st_size / _BYTES_A_SECOND

    def send(message: object) -> None:
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        _limit(seconds)

    _limit(seconds)
    try:
        for message in read_tables(kind, path, as_bytes=as_bytes):
            send(message)
    except (Damage, Undecodable, OSError) as error:
        send(error)
    except Exception as error:  # Nonsense in a header can fail anywhere in the library.
        send(Damage(repr(error)))
    else:
        send(None)


if __name__ == "__main__":
    main(FileKind[sys.argv[1]], Path(sys.argv[2]), as_bytes=sys.argv[3] == "bytes")
