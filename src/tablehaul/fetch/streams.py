"""Sources that can be read only once: pipes, and Python's file objects and DataFrames."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import pyarrow.parquet as pq

from tablehaul.errors import TablehaulError, UsageError
from tablehaul.fetch.download_cache import Version, shelf_of, stored_content
from tablehaul.messages import printable
from tablehaul.records.base import key_of
from tablehaul.records.files import Download
from tablehaul.runtime.disk import BLOCK
from tablehaul.runtime.progress import track

SPOOLED = "tablehaul:stream/"


def is_content(source: object) -> bool:
    return hasattr(source, "read") or hasattr(source, "to_parquet")


def spooled(source: Any) -> Any:
    """Put an object's content in the cache, and return its address. Other values pass."""
    if hasattr(source, "to_parquet"):
        from tablehaul.columnar.frames import arrow_table

        with shelf_of(None) as shelf:
            pq.write_table(arrow_table(source), shelf.partial)
            fetched = shelf.finish("dataframe", Version())
        return f"{SPOOLED}{fetched.sha256}/{fetched.name}"
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        is_named = isinstance(name, str) and name and not name.startswith("<")
        return _spool(Path(str(name)).name if is_named else "stream", _blocks(source))
    return source


def fetch_pipe(path: Path | None) -> Download:
    if path:
        with path.open("rb") as pipe:
            return fetch_spooled(_spool("stdin", _blocks(pipe)))
    if not sys.stdin or sys.stdin.isatty():
        raise UsageError("The source - is standard input, but nothing is piped in.")
    return fetch_spooled(_spool("stdin", _blocks(sys.stdin.buffer)))


def fetch_spooled(address: str) -> Download:
    """A stream has no address, so only the same content is the same source."""
    sha256, _, name = address.removeprefix(SPOOLED).partition("/")
    name = printable(unquote(name))
    if not (fetched := stored_content(name, sha256)):
        raise TablehaulError(f"The content of {name} is no longer in the cache.", "Pass it again.")
    return Download.of(name, key_of("stream", sha256), "", [fetched])


def _spool(name: str, blocks: Iterable[bytes]) -> str:
    with shelf_of(None) as shelf, track(f"Reading {name}", None) as advance:
        shelf.receive(name, None, blocks, advance)
        return f"{SPOOLED}{shelf.finish(name, Version()).sha256}/{quote(printable(name))}"


def _blocks(stream: IO[Any]) -> Iterator[bytes]:
    if isinstance(stream, io.BytesIO | io.StringIO):
        stream.seek(0)  # One that was just written to stands at its end.
    while block := stream.read(BLOCK):
        yield block.encode() if isinstance(block, str) else block
