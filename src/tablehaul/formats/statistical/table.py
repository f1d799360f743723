"""Spooling of one table of a statistical file.

A column's type, and whether it has flags, depend on all its values. So they are first spooled as
they are stored, and then converted.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
import pyarrow as pa

from tablehaul.columnar.arrays import from_numpy, from_texts
from tablehaul.formats.contract import OpenRequest
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool
from tablehaul.formats.statistical.columns import Columns, NumberColumns, TextColumns
from tablehaul.formats.statistical.dictionary import Block, Dictionary
from tablehaul.formats.statistical.signatures import FileKind
from tablehaul.formats.statistical.texts import Decoder
from tablehaul.formats.statistical.times import time_scale
from tablehaul.messages import MessageLike, listed

_POR_LIMIT = "values that it declares missing are NULL, and their codes are not kept"


class TableSpooler:
    def __init__(self, name: str, kind: FileKind, dictionary: Dictionary, spool: Spool) -> None:
        self._name, self._kind, self._spool = name, kind, spool
        self._title = dictionary.label
        self._decoder = Decoder(dictionary)
        self._variables: list[Columns] = [
            TextColumns(v) if v.is_text else NumberColumns(v, time_scale(kind, v.display_format))
            for v in dictionary.variables
        ]

    def table(self, blocks: Iterator[Block], request: OpenRequest) -> SpooledTable:
        stored, decoder = self._survey(blocks), self._decoder
        finding, warnings = decoder.settle(request.data, request.reading)
        for columns in self._variables:
            columns.variable = decoder.variable(columns.variable)
        findings = [f"format {self._kind.value} (by its content)", finding]
        if self._kind == FileKind.POR:
            findings.append(_POR_LIMIT)
        names, descriptions, label_bytes = self._heading()
        with self._spool.table(self._name) as writer:
            writer.begin_records(names)
            empty = [from_texts([]), from_numpy(np.empty(0))]
            writer.add_batch(
                self._convert([empty[not c.variable.is_text] for c in self._variables])
            )
            for frame in stored.ranges(stored.size):
                writer.add_batch(self._convert(stored.read(frame, request.reading).rows.columns))
            stored.spool.path.unlink()
            return writer.finish(
                findings,
                [*stored.warnings, *warnings, *self._time_warnings()],
                title=decoder.comment(self._title),
                descriptions=descriptions,
                label_bytes=label_bytes,
            )

    def _survey(self, blocks: Iterator[Block]) -> SpooledTable:
        """Spool the values as they are stored, and let each variable see its own."""
        with self._spool.table(self._name) as writer:
            writer.begin_records([""] * len(self._variables))
            for block in blocks:
                arrays = []
                for columns, values in zip(self._variables, block, strict=True):
                    if isinstance(values, list):
                        self._decoder.sample(values)
                        arrays.append(from_texts(values))
                    else:
                        arrays.append(from_numpy(values))
                    columns.survey(arrays[-1])
                writer.add_batch(_batch(arrays))
            return writer.finish([], [])

    def _convert(self, stored: list[pa.Array]) -> pa.RecordBatch:
        arrays = []
        for columns, values in zip(self._variables, stored, strict=True):
            is_text = columns.variable.is_text
            arrays += columns.convert(self._decoder.column(values) if is_text else values)
        return _batch(arrays)

    def _heading(self) -> tuple[list[str], dict[int, str], dict[int, int]]:
        """Return the names, comments and label sizes. No added column takes a variable's name."""
        names: list[str] = []
        descriptions, label_bytes = {}, {}
        taken = {_letters(columns.variable.name) for columns in self._variables}
        for columns in self._variables:
            variable = columns.variable
            if variable.label:
                descriptions[len(names)] = variable.label
            names.append(variable.name)
            if labels := variable.value_labels:
                descriptions[len(names)] = "; ".join(
                    f"{columns.code_text(code)} = {label}" for code, label in labels.items()
                )
                label_bytes[len(names)] = max(len(label.encode()) for label in labels.values())
            for suffix in columns.suffixes:
                wanted = variable.name + suffix
                choices = (f"{wanted}_{n}" if n > 1 else wanted for n in count(1))
                names.append(next(name for name in choices if _letters(name) not in taken))
        return names, descriptions, label_bytes

    def _time_warnings(self) -> list[MessageLike]:
        unread = [columns.variable for columns in self._variables if columns.is_unread_time]
        if not unread:
            return []
        shown = listed(f"{variable.name} ({variable.display_format})" for variable in unread)
        return [f"read as the numbers that are stored, since they give no sure dates: {shown}."]


def _letters(name: str) -> str:
    """Return what names have in common if they may become the same column name."""
    return "".join(filter(str.isalnum, name)).casefold()


def _batch(arrays: list[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
