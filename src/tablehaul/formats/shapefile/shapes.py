"""The shapes of a .shp file, one by one."""

import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import shapefile

from tablehaul.errors import Damage, NoTable
from tablehaul.formats.shapefile.geometry import flat_type, geojson
from tablehaul.formats.spool.format import reporting_damage

_HEADER_BYTES = 100
# A record's header has its number and its length, and an entry of the index its offset and its
# length. Both count in words of two bytes.
_PAIR = struct.Struct(">II")
_POINT_COUNT_AT = {shapefile.MULTIPOINT: 36, shapefile.POLYLINE: 40, shapefile.POLYGON: 40}


class Shapes:
    """A .shp file, with its .shx if it has one. Only that tells shapes from what edits left."""

    def __init__(self, name: str, file: BinaryIO, index: Path | None) -> None:
        self._name, self._file, self._index = name, file, index
        self._size = file.seek(0, 2)
        with reporting_damage(name, "shape"):
            if self._size < _HEADER_BYTES:
                raise Damage("it ends within its header")
        # A length in the header that is off does no harm: the shapes are counted.
        with warnings.catch_warnings(action="ignore", category=shapefile.PossiblyCorruptFileHeader):
            self._reader = shapefile.ShpReader(file)
        if self._reader.shapeType == shapefile.MULTIPATCH:
            raise NoTable(
                "a shapefile of 3D surfaces (MultiPatch)",
                advice="Convert it to GeoJSON with ogr2ogr, or load only its .dbf file.",
            )
        self._is_flat = flat_type(self._reader.shapeType) == self._reader.shapeType
        self.has_measures = False

    def geometries(self, count: int) -> Iterator[str | None]:
        """Yield the shapes as GeoJSON, and fail unless there are just `count`."""
        with reporting_damage(self._name, "shape"):
            found = 0
            for found, (offset, length) in enumerate(self._places(), 1):
                if found > count:
                    raise Damage(f"it has more shapes than the {count:,} records of its .dbf file")
                yield self._geometry(found - 1, offset, length)
            if found < count:
                where = "its .shx file lists" if self._index else "it has"
                raise Damage(f"{where} {found:,} shapes for the {count:,} records of its .dbf file")

    def _places(self) -> Iterator[tuple[int, int]]:
        """Yield each shape's offset, and the length of its content."""
        if not self._index:
            offset = _HEADER_BYTES
            while offset + _PAIR.size <= self._size:
                yield offset, (length := self._record_header(offset)[1])
                offset += _PAIR.size + length
            return
        with self._index.open("rb") as index:
            index.seek(_HEADER_BYTES)
            expected = 0
            while len(entry := index.read(_PAIR.size)) == _PAIR.size:
                expected += 1
                offset, stated = (2 * words for words in _PAIR.unpack(entry))
                number, length = self._record_header(offset)
                if number != expected and length != stated:
                    raise Damage(f"shape {expected:,} is not where its .shx file says")
                yield offset, length

    def _record_header(self, offset: int) -> tuple[int, int]:
        self._file.seek(offset)
        number, words = _PAIR.unpack(self._file.read(_PAIR.size).ljust(_PAIR.size, b"\xff"))
        if offset + _PAIR.size + 2 * words > self._size:
            raise Damage("a shape lies beyond its end")
        return number, 2 * words

    def _geometry(self, index: int, offset: int, length: int) -> str | None:
        if self._is_empty(offset, length):
            return None
        try:
            shape = self._reader.shape(index, offset, length)
        except (shapefile.ShapefileException, struct.error, KeyError):
            raise Damage(f"shape {index + 1:,} cannot be read") from None
        self.has_measures = self.has_measures or any(getattr(shape, "m", ()))
        return None if shape.shapeType == shapefile.NULL else geojson(shape)

    def _is_empty(self, offset: int, length: int) -> bool:
        """Return whether a shape has no points, which pyshp refuses."""
        at = _POINT_COUNT_AT.get(flat_type(self._reader.shapeType))
        # After the count, there may be one part's offset and the ranges of heights and measures.
        if at is None or not 4 <= length - at <= (8 if self._is_flat else 40):
            return False
        self._file.seek(offset + _PAIR.size + at)
        return self._file.read(4) == bytes(4)
