"""Arrow's own files and streams. Feather is another name for the files."""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path

import pyarrow as pa

from tablehaul.errors import Damage
from tablehaul.formats.contract import FileHead
from tablehaul.formats.spool.arrow_format import ArrowFormat, checked, empty_batch, in_slices

# A stream has no name of its own: it begins with a marker, its schema's length, and an offset.
_SIGNATURE = re.compile(rb"(?s)ARROW1\0\0|\xff{4}...\0.\0\0\0")
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_FEATHER_TO_STREAM = """
import sys, pyarrow.feather, pyarrow.ipc
table = pyarrow.feather.read_table(sys.argv[1], memory_map=True)
table.validate(full=True)
with pyarrow.ipc.new_stream(sys.stdout.buffer, table.schema) as stream:
    stream.write_table(table, max_chunksize=8192)
"""


class ArrowIpc(ArrowFormat):
    title = "Arrow"

    def recognizes(self, head: FileHead) -> bool:
        return bool(_SIGNATURE.match(head.data))

    def batches(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(path)) as file:
            is_file = file.read(1) == b"A"
            file.seek(0)
            if is_file:
                reader = pa.ipc.open_file(file)
                count = reader.num_record_batches
                yield from _batches(reader.schema, map(reader.get_batch, range(count)))
                return
            stream = pa.ipc.open_stream(file)
            yield from _batches(stream.schema, stream)
            # Arrow takes a stream that is cut between two batches for a whole one.
            end = file.tell()
            if end != file.size() or file.read_at(8, end - 8) != _END_OF_STREAM:
                raise Damage("it does not end with its end-of-stream marker")


class FeatherV1(ArrowFormat):
    """Feather's first version. Damage crashes Arrow's reader, so that has a process of its own."""

    title = "Feather"

    def recognizes(self, head: FileHead) -> bool:
        return head.data.startswith(b"FEA1\0\0\0\0")

    def batches(self, name: str, path: Path) -> Iterator[pa.RecordBatch]:
        command = [sys.executable, "-P", "-c", _FEATHER_TO_STREAM, str(path)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert isinstance(child.stdout, BufferedReader)
            if child.stdout.peek(1):
                stream = pa.ipc.open_stream(child.stdout)
                yield from _batches(stream.schema, stream)
        if child.returncode:
            raise Damage("Arrow could not read it")


def _batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield checked(empty_batch(schema))
    for batch in batches:
        yield from in_slices(checked(batch))
